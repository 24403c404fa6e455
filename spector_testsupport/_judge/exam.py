"""Questions with known answers, which show whether a model is fit to judge, and its bias."""

import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._core.text import estimate_tokens
from .._core.types import Kind, Question
from .._storage.cache import Reply
from .calibration import compute_probability, fit_shift
from .prompts import is_keyword_question

_MIN_AUC = 0.8
_MIN_ACCURACY = 0.75
_MAX_TERSE_TOKENS = 12  # about seven words; both hits and misses of that size score lower


def get_exam_name(question: Question) -> str:
    """Return the key in `EXAM`. Each form of the relevance question has a bias of its own."""
    if question.kind != Kind.RELEVANT:
        return question.kind
    if question.history:
        return "relevant (follow-up)"
    if is_keyword_question(question):
        return "relevant (keywords)"
    is_terse = estimate_tokens(question.text.strip()) <= _MAX_TERSE_TOKENS
    return "relevant (terse)" if is_terse else question.kind


def _parse_row(name: str, label: bool, *fields: Any) -> tuple[Question, bool]:
    """`fields` are the text, the query, the subject and the history."""
    question = Question(name.partition(" ")[0], *fields)
    return question._replace(history=tuple(question.history)), label


def _load_exam(*sections: str) -> frozendict[str, list[tuple[Question, bool]]]:
    """Each section has as many rows for yes as for no, so that an unbiased model gets no shift.

    Adjacent rows share a text where they can, which the server then reads only once.
    """
    exams = json.loads(Path(__file__).with_name("exam.json").read_bytes())
    return frozendict(
        (name, [_parse_row(name, *row) for section in sections for row in exam.get(section, [])])
        for name, exam in exams.items()
    )


# Fit models get some hard rows wrong, so those only locate the bias of a default prompt.
BASIC_EXAM = _load_exam("basic")
EXAM = _load_exam("basic", "hard")


class ExamResult(NamedTuple):
    correct_count: int  # after the correction
    question_count: int
    auc: float
    shift: float  # of the log-odds of yes, which corrects the model's bias

    @property
    def passed(self) -> bool:
        return self.correct_count >= self._required_count and self.auc >= _MIN_AUC

    @property
    def _required_count(self) -> int:
        return math.ceil(self.question_count * _MIN_ACCURACY)

    def __str__(self) -> str:
        correction = f"; log-odds shifted by {self.shift:+.2f}" if self.shift else ""
        return (
            f"{self.correct_count} of {self.question_count} right, and a hit above a miss "
            f"{self.auc:.0%} of the time; it takes {self._required_count} and {_MIN_AUC:.0%}"
            f"{correction}"
        )


def score_exam(
    replies: Sequence[tuple[Reply, bool]], basic_count: int, *, corrects_bias: bool
) -> ExamResult:
    """Score the first `basic_count` replies. Each reply is paired with the true answer."""
    # With no wrong reply, no bias is evident.
    is_unbiased = all(_is_correct(compute_probability(reply), label) for reply, label in replies)
    shift = fit_shift(replies) if corrects_bias and not is_unbiased else 0.0
    answers = [(compute_probability(reply, shift), label) for reply, label in replies[:basic_count]]
    correct_count = sum(_is_correct(*answer) for answer in answers)
    return ExamResult(correct_count, len(answers), compute_auc(answers), shift)


def _is_correct(probability: float, label: bool) -> bool:
    return probability > 0.5 if label else probability < 0.5


def compute_auc(answers: Sequence[tuple[float, bool]]) -> float:
    """Return how often a true yes has a higher probability than a true no. Chance is 0.5."""
    positives = [probability for probability, label in answers if label]
    negatives = sorted(probability for probability, label in answers if not label)
    win_count = sum(bisect_left(negatives, p) + bisect_right(negatives, p) for p in positives) / 2
    return win_count / len(positives) / len(negatives)
