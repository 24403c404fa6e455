"""The case runner that every check over a list of cases shares, and its rule for leaks."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, override

from .._core import arguments
from .._core.concurrency import map_in_order
from .._core.text import quote_text
from .._core.types import EPSILON, LlmJudgeError, Question
from .._inputs.cases import Case, read_cases
from .._inputs.results import Result, ResultReader
from .base import Check, Decision, Evaluation
from .context import JudgeContext

type CreateContext = Callable[[], JudgeContext]


class Leak(NamedTuple):
    case: Case
    source: str  # the result's name, or "the answer"
    string: str | None  # from must_not_contain, or None for one of forbidden_ids
    document_id: str = ""  # if that is forbidden, and not the result's own id


class Suite(Check):
    is_suite = True

    def __init__(
        self, cases: Any, reader: ResultReader, qrels: Any = None, unused: Collection[str] = ()
    ) -> None:
        self._all_cases, self.case_summary = read_cases(cases, qrels, unused)
        self.cases = [case for case in self._all_cases if not case.is_excluded]
        self.needs_judge = any(map(self._needs_judge_for, self.cases))
        self.leaks: list[Leak] = []
        self.evaluations: list[Evaluation] = []  # of cases, kept for the message but not logged
        self._reader = reader

    @abstractmethod
    def _run_case(self, case: Case) -> object:
        """Call the function under test, and add what it leaks to `leaks`."""

    @abstractmethod
    def _decide_cases(self, context: JudgeContext) -> Decision: ...

    def _needs_judge_for(self, case: Case) -> bool:
        return bool(not case.known or case.criteria)

    @override
    def decide(self, context: JudgeContext) -> Decision:
        self._find_leaks(case for case in self._all_cases if case.is_excluded)
        decision = self._decide_cases(context)
        labels = {leak.case.label for leak in self.leaks}
        findings = [replace(f, passed=False) if f.label in labels else f for f in decision.findings]
        return decision._replace(passed=decision.passed and not self.leaks, findings=findings)

    @override
    def reject_without_judge(self) -> Check | None:
        self._find_leaks(self._all_cases)
        return LeakRejection(self) if self.leaks else None

    @override
    def list_replay_questions(self, context: JudgeContext) -> list[Question]:
        return [*e.check.list_replay_questions(e.context) for e in self.evaluations]

    def _find_leaks(self, cases: Iterable[Case]) -> None:
        for case in cases:
            if case.forbidden:
                self._run_case(case)

    def _read_results(self, case: Case, output: Any, *, is_baseline: bool = False) -> list[Result]:
        """Return the results up to `top_k`. A leak is looked for in those below it too."""
        known, forbidden = case.known, None if is_baseline else case.forbidden
        needs_text = any(rules and rules.strings for rules in (known, forbidden))
        results = self._reader.read(
            output,
            needs_text=needs_text or (not case.is_excluded and self._needs_judge_for(case)),
            allow_empty_iterator=case.is_answerable and not (forbidden or is_baseline),
            apply_top_k=not forbidden,
        )
        top_results = results[: self._reader.limit]
        try:
            if known:
                known.check_results(top_results)
            if forbidden:
                forbidden.check_results(results)
        except ValueError as error:
            raise ValueError(f"{case.location}, {quote_text(case.query)}: {error}") from None
        if forbidden:
            for result in results:
                if (id := forbidden.find_id(result)) is not None:
                    self.leaks.append(Leak(case, result.name, None, "" if id == result.id else id))
                elif string := forbidden.find_string(result.text):
                    self.leaks.append(Leak(case, result.name, string))
        return top_results

    def _map_cases[T, R](
        self,
        context: JudgeContext,
        prepare_case: Callable[[Case], T],
        judge_case: Callable[[CreateContext, Case, T], R],
    ) -> Iterator[R]:
        """`prepare_case` runs in the test's own thread, and `judge_case` runs in parallel."""
        total = len(self.cases)
        worker_count = min(context.worker_count, total) if self.needs_judge else 1

        def create_context() -> JudgeContext:
            return context.create_child(max(1, context.worker_count // worker_count))

        def judge_item(item: tuple[Case, T]) -> R:
            case, prepared = item
            try:
                return judge_case(create_context, case, prepared)
            except LlmJudgeError as error:
                raise LlmJudgeError(f"{case.label}, {quote_text(case.query)}: {error}") from error

        # Unlike map(), a generator turns a StopIteration from the user's function into an error.
        items = ((case, prepare_case(case)) for case in self.cases)
        outputs = map_in_order(judge_item, items, worker_count)
        for finished_count, output in zip(range(1, total + 1), outputs, strict=True):
            context.report_progress(finished_count, total)
            yield output


class LeakRejection(Check):
    """Stands for a suite that leaks while the judge is off."""

    is_suite = True
    needs_judge = False

    def __init__(self, suite: Suite) -> None:
        self.leaks = suite.leaks
        self.identity = suite.identity

    @override
    def decide(self, context: JudgeContext) -> Decision:
        return Decision(False)


def check_minimums(minimums: Mapping[str, float | None]) -> dict[str, float]:
    """Return the minimums that are given, by metric. An empty mapping only asks for the scores."""
    checked = {
        metric: arguments.check_min_fraction(f"min_{metric}", minimum)
        for metric, minimum in minimums.items()
        if minimum is not None
    }
    if minimums and not checked:
        *names, last_name = (f"min_{metric}" for metric in minimums)
        raise ValueError(f"give at least one of {', '.join(names)} and {last_name}")
    return checked


def list_failed_metrics(scores: Any, minimums: Mapping[str, float]) -> list[str]:
    """A metric that no case measures fails its minimum."""
    return [
        metric
        for metric, minimum in minimums.items()
        if scores[metric] is None or scores[metric] < minimum - EPSILON
    ]


def compute_means(scores: list[Any]) -> Any:
    """Return the mean of each metric over the cases that have it."""
    columns = ([v for v in column if v is not None] for column in zip(*scores, strict=True))
    return type(scores[0])(*(math.fsum(c) / len(c) if c else None for c in columns))
