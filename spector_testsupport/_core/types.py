"""The values that every layer shares: errors, questions, answers and verdicts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Protocol
lazy from pathlib import Path

from .text import collapse_whitespace, escape_controls, hash_values, truncate_text

# Other symbols can distinguish two terms, as in "C++" and "C#", and so can a decimal point.
_IGNORED_IN_REPEAT = r"""[\s!?¿¡;:'"“”‘’«»()。！？，؟]|(?<!\d)[.,]|[.,](?!\d)"""

EPSILON = 1e-9  # so that a rounding error never decides a comparison of rates
SCORE_FIELDS = ("scores", "baseline_scores")  # of a finding, a verdict and a log entry


class LlmJudgeError(Exception):
    """The judge gave no verdict. This says nothing about the results, and is never a pass."""

    __module__ = "spector_testsupport"


class LlmJudgeWarning(UserWarning):
    """A soft check was rejected, or could not be judged."""

    __module__ = "spector_testsupport"


class Kind(StrEnum):
    """The kinds of question. Recordings and overrules store these values, so they never change."""

    RELEVANT = "relevant"
    COVERS = "covers"
    MEETS = "meets"
    SUPPORTS = "supports"
    CONTRADICTS = "contradicts"
    CURRENT = "current"
    HISTORY = "history"
    REPLACES = "replaces"
    PLEASANTRY = "pleasantry"
    DECLINES = "declines"
    CLAIMS = "claims"
    SOURCES = "sources"
    CORRECT = "correct"
    REFUSES = "refuses"

    __repr__ = str.__repr__  # messages quote the stored value


class Question(NamedTuple):
    kind: str
    text: str
    query: str = ""  # for a statement, the part of the answer that comes before it
    subject: str = ""  # a topic, a criterion, a statement, an earlier memory or an expected answer
    history: tuple[str, ...] = ()  # the earlier turns of a conversation, such as "user: Hello"
    result_id: str = ""  # of the result that holds `text`; it is no part of the key
    lead_in: str = ""  # the start of `subject` that introduces a list item; no part of the key

    @property
    def key(self) -> str:
        """Whitespace is ignored, except that a criterion may be about line breaks."""
        lines = self.text.strip().splitlines() if self.kind == Kind.MEETS else [self.text]
        text = "\n".join(map(collapse_whitespace, lines))
        query, subject = collapse_whitespace(self.query), collapse_whitespace(self.subject)
        return hash_values(self.kind, text, query, subject, *map(collapse_whitespace, self.history))

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys to look up, in order. 0.2.0 stored two kinds of question without the query."""
        if self.kind in (Kind.COVERS, Kind.REPLACES) and self.query and not self.history:
            return self.key, self._replace(query="").key
        return (self.key,)

    @property
    def yes_passes_by_default(self) -> bool:
        """Whether a yes counts for a check, for use where no check has said so."""
        return self.kind not in (Kind.CONTRADICTS, Kind.REPLACES, Kind.CLAIMS)

    @property
    def repeats_query(self) -> bool:
        """The text is the query once or more, apart from case, spacing and sentence punctuation."""
        text, query = (
            re.sub(_IGNORED_IN_REPEAT, "", s.casefold()) for s in (self.text, self.query)
        )
        return self.kind == Kind.RELEVANT and bool(text) and not text.replace(query, "")


class Answer(NamedTuple):
    probability: float  # of "yes"
    judge: str = ""  # the model's name; empty where no model was needed
    overruled: bool = False
    prompt_version: str = ""  # of a recorded answer

    @property
    def confidence(self) -> float:
        return round(max(self.probability, 1 - self.probability), 4)


class Judge(Protocol):
    """A source of answers: a model, a recording or a script."""

    def answer(self, question: Question) -> Answer: ...

    def get_reason(self, question: Question) -> str:
        """One sentence on what the text says, or "" if no reason is available."""


def get_threshold(confidence: float, *, yes_passes: bool) -> float:
    """A higher confidence makes a passing yes rarer, but not a yes that fails the check."""
    return confidence if yes_passes else min(0.5, confidence)


def is_yes(probability: float, threshold: float) -> bool:
    return probability > 0 and probability >= threshold


class Call(NamedTuple):
    """One call of an assertion in a running test."""

    test_id: str
    run_id: str  # distinguishes runs of the same test
    subtest: str
    module: Path | None
    assertion: str
    options: Mapping[str, Any]
    soft: bool


class Scores(NamedTuple):
    """Retrieval metrics at a cutoff, as trec_eval defines them."""

    hit_rate: float
    mrr: float
    ndcg: float
    precision: float
    recall: float | None

    def __getitem__(self, name: Any) -> Any:
        return _get_score(self, name)


class AnswerScores(NamedTuple):
    """The rates of assertAnswerQuality. A rate that no case measures is None."""

    correct: float | None
    faithful: float | None
    refusal: float | None

    def __getitem__(self, name: Any) -> Any:
        return _get_score(self, name)


def _get_score(scores: tuple[Any, ...], name: Any) -> Any:
    return getattr(scores, name) if isinstance(name, str) else tuple.__getitem__(scores, name)


@dataclass(frozen=True)
class Finding:
    """What the judge found about one result, topic, statement or case."""

    label: str  # "#2" for the second result, or "topic 1", "statement 1", "case 1"
    text: str
    passed: bool | None = None  # the answer was yes, even if that fails the check; or None
    probability: float | None = None
    note: str = ""
    rank: int | None = None  # of the result concerned, from 1
    id: str | None = None
    overruled: bool = False
    original: Any = field(default=None, compare=False, repr=False)
    key: str | None = None  # of the question that was answered, for an overrule
    scores: Any = None  # the Scores or AnswerScores of a case, which has the two fields below too
    baseline_scores: Scores | None = None
    results: tuple[Finding, ...] = ()

    @property
    def is_needed(self) -> bool:
        return self.passed is not None

    def __str__(self) -> str:
        answer = {True: "yes", False: "no", None: "-"}[self.passed]
        probability = "    " if self.probability is None else f"{self.probability:.2f}"
        name = f"[{truncate_text(self.id, 60)}] " if self.id and "#" in self.label else ""
        notes = (
            self.note,
            "overruled" if self.overruled else "",
            "" if self.is_needed else "not needed",
            f"key {self.key}" if self.key else "",
        )
        remark = "; ".join(filter(None, notes))
        text = truncate_text(self.text) or "(blank)"
        line = f"{self.label}  {answer:<3} {probability}  {name}{text}"
        return f"{line}  ({escape_controls(remark)})" if remark else line


@dataclass(frozen=True)
class JudgeVerdict:
    """The outcome of one check. It is true when the check passed."""

    passed: bool
    confidence: float = 0.0  # the larger of P(yes) and P(no) of the deciding answer
    reasoning: str = ""  # the model's reason for a rejection, else the summary
    query: str = ""
    result_count: int = 0
    latency_ms: float = 0.0
    findings: tuple[Finding, ...] = ()
    summary: str = ""  # the finding in one sentence
    message: str = field(default="", repr=False)  # the whole evidence, as a failure shows it
    judge: str = ""
    error: str | None = None  # set where a soft check could not be judged
    semantic_alignment: int | None = None
    temporal_correctness: int | None = None
    factual_integrity: int | None = None
    scores: Any = None  # Scores, or AnswerScores from assertAnswerQuality
    baseline_scores: Scores | None = None
    details: tuple[str, ...] = field(default=(), repr=False)  # evidence beyond the findings
    overruled: int = 0  # how many of the answers came from overrules

    @property
    def relevant(self) -> bool:
        return self.passed

    @property
    def rationale(self) -> str:
        is_same = self.reasoning == self.summary
        return self.summary if is_same else f"{self.summary}. {self.reasoning}"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.message
