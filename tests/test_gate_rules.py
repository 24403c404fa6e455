"""The gate passes only what it has compared: metrics, cases, skips, limits and confidence."""

import json
import os
import unittest
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from spector_testsupport import LlmJudgeTestCase, requires_judge

from .harness import (
    HIT,
    MISS,
    OTHER_MISS,
    QUERY,
    WEAK_HIT,
    OracleProvider,
    ProjectTestCase,
    deterministic_settings,
    make_relevance_check,
    make_soft_check,
    run_script,
)

SIX_HITS = dict.fromkeys("abcdef", True)


def make_search_check(hits, **minimums):
    """`hits` says for each query whether the retriever finds its known answer."""

    def retrieve(query):
        return [{"id": query if hits[query] else "unrelated", "text": "A page."}]

    cases = [{"query": query, "relevant_ids": [query]} for query in hits]
    minimums = minimums or {"min_hit_rate": 0.01}
    return lambda test: test.assertSearchQuality(cases, retrieve, **minimums)


def make_subtests(*checks):
    def run_checks(test):
        for index, check in enumerate(checks):
            if check:
                with test.subTest(index):
                    check(test)

    return run_checks


class GateTestCase(ProjectTestCase):
    def write_logs(self, before, after, old_settings=None, **settings):
        """Each of `before` and `after` is a test body, or a pair of a mode and a body."""
        directory = self.create_temp_directory()
        self.baseline_path, self.log_path = directory / "old.jsonl", directory / "new.jsonl"
        for path, run, run_settings in (
            (self.baseline_path, before, old_settings or {}),
            (self.log_path, after, settings),
        ):
            mode, body = run if isinstance(run, tuple) else ("true", run)
            self.run_user_test(mode, body, log=path, **run_settings)

    def edit_log(self, path, edit_entry):
        entries = [json.loads(line) for line in path.read_text().splitlines()]
        for entry in entries:
            edit_entry(entry)
        path.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))

    def run_gate(self, *options):
        return self.run_report(self.log_path, "--baseline", self.baseline_path, *options)

    def assert_gate(self, expected_code, expected_text="", *options):
        code, output = self.run_gate(*options)
        self.assertEqual(code, expected_code, output)
        self.assertIn(expected_text, output)


class InvariantTest(GateTestCase):
    hit_maps = st.dictionaries(st.sampled_from("abcde"), st.booleans(), min_size=1)
    states = st.sampled_from(["accepted", "rejected", "error", "skipped", "unrecorded", "absent"])

    @deterministic_settings
    @given(hit_maps, hit_maps, st.sampled_from([0.01, 0.15]), st.sampled_from([0, 0.25]), st.data())
    def test_suite_passes_only_if_its_cases_remain_and_its_metrics_hold(
        self, old, changes, minimum, max_drop, data
    ):
        old = {"z": True, **old}  # one hit in each run, so that every minimum holds
        new = {**changes, "z": True} if data.draw(st.booleans()) else {**old, **changes}
        self.write_logs(
            make_search_check(old, min_hit_rate=minimum),
            make_search_check(new, min_mrr=0.1),
            {"redact": data.draw(st.booleans())},
            redact=data.draw(st.booleans()),
        )
        shared = old.keys() & new.keys()
        old_rate, new_rate = (sum(hits[q] for q in shared) / len(shared) for hits in (old, new))
        has_dropped = old_rate - min(new_rate, sum(new.values()) / len(new)) > max_drop + 1e-9
        has_lost_cases = len(shared) < len(old)
        self.assert_gate(int(has_dropped or has_lost_cases), "", "--max-drop", max_drop)
        self.assert_gate(int(has_dropped), "", "--max-drop", max_drop, "--allow-missing")

    @deterministic_settings
    @given(st.lists(st.tuples(states, states), min_size=1, max_size=2), st.booleans())
    def test_check_passes_only_if_it_was_judged_and_is_no_worse(self, transitions, allow_missing):
        def make_check(state):
            mode = {"skipped": "false", "unrecorded": "replay"}.get(state, "true")
            text = {"rejected": MISS, "error": "broken"}.get(state, HIT)

            def run_check(test):
                with mock.patch.dict(os.environ, LLM_JUDGE=mode):
                    make_soft_check(text)(test)

            return None if state == "absent" else run_check

        def is_passable(old, new):
            if "skipped" in (old, new) or new == "unrecorded":
                return False
            return (
                new == "accepted"
                or old == "rejected"
                or (old == "absent" and new != "error")
                or (new == "absent" and allow_missing)
            )

        self.provider.error_trigger = "broken"
        self.write_logs(
            *(
                make_subtests(make_check("accepted"), *map(make_check, states))
                for states in zip(*transitions, strict=True)
            )
        )
        code, output = self.run_gate(*(["--allow-missing"] if allow_missing else []))
        if not all(is_passable(*transition) for transition in transitions):
            self.assertNotEqual(code, 0, output)
        elif all(old != "absent" for old, _ in transitions):
            # An added check that is identical to another is matched pessimistically.
            self.assertEqual(code, 0, output)


