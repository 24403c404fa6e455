"""The in-memory and on-disk answer caches."""

import os
import shutil
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from spector_testsupport import LlmJudgeError, LlmTestJudge, OllamaLlmProvider
from spector_testsupport._storage import cache, recordings

from .fake_server import REASON, HttpResponse, make_verdict_json
from .harness import HIT, MISS, QUERY, ServerTestCase, reset_runtime


class MemoryCacheTest(ServerTestCase):
    def test_sends_each_prompt_once(self):
        results = [MISS, HIT, MISS]
        self.get_verdict(MISS)
        self.get_verdict(MISS, confidence=0.7, fail_on_reject=True, timeout=99, redact=True)
        self.get_verdict(*results, provider=OllamaLlmProvider())
        self.make_test_case().assertGoodRanking(QUERY, [HIT, MISS], min_confidence=0.8)
        LlmTestJudge().judge_relevance(QUERY, results)
        sent = [str(chat.body["messages"]) for chat in self.server.chats]
        self.assertEqual(len(sent), len(set(sent)))
        self.assertEqual(len(self.server.questions), 2)

    def test_threads_share_one_answer(self):
        judge = LlmTestJudge()
        with ThreadPoolExecutor(8) as pool:
            verdicts = list(pool.map(lambda _: judge.judge_relevance(QUERY, [HIT]), range(8)))
        self.assertTrue(all(verdicts))
        self.assertEqual(len(self.server.questions), 1)

    def test_changed_options_miss_cache(self):
        for settings in ({}, {"temperature": 0.5}, {"think": True}):
            self.get_verdict(HIT, **settings)
        self.assertEqual(len(self.server.questions), 3)

    def test_judge_error_is_not_cached(self):
        self.serve_replies(HttpResponse(400), None, logprobs=True)
        self.get_judge_error()
        self.assertTrue(self.get_verdict(HIT))


