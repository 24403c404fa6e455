"""The gate: `report --baseline` and how it matches the checks of two logs."""

from .harness import (
    HIT,
    MISS,
    OTHER_MISS,
    QUERY,
    REASON,
    WEAK_HIT,
    ProbabilityProvider,
    ProjectTestCase,
    make_relevance_check,
    make_soft_check,
)


class GateTest(ProjectTestCase):
    def setUp(self):
        super().setUp()
        self.baseline_path = self.directory / "old.jsonl"

    def run_gate(self, before, after, *options):
        self.run_user_test("true", before, log=self.baseline_path)
        self.run_user_test("true", after, log=self.log_path)
        return self.run_report(self.log_path, "--baseline", self.baseline_path, *options)

    def test_new_rejection_fails_and_shows_both_results(self):
        code, output = self.run_gate(make_soft_check(HIT), make_soft_check(MISS))
        self.assertEqual(code, 1)
        for text in (QUERY, "was accepted, now rejected", HIT, MISS, REASON):
            self.assertIn(text, output)

    def test_not_judged_fails_even_with_allow_missing(self):
        self.provider = ProbabilityProvider(error_trigger=MISS)
        code, output = self.run_gate(
            make_soft_check(HIT),
            lambda t: [make_soft_check(MISS)(t), t.assertMeets(HIT, "x")],
            "--allow-missing",
        )
        self.assertEqual(code, 1)
        self.assertIn("now not judged", output)

    def test_empty_results_are_regression_not_judge_mismatch(self):
        self.assertEqual(self.run_gate(make_relevance_check(HIT), make_relevance_check())[0], 1)

    def test_changed_arguments_change_check_identity(self):
        code, output = self.run_gate(make_relevance_check(HIT), make_relevance_check(HIT, within=1))
        self.assertEqual(code, 1)
        self.assertIn("now missing", output)
        self.assertEqual(
            self.run_report(self.log_path, "--baseline", self.baseline_path, "--allow-missing")[0],
            0,
        )

    def test_changed_results_and_improvements_pass(self):
        for before, status in (
            (WEAK_HIT, "with other results"),
            (MISS, "was rejected, now accepted"),
        ):
            code, output = self.run_gate(make_soft_check(before), make_soft_check(HIT))
            self.assertEqual(code, 0)
            self.assertIn(status, output)

    def test_existing_rejection_does_not_block(self):
        self.assertEqual(self.run_gate(make_soft_check(MISS), make_soft_check(OTHER_MISS))[0], 0)

    def test_each_occurrence_is_a_check(self):
        def make_two_checks(first, second):
            return lambda test: [make_soft_check(first)(test), make_soft_check(second)(test)]

        self.assertEqual(
            self.run_gate(make_two_checks(HIT, MISS), make_two_checks(MISS, HIT))[0], 1
        )
        self.assertEqual(self.run_gate(make_two_checks(HIT, HIT), make_soft_check(HIT))[0], 1)

    def test_uses_last_run(self):
        self.assertEqual(self.run_gate(make_soft_check(HIT), make_soft_check(MISS))[0], 1)
        self.assertEqual(self.run_gate(make_soft_check(HIT), make_soft_check(HIT))[0], 0)
        self.assertEqual(self.run_gate(make_soft_check(HIT), make_soft_check(MISS))[0], 1)
        self.assertIn("Left out: 2 verdicts", self.run_report(self.log_path)[1])

    def test_case_regression_blocks_even_if_pass_rate_passes(self):
        def make_pass_rate_check(second):
            answers = {"one": [HIT], "two": [second]}
            cases = [{"query": query} for query in answers]
            return lambda test: test.assertPassRate(cases, answers.get, min_rate=0.5)

        code, output = self.run_gate(make_pass_rate_check(HIT), make_pass_rate_check(MISS))
        self.assertEqual(code, 1)
        self.assertIn("'two': was accepted, now rejected", output)

    def test_compares_redacted_log_with_unredacted_log(self):
        self.run_user_test("true", make_soft_check(HIT), log=self.baseline_path)
        self.run_user_test("true", make_soft_check(HIT), log=self.log_path, redact=True)
        code, output = self.run_report(self.log_path, "--baseline", self.baseline_path)
        self.assertEqual(code, 0)
        self.assertIn("0 other changes", output)

    def test_different_judges_cannot_be_compared(self):
        self.run_user_test("true", make_soft_check(HIT), log=self.baseline_path)
        self.provider = ProbabilityProvider("another")
        for name in ("test_new", "test_it"):
            self.run_user_test("true", make_soft_check(HIT), name, log=self.log_path)
            code, output = self.run_report(self.log_path, "--baseline", self.baseline_path)
            self.assertEqual(code, 2)
            self.assertIn("different judges", output)

    def test_rejects_missing_or_empty_log(self):
        self.run_user_test("true", make_soft_check(HIT), log=self.baseline_path)
        self.run_user_test("false", make_soft_check(HIT), log=self.log_path)
        for _ in ("absent", "empty"):
            for logs in ([self.log_path], [self.baseline_path, "--baseline", self.log_path]):
                code, output = self.run_report(*logs)
                self.assertEqual(code, 2)
                self.assertIn("judge off", output)
            self.log_path.write_text("\n")


