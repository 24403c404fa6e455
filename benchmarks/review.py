"""Measure the review loop on public labels: python -m benchmarks.review FILE...

Each FILE holds outcomes from `accuracy.py --raw`. Each seeded split divides a set into a pool,
from which the labels are taken, and a held-out half.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from spector_testsupport import LlmJudgeConfig
from spector_testsupport._core.types import Kind, Question
from spector_testsupport._judge.fitting import Sample, count_errors, fit_correction
from spector_testsupport._reporting.review import sort_for_review
from spector_testsupport._storage.review import Judgment, ReviewRow

ORDERS = ("review", "random")
# The public groups in which a case's label is also the label of each of its questions.
KIND_BY_GROUP = frozendict(
    {
        **dict.fromkeys(("aws", "boolq", "chat", "languages", "trec"), Kind.RELEVANT),
        **dict.fromkeys(("fever-symmetric", "vitaminc"), Kind.SUPPORTS),
        **dict.fromkeys(("realsumm", "semeval"), Kind.COVERS),
        "evouna": Kind.CORRECT,
    }
)


def read_sets(paths):
    """Return the rows of each kind, as in a review file with every answer filled in."""
    rows_by_set = defaultdict(list)
    threshold = LlmJudgeConfig().confidence
    for line in (*path.read_bytes().splitlines() for path in paths):
        outcome = json.loads(line)
        kind, probabilities = KIND_BY_GROUP.get(outcome["group"]), outcome["probabilities"]
        # An unfaithful answer of several statements does not say which of them is unsupported.
        if not kind or (kind == Kind.SUPPORTS and len(probabilities) > 1):
            continue
        for index, probability in enumerate(probabilities):
            if probability is not None:
                question = Question(kind, json.dumps([index, outcome["arguments"]]))
                judgment = Judgment(probability, probability, threshold, True, True, "", "", ())
                row = ReviewRow(question.key, question, judgment, outcome["expected"])
                rows_by_set[kind].append(row)
    return rows_by_set


def count_judge_errors(rows):
    return sum(row.judgment.is_yes != row.answer for row in rows)


def build_sample(row, is_labelled=True):
    judgment, label = row.judgment, row.answer if is_labelled else None
    return Sample(judgment.probability, judgment.threshold, judgment.yes_passes, label)


def fit_shifts(pool, labelled_rows):
    labelled_keys = {row.key for row in labelled_rows}
    return {
        kind: fit_correction(
            [build_sample(r, r.key in labelled_keys) for r in pool if r.question.kind == kind]
        ).shift
        for kind in {row.question.kind for row in labelled_rows}
    }


def compute_error_rate(rows, shifts):
    counts = (count_errors([build_sample(r)], shifts.get(r.question.kind, 0)) for r in rows)
    return sum(count.errors for count in counts) / len(rows)


def measure_split(rows, label_count, seed):
    """Return the held-out error rate before calibration, and after it for each of ORDERS."""
    shuffled = random.Random(seed).sample(rows, len(rows))
    pool, held_out = shuffled[::2], shuffled[1::2]
    selections = (sort_for_review(pool)[:label_count], pool[:label_count])
    shifts = [{}, *(fit_shifts(pool, selection) for selection in selections)]
    return [compute_error_rate(held_out, shift_by_kind) for shift_by_kind in shifts]


def print_set(name, rows, label_count, split_count):
    error_count, shown_count = count_judge_errors(rows), min(label_count, len(rows))
    found_count = count_judge_errors(sort_for_review(rows)[:label_count])
    random_count = error_count * shown_count / len(rows)  # the exact expectation
    ratio = f", {found_count / random_count:.1f} times as many" if error_count else ""
    print(f"{name}: {len(rows):,} questions, {error_count:,} errors")
    print(
        f"  errors in the first {shown_count}: {random_count:.1f} in random order, "
        f"{found_count} in review order{ratio}"
    )
    print(
        f"  error rate: {error_count / len(rows):.1%}; with those errors overruled, "
        f"{(error_count - random_count) / len(rows):.1%} in random order, "
        f"{(error_count - found_count) / len(rows):.1%} in review order"
    )
    if len(rows) < 2:
        return
    if len(rows[::2]) <= label_count:
        print(f"  the pool has only {len(rows[::2])} questions, so both orders label all of it")
    splits = [measure_split(rows, label_count, seed) for seed in range(split_count)]
    print(f"  held-out error rate over {split_count} splits: {fmean(s[0] for s in splits):.1%}")
    for index, order in enumerate(ORDERS, 1):
        changes = [split[index] - split[0] for split in splits]
        print(
            f"  calibrated on labels in {order} order: {fmean(s[index] for s in splits):.1%} "
            f"(better in {sum(change < 0 for change in changes)} splits, "
            f"worse in {sum(change > 0 for change in changes)}; "
            f"worst change {max(changes) * 100:+.1f} points)"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--labels", type=int, default=50, help="labels per split (default: 50)")
    parser.add_argument("--splits", type=int, default=100, help="seeded splits (default: 100)")
    args = parser.parse_args()
    sets = read_sets(args.files)
    if len(sets) > 1:
        sets["all kinds as one suite"] = [*rows for rows in sets.values()]
    for name, rows in sets.items():
        print_set(name, rows, args.labels, args.splits)


if __name__ == "__main__":
    main()
