"""The gate: it passes only what it has compared with the baseline, and found to be no worse."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from .._core.text import pluralize, truncate_text
from .._core.types import EPSILON, get_threshold
from .._storage.log import UPPER_LIMITS, Entry, Outcome, iter_entries
from .matching import (
    Pair,
    group_entries,
    is_accepted,
    is_case_entry,
    iter_check_groups,
    list_cases,
    pair_cases,
    pair_entries,
)

NEW, MISSING = "new", "missing"  # in place of the outcome of a check that one log lacks

_STOPPING_OUTCOMES = (Outcome.NEEDS_RECORDING, Outcome.SKIPPED)
_UNJUDGED_OUTCOMES = (Outcome.NOT_JUDGED, *_STOPPING_OUTCOMES)
_MAX_LISTED_LINES = 10
_MAX_LISTED_CASES = 3


class Log(NamedTuple):
    entries: list[Entry]
    superseded_count: int  # entries from earlier runs of the same tests
    problems: list[str]  # why the log cannot be compared


class Policy(NamedTuple):
    max_drop: float
    allow_missing: bool


class Change(NamedTuple):
    """One check's entry in the baseline and in the current log. At least one is present."""

    before: Entry | None
    after: Entry | None
    is_blocking: bool = False
    causes: tuple[str, ...] = ()  # why it blocks, where the two outcomes do not show it

    @property
    def entry(self) -> Entry:
        return self.after or self.before or {}

    @property
    def outcomes(self) -> tuple[str, str]:
        old_outcome = self.before["outcome"] if self.before else NEW
        return old_outcome, self.after["outcome"] if self.after else MISSING

    @property
    def is_different(self) -> bool:
        if not (self.before and self.after) or self.is_blocking or len(set(self.outcomes)) > 1:
            return True
        return bool(self.list_setting_changes()) or _has_other_findings(self.before, self.after)

    def list_setting_changes(self) -> list[str]:
        if not (self.before and self.after):
            return []
        has_limits = "limits" in self.before and "limits" in self.after
        old, new = (
            {**(entry["limits"] if has_limits else {}), "confidence": entry["threshold"]}
            for entry in (self.before, self.after)
        )
        return [
            f"{name} changed from {old.get(name, 'none')} to {new.get(name, 'none')}"
            for name in old | new
            if old.get(name) != new.get(name)
        ]


def read_log(path: str) -> Log:
    """Keep each test's last run. Parallel runs interleave, so that is the last one to start."""
    advice = "Was the judge off? Run the tests with LLM_JUDGE and LLM_JUDGE_LOG set"
    try:
        lines = list(iter_entries(path))
    except FileNotFoundError as error:
        raise ValueError(f"there is no log {path}. {advice}") from error
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}. Give a log file") from error
    if not lines:
        raise ValueError(f"the log {path} is empty. {advice}")
    valid_entries = [entry for _, entry in lines if entry]
    by_test = group_entries(valid_entries, lambda entry: (entry["test"], entry.get("source", "")))
    entries = []
    for test in sorted(by_test):
        *_, last_run = group_entries(by_test[test], lambda entry: entry["run"]).values()
        entries += last_run
    invalid_lines = [number for number, entry in lines if not entry]
    problems = [
        f"{path}, line {number} is not a valid log entry: run the tests again with a new log"
        for number in invalid_lines[:_MAX_LISTED_LINES]
    ]
    problems += _iter_run_problems(path, entries)
    return Log(entries, len(valid_entries) - len(entries), problems)


def _iter_run_problems(path: str, entries: list[Entry]) -> Iterator[str]:
    by_outcome = group_entries(entries, lambda entry: entry["outcome"])
    if skipped := by_outcome[Outcome.SKIPPED]:
        yield (
            f"{path} has {pluralize(len(skipped), 'check')} skipped with the judge off: "
            "set LLM_JUDGE to replay or true, and run the tests again"
        )
    if not any(entry["judge"] for entry in entries):
        if by_outcome[Outcome.NOT_JUDGED]:
            yield f"the judge gave no answer in {path}: fix the error, and run the tests again"
        elif by_outcome[Outcome.NEEDS_RECORDING]:
            yield f"the judge gave no answer in {path}: record the answers, and run the tests again"


