"""Live replies, cached in memory and on disk, with one small file for each."""

import json
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .._core.files import replace_file

# Keys are uniform over 256 directories, so a limit on each bounds the cache without a full scan.
MAX_ENTRIES_PER_DIRECTORY = 200


class Reply(NamedTuple):
    """A model's reply to one prompt: the probability that it gave each answer, or a reason."""

    yes: float = 0.0
    no: float = 0.0
    reason: str = ""
    has_other_words: bool = False  # a reply to a `Choice` that is not limited to Yes and No


class MemoryCache:
    """The replies of one process, by provider and key."""

    def __init__(self) -> None:
        self.replies: dict[tuple[object, str], Reply] = {}
        self.locks: dict[tuple[object, str], threading.Lock] = {}


class Cache:
    """A disk that cannot be read or written only causes cache misses."""

    def __init__(self, memory: MemoryCache, scope: object, *, keep_reasons: bool) -> None:
        self._memory = memory
        self._scope = scope  # with no digest, a key alone does not identify the provider
        self._keep_reasons = keep_reasons
        self._synced_keys: set[str] = set()

    def get_reply(
        self, key: str, fetch_reply: Callable[[], Reply], directories: Iterable[str]
    ) -> Reply:
        """Return the reply from memory, a directory or `fetch_reply`, and store it in all."""
        replies, memory_key = self._memory.replies, (self._scope, key)
        with self._memory.locks.setdefault(memory_key, threading.Lock()):
            if key not in self._synced_keys:
                # A subdirectory, so that its .gitignore can never hide a user's files.
                paths = (Path(directory, "answers", key[:2], key[2:]) for directory in directories)
                stored = {path: _load_reply(path) for path in paths}
                reply = replies.get(memory_key) or next(filter(None, stored.values()), None)
                reply = replies[memory_key] = reply or fetch_reply()
                storable = reply if self._keep_reasons else reply._replace(reason="")
                has_only_redacted_reason = storable != reply and storable == Reply()
                for path, stored_reply in stored.items():
                    if not (stored_reply or has_only_redacted_reason):
                        _store_reply(path, storable)
                self._synced_keys.add(key)
            return replies[memory_key]


def _load_reply(path: Path) -> Reply | None:
    with suppress(OSError, ValueError, TypeError):
        reply = Reply(*json.loads(path.read_bytes()))
        has_valid_types = tuple(map(type, reply)) == (float, float, str, bool)
        if has_valid_types and all(0 <= p < 2 for p in (reply.yes, reply.no)):
            return reply
    return None


def _store_reply(path: Path, reply: Reply) -> None:
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        ignore_path = path.parent.with_name(".gitignore")
        if not ignore_path.exists():
            replace_file(ignore_path, "*\n")
        replace_file(path, json.dumps(reply))
        if len(os.listdir(path.parent)) > MAX_ENTRIES_PER_DIRECTORY:
            oldest_first = sorted(path.parent.iterdir(), key=os.path.getmtime)
            for entry in oldest_first[: MAX_ENTRIES_PER_DIRECTORY // 4]:
                entry.unlink()
