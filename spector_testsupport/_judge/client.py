"""Gets a model's reply to one question, from the cache or in one of the reply modes."""

import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from enum import StrEnum
from itertools import count
from typing import Any

from .._core.config import THINKING_OFF, LlmJudgeConfig
from .._core.environment import get_user_cache_directory, resolve_path
from .._core.text import (
    collapse_whitespace,
    hash_values,
    truncate_text,
)
from .._core.types import LlmJudgeError, Question
from .._providers.base import (
    MAX_THINKING_TOKENS,
    SEED,
    Backend,
    DecisionModel,
    Request,
    ServerProvider,
    build_messages,
)
from .._providers.errors import EmptyReplyError, TransientError
from .._providers.retries import call_with_retries
from .._storage.cache import Cache, MemoryCache, Reply
from . import decision, prompts, replies
from .calibration import is_answer, is_doubtful
from .exam import EXAM, get_exam_name

_PROBE_COUNT = 3
_MAX_REASON_TOKENS = 24
_MAX_VERDICT_TOKENS = 256
_CACHE_VERSION = 4  # raise it when the same reply gives another Reply
_EXAM_QUESTIONS = frozenset(question for rows in EXAM.values() for question, _ in rows)


class ReplyMode(StrEnum):
    LOGPROBS = "logprobs"
    JSON = "JSON"


class NoLogprobsError(Exception):
    """This model must be read through JSON."""


class _MissingLogprobsError(LlmJudgeError):
    """One reply had no logprobs."""


class ModelClient:
    def __init__(
        self,
        backend: Backend,
        config: LlmJudgeConfig,
        custom_prompts: Mapping[str, str],
        memory: MemoryCache,
    ) -> None:
        is_server = isinstance(backend, ServerProvider)
        self.config = server = backend.config if isinstance(backend, ServerProvider) else config
        self.must_think = server.think not in THINKING_OFF
        self._backend = backend
        self._custom_prompts = custom_prompts
        cache_scope = (server.provider, server.url, server.model) if is_server else id(backend)
        self._cache = Cache(memory, cache_scope, keep_reasons=not config.redact)
        self._cache_directory = config.cache and resolve_path(config.cache)
        # Questions that one check prefetched may still be in flight when the next check begins.
        self._slots: AbstractContextManager[Any] = (
            threading.Semaphore(config.parallel) if config.parallel > 1 else nullcontext()
        )

    def get_reply(self, question: Question, reply_mode: ReplyMode) -> Reply:
        if model := self.get_decision_model():
            parts = prompts.build_decision_prompt(question, self._custom_prompts)
            return self._get_cached_reply(
                question, "\n".join(parts), lambda: decision.fetch_reply(model, parts, self.config)
            )
        if reply_mode == ReplyMode.JSON:
            prompt = prompts.build_json_prompt(question, self._custom_prompts)
            return self._get_cached_reply(
                question, prompt, lambda: self._request_json_verdict(prompt)
            )
        try:
            reply = self._get_first_token(question)
        except (EmptyReplyError, _MissingLogprobsError) as error:
            self._confirm_logprobs(question)
            if isinstance(error, EmptyReplyError):
                raise
            reply = self._get_first_token(question)
        if not is_answer(reply):
            self._confirm_logprobs(question)
        return reply

    def get_reason(self, question: Question) -> str:
        def fetch_reply() -> Reply:
            token_limit = MAX_THINKING_TOKENS if self.must_think else _MAX_REASON_TOKENS
            request = Request(prompt, token_limit, may_think=self.must_think)
            completion = call_with_retries(lambda: self._backend.complete(request), self.config)
            if not completion.text.strip():
                raise EmptyReplyError  # so that it is not cached
            return Reply(reason=replies.read_reason(*completion))

        prompt = prompts.build_reason_prompt(question)
        return self._get_cached_reply(question, prompt, fetch_reply).reason

    def _confirm_logprobs(self, question: Question) -> None:
        """One unusable reply never changes the reply mode: every probe must be unusable too."""
        for probe, _ in EXAM[get_exam_name(question)][:_PROBE_COUNT]:
            with suppress(EmptyReplyError, _MissingLogprobsError):
                if is_answer(self._get_first_token(probe)):
                    return
        raise NoLogprobsError

    def _get_first_token(self, question: Question) -> Reply:
        choice = prompts.get_choice(question, self._custom_prompts)
        prompt = prompts.build_token_prompt(question, self._custom_prompts)
        reply = self._get_token_reply(question, prompt, choice)
        if choice and choice.needs_confidence and is_doubtful(reply):
            prompt = prompts.build_yes_no_prompt(question, self._custom_prompts)
            return self._get_token_reply(question, prompt, None)
        return reply

    def _get_token_reply(
        self, question: Question, prompt: str, choice: prompts.Choice | None
    ) -> Reply:
        def fetch_reply() -> Reply:
            tokens = call_with_retries(lambda: self._backend.get_top_logprobs(prompt), self.config)
            if not tokens:
                raise _MissingLogprobsError(
                    f"{self._backend.model} returned no logprobs for this question, although "
                    "it does for others. Look at the server's log, and run the test again"
                )
            return replies.read_first_token(tokens, choice)

        return self._get_cached_reply(question, prompt, fetch_reply)

    def _request_json_verdict(self, prompt: str) -> Reply:
        seeds = count(SEED)
        may_think = self.must_think

        def request_verdict() -> dict[str, Any]:
            nonlocal may_think
            token_limit = MAX_THINKING_TOKENS if may_think else _MAX_VERDICT_TOKENS
            request = Request(prompt, token_limit, replies.VERDICT_SCHEMA, next(seeds), may_think)
            completion = self._backend.complete(request)
            try:
                if completion.cut_off:
                    raise replies.UnfinishedError
                return replies.read_verdict(completion.text, prompt)
            except replies.UnfinishedError:
                error_type = LlmJudgeError if may_think else TransientError
                problem = f"was cut off or unfinished, with a limit of {token_limit} tokens"
            except replies.UnreadableError as error:
                error_type, problem = TransientError, f"is unreadable ({truncate_text(str(error))})"
            may_think = True  # some models keep to a schema, or speak at all, only then
            raise error_type(
                f"the reply of {self._backend.model} {problem}: "
                f"{truncate_text(completion.text, 200)!r}. "
                "Use an instruct model, or set LLM_JUDGE_THINK"
            )

        verdict = call_with_retries(request_verdict, self.config)
        self.must_think |= may_think  # a model that had to think before one verdict will again
        # A no is 0 at any confidence, so that no threshold reads it as a yes.
        yes = float(verdict["confidence"]) if verdict["relevant"] else 0.0
        return Reply(yes, 1 - yes, collapse_whitespace(verdict["reasoning"]))

    def _get_cached_reply(
        self, question: Question, prompt: str, fetch_reply: Callable[[], Reply]
    ) -> Reply:
        def fetch_in_slot() -> Reply:
            with self._slots:
                return fetch_reply()

        digest, settings = self.get_digest(), self.config
        key = hash_values(
            _CACHE_VERSION,
            self._backend.model,
            digest,
            settings.temperature,
            settings.think,
            build_messages(prompt),
        )
        directories = [self._cache_directory] if self._cache_directory and digest else []
        if directories and question in _EXAM_QUESTIONS:  # no user text, so all projects share it
            directories.append(get_user_cache_directory())
        return self._cache.get_reply(key, fetch_in_slot, directories)

    def get_decision_model(self) -> DecisionModel | None:
        return call_with_retries(self._backend.get_decision_model, self.config)

    def get_digest(self) -> str | None:
        return call_with_retries(self._backend.get_digest, self.config)