def list_judges(entries: Iterable[Entry]) -> list[str]:
    return sorted(set(map(_describe_judge, entries)) - {""})


def iter_answers(entry: Entry) -> Iterator[Entry]:
    """Yield the entry's findings, with the judged results of a case in place of the case."""
    for finding in entry["findings"]:
        if "scores" not in finding:
            yield finding
        for result in finding.get("results", ()):
            yield {**result, "label": f"{finding['label']} {result['label']}"}


def compare_logs(baseline: Log | None, current: Log, policy: Policy) -> list[Change]:
    if baseline is None:
        return [Change(None, e, e["outcome"] == Outcome.NEEDS_RECORDING) for e in current.entries]
    # These tests already fail the gate, and the checks that they did not reach are not missing.
    stopped_tests = {e["test"] for e in current.entries if e["outcome"] in _STOPPING_OUTCOMES}
    changes = []
    for old_entries, new_entries in iter_check_groups(baseline.entries, current.entries):
        has_accepted = any(map(is_accepted, old_entries))
        for before, after in pair_entries(old_entries, new_entries):
            change = Change(before, after)
            if after or change.entry["test"] not in stopped_tests:
                causes = tuple(_iter_causes(before, after, policy)) if before and after else ()
                is_blocking = bool(causes) or _is_outcome_blocking(change, has_accepted, policy)
                changes.append(Change(before, after, is_blocking, causes))
    _require_same_judge(changes, list_judges(baseline.entries), list_judges(current.entries))
    return changes


def _is_outcome_blocking(change: Change, has_accepted: bool, policy: Policy) -> bool:
    """`has_accepted` says that the baseline accepted this check, or one identical to it."""
    old_outcome, new_outcome = change.outcomes
    # A rejected check cannot get worse, unless it holds cases or is one.
    can_worsen = old_outcome != Outcome.REJECTED or _involves_cases(change.before or {})
    match new_outcome:
        case Outcome.ACCEPTED | Outcome.SKIPPED:  # a skip is a problem of the whole log
            return False
        case Outcome.REJECTED:
            return has_accepted if old_outcome == NEW else old_outcome != Outcome.REJECTED
        case Outcome.NOT_JUDGED:
            return can_worsen
        case Outcome.NEEDS_RECORDING:
            return True
    return can_worsen and old_outcome != Outcome.SKIPPED and not policy.allow_missing


def _involves_cases(entry: Entry) -> bool:
    return is_case_entry(entry) or "scores" in entry or bool(list_cases(entry))


def _iter_causes(before: Entry, after: Entry, policy: Policy) -> Iterator[str]:
    """Yield each regression, or obstacle to a comparison, that the outcomes do not show."""
    if before["outcome"] in _UNJUDGED_OUTCOMES or after["outcome"] in _UNJUDGED_OUTCOMES:
        return
    if "scores" in before:
        cases = pair_cases(before, after)
        yield from _iter_metric_drops(before, after, cases, policy)
        missing_cases = [old for old, new in cases if old and not new]
        if missing_cases and not policy.allow_missing:
            yield _describe_missing_cases(missing_cases)
    elif _has_looser_limit(before, after) and is_accepted(after):
        is_comparable = not _has_other_findings(before, after)
        if not (is_comparable or policy.allow_missing):
            yield "a limit was loosened while the findings changed, which may hide a regression"
    old_confidence, new_confidence = before["threshold"], after["threshold"]
    if _depends_on_confidence(after, old_confidence):
        yield f"an answer counts differently only because the confidence is {new_confidence:g}"
    elif new_confidence < old_confidence and after["judge"] and not policy.allow_missing:
        yield "the confidence was lowered, which may hide a regression"


