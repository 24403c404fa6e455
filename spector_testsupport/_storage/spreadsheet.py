"""A CSV file that a spreadsheet can open and save without evaluating or changing its cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from .._core.files import encode_text
from .._core.text import escape_controls
from .csv_records import DELIMITERS
from .layout import normalize_heading

BYTE_ORDER_MARK = "\ufeff"  # without it, Excel decodes the file in a legacy code page

_MAX_CELL_UNITS = 32_000  # Excel holds 32,767 UTF-16 code units in a cell
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")
# A formula, a Boolean, or a number, date or time other than a plain integer.
_CONVERTIBLE_CELL = re.compile(
    r"(?i)\s*[=+\-@'＝＋－＠]|\t|\s*(?:true|false)\s*\Z|(?![1-9]\d{0,9}\Z)(?=\D{0,12}\d)"
    r"(?:[\d\W]|[et]|[ap]m|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}+){1,40}\Z"
)
# Under another list separator, Excel ignores the quotes and starts a cell at these characters.
_INNER_FORMULA = re.compile(r"([;\t\n])('*[=+\-@][\w.]+[(|!])")
_ESCAPED_INNER_FORMULA = re.compile(r"([;\t\n])'('*[=+\-@][\w.]+[(|!])")

type Cells = list[str]


class Sheet:
    """The columns and CSV dialect of one file. Rows keep the cells of unknown columns as they are.

    A text that is too long for one cell continues in the columns `NAME_2`, `NAME_3` and so on.
    """

    def __init__(self, path: Path, headings: Sequence[str], delimiter: str = ",") -> None:
        self.path = path
        self.headings = list(headings)
        self.delimiter = delimiter
        self._indices: dict[str, list[int]] = {}

    @classmethod
    def parse_content(cls, path: Path, content: bytes) -> tuple[Self, list[tuple[int, Cells]]]:
        """Return the sheet, and each row with its line number."""
        header = content.partition(b"\n")[0]
        delimiter = max(DELIMITERS, key=lambda delimiter: header.count(delimiter.encode()))
        rows = cls(path, [], delimiter).iter_rows(content)
        _, headings = next(rows, (1, []))
        # Concatenated files repeat the header.
        return cls(path, headings, delimiter), [row for row in rows if row[1][1:] != headings[1:]]

    def iter_rows(self, content: bytes) -> Iterator[tuple[int, Cells]]:
        try:
            text = content.decode("utf-8-sig").replace(f"\n{BYTE_ORDER_MARK}", "\n")
        except UnicodeDecodeError:
            raise ValueError(f"{self.path} is not UTF-8 text: save it as CSV UTF-8") from None
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=self.delimiter, strict=True)
        line_number = 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line_number, cells
                line_number = reader.line_num + 1
        except csv.Error as error:
            location = self.format_location(line_number)
            raise ValueError(
                f"{location}: {error}. Correct the quotes, or delete that row"
            ) from None

    def format_location(self, line_number: int) -> str:
        return f"{self.path}, line {line_number}"

    def find_indices(self, column: str) -> list[int]:
        """The indices of `column` and of its continuation columns."""
        if column not in self._indices:
            names = [normalize_heading(heading) for heading in self.headings]
            indices = self._indices[column] = []
            while (name := normalize_heading(_format_heading(column, len(indices)))) in names:
                indices.append(names.index(name))
        return self._indices[column]

    def get_cell(self, cells: Cells, column: str) -> str:
        text = ""
        for index in self.find_indices(column):
            cell = cells[index] if index < len(cells) else ""
            if "'" in cell:
                cell = _ESCAPED_INNER_FORMULA.sub(r"\1\2", cell.removeprefix("'"))
            text += cell
        return text

    def get_word(self, cells: Cells, column: str) -> str:
        """The cell of a column that has fixed values, whose case and padding are ignored."""
        return self.get_cell(cells, column).strip().lower()

    def set_cells(self, cells: Cells, values: Mapping[str, str | float]) -> Cells:
        """Store `values` in `cells`, and add any column that they need to `headings`."""
        for column, value in values.items():
            parts = _escape_text(value) if isinstance(value, str) else [self._format_number(value)]
            indices = self.find_indices(column)
            while len(indices) < len(parts):
                self.headings += [""] * (len(cells) - len(self.headings))
                self.headings.append(_format_heading(column, len(indices)))
                indices.append(len(self.headings) - 1)
            cells += [""] * (len(self.headings) - len(cells))
            for number, index in enumerate(indices):
                cells[index] = parts[number] if number < len(parts) else ""
        return cells

    def format_rows(self, rows: Iterable[Cells]) -> bytes:
        output = io.StringIO()
        writer = csv.writer(output, delimiter=self.delimiter, quoting=csv.QUOTE_ALL)
        writer.writerows(cells + [""] * (len(self.headings) - len(cells)) for cells in rows)
        return encode_text(output.getvalue())

    def _format_number(self, number: float) -> str:
        # With three decimals, a locale that groups thousands with "." would read 0.652 as 652.
        text = f"{number:.4f}"
        return text.replace(".", ",") if self.delimiter == ";" else text


def _format_heading(column: str, part_index: int) -> str:
    return f"{column}_{part_index + 1}" if part_index else column


def _escape_text(text: str) -> list[str]:
    """The cells that hold `text`. A leading apostrophe keeps a cell from being converted."""
    text = encode_text(re.sub(r"\r\n?", "\n", text)).decode()
    text = _CONTROL_CHARACTER.sub(lambda match: escape_controls(match[0]), text)
    cell = _INNER_FORMULA.sub(r"\1'\2", text)
    if len(cell.encode("utf-16-le")) > 2 * _MAX_CELL_UNITS:
        return [*_escape_text(text[: len(text) // 2]), *_escape_text(text[len(text) // 2 :])]
    return [f"'{cell}" if _CONVERTIBLE_CELL.match(cell) else cell]
