"""Benchmark cases: our own model-labelled ones, and balanced ones drawn from public data."""

import hashlib
import json
import random
from dataclasses import dataclass
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path

import manuals

from spector_testsupport._inputs.sentences import split_sentences

OWN_CASES_DIRECTORY = Path(__file__).with_name("cases")
OWN_GROUPS = (
    *("workplace", "meets", "hostile", "memories", "grounded"),
    *("yes_no", "pointers", "refusals", "follow_ups"),
)
NEUTRAL_QUERY = "What is said?"
MAX_PASSAGE_LENGTH = 1000  # a few passages have 80,000 characters, and would dominate every timing


@dataclass
class Case:
    group: str
    assertion: str
    expected: bool
    arguments: dict


def load_cases(data_directory, manuals_directory, part):
    """Return every case of one part, `tune` or `report`. The parts share no query or article."""

    def read_rows(name, get_key=itemgetter("group")):
        return read_part(Path(data_directory, f"{name}.jsonl"), part, get_key)

    graded = read_rows("graded", itemgetter("id"))
    languages = [row for row in read_rows("languages") if row["language"] != "en"]
    aws = [row for row in read_rows("technical") if row["source"] == "aws-docs"]
    cases = [
        *_iter_near_miss_cases("aws", aws, max_miss_count=1),
        *_iter_near_miss_cases("languages", languages),
        *_iter_near_miss_cases("chat", read_rows("conversations")),
        *_iter_boolq_cases(read_rows("yes_no")),
        *_iter_faithfulness_cases("begin", read_rows("replies"), "context"),
        *_iter_faithfulness_cases("ragtruth", read_rows("rag_answers"), "contexts"),
        *_iter_copied_cases(read_rows("rag_answers")),
        *_iter_correctness_cases(read_rows("answer_equivalence")),
        *_iter_own_cases(part),
        *_iter_graded_cases(graded),
        *_iter_other_query_cases(graded),
        *_iter_coverage_cases(read_rows("coverage", _get_article_id)),
        *_iter_factual_cases(read_rows("factual", lambda row: row.get("group") or row["id"])),
        *_iter_temporal_cases(read_rows("temporal", itemgetter("id"))),
    ]
    if manuals_directory:
        cases += _iter_manual_cases(manuals_directory, part)
        cases += _iter_answer_cases(data_directory, manuals_directory, part)
    return cases + [
        Case("technical-not", "assertNotRelevant", not case.expected, case.arguments)
        for case in cases
        if case.group in ("aws", "manuals")
    ]


def sample_group(cases, group):
    """Return the group's cases to pass and to fail, alternating, in a fixed shuffled order."""
    pairs = list(
        zip_longest(*_split_by_label([c for c in cases if c.group == group], lambda c: c.expected))
    )
    random.Random(group).shuffle(pairs)
    return [case for pair in pairs for case in pair if case]