def _iter_metric_drops(
    before: Entry, after: Entry, cases: list[Pair], policy: Policy
) -> Iterator[str]:
    """Removed cases are left out, and added cases can cause a drop but cannot hide one."""
    shared = [(old, new) for old, new in cases if old and new]
    has_removals = any(new is None for _, new in cases)
    has_case_hashes = all("case" in case for pair in shared for case in pair)
    for metric, old_mean in before["scores"].items():
        new_means = {"": after.get("scores", {}).get(metric)}
        if shared and len(shared) < len(cases) and has_case_hashes:
            if has_removals:
                old_mean = _compute_mean((old for old, _ in shared), metric)
            shared_mean = _compute_mean((new for _, new in shared), metric)
            new_means[" over the cases in both logs"] = shared_mean
        if old_mean is None:
            continue
        for scope, new_mean in new_means.items():
            if new_mean is None and not policy.allow_missing:
                yield f"{metric} was {old_mean:.3f} and is no longer measured{scope}"
                break
            if new_mean is not None and old_mean - new_mean > policy.max_drop + EPSILON:
                yield (
                    f"{metric} fell from {old_mean:.3f} to {new_mean:.3f}{scope}, "
                    f"by more than --max-drop {policy.max_drop:g}"
                )
                break


def _compute_mean(cases: Iterable[Entry], metric: str) -> float | None:
    values = [v for case in cases if (v := case.get("scores", {}).get(metric)) is not None]
    return fmean(values) if values else None


def _describe_missing_cases(cases: list[Entry]) -> str:
    names = [truncate_text(c.get("text") or c["label"]) for c in cases[:_MAX_LISTED_CASES]]
    suffix = "; ..." if len(cases) > len(names) else ""
    return f"{pluralize(len(cases), 'case')} disappeared ({'; '.join(names)}{suffix})"


def _has_looser_limit(before: Entry, after: Entry) -> bool:
    """Adding a limit counts too, since `min_share` replaces the rule of `within`."""
    if before["check"] == after["check"]:
        return False
    old, new = before.get("limits", {}), after.get("limits", {})
    return old.keys() != new.keys() or any(
        new[name] > old[name] if name in UPPER_LIMITS else new[name] < old[name] for name in old
    )


def _depends_on_confidence(entry: Entry, old_confidence: float) -> bool:
    """Whether an answer is a passing yes, or no longer a failing one, only at the new threshold."""
    confidence = entry["threshold"]
    low, high = confidence, old_confidence
    if confidence >= old_confidence:
        low, high = (get_threshold(c, yes_passes=False) for c in (old_confidence, confidence))
    probabilities = (answer["p"] for answer in iter_answers(entry) if not answer.get("overruled"))
    return low < high and any(p and low <= p < high for p in probabilities)


def _has_other_findings(before: Entry, after: Entry) -> bool:
    """Ignore ids, which may change on every run, and probabilities, which drift in a live model."""
    if before["findings"] == after["findings"]:
        return False
    has_texts = "query" in before and "query" in after  # a redacted log has none
    old, new = (
        [(f["yes"], has_texts and f.get("text"), f.get("scores")) for f in entry["findings"]]
        for entry in (before, after)
    )
    return old != new


def _describe_judge(entry: Entry) -> str:
    judge, calibration = truncate_text(entry["judge"], 1000), entry.get("calibration")
    return f"{judge} with calibration {calibration}" if judge and calibration else judge


def _require_same_judge(changes: list[Change], old: list[str], new: list[str]) -> None:
    """Compare check by check, because each test class may have its own judge."""
    pairs = {
        (_describe_judge(change.before), _describe_judge(change.after))
        for change in changes
        if change.before and change.after
    }
    if old and new and set(old).isdisjoint(new):
        pairs.add((old[0], new[0]))
    for old_judge, new_judge in sorted(pairs):
        if old_judge and new_judge and old_judge != new_judge:
            raise ValueError(
                f"the logs have different judges, {old_judge} in the baseline and {new_judge} "
                "now, so a change would say nothing about your code. Make the baseline again "
                "with the same LLM_JUDGE_MODEL and LLM_JUDGE_CALIBRATION"
            )
