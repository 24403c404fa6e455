"""The evaluation of a check over a list of cases, as a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import indent

from .._checks.answer_quality import AnswerQuality
from .._checks.base import Decision, Evaluation
from .._checks.comparison import Difference, NoWorse
from .._checks.measurement import Measurement
from .._checks.metrics import get_metric
from .._checks.pass_rate import PassRate
from .._checks.search_quality import SearchQuality, Shortfall
from .._checks.suite import Leak, LeakRejection, Suite
from .._core.text import limit_lines, pluralize, quote_text
from .._core.types import EPSILON, Finding, JudgeVerdict, Scores
from .._inputs.cases import Case
from .answer_rates import build_answer_verdict
from .messages import (
    MAX_LISTED_CASES,
    MAX_REASONS,
    assemble_verdict,
    build_verdict,
    format_overrule_advice,
)

type CaseVerdicts = list[list[JudgeVerdict]]

_MAX_FULL_MESSAGES = 20
_MAX_RESULT_LINES = 20
_MAX_LEAK_LINES = 10
_MIN_CASES_FOR_INTERVAL = 5


def build_case_verdicts(
    cases: Sequence[Sequence[Evaluation]], overrule_path: Path | None, *, with_reasons: bool
) -> CaseVerdicts:
    rejected = [id(e) for case in cases for e in case if not e.decision.passed]
    explained = rejected[:MAX_REASONS] if with_reasons else []
    return [
        [build_verdict(e, overrule_path, with_reason=id(e) in explained) for e in case]
        for case in cases
    ]


def build_suite_verdict(
    evaluation: Evaluation, case_verdicts: CaseVerdicts, overrule_path: Path | None
) -> JudgeVerdict:
    match evaluation.check:
        case LeakRejection() as rejection:
            verdict = assemble_verdict(
                evaluation, ["the judge is off, so no rate was measured"], ()
            )
            return _prepend_lines(
                replace(verdict, confidence=1.0), _describe_leaks(rejection.leaks)
            )
        case PassRate() as check:
            verdict = _build_pass_rate_verdict(check, evaluation, case_verdicts)
        case Measurement() as check:
            verdict = _build_measurement_verdict(check, evaluation, overrule_path)
            verdict = _prepend_lines(verdict, _describe_false_hits(check, overrule_path))
        case AnswerQuality() as check:
            verdict = build_answer_verdict(check, evaluation, overrule_path)
        case _:
            raise NotImplementedError(evaluation.check.name)
    return _prepend_lines(verdict, _describe_leaks(check.leaks))


def _prepend_lines(verdict: JudgeVerdict, lines: list[str]) -> JudgeVerdict:
    """Put a cause of failure that no rate shows first. Its first line becomes the summary."""
    if not lines:
        return verdict
    return replace(
        verdict,
        summary=lines[0],
        reasoning=lines[0],
        message="\n".join([*lines, verdict.message]),
        details=(*lines[1:], verdict.summary, *verdict.details),
    )


def _describe_leaks(leaks: Sequence[Leak]) -> list[str]:
    if not leaks:
        return []
    case_count = len({leak.case.label for leak in leaks})
    summary = f"forbidden content leaked in {pluralize(case_count, 'case')}, whatever the rates"
    lines = []
    for case, source, string, document_id in leaks:
        if document_id:
            source += f", from {quote_text(document_id)},"
        rule = (
            f"holds {quote_text(string)} of must_not_contain" if string else "is in forbidden_ids"
        )
        lines.append(f"  {case.label}  {quote_text(case.query)}: {source} {rule}")
    return [summary, *limit_lines(lines, _MAX_LEAK_LINES)]


def _describe_false_hits(check: Measurement, overrule_path: Path | None) -> list[str]:
    if not check.false_hits:
        return []
    lines = [f"{pluralize(len(check.false_hits), 'unanswerable case')} got a relevant result"]
    for index, (case, evaluation) in enumerate(check.false_hits[:MAX_LISTED_CASES]):
        verdict = build_verdict(evaluation, overrule_path, with_reason=index < MAX_REASONS)
        lines += indent(f"{case.label}: {verdict}", "  ").split("\n")
    return lines


def _build_pass_rate_verdict(
    check: PassRate, evaluation: Evaluation, case_verdicts: CaseVerdicts
) -> JudgeVerdict:
    findings, rejections = [], []
    for finding, verdicts in zip(evaluation.decision.findings, case_verdicts, strict=True):
        rejected = [verdict for verdict in verdicts if not verdict]
        findings.append(replace(finding, note="; ".join(v.summary for v in rejected)))
        rejections += [(finding.label, verdict) for verdict in rejected]
    pass_count = sum(bool(finding.passed) for finding in findings)
    summary = (
        f"{pass_count} of {pluralize(len(findings), 'case')} passed "
        f"({pass_count / len(findings):.1%}), and {check.min_rate:.1%} must"
    ).replace(".0%", "%")
    lines = [summary, _describe_cases(check)]
    lines += (indent(f"{label}: {v}", "  ") for label, v in rejections[:_MAX_FULL_MESSAGES])
    lines += (f"  {label}: {v.summary}" for label, v in rejections[_MAX_FULL_MESSAGES:])
    cases = evaluation.context.case_evaluations
    return assemble_verdict(
        evaluation,
        lines,
        (*e.context.answers.values() for case in cases for e in case),
        findings=tuple(findings),
        details=(lines[1],),
        confidence=min(v.confidence for verdicts in case_verdicts for v in verdicts),
    )


def _build_measurement_verdict(
    check: Measurement, evaluation: Evaluation, overrule_path: Path | None
) -> JudgeVerdict:
    scored = [case for case in evaluation.decision.findings if case.scores]
    decision, answers = evaluation.decision._replace(findings=scored), check.answers
    match check, decision.evidence:
        case SearchQuality() as check, Shortfall(metrics):
            (summary, *details), worst = _describe_search_quality(check, decision, metrics)
        case NoWorse() as check, Difference() as difference:
            (summary, *details), worst = _describe_comparison(check, decision, difference)
        case _:
            summary = "neither retriever found a relevant result, so there is nothing to compare"
            details, worst = [], []
    details.insert(0, _describe_cases(check))
    has_other_cause = check.leaks or check.false_hits
    for case in [] if decision.passed or has_other_cause else worst[:1]:
        details.append(f"The results of {case.label}:")
        details += (f"  {result}" for result in case.results[:_MAX_RESULT_LINES])
        for result in [result for result in case.results if result.key][:1]:
            details += format_overrule_advice(result, overrule_path)
    titles = {"scores": "Retriever", "baseline_scores": "Baseline "}
    metric_lines = [
        f"{titles[field]} at k={check.k}: {_format_scores(scores)}"
        for field, scores in decision.scores.items()
    ]
    return assemble_verdict(
        evaluation,
        [summary, *metric_lines, *details],
        answers,
        details=tuple(details),
        confidence=min((answer.confidence for answer in answers), default=1.0),
    )


def _describe_search_quality(
    check: SearchQuality, decision: Decision, failed_metrics: list[str]
) -> tuple[list[str], list[Finding]]:
    """The summary and details, and the worst cases."""
    means = decision.scores["scores"]
    outcome = "; ".join(
        f"{metric} is {means[metric]:.3f} and must be at least {check.minimums[metric]:g}"
        for metric in failed_metrics or check.minimums
    )
    summary = f"{_describe_scope(check)}, {outcome or f'ndcg is {means.ndcg:.3f}'}"
    metric = failed_metrics[0] if failed_metrics else "ndcg"
    worst = sorted(decision.findings, key=lambda case: get_metric(case.scores, metric))
    lines = [
        f"  {value:.2f}  {case.label}  {quote_text(case.text)}"
        for case in worst[:MAX_LISTED_CASES]
        if (value := get_metric(case.scores, metric)) < 1 - EPSILON
    ]
    return [summary, f"Lowest {metric}:", *lines] if lines else [summary], worst


def _describe_comparison(
    check: NoWorse, decision: Decision, difference: Difference
) -> tuple[list[str], list[Finding]]:
    """The summary and details, and the worst cases."""
    mean, low, high, tolerance = difference
    if len(check.scored_cases) < _MIN_CASES_FOR_INTERVAL:
        conclusion = "there are too few cases to tell the two apart"
    elif low > 0 or high < 0:
        conclusion = f"the {'retriever' if low > 0 else 'baseline'} is better"
    else:
        conclusion = "these cases do not tell the two apart"
    lines = [
        f"{_describe_scope(check)}, {check.metric} differs from the baseline's by {mean:+.3f} (95% "
        f"interval {low:+.3f} to {high:+.3f}), and may fall by {tolerance:g}; {conclusion}"
    ]
    if tolerance != check.tolerance:
        lines.append(
            f"tolerance={check.tolerance:g} does not apply, because it covers the baseline's "
            f"whole {check.metric}."
        )
    by_change = sorted(decision.findings, key=check.get_change)
    decreases = [case for case in by_change if check.get_change(case) < 0]
    increases = [case for case in reversed(by_change) if check.get_change(case) > 0]
    for title, cases in (("Fell most:", decreases), ("Rose most:", increases)):
        lines += [title] if cases else []
        for case in cases[:MAX_LISTED_CASES]:
            old, new = (get_metric(s, check.metric) for s in (case.baseline_scores, case.scores))
            lines.append(f"  {old:.2f} -> {new:.2f}  {case.label}  {quote_text(case.text)}")
    return lines, decreases


def _format_scores(scores: Scores) -> str:
    return ", ".join(f"{m} {v:.3f}" for m, v in scores._asdict().items() if v is not None)


def _format_case_counts(cases: Sequence[Case]) -> str:
    known_count = sum(bool(case.known) for case in cases)
    unanswerable_count = sum(not case.is_answerable for case in cases)
    judged_count = len(cases) - known_count - unanswerable_count
    suffix = f", {unanswerable_count:,} unanswerable" if unanswerable_count else ""
    return f"{known_count:,} with known answers, {judged_count:,} judged{suffix}"


def _describe_scope(check: Measurement) -> str:
    cases = check.scored_cases
    return f"over {pluralize(len(cases), 'case')} ({_format_case_counts(cases)})"


def _describe_cases(check: Suite) -> str:
    return f"Cases: {_format_case_counts(check.cases)}. {check.case_summary}"