class MetricTest(GateTestCase):
    def test_default_max_drop_is_inclusive(self):
        hits = {f"q{index}": True for index in range(100)}
        for miss_count, expected_code in ((2, 0), (3, 1)):
            misses = dict.fromkeys(list(hits)[:miss_count], False)
            self.write_logs(make_search_check(hits), make_search_check(hits | misses))
            self.assert_gate(expected_code)
        self.assert_gate(1, "hit_rate fell from 1.000 to 0.970, by more than --max-drop 0.02")

    def test_rejects_invalid_max_drop(self):
        self.write_logs(make_search_check(SIX_HITS), make_search_check(SIX_HITS))
        for value in ("nan", "5", "-0.1"):
            self.assert_gate(2, "from 0 to 1", f"--max-drop={value}")
        self.assertEqual(self.run_report(self.log_path, "--max-drop", "0.1")[0], 2)

    def test_added_hits_do_not_hide_a_drop(self):
        old = {"a": True, "b": False}
        new = {"a": False, "b": False, **dict.fromkeys("wxyz", True)}
        self.write_logs(make_search_check(old), make_search_check(new))
        self.assert_gate(1, "from 0.500 to 0.000 over the cases in both logs")

    def test_removed_cases_neither_cause_nor_hide_a_drop(self):
        old = {"a": True, "b": True, "c": False, "d": False}
        for new, expected_code in (
            ({"b": True, "c": False, "d": False}, 0),
            ({"a": True, "b": False}, 1),
        ):
            self.write_logs(make_search_check(old), make_search_check(new))
            self.assert_gate(expected_code, "", "--allow-missing")

    def test_drop_blocks_in_a_suite_that_was_already_rejected(self):
        runs = (SIX_HITS | dict.fromkeys(misses, False) for misses in ("a", "abc"))
        self.write_logs(*(make_search_check(hits, min_mrr=1) for hits in runs))
        self.assert_gate(1, "mrr fell")

    def test_answer_rates_are_shown_and_gated(self):
        self.provider = OracleProvider(
            lambda q: q.kind in ("correct", "supports") and "30" in q.text
        )
        cases = [{"query": query, "ground_truth": "Thirty days."} for query in "ab"]

        def make_answer_check(generate):
            return lambda test: test.assertAnswerQuality(cases, generate, min_correct=0.5)

        grounded = make_answer_check(lambda _: ("It takes 30 days.", ["Allow 30 days."]))
        answers = {
            "a": ("It takes 30 days.", ["Allow 30."]),
            "b": ("It is instant.", ["Allow 30."]),
        }
        self.write_logs(grounded, make_answer_check(answers.get))
        paths = [self.directory / "r.html", self.directory / "r.md"]
        self.assert_gate(1, "correct fell", "--html", paths[0], "--markdown", paths[1])
        for path in paths:
            self.assertRegex(path.read_text(), "(?s)correct.*faithful.*refusal.*correct fell")
        self.write_logs(grounded, make_answer_check(lambda _: "It takes 30 days."))
        self.assert_gate(1, "faithful was 1.000 and is no longer measured")
        self.assert_gate(0, "", "--allow-missing")

    def test_nan_metric_is_an_invalid_entry(self):
        self.write_logs(make_search_check(SIX_HITS), make_search_check(SIX_HITS))
        self.edit_log(self.log_path, lambda entry: entry["scores"].update(mrr=float("nan")))
        self.assert_gate(2, "not a valid log entry")


