"""Measuring one retriever, or one beside a baseline, over a list of cases."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, override

from .._core import arguments
from .._core.types import SCORE_FIELDS, Answer, Finding, Scores
from .._inputs.callbacks import CaseCallback
from .._inputs.cases import Case
from .._inputs.results import Result, ResultReader
from .base import Decision, Evaluation
from .context import JudgeContext
from .irrelevance import NotRelevant
from .metrics import compute_scores
from .relevance import Relevant
from .suite import CreateContext, Suite, compute_means

_MAX_KEPT_CHARACTERS = 1000  # of a result's text


class _CaseOutcome(NamedTuple):
    finding: Finding
    context: JudgeContext
    evaluation: Evaluation | None = None  # of an unanswerable case


class Measurement(Suite):
    def __init__(
        self,
        cases: Any,
        retrieve: Callable[..., Any],
        baseline: CaseCallback | None,
        reader: ResultReader,
        k: int,
        qrels: Any,
    ) -> None:
        self._retrieve, self._baseline = CaseCallback("retrieve", retrieve), baseline
        self.k = arguments.check_integer("k", k, arguments.MAX_RESULTS)
        super().__init__(cases, reader, qrels, unused=("topics", "ground_truth"))
        self.scored_cases = [case for case in self.cases if case.is_answerable]
        if not self.scored_cases:
            raise ValueError("no case is answerable, so there are no metrics: use assertPassRate")
        self._has_recall = all(case.known and case.known.ids.grades for case in self.scored_cases)
        self.answers: list[Answer] = []  # without their questions, which hold whole texts
        self.false_hits: list[tuple[Finding, Evaluation]] = []  # in unanswerable cases

    @abstractmethod
    def _decide_scores(self, findings: list[Finding], means: dict[str, Scores]) -> Decision:
        """Decide on the answerable cases. `means` has each retriever's, by verdict field."""

    def _require_metrics(self, metrics: Iterable[str]) -> None:
        if "recall" in metrics and not self._has_recall:
            raise ValueError("recall needs ids for every case: add relevant_ids, or pass qrels=")

    @override
    def _run_case(self, case: Case) -> list[Result]:
        return self._read_results(case, self._retrieve(case))

    @override
    def _decide_cases(self, context: JudgeContext) -> Decision:
        findings = []
        for outcome in self._map_cases(context, self._retrieve_rankings, self._measure_case):
            findings.append(outcome.finding)
            self.answers += outcome.context.answers.values()
            if outcome.evaluation and context.is_recording:
                self.evaluations.append(outcome.evaluation)
            if outcome.evaluation and not outcome.finding.passed:
                self.false_hits.append((outcome.finding, outcome.evaluation))
        scored = [finding for finding in findings if finding.scores]
        fields = SCORE_FIELDS if self._baseline else SCORE_FIELDS[:1]
        means = {field: compute_means([getattr(f, field) for f in scored]) for field in fields}
        decision = self._decide_scores(scored, means)
        passed = decision.passed and not self.false_hits
        return decision._replace(passed=passed, findings=findings, scores=means)

    def _retrieve_rankings(self, case: Case) -> list[list[Result]]:
        rankings = [self._run_case(case)]
        if self._baseline and case.is_answerable:
            rankings.append(self._read_results(case, self._baseline(case), is_baseline=True))
        return rankings

    def _measure_case(
        self, create_context: CreateContext, case: Case, rankings: list[list[Result]]
    ) -> _CaseOutcome:
        context = create_context()
        if not case.is_answerable:
            irrelevance = NotRelevant(case.query, rankings[0], history=case.history)
            evaluation = irrelevance.evaluate(context)
            decision = evaluation.decision
            kept = tuple(map(_release_result, decision.findings))
            finding = Finding(
                case.label, case.query, decision.passed, note="unanswerable", results=kept
            )
            return _CaseOutcome(finding, context, evaluation)
        hits = []
        judged: list[Finding] = []
        for prefix, results in zip(("", "baseline "), rankings, strict=False):
            check = Relevant(
                case.query, results, case.criteria, known=case.known, history=case.history
            )
            findings = list(check.iter_findings(context, results))
            hits.append([r for r, f in zip(results, findings, strict=True) if f.passed])
            judged += (_release_result(finding, prefix) for finding in findings)
        scores = compute_scores(hits, case.known, self.k)
        if not self._has_recall:
            scores = [each._replace(recall=None) for each in scores]
        fields: dict[str, Any] = dict(zip(SCORE_FIELDS, scores, strict=False))
        finding = Finding(case.label, case.query, bool(hits[0]), results=tuple(judged), **fields)
        return _CaseOutcome(finding, context)


def _release_result(finding: Finding, label_prefix: str = "") -> Finding:
    """Drop the user's object and most of the text, which a large suite cannot keep in memory."""
    text = finding.text.lstrip()[:_MAX_KEPT_CHARACTERS]
    return replace(finding, label=label_prefix + finding.label, text=text, original=None)
