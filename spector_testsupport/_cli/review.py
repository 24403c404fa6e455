"""review: turns a user's answers into overrules, and asks for more on a terminal."""

import argparse
import re
import shlex
import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .._core.environment import format_path
from .._core.text import escape_controls, pluralize
from .._reporting.messages import format_question
from .._reporting.review import sort_for_review
from .._storage.labels import format_answer
from .._storage.overrules import ReviewedAnswer, find_overrule_path, update_overrules
from .._storage.review import ReviewRow, read_review_rows, save_answer
from .keyboard import open_keyboard

_MAX_LINE_WIDTH = 100
_PROMPT_HEIGHT = 8  # lines of the screen that the question and the key help need


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the file that LLM_JUDGE_REVIEW wrote")


def run_command(args: argparse.Namespace) -> int:
    path = Path(args.file)
    rows = {row.key: row for row in read_review_rows(path)}
    overrules = _OverruleWriter(path)
    overrules.write_answers(rows.values())
    pending = sort_for_review(row for row in rows.values() if row.answer is None)
    if pending and sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(KeyboardInterrupt), open_keyboard() as keystrokes:
            for row in _iter_answered_rows(pending, keystrokes):
                assert row.answer is not None
                save_answer(path, row.key, row.answer)
                rows[row.key] = row
                overrules.write_answers([row])
        print("\n")
    for line in (*overrules.iter_messages(), *_iter_summary(path, list(rows.values()))):
        print(escape_controls(line))
    return 1 if overrules.problems else 0


class _OverruleWriter:
    def __init__(self, review_path: Path) -> None:
        # A test file is relative to the directory of the run, which is usually one of these.
        self._directories = [Path.cwd(), *review_path.resolve().parents]
        self._added_keys: defaultdict[Path, set[str]] = defaultdict(set)
        self._removed_keys: defaultdict[Path, set[str]] = defaultdict(set)
        self._keys_without_test: set[str] = set()
        self.problems: dict[str, None] = {}

    def write_answers(self, rows: Iterable[ReviewRow]) -> None:
        answers_by_file = defaultdict(list)
        for row in rows:
            if row.answer is not None:
                differs = row.answer != row.judgment.is_yes
                answer = ReviewedAnswer(row.key, row.question, row.answer, differs, row.note)
                for test_file in row.judgment.test_files:
                    answers_by_file[test_file].append(answer)
                if differs and not row.judgment.test_files:
                    self._keys_without_test.add(row.key)
        for test_file, answers in answers_by_file.items():
            self._write_file(test_file, answers)

    def iter_messages(self) -> Iterator[str]:
        for path, added_keys in self._added_keys.items():
            counts = {"added": len(added_keys), "removed": len(self._removed_keys[path])}
            if changes := [f"{verb} {pluralize(n, 'overrule')}" for verb, n in counts.items() if n]:
                yield f"{format_path(path)}: {', '.join(changes)}. Commit the change."
        if count := len(self._keys_without_test):
            yield f"No overrule for {pluralize(count, 'answer')} that came from no test file."
        yield from self.problems

    def _write_file(self, test_file: str, answers: list[ReviewedAnswer]) -> None:
        candidates = (directory / test_file for directory in self._directories)
        if module := next(filter(Path.is_file, candidates), None):
            path = find_overrule_path(module)
            changes = update_overrules(path, answers)
            # An overrule that this command adds and then removes is no change.
            self._removed_keys[path] |= changes.removed_keys - self._added_keys[path]
            self._added_keys[path] -= changes.removed_keys
            self._added_keys[path] |= changes.added_keys
            for label in changes.conflicts:
                self._add_problem(
                    f"{format_path(label.location)} has the opposite answer, and was left "
                    "unchanged. Remove that row, or change the answer in the review file."
                )
        elif any(answer.differs_from_judge for answer in answers):
            self._add_problem(
                f"the test file {test_file} was not found, so its overrules were not written. "
                "Run this command in the directory where the tests ran."
            )

    def _add_problem(self, message: str) -> None:
        self.problems[f"Problem: {message}"] = None


def _iter_summary(path: Path, rows: list[ReviewRow]) -> Iterator[str]:
    answered = [row for row in rows if row.answer is not None]
    if unanswered_count := len(rows) - len(answered):
        yield (
            f"Unanswered: {pluralize(unanswered_count, 'question')}. Run this command on a "
            "terminal, or write yes or no in the answer column."
        )
    if not answered:
        yield f"{path} has no answers yet."
        return
    agreed_count = sum(row.answer == row.judgment.is_yes for row in answered)
    if agreed_count < len(answered):
        command = shlex.join(["calibrate", str(path), "--save", "calibration.json"])
        yield f"To correct the judge's bias: python -m spector_testsupport {command}"
    yield (
        f"The judge agreed with {agreed_count:,} of {pluralize(len(answered), 'answer')} "
        f"({agreed_count / len(answered):.0%})."
    )


def _iter_answered_rows(rows: list[ReviewRow], keystrokes: Iterator[str]) -> Iterator[ReviewRow]:
    index = 0
    while index < len(rows):
        row = rows[index]
        key = _ask_question(row, f"Question {index + 1:,} of {len(rows):,}", keystrokes)
        if key == "q":
            return
        if key in "yn":
            answer = key == "y"
            rows[index] = row._replace(answer=answer)
            yield rows[index]
            # The judge's answer comes last, so that it does not influence the user's.
            outcome = "agreed" if answer == row.judgment.is_yes else "disagreed"
            print(
                f"{format_answer(answer)}\nThe judge {outcome}: its probability of yes was "
                f"{row.judgment.probability:.2f}."
            )
        else:
            print("back" if key == "b" else "skipped")
        index = max(0, index - 1) if key == "b" else index + 1


def _ask_question(row: ReviewRow, title: str, keystrokes: Iterator[str]) -> str:
    """Show `row` one screen at a time, and return the key that ends it."""
    columns, screen_height = shutil.get_terminal_size()
    width, page_height = min(columns, _MAX_LINE_WIDTH), max(3, screen_height - _PROMPT_HEIGHT)
    lines = list(_iter_lines(row, width))
    previous = "" if row.answer is None else f" (your answer: {format_answer(row.answer)})"
    print("\n" + f"-- {title}{previous} ".ljust(width - 1, "-"))
    while True:
        print(*lines[:page_height], sep="\n")
        lines = lines[page_height:]
        print("\n" + textwrap.fill(f"Does the text {format_question(row.question)}?", width))
        more = f"  [space] {pluralize(len(lines), 'more line')}" if lines else ""
        print(f"[y]es  [n]o  [s]kip  [b]ack  [q]uit{more} > ", end="", flush=True)
        valid_keys = "ynsbq " if lines else "ynsbq"
        key = next((key for key in keystrokes if key in valid_keys), "q")
        if key != " ":
            return key
        print("\n")


def _iter_lines(row: ReviewRow, width: int) -> Iterator[str]:
    question = row.question
    sections = {
        "Test file": ", ".join(row.judgment.test_files),
        "Earlier turns": "\n".join(question.history),
        "Query": question.query,
        "Subject": question.subject,
        f"Text [{question.result_id}]" if question.result_id else "Text": question.text,
    }
    for name, text in sections.items():
        if text:
            yield f"{escape_controls(name)}:"
            # The margin keeps a user's text from imitating this command's own lines.
            for line in text.strip().expandtabs(4).splitlines():
                escaped = escape_controls(re.sub(r"\s", " ", line))
                for part in textwrap.wrap(escaped, max(10, width - 5)) or [""]:
                    yield f"  | {part}"