class MissingCaseTest(GateTestCase):
    def test_removing_a_rejected_case_of_a_pass_rate_blocks(self):
        def make_pass_rate_check(**results):
            return lambda t: t.assertPassRate(list(results), lambda q: [results[q]], min_rate=0.5)

        self.write_logs(make_pass_rate_check(a=HIT, b=MISS), make_pass_rate_check(a=HIT))
        self.assert_gate(1, "'b': was rejected, now missing")
        self.assert_gate(0, "", "--allow-missing")

    def test_baseline_without_case_hashes_and_limits_is_compared(self):
        def remove_new_fields(entry):
            del entry["base_check"], entry["limits"]
            for case in entry["findings"]:
                del case["case"]

        for redact, new_check, expected_code, expected_text in (
            (False, make_search_check(SIX_HITS, min_hit_rate=0.9), 0, "from 0.01 to 0.9"),
            (False, make_search_check(dict.fromkeys("abcdez", True)), 1, "1 case disappeared (f)"),
            (True, make_search_check(dict.fromkeys("abcd", True)), 1, "2 cases disappeared"),
            (True, make_search_check(SIX_HITS | {"a": False}), 1, "hit_rate fell"),
            (True, make_search_check(SIX_HITS), 0, ""),
        ):
            self.write_logs(make_search_check(SIX_HITS), new_check, {"redact": redact})
            self.edit_log(self.baseline_path, remove_new_fields)
            self.assert_gate(expected_code, expected_text)


class LimitTest(GateTestCase):
    def test_stricter_limit_blocks_only_if_it_fails(self):
        for results, expected_code in (((HIT, WEAK_HIT), 0), ((HIT, MISS), 1)):
            self.write_logs(
                make_relevance_check(*results, min_share=0.5),
                make_relevance_check(*results, min_share=1),
            )
            self.assert_gate(expected_code, "min_share changed from 0.5 to 1.0")

    def test_looser_minimum_does_not_hide_a_drop(self):
        self.write_logs(
            make_search_check(SIX_HITS, min_hit_rate=1),
            make_search_check(SIX_HITS | {"a": False}, min_hit_rate=0.5),
        )
        self.assert_gate(1, "hit_rate fell", "--allow-missing")

    def test_looser_share_with_other_findings_blocks(self):
        for before, after in (
            (
                make_relevance_check(HIT, WEAK_HIT, min_share=1),
                make_relevance_check(HIT, MISS, min_share=0.5),
            ),
            (
                lambda test: test.assertNotRelevant(QUERY, [MISS, OTHER_MISS]),
                lambda test: test.assertNotRelevant(QUERY, [HIT, MISS], max_share=0.5),
            ),
        ):
            self.write_logs(before, after)
            self.assert_gate(1, "a limit was loosened")
            self.assert_gate(0, "share changed", "--allow-missing")


