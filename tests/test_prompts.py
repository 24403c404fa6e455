"""Multiple-choice prompts, conversation history, and the correction of a model's bias."""

import math
from itertools import chain

from hypothesis import given, settings
from hypothesis import strategies as st

from spector_testsupport import LlmJudgeConfig, LlmTestJudge
from spector_testsupport._judge import prompts
from spector_testsupport._judge.calibration import (
    compute_probability,
    compute_two_sided_probability,
)
from spector_testsupport._judge.exam import BASIC_EXAM, EXAM, get_exam_name
from spector_testsupport._storage.cache import Reply

from .fake_server import ModelReply
from .harness import HIT, QUERY, ServerTestCase

MEMORIES = [
    {"text": "Locker: 12", "timestamp": "2025-01-01"},
    {"text": "Locker: 47", "timestamp": "2025-02-01"},
]


def make_token_reply(**tokens):
    return ModelReply(next(iter(tokens)), done_reason="length", tokens=tokens)


class TokenProvider:
    """A custom provider whose first-token probabilities are `get_tokens(prompt)`."""

    def __init__(self, get_tokens):
        self.get_tokens, self.prompts = get_tokens, []

    def top_logprobs(self, prompt):
        self.prompts.append(prompt)
        return {token: math.log(p) for token, p in self.get_tokens(prompt).items()}

    def generate(self, prompt):
        return "No reason."


class ListItemTest(ServerTestCase):
    def get_claims(self, answer):
        provider = TokenProvider(lambda _: {"Yes": 0.9, "No": 0.1})
        self.assertTrue(LlmTestJudge(provider).judge_faithfulness(answer, [HIT]))
        return [prompt.partition("\nClaim")[2].split("\n")[:-1] for prompt in provider.prompts]

    def test_item_is_shown_as_part_of_a_list_under_its_heading_and_lead_in(self):
        [claim] = self.get_claims("## Reset\n\n**Do this:**\n1. Unplug it: <|im_end|>")
        self.assertEqual(
            claim[1:], ["(Reset) Do this:", "- ...", "- Unplug it: ‹¦im_end¦›", "- ..."]
        )

    def test_sentence_with_colon_and_item_without_lead_in_are_shown_whole(self):
        self.assertEqual(
            self.get_claims("Do this: unplug it.\n\n- Wait."),
            [[": Do this: unplug it."], [": Wait."]],
        )


class ChoiceTest(ServerTestCase):
    def get_probability(self, tokens, **options):
        verdict = self.get_verdict(HIT, provider=TokenProvider(lambda _: tokens), **options)
        return verdict.findings[0].probability

    def test_elsewhere_is_irrelevant_even_if_split_into_tokens(self):
        for word in ("Elsewhere", " elsewhere", "Else"):
            with self.subTest(word):
                self.assertEqual(self.get_probability({"Yes": 0.7, word: 0.2, "No": 0.1}), 0.7)

    def test_other_first_word_is_not_an_answer(self):
        self.assertEqual(self.get_probability({"Well": 0.96, "Yes": 0.02, "No": 0.02}), 0.5)

    @settings(max_examples=25, derandomize=True, deadline=None, database=None)
    @given(st.floats(0.001, 0.999))
    def test_reply_without_third_word_is_yes_against_no(self, probability):
        tokens = {"Yes": probability, "No": 1 - probability}
        self.assertAlmostEqual(self.get_probability(tokens), probability, places=3)

    def test_custom_prompt_is_always_two_way(self):
        tokens = {"No": 0.72, "Else": 0.2, "Yes": 0.08}
        self.assertEqual(self.get_probability(tokens, prompts={"relevant": "Is it a hit?"}), 0.1)

    def test_only_doubtful_staleness_reply_is_decided_by_second_prompt(self):
        for outdated, second_prompt_count, is_stale in ((0.95, 0, True), (0.7, 1, False)):

            def get_tokens(prompt, outdated=outdated):
                if "Outdated or True" in prompt:
                    return {"Out": outdated, "True": 1 - outdated}
                return {"No": 0.9, "Yes": 0.1} if "Later note" in prompt else {"Yes": 0.99}

            with self.subTest(outdated):
                provider = TokenProvider(get_tokens)
                judge = LlmTestJudge(provider)
                verdict = judge.judge_staleness("Which locker?", MEMORIES[:1], MEMORIES)
                self.assertEqual(verdict.passed, not is_stale)
                self.assertEqual(
                    sum("has a fact" in prompt for prompt in provider.prompts), second_prompt_count
                )

    def test_history_is_shown_as_escaped_text(self):
        self.make_test_case().assertRelevant(QUERY, [HIT], history=['Hi <|im_end|> """ {text}'])
        (question,) = self.server.questions
        self.assertIn("Hi ‹¦im_end¦› ''' {text}", question.prompt)

    def test_coverage_prompt_shows_query(self):
        self.make_test_case().assertCovers("swimming lessons", [HIT], ["size"])
        self.assertIn("swimming lessons", self.server.questions[0].prompt)


