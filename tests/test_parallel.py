"""Concurrent requests, and the number of requests that a suite sends."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest import mock

from spector_testsupport import LlmJudgeError

from .fake_server import HttpResponse
from .harness import HIT, MISS, QUERY, ServerTestCase


class ConcurrencyTest(ServerTestCase):
    def start_barrier_server(self):
        barrier = threading.Barrier(4, timeout=20)

        def wait_at_barrier(chat):
            if not chat.is_reason_request:
                barrier.wait()

        self.start_server(script=wait_at_barrier)

    def test_uses_all_workers_and_retrieves_on_test_thread(self):
        threads, queries = set(), [f"query q{n}" for n in range(8)]

        def retrieve(query):
            threads.add(threading.current_thread())
            return [HIT, MISS]

        for check in (
            lambda test: test.assertNotRelevant(QUERY, queries),
            lambda test: test.assertSearchQuality(
                ["q"], lambda _: [*queries[1:], HIT], min_mrr=0.1
            ),
            lambda test: test.assertPassRate(queries, retrieve),
        ):
            self.start_barrier_server()
            self.assertTrue(check(self.make_test_case(parallel=4, retries=0)))
            self.assertEqual(len(self.server.questions), 8)
        self.assertEqual(threads, {threading.current_thread()})

    def test_grounding_questions_use_all_workers(self):
        self.start_barrier_server()
        with self.assertRaises(AssertionError):
            self.make_test_case(parallel=4, retries=0).assertGrounded(
                QUERY, list("abcd"), "It is so."
            )
        self.assertEqual(len(self.server.questions), 12)

    def test_ignores_error_in_unneeded_answer(self):
        miss_received = threading.Event()

        def fail_miss_before_hit(chat):
            if MISS in chat.prompt:
                miss_received.set()
                return HttpResponse(400)
            miss_received.wait(20)

        self.server.script = fail_miss_before_hit
        self.assertTrue(self.get_verdict(HIT, MISS, parallel=4))
        self.assertTrue(miss_received.is_set())

    def test_rate_limit_pauses_other_workers(self):
        self.serve_replies(HttpResponse(429, "", {"Retry-After": "30"}), None, logprobs=True)
        test = self.make_test_case()
        test.assertRelevant("query 1", [HIT])
        self.assertEqual(self.sleep_durations, [30])
        with ThreadPoolExecutor(1) as executor:
            executor.submit(test.assertRelevant, "query 2", [HIT]).result()
        self.assertEqual(len(self.sleep_durations), 2)

    def test_unreachable_server_stops_suite(self):
        self.server.close()
        retrieve = mock.Mock(return_value=[HIT])
        with self.assertRaisesRegex(LlmJudgeError, "case 1.*cannot reach"):
            self.make_test_case(parallel=4).assertPassRate(
                [f"query {n}" for n in range(500)], retrieve
            )
        self.assertLess(retrieve.call_count, 20)

    def test_ctrl_c_does_not_wait_for_the_server(self):
        request_received = threading.Event()
        self.server.script = lambda chat: (
            request_received.set() or self.server.closed.wait() and None
        )
        code = (
            "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "from spector_testsupport import LlmTestJudge\n"
            "LlmTestJudge().evaluate(list('abcdef'), lambda query: ['Text.'])"
        )
        process = self.start_python(code, LLM_JUDGE_PARALLEL="4", LLM_JUDGE_TIMEOUT="9999")
        self.assertTrue(request_received.wait(60))
        process.send_signal(signal.SIGINT)
        self.assertIn("KeyboardInterrupt", self.wait_for_output(process, -signal.SIGINT))

    def test_suite_requests_at_most_three_reasons_and_none_on_pass(self):
        queries = [f"query {n}" for n in range(10)]

        def retrieve(query):
            return [HIT if query == queries[0] else f"{MISS} {query}"]

        self.make_test_case().assertPassRate(queries, retrieve, min_rate=0.1)
        self.assertEqual(sum(chat.is_reason_request for chat in self.server.chats), 0)
        self.assertRaises(AssertionError, self.make_test_case().assertPassRate, queries, retrieve)
        self.assertEqual(sum(chat.is_reason_request for chat in self.server.chats), 3)

    def test_suite_reports_progress(self):
        advance = mock.Mock()
        self.patch("spector_testsupport._runtime.show_progress", lambda _: nullcontext(advance))
        self.make_test_case(parallel=2).assertPassRate(["a", "b"], lambda _: [HIT])
        self.assertEqual(advance.call_args_list, [mock.call(1, 2), mock.call(2, 2)])
