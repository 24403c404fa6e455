"""CSV parsing. Structure that has two plausible readings is rejected, never guessed."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from .layout import Layout, Record, normalize_heading

DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # in a file of one column, a comma is part of the text
_MAX_HEADER_LINE = 20
_QUOTED_TEXT = re.compile(r'"[^"]*"')
_BRACKETS = frozendict({"[": "]", "{": "}", "(": ")"})


class _Header(NamedTuple):
    known_count: int  # of recognised columns
    cell_count: int
    line_index: int
    delimiter: str


def parse_csv_records(name: str, content: str, layout: Layout) -> Iterator[Record]:
    lines = io.StringIO(content).readlines()
    column_by_name = {
        normalize_heading(alias): column
        for column in layout.columns
        for alias in layout.get_names(column)
    }
    header = _find_header(name, lines, layout, column_by_name)
    rows = _iter_rows(name, lines, header)
    _, header_text, headings = next(rows)
    while headings and not headings[-1].strip():
        headings.pop()
    unique_headings = _deduplicate_headings(headings, layout)
    for location, text, cells in rows:
        has_extra_cells = _count_filled(cells[len(headings) :]) > 0
        if cells[: len(headings)] == headings and not has_extra_cells:
            continue
        if _is_other_header(text, layout, column_by_name):
            raise ValueError(
                f"{location} looks like a second header, after line {header.line_index + 1}: "
                "keep one header with nothing but data below it, or use JSON Lines"
            )
        if has_extra_cells:
            raise ValueError(
                f"{location} has more cells than the header: "
                f"put quotes around text that holds {header.delimiter!r}"
            )
        # A writer that quotes every cell, headings included, leaves no stray quotes.
        if not (_is_enclosed_in_quotes(header_text) and _is_enclosed_in_quotes(text)):
            _check_merged_rows(location, text, cells, header.delimiter, len(headings))
        _check_delimiter(location, text, cells, header.delimiter, len(headings))
        _check_split_list(location, text, cells)
        cells += [""] * (len(headings) - len(cells))
        yield location, list(zip(unique_headings, cells, strict=False))


def _iter_rows(
    name: str, lines: list[str], header: _Header
) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the location, source text and cells of the header and of each row below it."""
    start = header.line_index
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    reader = csv.reader(
        lines[start:], delimiter=header.delimiter, skipinitialspace=True, strict=True
    )
    try:
        for cells in reader:
            end = header.line_index + reader.line_num
            yield f"{name}, line {start + 1}", "".join(lines[start:end]).strip(" \n"), cells
            start = end
    except csv.Error as error:
        raise ValueError(
            f"{name}, line {start + 1}: {error}. Check the quotes in that row, "
            "and write a quote inside a quoted cell twice"
        ) from None


def _find_header(
    name: str, lines: list[str], layout: Layout, column_by_name: dict[str, str]
) -> _Header:
    """Return the first line that names the required column, unless that line is a title."""
    candidates = [
        _parse_header(index, line, layout, column_by_name)
        for index, line in enumerate(lines[:_MAX_HEADER_LINE])
        if line.strip(f" \n{DELIMITERS}")
    ]
    header = next(filter(None, candidates), None)
    if header is None:
        column, *aliases = layout.get_names(layout.required_column)
        raise ValueError(
            f"{name} has no {column!r} column (or {', '.join(aliases)}): "
            "name the columns in a header row"
        )
    # A title such as "Queries" is followed by a wider header, whose delimiter the rows use.
    successor = [*candidates, None][candidates.index(header) + 1]
    if header.cell_count == 1 and successor:
        data_lines = list(filter(str.strip, lines[successor.line_index + 1 :]))
        if data_lines and all(successor.delimiter in line for line in data_lines):
            header = successor
    previous_line = lines[header.line_index - 1].strip(" \n") if header.line_index else ""
    is_spaced = f"{header.delimiter} " in lines[header.line_index]
    previous_cells = _split_line(previous_line, header.delimiter, is_spaced=is_spaced)
    is_comment = previous_line.startswith(("#", "sep="))
    if not is_comment and _count_filled(previous_cells) >= min(2, header.cell_count):
        raise ValueError(
            f"{name}, line {header.line_index} looks like data, but the header is on the next "
            "line: move the header to the top, or put an empty line below the title"
        )
    return header


