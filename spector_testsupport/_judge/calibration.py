"""From a reply to a probability, and the correction of a model's bias."""

import math
from collections.abc import Sequence

from .._storage.cache import Reply

MIN_YES_PROBABILITY = 0.6  # fixed, so that a recorded answer does not depend on the confidence

_MIN_PROBABILITY_MASS = 0.01  # of both answers together, for a first token to count as an answer
_MIN_CONFIDENCE = 0.85  # of a reply that needs no second prompt
_SHIFT_VARIANCE = 16.0  # of the prior, so that a few confident replies give only a small shift
_STEP_COUNT = 200


def is_answer(reply: Reply) -> bool:
    return reply.yes + reply.no >= _MIN_PROBABILITY_MASS


def is_doubtful(reply: Reply) -> bool:
    return is_answer(reply) and 1 - _MIN_CONFIDENCE < compute_probability(reply) < _MIN_CONFIDENCE


def compute_probability(reply: Reply, shift: float = 0.0) -> float:
    """Return the probability of yes against no, with `shift` added to its log-odds.

    If the two answers hold under half of the probability mass, the result is drawn towards 0.5.
    That comes after the correction, so that no shift turns a hesitant reply into a yes.
    """
    if not is_answer(reply):
        return 0.5
    mass = reply.yes + reply.no
    doubt = max(0.0, 0.5 - mass) / 2
    return round((mass * apply_shift(reply.yes / mass, shift) + doubt) / (mass + 2 * doubt), 4)


def compute_two_sided_probability(reply: Reply, shift: float) -> float:
    """Like `compute_probability`, for a kind of question where a no can also pass a check.

    A negative `shift` rejects some true hits. A reply that is a yes under half of the shift, but
    not under all of it, is mapped into [0.5, `MIN_YES_PROBABILITY`), where it passes neither way.
    """
    probability = compute_probability(reply, shift)
    if shift >= 0 or probability >= MIN_YES_PROBABILITY or not is_answer(reply):
        return probability
    if (half_shifted := compute_probability(reply, shift / 2)) < 0.5:
        return half_shifted
    return 0.5 + math.floor(probability / MIN_YES_PROBABILITY * 1000) / 10_000


def apply_shift(probability: float, shift: float) -> float:
    """Add `shift` to the log-odds of `probability`. 0 and 1 are unchanged."""
    weight = probability * math.exp(shift)
    return weight / (weight + (1 - probability))


def fit_shift(replies: Sequence[tuple[Reply, bool]]) -> float:
    """Return the most probable shift for `replies`, each paired with the true answer.

    This is a logistic regression with a fixed slope of 1 and a normal prior, by gradient ascent.
    """
    answers = [(reply, label) for reply, label in replies if is_answer(reply)]
    step_size = 1 / (len(answers) / 4 + 1 / _SHIFT_VARIANCE)  # the inverse of the largest curvature
    shift = 0.0
    for _ in range(_STEP_COUNT):
        residual = sum(label - compute_probability(reply, shift) for reply, label in answers)
        shift += step_size * (residual - shift / _SHIFT_VARIANCE)
    return round(shift, 2)