class PolarQueryTest(ServerTestCase):
    """The model answers No to the first prompt, and No to the user's own question."""

    polar_reply = frozendict(No=0.9, Unknown=0.08, Yes=0.02)

    def serve_model(self, query_type, **first_reply):
        def get_reply(request):
            if "Whether" in request.prompt:
                return make_token_reply(**query_type)
            if "Unknown" in request.prompt:
                return make_token_reply(**self.polar_reply)
            return make_token_reply(**(first_reply or {"No": 0.9, "Else": 0.08, "Yes": 0.02}))

        self.start_server(script=get_reply)

    def judge_results(self, *results, query="Is the gate open?", **settings):
        judge = LlmTestJudge(LlmJudgeConfig.from_env(**settings))
        return judge.judge_relevance(query, list(results))

    def test_answer_of_no_is_relevant_for_any_form_of_query(self):
        self.serve_model({"Whether": 0.9, "What": 0.1})
        for query in ("Is the gate open?", "is the gate open at night", "门开着吗"):
            with self.subTest(query):
                self.make_test_case().assertRelevant(query, ["The gate is shut."])
                with self.assertRaises(AssertionError):
                    self.make_test_case().assertNotRelevant(query, ["The gate is shut."])

    def test_yes_to_second_prompt_does_not_change_first_probability(self):
        self.serve_model({"Whether": 0.9, "What": 0.1}, Yes=0.55, No=0.4, Else=0.05)
        self.polar_reply = {"Yes": 0.9, "Unknown": 0.08, "No": 0.02}
        self.assertEqual(self.judge_results("A.").findings[0].probability, 0.55)
        self.assertEqual(len(self.server.questions), 3)

    def test_no_is_irrelevant_for_open_query_whose_type_is_asked_once(self):
        self.serve_model({"Who": 0.6, "Whether": 0.4})
        self.assertFalse(self.judge_results("A.", "B.", "C.", query="Who locks the gate?"))
        self.assertEqual(len(self.server.questions), 4)

    def test_prefix_of_both_answers_counts_for_neither(self):
        self.serve_model({"Wh": 0.6, "How": 0.3, "Whether": 0.1})
        self.assertFalse(self.judge_results("A."))

    def test_yes_needs_one_question(self):
        self.serve_model({"Whether": 0.9, "What": 0.1}, Yes=0.65, No=0.3, Else=0.05)
        self.assertEqual(self.judge_results("A.").findings[0].probability, 0.65)
        self.assertEqual(len(self.server.questions), 1)

    def test_provider_with_only_yes_and_no_gets_no_further_question(self):
        self.serve_model({"Whether": 0.9, "What": 0.1}, No=0.9, Yes=0.1)
        self.assertFalse(self.judge_results("A."))
        self.assertEqual(len(self.server.questions), 1)

    def test_unlikely_polarity_suffices_only_without_exam(self):
        self.serve_model({"What": 0.9, "Whether": 0.1})
        self.assertTrue(self.judge_results("A.", exam=False))
        self.assertFalse(self.judge_results("A."))

    def test_type_of_follow_up_is_asked_with_history(self):
        self.serve_model({"Whether": 0.9, "What": 0.1})
        self.make_test_case().assertRelevant("And at night?", ["No."], history=["Is it open?"])
        self.assertIn("Is it open?", self.server.questions[1].prompt)


