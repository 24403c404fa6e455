"""The review file: one row for each judged question, with a column for the user's answer."""

import atexit
import json
import math
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .._core.files import (
    Signature,
    get_signature,
    lock_directory,
    remove_temporary_files,
    replace_file,
)
from .._core.types import Kind, LlmJudgeError, Question, is_yes
from .labels import KEY_PATTERN, format_answer, parse_answer, parse_history
from .spreadsheet import BYTE_ORDER_MARK, Cells, Sheet

FORMAT = "1"

_COLUMNS = (
    *("deciding", "kind", "query", "subject", "text", "probability", "answer", "note", "history"),
    *("id", "test_files", "threshold", "yes_passes", "uncorrected_probability", "judge", "prompt"),
    *("key", "format"),
)
# A file without one of these is another kind of file, and is never written to.
_REQUIRED_COLUMNS = ("key", "kind", "text", "probability", "threshold", "answer", "judge")
_KEY = re.compile(rf"(?!\d+\Z){KEY_PATTERN}")  # a spreadsheet may have rounded all-digit keys
_SUFFIX_BYTES = 512
_ROWS_PER_UPDATE = 4  # a rewrite waits for one update in this many rows, so its cost is amortized


class Judgment(NamedTuple):
    """The judge's answer to one question, and how the checks used it."""

    probability: float  # after the user's calibration
    uncorrected_probability: float
    threshold: float
    yes_passes: bool
    is_deciding: bool
    judge: str
    prompt: str  # a hash of the prompt that the judge answered
    test_files: tuple[str, ...]

    @property
    def is_yes(self) -> bool:
        return is_yes(self.probability, self.threshold)

    def merge_uses(self, other: Judgment) -> Judgment:
        """Return this judgment, with the uses of `other` added."""
        test_files = tuple(sorted({*self.test_files, *other.test_files}))
        is_deciding = self.is_deciding or other.is_deciding
        return self._replace(is_deciding=is_deciding, test_files=test_files)


class ReviewRow(NamedTuple):
    key: str
    question: Question
    judgment: Judgment
    answer: bool | None = None
    note: str = ""
    location: str = ""