class DiskCacheTest(ServerTestCase):
    def setUp(self):
        super().setUp()
        self.cache = self.create_temp_directory() / "cache"
        self.patch("spector_testsupport._providers.ollama._DIGEST_SECONDS", 0)

    def judge_as_new_process(self, *results, **settings):
        """Judge as a new process would. The server then lists this run's requests alone."""
        reset_runtime()
        self.server.requests.clear()
        return self.get_verdict(*results, cache=self.cache, **settings)

    def list_entries(self):
        return sorted(self.cache.glob("*/??/*"))

    def read_entries(self):
        return "".join(entry.read_text("utf-8") for entry in self.list_entries())

    def test_second_checkout_reuses_only_the_exam(self):
        user_cache = self.create_temp_directory()
        os.environ["XDG_CACHE_HOME"] = str(user_cache)
        self.judge_as_new_process(HIT)
        exam_count = len(self.server.chats) - 1
        self.assertEqual(len(list(user_cache.glob("*/answers/??/*"))), exam_count)
        self.cache = self.create_temp_directory()
        self.assertTrue(self.judge_as_new_process(HIT))
        self.assertEqual((len(self.server.chats), len(self.server.questions)), (1, 1))

    def test_cache_off_writes_no_exam_answers(self):
        user_cache = self.create_temp_directory()
        os.environ["XDG_CACHE_HOME"] = str(user_cache)
        self.assertTrue(self.get_verdict(HIT, cache="off"))
        self.assertEqual(list(user_cache.iterdir()), [])

    def test_repeat_run_generates_nothing(self):
        first = self.judge_as_new_process(MISS)
        self.assertEqual(self.judge_as_new_process(MISS).message, first.message)
        self.assertEqual(self.server.chats, [])

    def test_only_new_results_send_requests(self):
        self.judge_as_new_process(MISS)
        self.assertTrue(self.judge_as_new_process(MISS, HIT))
        self.assertEqual([HIT in chat.prompt for chat in self.server.chats], [True])

    def test_new_digest_model_or_server_version_is_a_miss(self):
        self.judge_as_new_process(HIT)
        for change in ("digest", "model", "version"):
            with self.subTest(change):
                setattr(self.server, change, "another")
                self.judge_as_new_process(HIT, model=self.server.model)
                self.assertEqual(len(self.server.questions), 1)

    def test_digest_change_during_run_is_a_miss(self):
        self.assertTrue(self.judge_as_new_process(HIT))
        self.server.digest, self.server.answers = "moved", {}
        self.assertFalse(self.get_verdict(HIT, cache=self.cache))

    def test_model_name_is_case_insensitive(self):
        self.judge_as_new_process(HIT, model="LLAMA3.1")
        self.assertTrue(self.list_entries())

    def test_nothing_is_stored_without_a_digest(self):
        self.assertTrue(
            self.judge_as_new_process(HIT, provider=ConstantProvider(True, digest=None))
        )
        self.server.intercept = lambda request: None if request.is_chat else HttpResponse(404)
        self.assertTrue(self.judge_as_new_process(HIT))
        self.assertFalse(self.cache.exists())

    def test_custom_provider_is_keyed_by_model_and_digest(self):
        self.assertTrue(self.judge_as_new_process(HIT, provider=ConstantProvider(True, "v1")))
        self.assertTrue(self.judge_as_new_process(HIT, provider=ConstantProvider(False, "v1")))
        self.assertFalse(self.judge_as_new_process(HIT, provider=ConstantProvider(False, "v2")))
        self.assertFalse(
            self.judge_as_new_process(HIT, provider=ConstantProvider(False, "v1", model="other"))
        )

    def test_memory_hit_is_written_to_disk(self):
        self.get_verdict(HIT)
        self.get_verdict(HIT, cache=self.cache)
        self.judge_as_new_process(HIT)
        self.assertEqual(self.server.chats, [])

    def test_stores_reasons_but_no_query_or_result(self):
        self.judge_as_new_process(MISS)
        self.assertIn(REASON, self.read_entries())
        for fragment in (QUERY, *MISS.split()[:2]):
            self.assertNotIn(fragment, self.read_entries())

    def test_redaction_keeps_reasons_off_the_disk_but_in_the_failure(self):
        for logprobs in (True, False):
            with self.subTest(logprobs=logprobs):
                self.start_server(logprobs=logprobs)
                for _ in range(2):
                    self.assertEqual(self.judge_as_new_process(MISS, redact=True).reasoning, REASON)
                self.assertEqual(self.server.questions, [])
                self.assertNotIn(REASON, self.read_entries())

    def test_corrupt_entries_are_regenerated(self):
        self.judge_as_new_process(MISS)
        original_content = self.read_entries()
        # A valid value in `template` is read, so only the value makes the entries below invalid.
        template = b'[%s, 0.1, "", false]'
        for entry in self.list_entries():
            entry.write_bytes(template % b"0.9")
        self.judge_as_new_process(MISS, exam=False)
        self.assertEqual(self.server.questions, [])
        for corrupt_content in (
            b"",
            b"[0.9, 0.1",
            b"\xff\xfe\x00",
            b"[1]",
            *(template % value for value in (b"9.0", b"-0.5", b"NaN", b"true")),
        ):
            with self.subTest(corrupt_content):
                for entry in self.list_entries():
                    entry.write_bytes(corrupt_content)
                self.assertFalse(self.judge_as_new_process(MISS))
                self.assertEqual(self.read_entries(), original_content)

    def test_interrupted_write_leaves_no_partial_entry(self):
        self.judge_as_new_process(HIT)
        before = self.list_entries()
        interrupted = mock.patch("os.replace", side_effect=KeyboardInterrupt)
        with interrupted, self.assertRaises(KeyboardInterrupt):
            self.judge_as_new_process(MISS)
        self.assertEqual(self.list_entries(), before)
        self.assertFalse(self.judge_as_new_process(MISS))

    def test_corrupt_recording_error_names_file(self):
        path = self.create_temp_directory() / "test_search.judge.json"
        for corrupt_content in ("", '{"format": 1, "questions": {'):
            path.write_text(corrupt_content)
            with self.assertRaisesRegex(LlmJudgeError, "test_search.judge.json is damaged"):
                recordings.Recording(path).load_changes()

    def test_judges_when_cache_directory_cannot_be_created(self):
        self.cache.write_text("a file is in the way")
        self.assertTrue(self.judge_as_new_process(HIT))

    def test_evicts_oldest_entries_at_size_limit(self):
        self.patch("spector_testsupport._storage.cache.MAX_ENTRIES_PER_DIRECTORY", 8)
        store = cache.Cache(cache.MemoryCache(), self.id(), keep_reasons=True)
        for number in range(30):
            with mock.patch("os.path.getmtime", lambda path: int(path.name)):
                store.get_reply(f"aa{number:02}", lambda: cache.Reply(0.5, "JSON"), [self.cache])
            self.assertLessEqual(len(self.list_entries()), 8)
        self.assertEqual(self.list_entries()[-1].name, "29")

    @unittest.skipUnless(shutil.which("git"), "needs git")
    def test_git_ignores_the_cache_and_nothing_else(self):
        self.cache.mkdir()
        (self.cache / "mine.txt").touch()
        self.judge_as_new_process(HIT)
        subprocess.run(["git", "init"], cwd=self.cache, check=True, capture_output=True)
        status = subprocess.check_output(["git", "status", "--porcelain"], cwd=self.cache)
        self.assertEqual(status.split(), [b"??", b"mine.txt"])

    def test_concurrent_processes_keep_all_entries(self):
        code = f"""
import sys
from spector_testsupport import LlmTestJudge
results = [f"zebra {{n}} of {{who}}" for n in range(10) for who in ("all", sys.argv[1])]
assert LlmTestJudge().judge_relevance({QUERY!r}, results, min_share=1)
"""
        names = ["a", "b", "c", "d"]
        for process in [self.start_python(code, n, LLM_JUDGE_CACHE=str(self.cache)) for n in names]:
            self.wait_for_output(process)
        self.server.requests.clear()
        results = [f"zebra {n} of {who}" for n in range(10) for who in ("all", *names)]
        self.make_test_case(cache=self.cache).assertRelevant(QUERY, results, min_share=1)
        self.assertEqual(self.server.chats, [])


class ConstantProvider:
    def __init__(self, relevant, digest, model="mine"):
        self.relevant, self.digest, self.model = relevant, digest, model

    def generate(self, prompt):
        return make_verdict_json(self.relevant)