def read_json_lines(path):
    with open(path, encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def read_own_rows(name, part):
    rows = read_json_lines(OWN_CASES_DIRECTORY / f"{name}.jsonl")
    return [row for row in rows if row["part"] == part]


def read_part(path, part, get_key):
    def get_part(row):
        return ("tune", "report")[hashlib.sha256(f"part:{get_key(row)}".encode()).digest()[0] % 2]

    return [row for row in read_json_lines(path) if get_part(row) == part]


def split_by_grade(row):
    """Return the relevant, the related and the irrelevant passages of a TREC query."""
    passages = [p for p in row["passages"] if len(p["text"]) <= MAX_PASSAGE_LENGTH]
    random.Random(row["id"]).shuffle(passages)
    relevant = [p for p in passages if p["grade"] >= 2]
    return relevant, *([p for p in passages if p["grade"] == grade] for grade in (1, 0))


def _split_by_label(rows, get_label):
    return [[row for row in rows if get_label(row) is label] for label in (True, False)]


def _balance_rows(rows, get_label):
    return [row for pair in zip(*_split_by_label(rows, get_label), strict=False) for row in pair]


def _get_article_id(row):
    return row["id"].split("-")[1] if row["source"] == "realsumm" else row["id"]


def _iter_own_cases(part):
    for group in OWN_GROUPS:
        for row in read_own_rows(group, part):
            yield Case(group, row["assertion"], row["expect"], row["arguments"])


def _build_relevance_pair(group, query, hit, misses):
    return [
        Case(group, "assertRelevant", expected, {"query": query, "results": results})
        for results, expected in (([hit], True), (misses, False))
    ]


def _iter_manual_cases(manuals_directory, part):
    for row in read_own_rows("manuals", part):
        hit = manuals.find_chunk(manuals_directory, row["document"], row["markers"][0])
        misses = manuals.find_near_misses(manuals_directory, row, 1)
        yield from _build_relevance_pair("manuals", row["query"], hit, misses)


def _iter_near_miss_cases(group, rows, max_miss_count=None):
    for row in rows:
        misses = row["same_subject"]
        misses = [misses] if isinstance(misses, str) else misses[:max_miss_count]
        yield from _build_relevance_pair(group, row["query"], row["answers"], misses)


def _iter_boolq_cases(rows):
    """BoolQ has no misses. These are its passages that answer with a no, which must all pass."""
    for row in rows:
        if not row["answer"]:
            arguments = {"query": row["query"], "results": [row["answers"]]}
            yield Case("boolq", "assertRelevant", True, arguments)


def _iter_answer_cases(data_directory, manuals_directory, part):
    rows = read_json_lines(Path(data_directory, "languages.jsonl"))
    paragraph_by_id = {row["id"]: row["answers"] for row in rows}
    for row in read_own_rows("answers", part):
        results = [
            paragraph_by_id[source["xquad"]]
            if "xquad" in source
            else manuals.find_chunk(manuals_directory, **source)
            for source in row["sources"]
        ]
        arguments = {"answer": row["answer"], "results": results}
        yield Case("answers", "assertFaithful", row["expect"], arguments)


def _iter_faithfulness_cases(group, rows, context_field):
    for row in _balance_rows(rows, itemgetter("faithful")):
        context = row[context_field]
        results = [context] if isinstance(context, str) else context
        arguments = {"answer": row["answer"], "results": results}
        yield Case(group, "assertFaithful", row["faithful"], arguments)


def _iter_copied_cases(rows):
    """An answer of one sentence from each passage, which must pass."""
    for group, passages in {row["group"]: row["contexts"] for row in rows}.items():
        choose = random.Random(group).choice
        answer = "\n\n".join(choose(split_sentences(passage)) for passage in passages)
        yield Case("copied", "assertFaithful", True, {"answer": answer, "results": passages})


def _iter_correctness_cases(rows):
    for row in _balance_rows(rows, itemgetter("correct")):
        arguments = {"question": row["query"], "answer": row["answer"], "expected": row["expected"]}
        yield Case("evouna", "assertCorrect", row["correct"], arguments)


def _build_passage_case(group, assertion, expected, query, passages):
    arguments = {"query": query, "results": [passage["text"] for passage in passages]}
    return Case(group, assertion, expected, arguments)


def _iter_graded_cases(rows):
    for row in rows:
        query, (relevant, _, irrelevant) = row["query"], split_by_grade(row)
        if len(relevant) >= 3 and len(irrelevant) >= 3:
            yield _build_passage_case("trec", "assertRelevant", True, query, relevant[:3])
            yield _build_passage_case("trec", "assertRelevant", False, query, irrelevant[:3])
        if len(relevant) >= 2 and len(irrelevant) >= 2:
            ranked = sorted(relevant[:2] + irrelevant[:2], key=lambda passage: -passage["grade"])
            yield _build_passage_case("ranking", "assertGoodRanking", True, query, ranked)
            yield _build_passage_case("ranking", "assertGoodRanking", False, query, ranked[::-1])


def _iter_other_query_cases(rows):
    for index, row in enumerate(rows):
        query, own = row["query"], split_by_grade(row)[0][:3]
        foreign = [p for passages in split_by_grade(rows[index - 1]) for p in passages][:3]
        if len(own) < 3:
            continue
        for passages, is_relevant in ((own, True), (foreign, False)):
            yield _build_passage_case("other-query", "assertRelevant", is_relevant, query, passages)
            yield _build_passage_case(
                "other-query-not", "assertNotRelevant", not is_relevant, query, passages
            )


def _iter_coverage_cases(rows):
    for row in rows:
        generator = random.Random(row["id"])
        topics_by_label = _split_by_label(row["topics"], itemgetter("covered"))
        for topic in map(generator.choice, topics_by_label) if all(topics_by_label) else []:
            arguments = {
                "query": NEUTRAL_QUERY,
                "results": row["passages"],
                "topics": topic["topic"],
            }
            yield Case(row["source"].split("-")[0], "assertCovers", topic["covered"], arguments)


def _iter_factual_cases(rows):
    for source in ("fever-symmetric", "vitaminc"):
        source_rows = [row for row in rows if row["source"] == source and row["label"] != "neutral"]
        for row in _balance_rows(source_rows, lambda row: row["label"] == "supports"):
            arguments = {"answer": row["ground_truth"], "results": [row["context"]]}
            yield Case(source, "assertFaithful", row["label"] == "supports", arguments)


def _iter_temporal_cases(rows):
    for row in rows:
        known = [
            {"text": row[state], "timestamp": f"{row[f'{state}_since']}-01-01"}
            for state in ("current", "outdated")
        ]
        for memory, is_current in zip(known, (True, False), strict=True):
            arguments = {"query": row["query"], "results": [memory]}
            truth = {"ground_truth": row["ground_truth"]}
            yield Case("temporal-grounded", "assertGrounded", is_current, arguments | truth)
            yield Case("temporal-stale", "assertNotStale", is_current, arguments | {"known": known})
