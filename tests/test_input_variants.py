"""Less common spellings of cases, answers and arguments, which are read or refused."""

from spector_testsupport import LlmTestJudge, ScriptedProvider

from .harness import ProjectTestCase, make_oracle_judge

FARE = {"id": "north-1", "text": "The fare is 4 euros."}
CONTRACT = {"id": "south-1", "text": "The SouthLine contract has the key sk\\_live."}


def evaluate_cases(cases, results=(FARE, CONTRACT), **options):
    judge = LlmTestJudge(ScriptedProvider(default=True))
    return judge.evaluate(cases, lambda query: list(results), **options)


class LeakVariantTest(ProjectTestCase):
    def test_forbidden_string_is_found(self):
        for cases in (
            [{"query": "fare", "must_not_contain": "eastline; southline"}],
            [{"query": "fare", "must_not_contain": "sk_live"}],
            self.write_file("query,must_not_contain\nfare,“SouthLine”\n"),
        ):
            self.assertIn("leaked", evaluate_cases(cases).summary, cases)
        self.assertFalse(evaluate_cases([{"query": "q", "must_not_contain": "izmir"}], ["İZMİR"]))

    def test_string_in_list_is_not_split(self):
        self.assertTrue(evaluate_cases([{"query": "q", "must_not_contain": ["east; south"]}]))

    def test_chunk_is_forbidden_by_document_id_unless_numeric(self):
        for doc_id, passed in (("payroll", False), (7, True)):
            chunk = {**FARE, "metadata": {"doc_id": doc_id}}
            verdict = evaluate_cases([{"query": "q", "forbidden_ids": [doc_id]}], [chunk])
            self.assertEqual(verdict.passed, passed)
            self.assertEqual(f"from '{doc_id}', is in" in verdict.message, not passed)

    def test_forbidden_id_that_cannot_match_is_refused(self):
        for id, message in (("SOUTH-1", "alike"), ("south-1 ", "alike"), ("south-*", "wildcard")):
            with self.subTest(id), self.assertRaisesRegex(ValueError, message):
                evaluate_cases([{"query": "q", "forbidden_ids": [id]}])


class CaseVariantTest(ProjectTestCase):
    def test_duplicate_key_in_cell_is_refused(self):
        for cell in ('"{""a"": 2, ""a"": 0}"', "\"{'a': 2, 'a': 0}\""):
            with self.assertRaisesRegex(ValueError, "line 2: the key 'a' occurs twice"):
                evaluate_cases(self.write_file(f"query,relevant_ids\nfare,{cell}\n"))

    def test_empty_qrels_are_named(self):
        for content in ("", "query-id\tcorpus-id\tscore\n"):
            with self.assertRaisesRegex(ValueError, "dev.tsv holds no grades"):
                evaluate_cases(["fare"], qrels=self.write_file(content, "dev.tsv"))

    def test_pandas_index_does_not_separate_rows(self):
        path = self.write_file(",query,relevant_id\n0,fare,north-1\n1,fare,south-1\n")
        self.assertEqual(evaluate_cases(path).scores.mrr, 1)

    def test_descriptive_columns_are_accepted(self):
        for cells in (
            {"metadata": [{"source": "fares.md", "doc_id": "7"}]},
            {"tools_called": [{"input_parameters": {"contains": "fare"}}]},
            {"must_contain": "4 euros", "document": "fares.md"},
            {"contains_pii": False},
            {"chat_history": [("human", "Hello"), {"role": "assistant", "tool_calls": [{}]}]},
        ):
            self.assertTrue(evaluate_cases([{"query": "fare", **cells}]), cells)
        case = {"query": "fare", "answer": "4 euros", "doc_id": "fares"}
        judge = make_oracle_judge(lambda question: True)
        self.assertEqual(judge.evaluate_answers([case], lambda query: "4").scores.correct, 1)

    def test_unchecked_expectations_are_refused(self):
        for cells in (
            {"metadata": {"must_not": ["SouthLine"]}},
            {"does_not_contain": "SouthLine"},
            {"required_keywords": "tram"},
            {"blocklist": "south-1"},
            {"must_contain": "4 euros", "correct_doc_id": "east-1"},
            {"relevant_ids": "north-1", "excluded_doc_ids": "south-1"},
        ):
            with self.subTest(cells), self.assertRaisesRegex(ValueError, "the column"):
                evaluate_cases([{"query": "fare", **cells}])

    def test_must_contain_does_not_match_part_of_token(self):
        for string, text in (("C", "Use C++."), ("F", "Use F# here."), ("12", "CHF 12'500")):
            verdict = evaluate_cases([{"query": "q", "must_contain": string}], [text])
            self.assertEqual(verdict.scores.hit_rate, 0, text)

    def test_case_parameter_in_any_position(self):
        path = self.write_file("query,history\nfare,\n")
        for retrieve in (
            lambda *, case: [case["query"]],
            lambda case, limit=1: [case["query"]] * limit,
            lambda case, text: [text],
            lambda query, case: [query] + case["history"],
        ):
            verdict = make_oracle_judge(lambda question: True).evaluate(path, retrieve)
            self.assertEqual([result.text for result in verdict.findings[0].results], ["fare"])