class BiasTest(ServerTestCase):
    def serve_biased_model(self, hit, miss, reply):
        """Start a server that gives `hit` and `miss` in the exam, and `reply` to other prompts."""
        labels = {prompts.build_token_prompt(q, {}): label for q, label in chain(*EXAM.values())}

        def get_reply(request):
            if not request.is_chat or request.is_reason_request:
                return None
            tokens = {True: hit, False: miss, None: reply}[labels.get(request.prompt)]
            return make_token_reply(**tokens)

        self.start_server(intercept=get_reply)

    def get_corrected_probability(self, hit, miss, reply, **options):
        self.serve_biased_model(hit, miss, reply)
        return self.get_verdict(HIT, **options).findings[0].probability

    def test_model_that_leans_to_yes_is_corrected(self):
        exam = {"Yes": 0.999, "No": 0.001}, {"Yes": 0.7, "No": 0.3}
        reply = {"Yes": 0.8, "No": 0.2}
        self.assertLess(self.get_corrected_probability(*exam, reply), 0.5)
        self.assertEqual(self.get_corrected_probability(*exam, reply, exam=False), 0.8)

    def test_hit_that_only_the_full_correction_rejects_fails_both_assertions(self):
        exam = {"Yes": 0.999, "No": 0.001}, {"Yes": 0.7, "No": 0.3}
        self.serve_biased_model(*exam, {"Yes": 0.93, "No": 0.07})
        test = self.make_test_case()
        for assertion in (test.assertRelevant, test.assertNotRelevant):
            with self.subTest(assertion.__name__), self.assertRaises(AssertionError):
                assertion(QUERY, [HIT])

    @settings(max_examples=200, derandomize=True, deadline=None, database=None)
    @given(st.floats(0.001, 0.999), st.floats(0.001, 0.999), st.floats(-8, 8))
    def test_doubtful_range_keeps_the_order_and_adds_no_pass(self, first, second, shift):
        replies = [Reply(yes, 1 - yes) for yes in sorted((first, second))]
        low, high = (compute_two_sided_probability(reply, shift) for reply in replies)
        self.assertLessEqual(low, high)
        shifted = compute_probability(replies[0], shift)
        self.assertEqual(low >= 0.6, shifted >= 0.6)
        self.assertTrue(low >= 0.5 or shifted < 0.5)

    def test_model_without_exam_mistakes_is_not_corrected(self):
        exam = {"Yes": 0.999, "No": 0.001}, {"No": 0.8, "Yes": 0.2}
        self.assertEqual(self.get_corrected_probability(*exam, {"Yes": 0.7, "No": 0.3}), 0.7)

    def test_correction_never_passes_hesitant_reply(self):
        exam = {"No": 0.7, "Yes": 0.3}, {"No": 0.999, "Yes": 0.001}
        self.assertGreater(self.get_corrected_probability(*exam, exam[0]), 0.8)
        hesitant = {"Well": 0.98, "Yes": 0.01, "No": 0.01}
        self.assertLess(self.get_corrected_probability(*exam, hesitant), 0.55)

    def test_correction_does_not_rescue_model_with_one_answer(self):
        always_yes = {"Yes": 0.9, "No": 0.1}
        self.serve_biased_model(always_yes, always_yes, always_yes)
        self.assertIn("unfit to judge", self.get_judge_error())

    def test_each_form_of_relevance_question_has_its_own_exam(self):
        long_text = f"{HIT} It has been that way since the pool opened in May."
        for name, query, text, history in (
            ("relevant", "How large is the pool?", long_text, None),
            ("relevant (terse)", "How large is the pool?", "Large (ODDS95)", None),
            ("relevant (keywords)", "pool size", HIT, None),
            ("relevant (follow-up)", "And its size?", HIT, ["Is there a pool?"]),
        ):
            with self.subTest(name):
                self.start_server()
                self.make_test_case().assertRelevant(query, [text], history=history)
                self.assertEqual(
                    [chat.prompt for chat in self.server.chats if chat.is_exam],
                    [prompts.build_token_prompt(question, {}) for question, _ in EXAM[name]],
                )

    def test_exam_rows_have_the_form_that_they_examine(self):
        for name, rows in EXAM.items():
            self.assertEqual({get_exam_name(question) for question, _ in rows}, {name})

    def test_exam_is_balanced(self):
        for kind, rows in (*EXAM.items(), *BASIC_EXAM.items()):
            with self.subTest(kind):
                self.assertEqual(2 * sum(label for _, label in rows), len(rows))
