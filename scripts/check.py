"""usage: python3 scripts/check.py [--granite]

Run every check: lint, format, types, unit tests, and the live suite on a real judge.
"""

import os
import sys
from tempfile import TemporaryDirectory

from support.judge import chosen_model, real_judge
from support.process import ROOT, ScriptError, run, run_script, say
from support.suite import run_unittest
from support.virtualenv import prepare_venv

OFFLINE_CHECKS = (
    "ruff check .",
    "ruff format --check .",
    "mypy",
    "unittest discover -s tests -t .",
)


def run_live_suite(python: str) -> None:
    with real_judge(chosen_model(sys.argv[1:])) as env, TemporaryDirectory() as cache:
        env.update(LLM_JUDGE="true", LLM_JUDGE_CACHE=cache)
        say("Running the live suite")
        arguments = ["discover", "-s", "tests/live", "-t", ".", "-p", "live_*.py"]
        live = run_unittest(python, arguments, env)
    if live.skipped:
        raise ScriptError(f"the live suite reported {live.skipped} skipped. Make them run.")
    if not live.ran:
        raise ScriptError("the live suite ran no test. Check tests/live/live_*.py.")
    if not live.passed:
        raise ScriptError("the live suite failed. See the output above.")


def main() -> int:
    # The caller's own judge settings must not change what is checked.
    kept = ("LLM_JUDGE_MODEL", "LLM_JUDGE_URL", "LLM_JUDGE_PROVIDER")  # these choose the live judge
    for name in [name for name in os.environ if name.startswith("LLM_JUDGE") and name not in kept]:
        del os.environ[name]
    python = prepare_venv(extra="dev")

    failed = []
    for check in OFFLINE_CHECKS:
        say(check)
        if run([python, "-m", *check.split()], cwd=ROOT) != 0:
            failed.append(f"`{check}`")
    if failed:
        raise ScriptError(f"{', '.join(failed)} failed, so the live suite was not run. See above.")

    run_live_suite(python)
    say("All checks passed.")
    return 0


if __name__ == "__main__":
    sys.exit(run_script(main))
