"""The message of assertAnswerQuality."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from .._checks.answer_quality import AnswerEvidence, AnswerOutcome, AnswerQuality
from .._checks.base import Decision, Evaluation
from .._core.text import pluralize, quote_text, truncate_text
from .._core.types import AnswerScores, Finding, JudgeVerdict
from .messages import MAX_LISTED_CASES, MAX_REASONS, assemble_verdict, build_verdict

_MAX_TEXT_LENGTH = 300
_REQUIREMENTS = frozendict(
    correct="an answerable case with a ground_truth",
    faithful="an answer that does not decline, returned as (answer, results)",
    refusal="a case whose answerable is false",
)


def build_answer_verdict(
    check: AnswerQuality, evaluation: Evaluation, overrule_path: Path | None
) -> JudgeVerdict:
    decision = evaluation.decision
    lines = _describe_rates(check, decision, cast(AnswerEvidence, decision.evidence), overrule_path)
    answers = [*e.context.answers.values() for e in check.evaluations]
    confidence = min((answer.confidence for answer in answers), default=1.0)
    details = tuple(lines[2:])  # a report has its own table of the rates
    return assemble_verdict(evaluation, lines, answers, details=details, confidence=confidence)


def _describe_rates(
    check: AnswerQuality, decision: Decision, evidence: AnswerEvidence, overrule_path: Path | None
) -> list[str]:
    """The summary and details."""
    means, findings = decision.scores["scores"], decision.findings
    answerable = [outcome for outcome in evidence.outcomes if outcome.case.is_answerable]
    declined_count = sum(outcome.is_declined for outcome in answerable)
    rates = ", ".join(
        f"{rate} {_format_rate(means[rate], _count_cases(findings, rate))}"
        for rate in AnswerScores._fields
    )
    outcomes = [
        f"{rate} is {means[rate]:.3f} and must be at least {check.minimums[rate]:g}"
        if means[rate] is not None
        else f"min_{rate} has no case to measure: it needs {_REQUIREMENTS[rate]}"
        for rate in evidence.failed_rates or check.minimums
    ]
    if evidence.declines_all:
        outcomes.insert(0, "every answerable case was declined")
    lines = [
        f"over {pluralize(len(findings), 'case')}, {'; '.join(outcomes) or rates}",
        f"Rates: {rates}",
        f"Declined: {declined_count:,} of {pluralize(len(answerable), 'answerable case')}. "
        + check.case_summary,
    ]
    failures = [
        (outcome, finding.scores)
        for outcome, finding in zip(evidence.outcomes, findings, strict=True)
        if _list_failed_rates(outcome, finding.scores)
    ]
    failures.sort(
        key=lambda pair: _get_severity(pair[0], pair[1], evidence.failed_rates), reverse=True
    )
    if failures:
        lines.append("Worst cases:")
    for index, (outcome, scores) in enumerate(failures[:MAX_LISTED_CASES]):
        with_reason = not decision.passed and index < MAX_REASONS
        lines += _describe_case(outcome, scores, overrule_path, with_reason)
    if len(failures) > MAX_LISTED_CASES:
        lines.append(f"  and {len(failures) - MAX_LISTED_CASES:,} more")
    return lines


def _count_cases(findings: Sequence[Finding], rate: str) -> int:
    return sum(getattr(finding.scores, rate) is not None for finding in findings)


def _format_rate(mean: float | None, case_count: int) -> str:
    if mean is None:
        return "not measured"
    return f"{mean:.3f} ({round(mean * case_count):,} of {case_count:,})"


def _list_failed_rates(outcome: AnswerOutcome, scores: Any) -> list[str]:
    rates = [rate for rate in AnswerScores._fields if scores[rate] == 0]
    return rates + ["refusal"] if outcome.is_declined and outcome.case.is_answerable else rates


def _get_severity(outcome: AnswerOutcome, scores: Any, failed_rates: list[str]) -> tuple[int, int]:
    failed_count = sum(scores[rate] == 0 for rate in failed_rates)
    return failed_count, len(_list_failed_rates(outcome, scores))


def _describe_case(
    outcome: AnswerOutcome, scores: Any, overrule_path: Path | None, with_reason: bool
) -> Iterator[str]:
    case = outcome.case
    yield f"  {case.label}  {quote_text(case.query)}"
    yield f"    Answer:   {truncate_text(outcome.output.answer, _MAX_TEXT_LENGTH) or '(blank)'}"
    if expected := " or ".join(case.ground_truths) if case.is_answerable else "a refusal":
        yield f"    Expected: {truncate_text(expected, _MAX_TEXT_LENGTH)}"
    for rate in _list_failed_rates(outcome, scores):
        if evaluation := outcome.evaluations.get(rate):
            verdict = build_verdict(evaluation, overrule_path, with_reason=with_reason)
            yield f"    {'declined' if verdict.passed else rate}: {verdict.summary}"
            lines = verdict.findings if verdict.passed else verdict.details
            yield from (f"      {line}" for line in lines)
        else:
            yield f"    {rate}: generate returned no results for this answer"
