"""usage: python3 scripts/demo.py [--granite]

Run the examples against a real judge, setting up whatever is missing.
"""

import shlex
import sys

from support.judge import chosen_model, real_judge
from support.process import ROOT, ScriptError, run_script, say
from support.suite import run_unittest
from support.virtualenv import prepare_venv


def main() -> int:
    arguments = sys.argv[1:]
    model = chosen_model(arguments)
    if arguments:
        raise ScriptError(f"{arguments[0]!r} is not understood: the one option is --granite.")
    python = prepare_venv()
    with real_judge(model) as env:
        env["LLM_JUDGE"] = "true"

        say("Running the examples. These should pass.")
        if not run_unittest(python, ["discover", "-s", "examples", "-v"], env).passed:
            raise ScriptError("the examples did not all run and pass. See the output above.")

        say("Testing a broken retriever. This is MEANT TO FAIL, to show what a failure looks like.")
        broken = run_unittest(python, ["examples/broken_retriever.py"], env)
        if broken.errors or not broken.failures:
            raise ScriptError(
                "the broken retriever should end with assertion failures and no errors. "
                "See the output above."
            )

    say("The examples passed, and the judge caught the broken retriever.")
    print(
        "To run your own suite against this judge, from your project and its environment:\n\n"
        f"    python -m pip install {shlex.quote(str(ROOT))}\n"
        f"    python3 {shlex.quote(str(ROOT / 'scripts' / 'judge.py'))} python -m unittest\n"
    )
    return 0


if __name__ == "__main__":
    sys.exit(run_script(main))
