"""Compare latency and mistakes with the baselines, on one server, interleaved case by case.

Each timing is added to the file that --raw names, so an interrupted run can be resumed.
"""

import json
import random
from itertools import batched, chain
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from time import perf_counter

import baselines
import labelled
from accuracy import build_parser, format_wilson_interval, judge_case
from labelled import Case

from spector_testsupport import LlmJudgeConfig, LlmTestJudge

LIBRARY, SINGLE_PROMPT, BARE_REQUESTS = "ours", "one big prompt", "bare requests"
# For each row: the library's outcome that selects a case (None for any), and the baselines.
ROWS = {
    "mistakes": (None, [SINGLE_PROMPT, BARE_REQUESTS, "ragas", "deepeval"]),
    "three": (True, [SINGLE_PROMPT, BARE_REQUESTS, "ragas", "deepeval"]),
    "ten": (True, [SINGLE_PROMPT, BARE_REQUESTS, "ragas", "deepeval"]),
    "one-hit": (True, [SINGLE_PROMPT, BARE_REQUESTS]),
    "correct": (True, ["ragas", "deepeval"]),
    "failing": (False, [SINGLE_PROMPT, BARE_REQUESTS]),
    "faithful": (None, ["deepeval"]),
}


def load_cases_by_row(data_directory, manuals_directory):
    """Only the `mistakes` row needs held-out cases, so the others also use the tuning part."""
    report, tune = (
        labelled.load_cases(data_directory, manuals_directory, part) for part in ("report", "tune")
    )

    def sample_both_parts(group):
        return labelled.sample_group(report, group) + labelled.sample_group(tune, group)

    trec = sample_both_parts("trec")
    groups = [labelled.sample_group(report, group) for group in ("trec", "aws")]
    pairs = zip(*(batched(cases, 2, strict=False) for cases in groups), strict=False)
    return {
        "mistakes": [*chain(*pair) for pair in pairs],
        "three": [case for case in trec if case.expected],
        "ten": iter_ten_result_cases(data_directory),
        "one-hit": iter_one_hit_cases(data_directory),
        "correct": [case for case in sample_both_parts("evouna") if case.expected],
        "failing": sorted(trec, key=lambda case: case.expected),
        "faithful": [case for case in sample_both_parts("ragtruth") if case.expected],
    }


def iter_ten_result_cases(data_directory):
    """Passages of every grade in a shuffled order, with a relevant one among the first three."""
    for row in labelled.read_json_lines(Path(data_directory, "graded.jsonl")):
        relevant, *other_grades = labelled.split_by_grade(row)
        passages, rng = [*relevant, *chain(*other_grades)], random.Random(row["id"])
        if relevant and len(passages) >= 10:
            results = [
                passage["text"]
                for passage in rng.sample(passages, 10)
                if passage is not relevant[0]
            ][:9]
            results.insert(rng.randrange(3), relevant[0]["text"])
            yield Case("ten", "assertRelevant", True, {"query": row["query"], "results": results})


def iter_one_hit_cases(data_directory):
    """One relevant passage at a random rank, and two that are not relevant."""
    for row in labelled.read_json_lines(Path(data_directory, "graded.jsonl")):
        relevant, _, irrelevant = labelled.split_by_grade(row)
        if relevant and len(irrelevant) >= 2:
            results = [passage["text"] for passage in (relevant[0], *irrelevant[:2])]
            random.Random(row["id"]).shuffle(results)
            arguments = {"query": row["query"], "results": results}
            yield Case("one-hit", "assertRelevant", True, arguments)


class TimingLog:
    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()
        self.rows = {(row["tool"], row["case"]): row for row in labelled.read_json_lines(path)}

    def measure_once(self, tool, case, judge_case):
        key = json.dumps(case.arguments)
        if (tool, key) not in self.rows:
            start_time = perf_counter()
            outcome = judge_case(case)
            row = {"tool": tool, "seconds": perf_counter() - start_time, **outcome, "case": key}
            self.rows[tool, key] = {**row, "expect": case.expected}
            with self.path.open("a") as file:
                print(json.dumps(self.rows[tool, key]), file=file)
        return self.rows[tool, key]


def format_ratio_interval(timing_pairs):
    """Format the 95% bootstrap interval of the baseline's time divided by the library's."""
    rng = random.Random(0)
    samples = (
        zip(*rng.choices(timing_pairs, k=len(timing_pairs)), strict=True) for _ in range(2000)
    )
    totals = ([sum(timing["seconds"] for timing in side) for side in sample] for sample in samples)
    ratios = sorted(baseline / library for baseline, library in totals)
    return f"{ratios[50]:.2f} to {ratios[-51]:.2f}"


