"""Fits a threshold or a log-odds shift to a user's labels, and estimates error rates.

Labels that were selected by their probability still give P(label | probability), and so the best
decision boundary. They do not give rates, which are estimated over the unlabelled questions too.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from .._core.types import get_threshold, is_yes
from .calibration import apply_shift
from .correction import FIXED_PROBABILITIES, correct_probability

FOLD_COUNT = 5

_CANDIDATE_THRESHOLDS = tuple(hundredths / 100 for hundredths in range(1, 100))
_SIGNIFICANCE_LEVEL = 0.05
_MIN_AGREEING_LABELS = 3  # fewer suggest that the user labelled only the judge's errors
_MAX_RATE_SUM = 0.8  # a constant answer has false-pass and false-fail rates that sum to 1
_MIN_STRATUM_SIZE = 8
_EXTRAPOLATION_SLOPE = 0.5  # the weight of the judge's log-odds outside the labelled range
_LIMIT_EXTRAPOLATION_SLOPE = 0.25  # a limit must also hold for a very overconfident judge
_EDGE_MARGIN = 0.01  # the log-odds by which a boundary passes the outermost sample


class Sample(NamedTuple):
    """One judged question."""

    probability: float  # without the user's calibration
    threshold: float
    yes_passes: bool
    label: float | None = None  # 1 for yes, 0 for no, or an estimated probability of yes

    @property
    def margin(self) -> float:
        """The log-odds by which the probability exceeds the threshold."""
        return _compute_log_odds(self.probability) - _compute_log_odds(self.threshold)

    def is_yes(self, shift: float = 0.0) -> bool:
        return is_yes(correct_probability(self.probability, shift), self.threshold)


class ErrorCounts(NamedTuple):
    """Counts of samples, which are fractional where labels are estimated."""

    false_passes: float = 0
    should_fail: float = 0
    false_fails: float = 0
    should_pass: float = 0

    @property
    def errors(self) -> float:
        return self.false_passes + self.false_fails

    @property
    def total(self) -> float:
        return self.should_fail + self.should_pass

    @property
    def rate_sum(self) -> float:
        """The false-pass rate plus the false-fail rate, rounded so that ties are exact."""
        false_pass_rate = self.false_passes / (self.should_fail or 1)
        return round(false_pass_rate + self.false_fails / (self.should_pass or 1), 12)


class Fit(NamedTuple):
    shift: float
    corrected_count: int  # of held-out labels that the fitted shift turned from wrong to right
    broken_count: int
    rejection: str = ""  # why the fitted shift was not kept


def list_labelled(samples: Iterable[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.label is not None]


def count_errors(samples: Iterable[Sample], shift: float = 0.0) -> ErrorCounts:
    return _sum_counts(_count_sample(sample, sample.is_yes(shift)) for sample in samples)


def count_at_confidence(samples: Iterable[Sample], confidence: float) -> ErrorCounts:
    """Count the errors with each sample's threshold replaced by that of `confidence`."""
    return count_errors(
        sample._replace(threshold=get_threshold(confidence, yes_passes=sample.yes_passes))
        for sample in samples
    )


