"""MEANT TO FAIL: a memory store that recalls the Q3 draft. A relevance check misses it.

LLM_JUDGE=true python -m unittest examples/broken_memory.py
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))  # unittest does this only for discovery

from memory_store import MemoryStore, populate_store

from spector_testsupport import LlmJudgeTestCase

BUDGET_QUERY = "Has the client approved the Q3 cloud budget?"


class BrokenMemoryStore(MemoryStore):
    def consolidate(self):
        for memory in sorted(self.episodes, key=lambda memory: memory.timestamp):
            # The bug: an update is discarded as a duplicate of the note that it should replace.
            self.facts.setdefault(memory.subject, memory)


class BrokenMemoryTest(LlmJudgeTestCase):
    def setUp(self):
        self.store = populate_store(BrokenMemoryStore())
        self.results = self.store.recall(BUDGET_QUERY)

    def test_is_relevant(self):  # passes: the draft is on topic
        self.assertRelevant(BUDGET_QUERY, self.results)

    def test_is_grounded(self):
        self.assertGrounded(BUDGET_QUERY, self.results, "The client approved the Q3 cloud budget.")

    def test_is_not_stale(self):
        self.assertNotStale(BUDGET_QUERY, self.results, known=self.store.episodes)
