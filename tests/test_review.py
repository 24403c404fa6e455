"""The review file, and the command that turns its answers into overrules."""

import csv
import io
import json
import os
import re
import select
import shutil
import subprocess
import sys
import unittest

from hypothesis import example, given
from hypothesis import strategies as st

from spector_testsupport import LlmTestJudge, ScriptedProvider
from spector_testsupport._storage.review import read_review_rows

from .harness import (
    FROZEN_DIRECTORY,
    HIT,
    MISS,
    OTHER_MISS,
    QUERY,
    ROOT,
    WEAK_HIT,
    ProbabilityProvider,
    ProjectTestCase,
    clean_environment,
    deterministic_settings,
    make_relevance_check,
    reset_runtime,
)

WORKER_SOURCE = """
import sys
from spector_testsupport import LlmTestJudge, ScriptedProvider

judge = LlmTestJudge(ScriptedProvider({"text 3 ": float(sys.argv[2])}, default=0.1))
for number in range(40):
    judge.judge_relevance("q", [f"text {number} of all", f"own {number}\\nof {sys.argv[1]}"])
"""


class ReviewTestCase(ProjectTestCase):
    def setUp(self):
        super().setUp()
        self.review_path = self.directory / "review.csv"
        self.overrule_path = self.directory / "test_user.overrules.csv"
        self.write_file("", "test_user.py")

    def collect_review(self, *results, mode="true", **settings):
        reset_runtime()
        check = make_relevance_check(*results, within=len(results))
        return self.run_user_test(mode, check, review=self.review_path, **settings)

    def read_rows(self, delimiter=","):
        with open(self.review_path, encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file, delimiter=delimiter))

    def get_column(self, column, delimiter=","):
        return {row["text"]: row[column] for row in self.read_rows(delimiter)}

    def write_rows(self, rows, delimiter=","):
        """Save as a spreadsheet might: minimal quotes, no byte-order mark, no final line break."""
        writer = csv.DictWriter(output := io.StringIO(), rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
        self.review_path.write_bytes(output.getvalue().rstrip().encode())

    def fill_answers(self, answers, **cells):
        rows = self.read_rows()
        for row in rows:
            if row["text"] in answers:
                row.update(answer=answers[row["text"]], **cells)
        self.write_rows(rows)

    def run_review(self, status=0):
        code, output = self.run_cli("review", self.review_path)
        self.assertEqual(code, status, output)
        return output


class CollectionTest(ReviewTestCase):
    def test_row_has_full_question_and_judgment(self):
        text = "Wörter, 池 and 😀 " * 60 + HIT
        self.collect_review(MISS, {"id": "faq", "text": text})
        self.assertTrue(self.review_path.read_bytes().startswith(b"\xef\xbb\xbf"))
        miss, hit = sorted(self.read_rows(), key=lambda row: row["probability"])
        expected = {
            **{"kind": "relevant", "query": QUERY, "text": text, "id": "faq", "answer": ""},
            **{"probability": "0.9500", "threshold": "0.6000", "judge": "odds", "deciding": "yes"},
        }
        self.assertEqual({column: hit[column] for column in expected}, expected)
        self.assertTrue(hit["test_files"].endswith("test_user.py"))
        self.assertEqual(miss["deciding"], "no")

    def test_every_rejected_result_is_deciding(self):
        self.collect_review(MISS, OTHER_MISS)
        self.assertEqual(self.get_column("deciding"), {MISS: "yes", OTHER_MISS: "yes"})

    def test_replay_collects_full_text(self):
        self.run_user_test("record", make_relevance_check(HIT))
        self.provider = None
        self.assertEqual(self.collect_review(HIT, mode="replay"), ("passed", ""))
        self.assertEqual(self.get_column("judge"), {HIT: "odds"})

    def test_suite_collects_questions_of_cases(self):
        self.run_user_test(
            "true",
            lambda test: test.assertSearchQuality([QUERY], lambda _: [MISS, HIT], min_mrr=0.1),
            review=self.review_path,
        )
        self.assertEqual(self.get_column("deciding"), {MISS: "yes", HIT: "yes"})

    def test_threshold_is_that_of_the_check(self):
        self.run_user_test(
            "true", lambda test: test.assertNotRelevant(QUERY, [MISS]), review=self.review_path
        )
        (row,) = self.read_rows()
        self.assertEqual((row["threshold"], row["yes_passes"]), ("0.5000", "no"))

    def test_answers_without_model_are_omitted(self):
        self.write_file(f"query,text,answer\n{QUERY},{HIT},no\n", self.overrule_path.name)
        self.collect_review(HIT, " ", MISS)
        self.assertEqual(list(self.get_column("key")), [MISS])

    def test_answers_before_judge_error_are_kept(self):
        self.provider = ProbabilityProvider(error_trigger="lido")
        self.assertEqual(self.collect_review(MISS, OTHER_MISS)[0], "error")
        self.assertEqual(list(self.get_column("key")), [MISS])

    def test_rerun_updates_judgment_and_keeps_answer(self):
        self.collect_review(MISS)
        self.fill_answers({MISS: "maybe"}, note="Ask", reviewer="=A1")
        self.provider = ProbabilityProvider("other")
        self.review_path.chmod(0o600)
        mode = self.review_path.stat().st_mode
        self.collect_review(MISS, OTHER_MISS)
        first, second = self.read_rows()
        self.assertEqual(
            (first["answer"], first["note"], first["reviewer"]), ("maybe", "Ask", "=A1")
        )
        self.assertEqual((first["judge"], second["text"]), ("other", OTHER_MISS))
        self.assertEqual(self.review_path.stat().st_mode, mode)

    def test_answer_saved_during_run_is_kept(self):
        def run_checks(test):
            test.warnIfIrrelevant(QUERY, [MISS, OTHER_MISS])
            self.fill_answers({MISS: "yes"})
            test.assertRelevant(QUERY, [MISS, HIT])

        self.run_user_test("true", run_checks, review=self.review_path)
        self.assertEqual(len(self.read_rows()), 3)
        self.assertEqual(self.get_column("answer"), {MISS: "yes", OTHER_MISS: "", HIT: ""})

    def test_appends_in_dialect_of_spreadsheet(self):
        self.collect_review(MISS, OTHER_MISS)
        rows = [dict(reversed(row.items())) for row in reversed(self.read_rows())]
        for row in rows:
            for column in ("probability", "uncorrected_probability", "threshold"):
                row[column] = row[column].rstrip("0").replace(".", ",")
        rows[0].update(answer="TRUE", key="1,23457E+23")
        self.write_rows(rows, ";")
        self.collect_review(MISS, OTHER_MISS, HIT)
        self.assertEqual(len(self.read_rows(";")), 3)
        self.assertEqual(self.get_column("probability", ";")[HIT], "0,9500")
        self.run_review()
        self.assertEqual(self.collect_review(OTHER_MISS), ("passed", ""))

    def test_no_cell_is_formula_or_number(self):
        texts = ["=1+1", "+A1", "- item", "@x", " =2", "007", "12e345", "3/4", "a;=SUM(1)", "TRUE"]
        self.collect_review(*texts)
        for cell in self.get_column("key"):
            self.assertRegex(cell, r"^'|;'=")
        self.assertEqual(len(self.read_rows()), len(texts))

    def test_long_text_continues_in_further_columns(self):
        self.collect_review(MISS)
        self.provider, text = ScriptedProvider(default=False), "😀" * 20_000 + "=1" * 30_000
        self.collect_review(text)
        cells = [*row.values() for row in self.read_rows()]
        self.assertLessEqual(max(len(cell.encode("utf-16-le")) for cell in cells), 2 * 32_767)
        self.assertFalse(any(cell.startswith("=") for cell in cells))
        self.assertEqual(
            [r.question.text for r in read_review_rows(self.review_path)], [MISS, text]
        )

    @deterministic_settings
    @given(st.text("a1e.=-'\",;(\n\t 池", max_size=12).filter(str.strip))
    @example("x\n'=a(;''-b|")
    def test_text_and_history_round_trip(self, text):
        self.review_path.unlink(missing_ok=True)
        os.environ["LLM_JUDGE_REVIEW"] = str(self.review_path)
        reset_runtime()
        provider = ScriptedProvider(default=False)
        LlmTestJudge(provider).judge_relevance(text, [f"{text}z"], history=[text])
        self.write_rows(self.read_rows(), ";")
        (row,) = read_review_rows(self.review_path)
        self.assertEqual((row.question, row.key), (provider.questions[0], row.question.key))

    def test_other_file_is_never_written_to(self):
        self.write_file("query,result,relevant\nq,a,yes\n", "review.csv")
        outcome, message = self.collect_review(HIT)
        self.assertEqual(outcome, "error")
        self.assertIn("not a review file", message)
        self.assertEqual(self.review_path.read_text(), "query,result,relevant\nq,a,yes\n")

    def test_blank_file_gets_header(self):
        self.write_file("\n", "review.csv")
        self.collect_review(HIT)
        self.assertEqual(self.get_column("judge"), {HIT: "odds"})

    def test_processes_write_each_question_once_and_flush_updates(self):
        env = clean_environment(PYTHONPATH=str(ROOT), LLM_JUDGE_REVIEW=str(self.review_path))
        for names, probability in (("abc", "0.2"), ("a", "0.3")):
            commands = [[sys.executable, "-c", WORKER_SOURCE, n, probability] for n in names]
            for process in [subprocess.Popen(command, env=env) for command in commands]:
                self.assertEqual(process.wait(120), 0)
            self.assertEqual(len(self.read_rows()), 160)
            self.assertEqual(self.get_column("probability")["text 3 of all"], f"{probability}000")


class ReviewCommandTest(ReviewTestCase):
    def test_writes_only_disagreements_without_text(self):
        self.collect_review(MISS, OTHER_MISS, HIT)
        self.fill_answers({MISS: "yes", HIT: "yes"})
        output = self.run_review()
        expected = f"{self.get_column('key')[MISS]},yes,From review\n"
        self.assertEqual(self.overrule_path.read_text(), expected)
        self.assertIn("Unanswered: 1 question", output)
        self.assertTrue(output.endswith("The judge agreed with 1 of 2 answers (50%).\n"))
        self.assertEqual(self.collect_review(MISS), ("passed", ""))
        self.assertNotIn("added", self.run_review())
        self.assertEqual(self.overrule_path.read_text(), expected)

    def test_appends_to_every_form_of_overrule_file(self):
        row = json.dumps({"query": "q", "text": "t", "answer": False})
        for suffix, content in (
            ("csv", f"{'a' * 24},no,one, two"),
            ("csv", "\ufefftext;query;answer\r\nt;q;no\r\n"),
            ("csv", "key,answer,note\n"),
            ("jsonl", f"{row}\n"),
            ("jsonl", f"[\n{row}\n]"),
        ):
            with self.subTest(content):
                self.setUp()
                path = self.write_file(content, f"test_user.overrules.{suffix}")
                self.collect_review(HIT)
                self.fill_answers({HIT: "no"}, note='Wrong "pool",\nsadly')
                self.run_review()
                self.assertTrue(path.read_bytes().startswith(content.encode()))
                self.assertIn('From review: Wrong "pool", sadly', self.collect_review(HIT)[1])
                self.fill_answers({HIT: "yes"})
                self.assertIn("removed 1 overrule", self.run_review())
                self.assertEqual(path.read_bytes().rstrip(), content.encode().rstrip())

    def test_json_lines_file_stays_json(self):
        path = self.write_file("", "test_user.overrules.jsonl")
        self.collect_review(HIT)
        self.fill_answers({HIT: "no"})
        self.run_review()
        self.assertEqual(json.loads(path.read_text())["answer"], "no")

    def test_opposite_row_of_user_is_reported_and_kept(self):
        self.collect_review(HIT)
        self.fill_answers({HIT: "no"})
        content = f"{self.get_column('key')[HIT]},yes,Mine\n"
        self.overrule_path.write_text(content)
        self.assertIn("line 1 has the opposite answer", self.run_review(status=1))
        self.assertEqual(self.overrule_path.read_text(), content)

    def test_question_of_two_test_files_has_one_row_and_two_overrules(self):
        self.collect_review(MISS)
        first_path, self.directory = self.overrule_path, self.create_temp_directory()
        self.collect_review(MISS)
        self.fill_answers({MISS: "yes"})
        self.assertEqual(len(self.read_rows()), 1)
        self.assertIn("test_user.py was not found", self.run_review(status=1))
        self.write_file("", "test_user.py")
        self.run_review()
        self.assertEqual((self.directory / first_path.name).read_text(), first_path.read_text())

    def test_key_has_precedence_over_damaged_text(self):
        self.collect_review(MISS)
        self.fill_answers({MISS: "yes"}, text="Banana")
        self.run_review()
        self.assertEqual(self.collect_review(MISS), ("passed", ""))

    def test_case_padding_and_blank_lines_are_ignored(self):
        self.collect_review(MISS)
        self.fill_answers({MISS: "yes"}, kind=" Relevant ", format="1 ")
        self.review_path.write_bytes(self.review_path.read_bytes() + b"\r\n  \r\n")
        self.run_review()
        self.assertEqual(self.collect_review(MISS), ("passed", ""))

    def test_concatenated_files_are_merged(self):
        self.collect_review(MISS)
        unanswered = self.review_path.read_bytes()
        self.fill_answers({MISS: "no"})
        self.review_path.write_bytes(self.review_path.read_bytes() + b"\r\n" + unanswered)
        self.assertNotIn("Unanswered", self.run_review())

    def test_invalid_cell_is_located_before_any_write(self):
        for cells in ({"answer": "maybe"}, {"probability": "95"}, {"format": "2"}, {"kind": "x"}):
            self.review_path.unlink(missing_ok=True)
            self.collect_review(MISS, HIT)
            first, second = self.read_rows()
            self.write_rows([first | {"answer": "yes"}, second | cells])
            self.assertIn("review.csv, line 3", self.run_review(status=2))
            self.assertFalse(self.overrule_path.exists())

    def test_first_format_is_read(self):
        shutil.copy(FROZEN_DIRECTORY / "format1.review.csv", self.review_path)
        self.assertIn("agreed with 1 of 2 answers", self.run_review())
        self.assertEqual(self.collect_review(MISS), ("passed", ""))


@unittest.skipIf(sys.platform == "win32", "Windows has no pty")
class TerminalTest(ReviewTestCase):
    def start_review(self):
        self.terminal, child = os.openpty()
        self.addCleanup(os.close, self.terminal)
        self.addCleanup(os.close, child)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "spector_testsupport", "review", self.review_path],
            env=clean_environment(PYTHONPATH=str(ROOT), COLUMNS="80", LINES="24"),
            **dict.fromkeys(("stdin", "stdout", "stderr"), child),
        )
        self.addCleanup(self.process.wait)
        self.addCleanup(self.process.kill)
        return self.send_keys("")

    def send_keys(self, keys, until=r"\[q\]uit.* > $"):
        os.write(self.terminal, keys.encode())
        output = ""
        while not re.search(until, output):
            self.assertTrue(select.select([self.terminal], [], [], 60)[0], output)
            output += os.read(self.terminal, 65536).decode()
        return output

    def test_asks_deciding_then_doubtful_questions_and_saves_each_answer(self):
        near_miss = "Pools can be slow (ODDS58)"
        self.collect_review(MISS, near_miss, HIT)
        self.collect_review(WEAK_HIT)
        self.assertIn(WEAK_HIT, self.start_review())
        self.assertIn(HIT, self.send_keys("n"))
        self.assertEqual(self.get_column("answer")[WEAK_HIT], "no")
        self.assertIn(",no,", self.overrule_path.read_text())
        self.assertIn(near_miss, self.send_keys("x\x1b[Bs"))  # an unknown key and an arrow
        self.assertIn(HIT, self.send_keys("b"))
        self.assertIn("your answer: no", self.send_keys("b"))
        self.send_keys("Y")
        self.assertFalse(self.overrule_path.exists())
        output = self.send_keys("q", until=r"agreed with 1 of 1 answer")
        self.assertNotIn("overrules.csv", output)
        self.assertEqual(self.process.wait(60), 0)
        self.assertEqual(sorted(self.get_column("answer").values()), ["", "", "", "yes"])

    def test_escapes_text_and_pages_long_text(self):
        self.collect_review(MISS)
        self.fill_answers({MISS: ""}, text="\x1b[2J\u202e" + "line\n" * 20 + "the end")
        first_page = self.start_review()
        self.assertIn("\\x1b[2J\\u202eline", first_page)
        self.assertNotIn("the end", first_page)
        self.assertIn("the end", self.send_keys(" "))
        self.send_keys("\x04", until="no answers yet")