class ConfidenceTest(GateTestCase):
    def test_pass_that_needs_the_lower_confidence_always_blocks(self):
        for old_result in (HIT, WEAK_HIT):
            self.write_logs(
                make_relevance_check(old_result, min_confidence=0.8), make_relevance_check(WEAK_HIT)
            )
            self.assert_gate(1, "only because the confidence is 0.6", "--allow-missing")

    def test_lower_confidence_needs_allow_missing(self):
        self.write_logs(make_relevance_check(HIT), make_relevance_check(HIT), confidence=0.5)
        self.assert_gate(1, "the confidence was lowered")
        self.assert_gate(0, "confidence changed from 0.6 to 0.5", "--allow-missing")

    def test_higher_confidence_passes_unless_it_excuses_a_failing_yes(self):
        self.write_logs(make_relevance_check(HIT), make_relevance_check(HIT, min_confidence=0.9))
        self.assert_gate(0, "confidence changed from 0.6 to 0.9")
        self.write_logs(
            lambda test: test.assertNotRelevant(QUERY, [MISS], min_confidence=0.2),
            lambda test: test.assertNotRelevant(QUERY, ["Possibly a hit (ODDS40)"]),
        )
        self.assert_gate(1, "only because the confidence is 0.6")

    def test_changed_calibration_is_a_different_judge(self):
        for digests, expected_code in (("aa", 0), ("ab", 2), ((None, "a"), 2), (("a", None), 2)):
            self.write_logs(make_relevance_check(HIT), make_relevance_check(HIT))
            for path, digest in zip((self.baseline_path, self.log_path), digests, strict=True):
                if digest:
                    self.edit_log(path, lambda entry, d=digest: entry.update(calibration=d))
            self.assert_gate(expected_code, "with calibration")


class UnjudgedRunTest(GateTestCase):
    def test_known_answers_alone_pass_with_the_judge_off(self):
        self.write_logs(*[("false", make_search_check(SIX_HITS))] * 2)
        self.assert_gate(0, "Gate passed")

    def test_every_kind_of_skip_is_logged_and_exits_2(self):
        for check in (make_relevance_check(HIT), make_soft_check(HIT), requires_judge(lambda t: 0)):
            self.write_logs(*[("false", make_subtests(make_search_check(SIX_HITS), check))] * 2)
            self.assert_gate(2, "Skipped (1)", "--allow-missing")

    def test_judge_errors_beside_known_answers_exit_2(self):
        self.provider.error_trigger = HIT
        self.write_logs(*[make_subtests(make_search_check(SIX_HITS), make_soft_check(HIT))] * 2)
        self.assert_gate(2, "new.jsonl: fix the error")

    def test_exception_in_retriever_blocks_and_its_message_is_not_logged(self):
        def retrieve(query):
            raise ConnectionError("token=secret")

        self.write_logs(
            *(
                make_subtests(
                    make_relevance_check(HIT),
                    lambda test, f=function: test.assertSearchQuality([QUERY], f, min_mrr=1),
                )
                for function in (lambda query: [HIT], retrieve)
            )
        )
        self.assert_gate(1, "raised ConnectionError", "--allow-missing")
        self.assertNotIn("secret", self.log_path.read_text())

    def test_skip_honours_redaction(self):
        self.run_user_test("false", make_relevance_check(HIT), log=self.log_path, redact=True)
        self.assertNotIn(QUERY, self.log_path.read_text())

    def test_skipped_class_logs_each_test(self):
        @requires_judge
        class Sample(LlmJudgeTestCase):
            def test_first(self):
                pass

            test_second = test_first

        os.environ["LLM_JUDGE_LOG"] = str(self.log_path)
        unittest.defaultTestLoader.loadTestsFromTestCase(Sample).run(unittest.TestResult())
        code, output = self.run_report(self.log_path)
        self.assertEqual(code, 2)
        self.assertRegex(output, r"(?s)Skipped \(2\).*test_first: requires_judge.*test_second")

    def test_skip_needs_no_valid_judge_settings_and_no_storage_without_a_log(self):
        source = """
            import sys, unittest
            from spector_testsupport import LlmJudgeTestCase

            class Sample(LlmJudgeTestCase):
                def test_it(self):
                    self.assertRelevant("query", ["a text"])

            unittest.main(exit=False)
            print("spector_testsupport._storage.log" in sys.modules)
        """
        for log, files in (("off", []), ("log.jsonl", ["log.jsonl"])):
            process = run_script(source, LLM_JUDGE_LOG=log, LLM_JUDGE_PROVIDER="openai")
            self.assertIn("OK (skipped=1)", process.stderr)
            self.assertEqual((process.stdout, process.files), (f"{bool(files)}\n", files))
