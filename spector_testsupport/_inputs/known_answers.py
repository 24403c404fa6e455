"""What a case says about results without a judge: known answers and forbidden content."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .._core.text import quote_text
from .fields import strip_score
from .matching import find_phrases, find_substrings, normalize_key
from .results import Result, iter_ids


class IdList(NamedTuple):
    grades: Mapping[str, float] = frozendict()  # by id
    source_cells: tuple[str, ...] = ()  # the strings that were split into these ids

    def find_id(self, result: Result) -> str | None:
        """Return the result's id as the list spells it. pandas exports the id 7 as 7.0."""
        id = result.id
        if id in self.grades:
            return id
        return f"{id}.0" if id and id.isdecimal() and f"{id}.0" in self.grades else None

    def check_results(self, column: str, results: Iterable[Result], separators: str) -> None:
        """Refuse results that cannot be compared with the list."""
        for result in results if self.grades else ():
            if result.id is None:
                raise ValueError(
                    f"{column} names results by id, but result {result.label} has none: "
                    "give it an id field, or set `id` to where it is"
                )
            for cell in self.source_cells:
                if result.id in cell and not self.find_id(result):
                    item = rf"(?:^|[{separators}])\s*{re.escape(result.id)}\s*(?:$|[{separators}])"
                    if re.search(item, cell):
                        raise ValueError(
                            f"{column} is {quote_text(cell)}, which may or may not name the "
                            f'result {quote_text(result.id)}: write it as ["first", "second"]'
                        )


class KnownAnswers(NamedTuple):
    ids: IdList = IdList()
    strings: Sequence[str] = ()

    @property
    def relevant_grades(self) -> dict[str, float]:
        return {id: grade for id, grade in self.ids.grades.items() if grade > 0}

    def get_grade(self, result: Result) -> float:
        id = self.ids.find_id(result)
        return 0.0 if id is None else self.ids.grades[id]

    def find_strings(self, result: Result) -> list[str]:
        """Return the `must_contain` strings that one of the result's fields holds."""
        texts = result.fields or [result.text]
        return [*find_phrases(text, self.strings) for text in texts]

    def get_gain(self, result: Result) -> float:
        grade = self.get_grade(result)
        return grade if grade > 0 else float(bool(self.find_strings(result)))

    def check_results(self, results: Sequence[Result]) -> None:
        self.ids.check_results("relevant_ids", results, r",;|\n")


class Forbidden(NamedTuple):
    ids: IdList = IdList()
    strings: Sequence[str] = ()

    def find_id(self, result: Result) -> str | None:
        """A chunk is also forbidden by its document's id, unless that number could be a chunk's."""
        other_ids = iter_ids(strip_score(result.original)) if self.ids.grades else ()
        return self.ids.find_id(result) or next(
            (id for id in other_ids if id in self.ids.grades and not id.isdecimal()), None
        )

    def find_string(self, text: str) -> str | None:
        return next(iter(find_substrings(text, self.strings)), None)

    def check_results(self, results: Sequence[Result]) -> None:
        # A misread id would hide a leak, so spaces, quotes and brackets count as separators too.
        self.ids.check_results("forbidden_ids", results, r""",;|\s'"‘’“”(){}""")
        ids_by_key = {normalize_key(id): id for id in self.ids.grades}
        for result in results if ids_by_key else ():
            id = ids_by_key.get(normalize_key(result.id or ""))
            if id and not self.ids.find_id(result):
                raise ValueError(
                    f"forbidden_ids has {id!r}, and a result has the id {result.id!r}: "
                    "spell them alike"
                )
        if pattern := next((id for id in self.ids.grades if "*" in id), None):
            raise ValueError(
                f"forbidden_ids has {quote_text(pattern)}, but takes no wildcard: list each id"
            )
        if self.strings and results and not any(result.text.strip() for result in results):
            raise ValueError(
                "must_not_contain cannot be checked, because every result is blank: "
                "fetch the text too, or name its field with text="
            )