class GateMatchingTest(ProjectTestCase):
    def run_gate(self, before, after, **settings):
        old = self.create_temp_directory() / "old.jsonl"
        self.log_path = old.with_name("new.jsonl")
        for log, body in ((old, before), (self.log_path, after)):
            self.run_user_test("true", body, log=log, **settings)
        return self.run_report(self.log_path, "--baseline", old)

    def test_identifies_subtests_by_parameters(self):
        def make_subtests(**sources):
            def run_subtests(test):
                for name, source in sources.items():
                    with test.subTest(name, at=object()):
                        test.assertFaithful("It opens daily.", [source])

            return run_subtests

        code, output = self.run_gate(make_subtests(a=HIT, b=MISS), make_subtests(b=HIT, a=MISS))
        self.assertEqual(code, 1)
        self.assertRegex(output, r"Got worse \(1\)\n.*\[a\](?s:.*)Got better \(1\)\n.*\[b\]")
        self.assertEqual(self.run_gate(make_subtests(a=HIT), make_subtests(new=MISS, a=HIT))[0], 0)

    def test_identical_checks_may_be_reordered(self):
        def make_checks(*hits):
            return lambda test: [test.warnIfIrrelevant(QUERY, [hit]) for hit in hits]

        self.assertEqual(
            self.run_gate(make_checks(HIT, MISS), make_checks(WEAK_HIT, MISS, HIT))[0], 0
        )
        self.assertEqual(
            self.run_gate(make_checks(HIT, MISS), make_checks(WEAK_HIT, OTHER_MISS))[0], 0
        )
        self.assertEqual(
            self.run_gate(make_checks(HIT, MISS), make_checks(OTHER_MISS, WEAK_HIT))[0], 1
        )

    def test_pairs_identical_checks_by_text_then_pessimistically(self):
        def make_checks(*hits):
            return lambda test: [test.warnIfIrrelevant(QUERY, [hit]) for hit in hits]

        for before, after, regression_count, others in (
            ((HIT, MISS), (MISS, MISS, HIT), 1, 0),
            ((MISS, HIT), (HIT,), 0, 1),
            ((HIT,), (WEAK_HIT, HIT), 0, 1),
            ((HIT, MISS, OTHER_MISS), (OTHER_MISS, HIT), 0, 1),
            ((MISS, HIT), (OTHER_MISS,), 1, 1),
            ((MISS, HIT), (WEAK_HIT, OTHER_MISS, f"{OTHER_MISS}!"), 1, 2),
        ):
            for redact in (True, False):
                code, output = self.run_gate(
                    make_checks(*before), make_checks(*after), redact=redact
                )
                self.assertEqual(code, bool(regression_count), (before, after))
            self.assertRegex(
                output, rf"({regression_count} checks?|nothing) got worse; {others} other"
            )
            self.assertNotIn("was accepted, now missing", output)

    def test_same_test_id_in_two_files_is_two_tests(self):
        old, directories = (
            self.directory / "old.jsonl",
            [self.create_temp_directory(), self.create_temp_directory()],
        )
        for log, hits in ((old, (HIT, MISS)), (self.log_path, (MISS, HIT))):
            for self.directory, hit in zip(directories, hits, strict=True):
                self.run_user_test("true", make_relevance_check(hit), log=log)
        code, output = self.run_report(self.log_path, "--baseline", old)
        self.assertEqual((code, "2 verdicts" in output), (1, True))
        self.assertRegex(output, r"Got worse \(1\)(?s:.*)Got better \(1\)")

    def test_new_file_with_same_test_id_adds_checks(self):
        old = self.directory / "old.jsonl"
        for log in (old, self.log_path):
            self.run_user_test("true", make_relevance_check(HIT), log=log)
        self.directory = self.create_temp_directory()
        self.run_user_test("true", make_relevance_check(MISS), log=self.log_path)
        self.assertEqual(self.run_report(self.log_path, "--baseline", old)[0], 0)

    def test_rejects_log_without_judged_verdicts(self):
        self.provider.error_trigger = "down"
        self.assertEqual(
            self.run_gate(make_relevance_check("down"), make_relevance_check(MISS))[0], 2
        )
        self.assertEqual(
            self.run_gate(make_relevance_check("down"), make_relevance_check("down"))[0], 2
        )
        self.assertRegex(self.run_report(self.log_path)[1], "the judge gave no answer in ")
        self.assertEqual(self.run_report(self.log_path)[0], 2)

    def test_rejection_blocks_if_baseline_was_not_judged(self):
        def make_two_checks(hit):
            return lambda test: (
                test.warnIfIrrelevant("other", [HIT]),
                test.warnIfIrrelevant(QUERY, [hit]),
            )

        self.provider.error_trigger = "down"
        self.assertEqual(self.run_gate(make_two_checks("down"), make_two_checks(MISS))[0], 1)
        self.assertEqual(self.run_gate(make_two_checks("down"), make_two_checks(HIT))[0], 0)
        self.assertEqual(self.run_gate(make_two_checks(MISS), make_two_checks("down"))[0], 0)

    def test_truncated_line_is_reported_and_fails_gate(self):
        self.run_user_test("true", make_relevance_check(HIT), "test_a", log=self.log_path)
        self.log_path.write_bytes(self.log_path.read_bytes() + self.log_path.read_bytes()[:100])
        self.run_user_test("true", make_relevance_check(HIT), "test_b", log=self.log_path)
        code, output = self.run_report(self.log_path, "--baseline", self.log_path)
        self.assertEqual(code, 2)
        self.assertRegex(output, "(?s)2 accepted.*line 2 is not a valid log entry.*Gate failed")
