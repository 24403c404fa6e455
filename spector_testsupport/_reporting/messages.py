"""An evaluation as a verdict, with the message that a failure shows."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .._checks.base import Check, Evaluation
from .._core.environment import format_path
from .._core.text import escape_controls, quote_text, truncate_text
from .._core.types import Answer, Finding, JudgeVerdict, Kind, LlmJudgeError, Question
from .summaries import describe_decision

MAX_LISTED_CASES = 5
MAX_REASONS = 3  # in one suite; a reason costs the time of several questions
_MAX_UNNEEDED_LINES = 3
# What each kind of question asks of a text. The model's prompts are in _judge/prompts.py.
_PREDICATES: frozendict[str, str] = frozendict(
    {
        Kind.RELEVANT: "answer {query}",
        Kind.COVERS: "cover {subject}",
        Kind.MEETS: "meet {subject}",
        Kind.SUPPORTS: "support {subject}",
        Kind.CONTRADICTS: "contradict {subject}",
        Kind.CURRENT: "give a present answer to {query}",
        Kind.HISTORY: "tell how things used to be",
        Kind.REPLACES: "show that {subject} is no longer true",
        Kind.PLEASANTRY: "hold only a pleasantry",
        Kind.DECLINES: "admit to not knowing",
        Kind.CLAIMS: "state a fact besides what is unknown",
        Kind.SOURCES: "only list sources",
        Kind.CORRECT: "give {subject}",
        Kind.REFUSES: "decline to answer {query}",
    }
)


def build_verdict(
    evaluation: Evaluation, overrule_path: Path | None, *, with_reason: bool = True
) -> JudgeVerdict:
    """With `with_reason`, a rejection has the model's reason and a line that overrules it."""
    check, context, decision, _ = evaluation
    summary, *details = describe_decision(check, decision)
    question, reason = decision.question, ""
    if question and question.text.strip() and not decision.passed:
        finding = context.build_finding(Finding(decision.label, question.text), question)
        probability = finding.note or f"{finding.probability:.2f}"
        details.append(
            f"Deciding question: does {finding.label} {format_question(question)}? "
            f"Probability {probability}; a yes counts from {context.get_threshold(question):g}."
        )
        if with_reason:
            if reason := context.judge.get_reason(question):
                judge = escape_controls(context.answers[question].judge)
                author = "Overruled" if finding.overruled else f"Judge {judge}"
                details.append(f"{author} on {finding.label}: {truncate_text(reason, 400)}")
            details += format_overrule_advice(finding, overrule_path)
    elif with_reason and not decision.passed:
        # An exact rule can reject without a question, and its finding can be overruled too.
        rejected = (f for f in decision.findings if f.passed is False and f.key)
        if exact_finding := next((f for f in rejected if f.probability is None), None):
            details += format_overrule_advice(exact_finding, overrule_path)
    return assemble_verdict(
        evaluation,
        [summary, *_format_findings(decision.findings), *details],
        context.answers.values(),
        details=tuple(details),
        confidence=context.answers[question].confidence if question else 1.0,
        reasoning=reason or summary,
        result_count=len(check.results),
    )


def assemble_verdict(
    evaluation: Evaluation, lines: Sequence[str], answers: Iterable[Answer], **fields: Any
) -> JudgeVerdict:
    """`lines` are the message, and the first is the summary. `fields` override the defaults."""
    decision, answers = evaluation.decision, list(answers)
    defaults: dict[str, Any] = {
        "passed": decision.passed,
        "query": evaluation.check.query,
        "latency_ms": evaluation.latency_ms,
        "findings": tuple(decision.findings),
        "result_count": len(decision.findings),
        "summary": lines[0],
        "reasoning": lines[0],
        "message": "\n".join(lines),
        "judge": ", ".join(sorted({answer.judge for answer in answers} - {""})),
        "overruled": sum(answer.overruled for answer in answers),
    }
    return JudgeVerdict(**{**defaults, **decision.scores, **fields})


def build_error_verdict(check: Check, error: LlmJudgeError) -> JudgeVerdict:
    text = f"not judged: {error}"
    return JudgeVerdict(False, 0.0, text, check.query, summary=text, message=text, error=str(error))


def format_question(question: Question) -> str:
    """The predicate in "does the text ...?"."""
    query, subject = quote_text(question.query), quote_text(question.subject)
    return _PREDICATES[question.kind].format(query=query, subject=subject)


def format_overrule_advice(finding: Finding, overrule_path: Path | None) -> list[str]:
    """The line that inverts a finding's answer, and where to paste it."""
    if not overrule_path or finding.overruled:
        return []
    answer = "no" if finding.passed else "yes"
    line = f"{finding.key},{answer}"
    if overrule_path.suffix == ".jsonl":
        line = f'{{"key": "{finding.key}", "answer": "{answer}"}}'
    path = escape_controls(format_path(overrule_path))
    return [f"If the judge is wrong about {finding.label}, add this line to {path}:", line]


def _format_findings(findings: Sequence[Finding]) -> list[str]:
    unneeded_count = sum(not finding.is_needed for finding in findings)
    is_abridged, lines = unneeded_count > _MAX_UNNEEDED_LINES, []
    for finding in findings:
        if finding.is_needed or not is_abridged:
            lines += [f"  {finding}", *(f"    {part}" for part in finding.results)]
    return [*lines, f"  {unneeded_count:,} more were not needed"] if is_abridged else lines