def fit_confidence(samples: Sequence[Sample]) -> float:
    """The median of the confidence thresholds with the lowest rate sum, then false passes."""
    counts = [count_at_confidence(samples, value) for value in _CANDIDATE_THRESHOLDS]
    costs = [(count.rate_sum, count.false_passes) for count in counts]
    min_cost = min(costs)
    best = [t for t, cost in zip(_CANDIDATE_THRESHOLDS, costs, strict=True) if cost == min_cost]
    return best[len(best) // 2]


def cross_validate_confidence(samples: Sequence[Sample]) -> ErrorCounts:
    folds = _iter_folds(samples, fit_confidence)
    return _sum_counts(count_at_confidence(held_out, value) for held_out, value in folds)


def fit_correction(samples: Sequence[Sample]) -> Fit:
    """The shift with the fewest errors on the labels, or 0 unless its gain is significant."""
    labelled = list_labelled(samples)
    changes = [
        sample.is_yes(shift) == sample.label
        for held_out, shift in _iter_folds(labelled, _find_best_shift)
        for sample in held_out
        if sample.is_yes(shift) != sample.is_yes()
    ]
    fit = Fit(_find_best_shift(labelled), changes.count(True), changes.count(False))
    population = estimate_labels(samples)
    corrected = count_errors(population, fit.shift)
    error_count = count_errors(labelled).errors
    if not error_count:
        rejection = "the judge agrees with every label"
    elif len(labelled) - error_count < _MIN_AGREEING_LABELS:
        rejection = "too few labels agree with the judge; label questions that it gets right too"
    elif _compute_sign_test(fit.corrected_count, fit.broken_count) > _SIGNIFICANCE_LEVEL:
        rejection = "cross-validation shows no gain beyond noise"
    elif corrected.errors >= count_errors(population).errors:
        rejection = "no gain is expected over all questions"
    elif corrected.rate_sum > _MAX_RATE_SUM or 0 in (corrected.should_pass, corrected.should_fail):
        rejection = "it would be little better than giving one answer to every question"
    else:
        return fit
    return fit._replace(shift=0.0, rejection=rejection)


def limit_false_passes(samples: Sequence[Sample], shift: float, max_rate: float) -> float | None:
    """The shift nearest to `shift` that keeps false passes within `max_rate`, if there is one."""

    def is_within_limit(counts: ErrorCounts) -> bool:
        # Counting one more false pass makes the bound hold for a new question, on average.
        rate = (counts.false_passes + 1) / (counts.should_fail + 1)
        has_none = counts.false_passes < min(0.5, max_rate * counts.should_fail + 1e-6)
        return rate <= max_rate or has_none

    population = estimate_labels(samples, _LIMIT_EXTRAPOLATION_SLOPE)
    if is_within_limit(count_errors(population, shift)):
        return shift
    candidates = [
        candidate
        for candidate, counts in _iter_shifts(population)
        if is_within_limit(counts) and counts.should_pass - counts.false_fails >= 0.5
    ]
    return min(candidates, key=lambda candidate: abs(candidate - shift), default=None)


def estimate_labels(samples: Sequence[Sample], slope: float = _EXTRAPOLATION_SLOPE) -> list[Sample]:
    """Give each unlabelled sample the share of yes among the labels of similar probability."""
    labelled = sorted(list_labelled(samples), key=_get_probability)
    stratum_size = max(_MIN_STRATUM_SIZE, math.isqrt(len(labelled)))
    strata: list[list[Sample]] = [[]]
    remaining_count = len(labelled)
    for _, ties in groupby(labelled, _get_probability):
        if min(len(strata[-1]), remaining_count) >= stratum_size:
            strata.append([])
        strata[-1] += (group := list(ties))
        remaining_count -= len(group)
    boundaries = [(a[-1].probability + b[0].probability) / 2 for a, b in pairwise(strata)]
    yes_counts = [sum(sample.label or 0 for sample in stratum) for stratum in strata]

    def estimate_label(probability: float) -> float:
        index = bisect_left(boundaries, probability)
        yes_count, size = yes_counts[index], len(strata[index])
        nearest = min(max(probability, labelled[0].probability), labelled[-1].probability)
        if nearest == probability:
            return yes_count / size
        distance = _compute_log_odds(probability) - _compute_log_odds(nearest)
        return apply_shift((yes_count + 0.5) / (size + 1), slope * distance)

    unlabelled = (sample for sample in samples if sample.label is None)
    return labelled + [s._replace(label=estimate_label(s.probability)) for s in unlabelled]


def _find_best_shift(samples: Sequence[Sample]) -> float:
    candidates = [(0.0, count_errors(samples)), *_iter_shifts(samples)]
    return min(candidates, key=lambda c: (c[1].errors, c[1].false_passes, abs(c[0])))[0]


def _iter_shifts(samples: Sequence[Sample]) -> Iterator[tuple[float, ErrorCounts]]:
    """One shift for each possible set of answers, with its counts, in O(n log n) time.

    A boundary lies midway between two samples, and never far beyond the outermost one.
    """
    movable = [sample for sample in samples if sample.probability not in FIXED_PROBABILITIES]
    movable.sort(key=lambda sample: sample.margin)
    groups = [(m, list(group)) for m, group in groupby(movable, lambda sample: sample.margin)]
    if not groups:
        return
    fixed = count_errors(s for s in samples if s.probability in FIXED_PROBABILITIES)
    counts = _sum_counts([fixed, *(_count_sample(sample, True) for sample in movable)])
    yield round(_EDGE_MARGIN - groups[0][0], 4), counts
    end = (groups[-1][0] + 2 * _EDGE_MARGIN, movable[:0])
    for (margin, group), (next_margin, _) in pairwise([*groups, end]):
        for sample in group:
            before, after = _count_sample(sample, True), _count_sample(sample, False)
            counts = _sum_counts([counts, after, ErrorCounts(*(-count for count in before))])
        yield round(-(margin + next_margin) / 2, 4), counts


def _iter_folds(
    samples: Sequence[Sample], fit: Callable[[Sequence[Sample]], float]
) -> Iterator[tuple[list[Sample], float]]:
    """Each fold, with the value that `fit` gives for the other folds."""
    # Sorting stratifies the folds, and makes them independent of the order of the file.
    ordered = sorted(samples, key=lambda sample: (sample.label == sample.yes_passes, sample))
    for fold in range(FOLD_COUNT):
        training = [sample for index, sample in enumerate(ordered) if index % FOLD_COUNT != fold]
        yield ordered[fold::FOLD_COUNT], fit(training)


def _count_sample(sample: Sample, answer: bool) -> ErrorCounts:
    assert sample.label is not None
    should_pass = sample.label if sample.yes_passes else 1 - sample.label
    if answer == sample.yes_passes:
        return ErrorCounts(1 - should_pass, 1 - should_pass, 0, should_pass)
    return ErrorCounts(0, 1 - should_pass, should_pass, should_pass)


def _sum_counts(counts: Iterable[ErrorCounts]) -> ErrorCounts:
    return ErrorCounts(*map(sum, zip(*counts, strict=True)))


def _compute_sign_test(success_count: int, failure_count: int) -> float:
    """The probability of at least `success_count` successes from a fair coin."""
    total = success_count + failure_count
    return sum(math.comb(total, count) for count in range(failure_count + 1)) / (1 << total)


def _get_probability(sample: Sample) -> float:
    return sample.probability


def _compute_log_odds(probability: float) -> float:
    clipped = min(max(probability, 0.00005), 0.99995)
    return math.log(clipped / (1 - clipped))