def is_review_file(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            sheet, _ = Sheet.parse_content(path, file.readline())
    except OSError, ValueError:
        return False
    return all(map(sheet.find_indices, _REQUIRED_COLUMNS))


def read_review_rows(path: Path) -> list[ReviewRow]:
    """Return one row for each key. A question is repeated where files were concatenated."""
    try:
        sheet, lines = _parse_sheet(path, path.read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}. Check the path") from None
    rows: dict[str, ReviewRow] = {}
    for line_number, cells in lines:
        row = _parse_row(sheet, line_number, cells)
        if word := sheet.get_cell(cells, "answer").strip():
            answer, note = parse_answer(row.location, word), sheet.get_cell(cells, "note")
            row = row._replace(answer=answer, note=note.strip())
        if earlier := rows.get(row.key):
            if {earlier.answer, row.answer} == {True, False}:
                raise ValueError(f"{row.location} contradicts {earlier.location}: remove one")
            judgment = row.judgment.merge_uses(earlier.judgment)
            row = (earlier if row.answer is None else row)._replace(judgment=judgment)
        rows[row.key] = row
    return list(rows.values())


def save_answer(path: Path, key: str, answer: bool) -> None:
    """The file is read again, so that what a test run has added in the meantime is kept."""
    with lock_directory(path.resolve().parent):
        sheet, lines = _parse_sheet(path, path.read_bytes())
        matches = [line for line in lines if _get_key(sheet, *line) == key]
        if not matches:
            raise ValueError(f"{path} no longer has the question {key}: start the review again")
        for _, cells in matches:
            sheet.set_cells(cells, {"answer": format_answer(answer)})
        _write_sheet(sheet, (cells for _, cells in lines))


class ReviewWriter:
    """Adds to a review file that other processes add to, and that the user edits between runs.

    A new question is appended at once. A changed judgment needs a rewrite, so those are batched.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._sheet = Sheet(path, _COLUMNS)
        self._stored: dict[str, Judgment] = {}
        self._judged: dict[str, Judgment] = {}  # by this process
        self._updates: dict[str, Judgment] = {}
        self._signature: Signature | None = None
        self._suffix = b""  # the last bytes of the file when it had `_signature`
        self._lock = threading.Lock()

    def add_rows(self, rows: Iterable[ReviewRow]) -> None:
        with self._lock_file():
            self._load_changes()
            column_count = len(self._sheet.headings) if self._stored else 0
            new_rows = []
            for key, question, judgment, *_ in rows:
                earlier = self._judged.get(key, judgment)
                first, second = (earlier, judgment) if earlier.is_deciding else (judgment, earlier)
                judgment = self._judged[key] = first.merge_uses(second)
                if (stored := self._stored.get(key)) is None:
                    values = _format_question(key, question) | _format_judgment(judgment)
                    new_rows.append(self._sheet.set_cells([], values))
                    self._stored[key] = judgment
                elif judgment.merge_uses(stored) != stored:
                    self._updates[key] = judgment
            has_new_header = len(self._sheet.headings) > column_count
            if has_new_header or len(self._updates) * _ROWS_PER_UPDATE > len(self._stored):
                self._rewrite_file(new_rows)
            elif new_rows:
                self._append_rows(new_rows)
            if self._updates:  # registered each time, because a forked worker loses exit hooks
                atexit.unregister(self.flush_updates)
                atexit.register(self.flush_updates)

    def flush_updates(self) -> None:
        if self._updates and self._path.exists():
            with self._lock_file():
                self._rewrite_file([])

    @contextmanager
    def _lock_file(self) -> Iterator[None]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._lock, lock_directory(self._path.parent):
                try:
                    yield
                except BaseException:
                    self._signature = None  # `_stored` may be ahead of the file
                    raise
        except OSError as error:
            raise LlmJudgeError(
                f"cannot write the review file {self._path}: {error.strerror}. Close it in any "
                "other program, or correct LLM_JUDGE_REVIEW"
            ) from error
        except ValueError as error:
            raise LlmJudgeError(f"cannot add to the review file: {error}") from error

    def _load_changes(self) -> None:
        """Read what other processes have appended, or the entire file after any other change."""
        previous, signature = self._signature, get_signature(self._path)
        if signature and signature == previous:
            return
        if signature and not self._path.is_file():
            raise ValueError(f"{self._path} is not a regular file: correct LLM_JUDGE_REVIEW")
        with open(self._path, "a+b") as file:
            if previous and signature and previous.inode == signature.inode and self._stored:
                file.seek(previous[1] - len(self._suffix))
                is_appended = file.read(len(self._suffix)) == self._suffix
            else:
                is_appended = False
            if is_appended:
                lines = list(self._sheet.iter_rows(file.read()))
            else:
                file.seek(0)
                self._sheet, lines = _parse_sheet(self._path, file.read())
                self._stored = {}
        for line in lines:
            self._stored[_get_key(self._sheet, *line)] = _parse_judgment(self._sheet, *line)
        self._store_signature()

    def _append_rows(self, rows: list[Cells]) -> None:
        separator = b"" if self._suffix.endswith(b"\n") else b"\r\n"
        size = self._path.stat().st_size
        try:
            with open(self._path, "ab") as file:
                file.write(separator + self._sheet.format_rows(rows))
        except BaseException:
            os.truncate(self._path, size)  # an unclosed quote would make the file unreadable
            raise
        self._store_signature()

    def _rewrite_file(self, new_rows: list[Cells]) -> None:
        sheet, lines = _parse_sheet(self._path, self._path.read_bytes())
        if new_rows:  # the caller holds the lock since `_load_changes`, and may have added columns
            sheet = self._sheet
        for line in lines:
            if update := self._updates.get(key := _get_key(sheet, *line)):
                self._stored[key] = update.merge_uses(_parse_judgment(sheet, *line))
                sheet.set_cells(line[1], _format_judgment(self._stored[key]))
        _write_sheet(sheet, [*(cells for _, cells in lines), *new_rows])
        self._updates, self._signature = {}, None

    def _store_signature(self) -> None:
        with open(self._path, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _SUFFIX_BYTES))
            self._suffix = file.read()
        self._signature = get_signature(self._path)


def _parse_sheet(path: Path, content: bytes) -> tuple[Sheet, list[tuple[int, Cells]]]:
    sheet, lines = Sheet.parse_content(path, content)
    if not sheet.headings:
        return Sheet(path, _COLUMNS), []
    for column in _REQUIRED_COLUMNS:
        if not sheet.find_indices(column):
            raise ValueError(
                f"{path} has no {column!r} column, so it is not a review file: restore the "
                "header as the first line, or set LLM_JUDGE_REVIEW to a new file and run the tests"
            )
    for line_number, cells in lines:
        if (version := sheet.get_word(cells, "format")) not in (FORMAT, ""):
            raise ValueError(
                f"{sheet.format_location(line_number)} has format {version!r}, and this release "
                f"reads format {FORMAT}: upgrade spector_testsupport, or restore the row"
            )
    return sheet, lines


def _write_sheet(sheet: Sheet, rows: Iterable[Cells]) -> None:
    path = sheet.path.resolve()
    mode = path.stat().st_mode  # the user may have restricted access to the texts
    remove_temporary_files(path)
    replace_file(path, BYTE_ORDER_MARK.encode() + sheet.format_rows([sheet.headings, *rows]))
    path.chmod(mode)


def _get_key(sheet: Sheet, line_number: int, cells: Cells) -> str:
    """The key has precedence over the text. It is recomputed if it was converted to a number."""
    key = sheet.get_word(cells, "key")
    return key if _KEY.fullmatch(key) else _parse_question(sheet, line_number, cells).key


def _parse_row(sheet: Sheet, line_number: int, cells: Cells) -> ReviewRow:
    line = (sheet, line_number, cells)
    key, question, judgment = _get_key(*line), _parse_question(*line), _parse_judgment(*line)
    return ReviewRow(key, question, judgment, location=sheet.format_location(line_number))


def _parse_question(sheet: Sheet, line_number: int, cells: Cells) -> Question:
    kind = sheet.get_word(cells, "kind")
    text, query, subject, history, result_id = (
        sheet.get_cell(cells, column) for column in ("text", "query", "subject", "history", "id")
    )
    location = sheet.format_location(line_number)
    if kind not in Kind:
        raise ValueError(f"{location}: kind is {kind!r}: restore the row")
    turns = parse_history(location, history) if history else ()
    return Question(kind, text, query, subject, turns, result_id)


def _parse_judgment(sheet: Sheet, line_number: int, cells: Cells) -> Judgment:
    def get_fraction(column: str, fallback_column: str = "") -> float:
        text = sheet.get_cell(cells, column) or sheet.get_cell(cells, fallback_column or column)
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            number = math.nan
        if not 0 <= number <= 1:
            raise ValueError(
                f"{sheet.format_location(line_number)}: {column} is {text!r}, and must be a "
                "number from 0 to 1: restore the cell, or delete the row"
            )
        return number

    return Judgment(
        get_fraction("probability"),
        get_fraction("uncorrected_probability", "probability"),
        get_fraction("threshold"),
        sheet.get_word(cells, "yes_passes") != "no",
        sheet.get_word(cells, "deciding") == "yes",
        sheet.get_cell(cells, "judge"),
        sheet.get_cell(cells, "prompt"),
        tuple(sheet.get_cell(cells, "test_files").splitlines()),
    )


def _format_question(key: str, question: Question) -> dict[str, str | float]:
    return {
        **{column: getattr(question, column) for column in ("kind", "query", "subject", "text")},
        "history": json.dumps(question.history, ensure_ascii=False) if question.history else "",
        "id": question.result_id,
        "key": key,
        "format": FORMAT,
    }


def _format_judgment(judgment: Judgment) -> dict[str, str | float]:
    return {
        "probability": judgment.probability,
        "uncorrected_probability": judgment.uncorrected_probability,
        "threshold": judgment.threshold,
        "yes_passes": format_answer(judgment.yes_passes),
        "deciding": format_answer(judgment.is_deciding),
        "judge": judgment.judge,
        "prompt": judgment.prompt,
        "test_files": "\n".join(judgment.test_files),
    }