def print_summary(row, case_timings):
    mean_seconds = mean(timings_by_tool[LIBRARY]["seconds"] for timings_by_tool in case_timings)
    print(f"{row}: {len(case_timings)} cases, {mean_seconds:.1f} s")
    for tool in case_timings[0]:
        timing_pairs = [
            (timings_by_tool[tool], timings_by_tool[LIBRARY])
            for timings_by_tool in case_timings
            if tool in timings_by_tool
        ]
        baseline_seconds, library_seconds = (
            mean(pair[side]["seconds"] for pair in timing_pairs) for side in (0, 1)
        )
        mistakes = [
            timing for timing, _ in timing_pairs if timing["passed"] is not timing["expect"]
        ]
        print(
            f"  {tool}: {len(timing_pairs)} cases,"
            f" {baseline_seconds:.1f} s to our {library_seconds:.1f}"
            f" ({baseline_seconds / library_seconds:.2f}x, {format_ratio_interval(timing_pairs)});"
            f" {len(mistakes)} mistakes"
            f" ({format_wilson_interval(len(mistakes), len(timing_pairs))}),"
            f" {sum(timing['passed'] is True for timing in mistakes)} false passes,"
            f" {sum(timing['passed'] is None for timing in mistakes)} without a verdict"
        )


def main():
    argument_parser = build_parser(__doc__)
    argument_parser.add_argument(
        "row", choices=ROWS, help="one for each run, so that no answer is cached"
    )
    argument_parser.add_argument("--raw", required=True, help="a JSON Lines file for the timings")
    argument_parser.add_argument("--cases", type=int, default=30)
    argument_parser.add_argument(
        "--peer",
        nargs=3,
        action="append",
        default=[],
        metavar=("TOOL", "PYTHON", "CASES"),
        help="ragas or deepeval, the Python that has it, and how many of the cases it judges",
    )
    options = argument_parser.parse_args()
    cache_directory = TemporaryDirectory()  # as in a new checkout, only the exam is cached
    config = LlmJudgeConfig.from_env(cache=cache_directory.name)
    judge, timing_log = LlmTestJudge(config), TimingLog(options.raw)

    def judge_with_library(case):
        verdict = judge_case(judge, case)
        return {
            "passed": verdict.passed,
            "read": [finding.text for finding in verdict.findings if finding.is_needed],
        }

    def judge_with_bare_requests(case):
        timing = timing_log.measure_once(LIBRARY, case, judge_with_library)
        baselines.send_bare_requests(config, case.arguments["query"], timing["read"])
        return {"passed": timing["passed"]}

    tools = {
        SINGLE_PROMPT: lambda case: {
            "passed": baselines.judge_with_single_prompt(config, **case.arguments)
        },
        BARE_REQUESTS: judge_with_bare_requests,
    }
    max_case_counts = dict.fromkeys(tools, options.cases)
    for tool, python, case_count in options.peer:
        max_case_counts[tool] = int(case_count)
        judge_cases = baselines.start_peer(python, tool, config.url, config.model)
        tools[tool] = lambda case, judge_cases=judge_cases: {
            "passed": judge_cases([case.arguments])[0]
        }
    cases = list(load_cases_by_row(options.data, options.manuals)[options.row])
    baselines.send_bare_requests(config, "warm-up", ["This loads the model."])
    start_time = perf_counter()
    judge_case(judge, cases.pop())
    print(f"The first verdict, with its exams: {perf_counter() - start_time:.1f} s", flush=True)
    for query in ("opening hours", "Is the shop open on Sundays?"):  # these take the other exams
        judge.judge_relevance(query, ["The shop is closed on Sundays."])
    required_outcome, baseline_tools = ROWS[options.row]
    case_timings = []
    for case in cases:
        timings_by_tool = {LIBRARY: timing_log.measure_once(LIBRARY, case, judge_with_library)}
        if required_outcome in (None, timings_by_tool[LIBRARY]["passed"]):
            for tool in baseline_tools:
                if len(case_timings) < max_case_counts.get(tool, 0):
                    timings_by_tool[tool] = timing_log.measure_once(tool, case, tools[tool])
            case_timings.append(timings_by_tool)
        if len(case_timings) == options.cases:
            break
    print_summary(options.row, case_timings)


if __name__ == "__main__":
    main()