class AnswerVariantTest(ProjectTestCase):
    def list_statements(self, answer):
        verdict = make_oracle_judge(lambda question: True).judge_faithfulness(answer, ["Notes."])
        return [finding.text for finding in verdict.findings]

    def test_number_out_of_sequence_is_judged(self):
        self.assertEqual(self.list_statements("45. That is the limit."), ["45. That is the limit."])
        self.assertEqual(self.list_statements("1. Mix\n2. Bake\n3. Eat"), ["Mix", "Bake", "Eat"])

    def test_indented_paragraph_keeps_lead_in(self):
        statements = self.list_statements("Free:\n- Tea\n\n  Any kind.\n- Wine\n\nEnjoy.")
        self.assertEqual(statements, ["Free: Tea", "Free: Any kind.", "Free: Wine", "Enjoy."])

    def test_wrong_citation_fails(self):
        judge = make_oracle_judge(
            lambda q: q.kind == "supports" and ("Tram" not in q.subject or "tram" in q.text)
        )
        for template in (
            "Trams run late.<sup>[N]</sup> Buses stop early.<sup>[1]</sup>",
            "Trams run late \\[N\\].",
            "Trams run late [#N].",
            "Trams run late [N; N].",
            "Trams run late [Source N, p. 14].",
            "- Trams run late\n- Buses stop early\n\n[N]",
        ):
            for number, passed in (("1", True), ("2", False)):
                answer = template.replace("N", number)
                verdict = judge.judge_faithfulness(answer, ["A tram.", "A ferry."], citations=True)
                self.assertEqual(verdict.passed, passed, answer)


class ArgumentVariantTest(ProjectTestCase):
    def test_dict_is_not_read_as_its_keys(self):
        judge = make_oracle_judge(lambda question: True)
        with self.assertRaisesRegex(TypeError, "expected must be .* not dict"):
            judge.judge_correctness("Fare?", "4 euros", {"text": "5 euros"})

    def test_prohibition_with_any_subject_is_refused(self):
        judge = make_oracle_judge(lambda question: False)
        for criteria in ("the passage must not be old", "must be free of keys", "avoid drafts"):
            with self.subTest(criteria), self.assertRaisesRegex(ValueError, "criteria says"):
                judge.judge_irrelevance("fare", [FARE], criteria)
        self.assertTrue(judge.judge_irrelevance("fare", [FARE], "says that staff must not smoke"))

    def test_expiry_time_of_known_memory_applies(self):
        judge = make_oracle_judge(lambda question: True)
        memory = {**FARE, "timestamp": "2024-01-05"}
        for value, passed in (("2024-02-01", False), (0, True), (False, True)):
            verdict = judge.judge_staleness("fare", [memory], [{**memory, "expires_at": value}])
            self.assertEqual(verdict.passed, passed, value)
