"""A suite for the memory store: what it recalls must be current, not just on topic."""

from memory_store import MemoryStore, populate_store

from spector_testsupport import LlmJudgeTestCase

BUDGET_QUERY = "Has the client approved the Q3 cloud budget?"


class MemoryTest(LlmJudgeTestCase):
    def setUp(self):
        self.store = populate_store(MemoryStore())

    def test_recalls_the_approved_budget(self):
        ground_truth = "The client approved the Q3 cloud budget."
        self.assertGrounded(BUDGET_QUERY, self.store.recall(BUDGET_QUERY), ground_truth)

    def test_updates_replace_earlier_notes(self):
        for query in (BUDGET_QUERY, "On which day is the weekly status meeting?"):
            with self.subTest(query):
                self.assertNotStale(query, self.store.recall(query), known=self.store.episodes)

    def test_reply_is_faithful_to_recalled_facts(self):
        reply = "Thanks for asking! The client approved the Q3 cloud budget."  # from your assistant
        self.assertFaithful(reply, self.store.recall(BUDGET_QUERY))
        self.assertMeets(reply, "is polite")
