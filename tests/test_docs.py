"""The samples in the docs, and the examples, run."""

import re
import subprocess
import sys
import unittest

from spector_testsupport._judge import prompts

from .harness import ROOT, clean_environment, run_script

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_replay(*arguments):
    env = clean_environment(LLM_JUDGE="replay", PYTHONPATH=str(ROOT), PYTHON_COLORS="0")
    command = [sys.executable, "-m", "unittest", *arguments]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


# Whether the samples' verdicts hold with a real model is for tests/live/live_docs.py.
def iter_samples():
    for page in PAGES:
        for sample in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            runner = "\nimport unittest\nunittest.main()" if "def test" in sample else ""
            yield page.name, sample + runner


class DocsTest(unittest.TestCase):
    def test_python_samples_run_with_the_judge_off(self):
        self.assertIn("README.md", dict(iter_samples()))
        for page, sample in iter_samples():
            with self.subTest(page):
                process = run_script(sample)
                self.assertEqual(process.returncode, 0, process.stderr)

    def test_links_resolve_to_files_and_headings(self):
        for page in (*PAGES, ROOT / "CHANGELOG.md"):
            links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8"))
            for file, anchor in links:
                text = (page.parent / file if file else page).read_text("utf-8").lower()
                headings = re.findall(r"(?m)^#+ (.*)", text.replace(",", "").replace("-", " "))
                self.assertIn(anchor.replace("-", " "), ["", *headings], f"{page.name}: {file}")

    def test_prompts_match_documentation(self):
        settings = (ROOT / "docs/settings.md").read_text("utf-8")
        for prompt in (*prompts.PROMPTS.values(), prompts.KEYWORDS, prompts.FACT):
            self.assertIn(f"| {prompt.question} |", settings)
        for prompt in (
            *prompts.PROMPTS.values(),
            prompts.KEYWORDS,
            *prompts.POLAR_PROMPTS.values(),
        ):
            self.assertIn(prompt.choice.instruction if prompt.choice else "", settings)


class ExamplesTest(unittest.TestCase):
    def test_examples_pass_in_replay(self):
        process = run_replay("discover", "-s", "examples")
        self.assertEqual(process.returncode, 0, process.stderr)
        self.assertIn("0 warned, 0 in error, 0 skipped", process.stderr)

    def test_readme_shows_actual_failure(self):
        process = run_replay("examples/broken_retriever.py")
        self.assertIn("FAILED (failures=2)", process.stderr)
        displayed = re.search(
            r"```\n(AssertionError.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL
        )
        self.assertIn(displayed[1], process.stderr)

    def test_only_memory_assertions_detect_stale_example(self):
        process = run_replay("examples/broken_memory.py")
        self.assertRegex(process.stderr, r"(?s)Ran 3 tests.*FAILED \(failures=2\)")
        self.assertIn("replaced by:", process.stderr)