def _parse_header(
    index: int, line: str, layout: Layout, column_by_name: dict[str, str]
) -> _Header | None:
    """Return the reading of `line` that names the most columns, if it names the required one."""
    readings = []
    for delimiter in DELIMITERS:
        cells = line.split(delimiter)
        columns = {column_by_name.get(normalize_heading(cell)) for cell in cells} - {None}
        if layout.required_column in columns:
            used_delimiter = delimiter if len(cells) > 1 else _NO_DELIMITER
            readings.append(_Header(len(columns), _count_filled(cells), index, used_delimiter))
    # "query," is delimited although it has one heading.
    return max(readings, key=lambda header: (*header[:2], header.delimiter in line), default=None)


def _is_other_header(text: str, layout: Layout, column_by_name: dict[str, str]) -> bool:
    header = _parse_header(0, text, layout, column_by_name)
    return header is not None and header.known_count > max(1, header.cell_count / 2)


def _deduplicate_headings(headings: list[str], layout: Layout) -> list[str]:
    """Name blank and repeated unknown headings by position, so that no value replaces another."""
    known_headings = layout.map_headings(headings)
    unique_headings: dict[str, None] = {}
    for number, heading in enumerate(headings, 1):
        is_ambiguous = not heading.strip() or heading in unique_headings
        unique_headings[f"{heading} (column {number})".strip() if is_ambiguous else heading] = None
    return [
        heading if heading in known_headings else unique_heading
        for heading, unique_heading in zip(headings, unique_headings, strict=True)
    ]


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _split_line(line: str, delimiter: str, *, is_spaced: bool = False) -> list[str]:
    """Split `line`, ignoring quotes. `is_spaced` says that a space follows each real delimiter.

    Otherwise, punctuation in prose ("yes, but") and in numbers ("1,000") is not a delimiter.
    """
    if is_spaced:
        return line.split(delimiter)
    return re.split(rf"(?!(?<=\d),\d{{3}}\b){re.escape(delimiter)}(?! )", line)


def _is_enclosed_in_quotes(text: str) -> bool:
    return text.startswith('"') and text.endswith('"')


def _check_merged_rows(
    location: str, text: str, cells: list[str], delimiter: str, column_count: int
) -> None:
    """Two stray quotes form one valid multi-line cell from the rows between them."""
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) < 2:
        return
    is_spaced = len(cells) < column_count or f"{delimiter} " in _QUOTED_TEXT.sub("x", text)
    rows = [_split_line(line, delimiter, is_spaced=is_spaced) for line in lines]
    if sum(len(row) == column_count for row in rows) > len(rows) / 2:
        raise ValueError(
            f"{location}: quotes join {len(lines)} lines that look like separate rows. Remove "
            "the stray quotes. If the line breaks are intended, quote every cell and heading"
        )


def _check_delimiter(
    location: str, text: str, cells: list[str], delimiter: str, column_count: int
) -> None:
    """A row with another delimiter would be read as one cell, without its expectations."""
    is_short, is_one_cell = len(cells) < column_count, _count_filled(cells) == 1
    if not (is_short or is_one_cell):
        return
    if is_short and is_one_cell and len(_split_line(cells[0], delimiter)) == column_count:
        raise ValueError(
            f"{location} seems to be a whole row in one pair of quotes: remove the quotes, "
            f"or add {delimiter!r} after them if the text is one cell"
        )
    unquoted_text = _QUOTED_TEXT.sub("x", text).strip()
    for other in DELIMITERS.replace(delimiter, ""):
        if other not in unquoted_text:
            continue
        # A spreadsheet that has saved such a row has padded it with empty cells.
        is_full_row = len(_split_line(unquoted_text, other)) == column_count > 1
        if other == "\t" or (is_one_cell and (is_short or is_full_row)):
            raise ValueError(
                f"{location} seems to be separated by {other!r}, unlike the header: "
                f"use the header's delimiter, or put quotes around text that holds {other!r}"
            )


def _check_split_list(location: str, text: str, cells: list[str]) -> None:
    """An unquoted list is split at its commas, and overflows into the following columns."""
    for index, cell in enumerate(cells):
        opening = cell[:1]
        closing = _BRACKETS.get(opening)
        if not closing or cell.count(opening) <= cell.count(closing) or f'"{cell}"' in text:
            continue
        if any(
            later.rstrip().endswith(closing) and later.count(closing) > later.count(opening)
            for later in cells[index + 1 :]
        ):
            raise ValueError(
                f"{location}: a list that opens with {opening!r} continues in the next cell: "
                "put double quotes around the whole list"
            )
