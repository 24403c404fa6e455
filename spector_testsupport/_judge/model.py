"""The live judge: from a question to a probability, corrected for the bias that the exam shows."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from .._core.concurrency import map_in_order
from .._core.config import LlmJudgeConfig
from .._core.console import Console
from .._core.text import (
    estimate_tokens,
    split_into_chunks,
)
from .._core.types import Answer, Kind, LlmJudgeError, Question
from .._providers.base import (
    Backend,
    ServerProvider,
)
from .._storage.cache import MemoryCache, Reply
from . import decision, prompts
from .calibration import MIN_YES_PROBABILITY, compute_probability, compute_two_sided_probability
from .client import ModelClient, NoLogprobsError, ReplyMode
from .exam import BASIC_EXAM, EXAM, ExamResult, get_exam_name, score_exam

_CHUNKED_KINDS = (Kind.RELEVANT, Kind.COVERS, Kind.REPLACES)
_EARLY_EXIT_PROBABILITY = 0.95  # no later chunk of a long text is asked about
_MIN_UNCORRECTED_POLARITY = 0.02  # without the exam's shift, small models miss most polar queries
_RESERVED_TOKENS = 400  # for the chat template and the reply


class _JudgedChunk(NamedTuple):
    question: Question
    reply: Reply
    probability: float


class ModelJudge:
    def __init__(
        self,
        backend: Backend,
        config: LlmJudgeConfig,
        custom_prompts: Mapping[str, str],
        memory: MemoryCache,
        console: Console,
    ) -> None:
        is_server = isinstance(backend, ServerProvider)
        self._client = ModelClient(backend, config, custom_prompts, memory)
        self.name = backend.model
        self.custom_prompts = custom_prompts
        self.backend = backend
        self._console = console
        self.reply_mode = ReplyMode.JSON if self._client.must_think else ReplyMode.LOGPROBS
        self._takes_exam = is_server and config.exam
        self.skips_exam = is_server and not config.exam
        self._exams: dict[tuple[str, str, str | None], ExamResult] = {}
        self._exam_lock = threading.Lock()
        self._worker_count = config.parallel

    def answer(self, question: Question) -> Answer:
        return Answer(self._find_best_chunk(question).probability, self.name)

    def get_reason(self, question: Question) -> str:
        try:
            if self._client.get_decision_model():
                return ""
            chunk, reply, _ = self._find_best_chunk(question)
            return reply.reason or self._client.get_reason(chunk)
        except LlmJudgeError:
            return ""

    def needs_exam(self, name: str) -> bool:
        return name not in prompts.POLAR_PROMPTS or self._uses_choices(self.reply_mode)

    def take_exam(self, name: str) -> ExamResult:
        return self._call_with_json_fallback(lambda reply_mode: self._take_exam(name, reply_mode))

    def _uses_choices(self, reply_mode: ReplyMode) -> bool:
        return reply_mode == ReplyMode.LOGPROBS and not self._client.get_decision_model()

    def _call_with_json_fallback[T](self, read: Callable[[ReplyMode], T]) -> T:
        with suppress(NoLogprobsError):
            return read(self.reply_mode)
        result = read(ReplyMode.JSON)
        self.reply_mode = ReplyMode.JSON  # only now, since a failing server may recover
        return result

    def _find_best_chunk(self, question: Question) -> _JudgedChunk:
        texts = (
            split_into_chunks(question.text) if question.kind in _CHUNKED_KINDS else [question.text]
        )
        if model := self._client.get_decision_model():
            texts = decision.split_to_fit(question, texts, model.context_window)
        chunks = []
        for text in texts:
            judge_chunk = partial(self._judge_chunk, question._replace(text=text))
            chunks.append(self._call_with_json_fallback(judge_chunk))
            if chunks[-1].probability >= _EARLY_EXIT_PROBABILITY:
                break
        return max(chunks, key=lambda chunk: chunk.probability)

    def _judge_chunk(self, question: Question, reply_mode: ReplyMode) -> _JudgedChunk:
        """Unless the answer is a yes, a polar query gets a prompt that finds a denial."""
        reply, probability = self._ask_question(question, reply_mode)
        polar_kind = prompts.POLAR_KINDS.get(question.kind)
        if polar_kind and reply.has_other_words and probability < MIN_YES_PROBABILITY:
            polarity = Question(prompts.POLARITY, question.query, history=question.history)
            min_polarity = 0.5 if self._takes_exam else _MIN_UNCORRECTED_POLARITY
            if self._ask_question(polarity, reply_mode)[1] > min_polarity:
                _, denial = self._ask_question(question._replace(kind=polar_kind), reply_mode)
                probability = max(probability, denial)
        return _JudgedChunk(question, reply, probability)

    def _ask_question(self, question: Question, reply_mode: ReplyMode) -> tuple[Reply, float]:
        if not self._client.get_decision_model():  # its server refuses a prompt that is too long
            self._refuse_overlong(question)
        if self.skips_exam:
            self._console.add_remark(
                "The exam was off (LLM_JUDGE_EXAM), so the judge may be unfit."
            )
        shift = self._require_exam(question, reply_mode).shift if self._takes_exam else 0.0
        reply = self._client.get_reply(question, reply_mode)
        if question.kind == Kind.RELEVANT:
            return reply, compute_two_sided_probability(reply, shift)
        return reply, compute_probability(reply, shift)

    def _require_exam(self, question: Question, reply_mode: ReplyMode) -> ExamResult:
        """An answer counts only after its reply mode has passed the exam for its kind."""
        name = get_exam_name(question)
        exam = self._take_exam(name, reply_mode)
        if not exam.passed:
            advice = "correct your prompt, or " if question.kind in self.custom_prompts else ""
            raise LlmJudgeError(
                f"{self.name} is unfit to judge: it failed the exam for {name!r} "
                f"questions ({exam}). To go on, {advice}set LLM_JUDGE_MODEL to a stronger model. "
                "LLM_JUDGE_EXAM=false lets it judge anyway"
            )
        return exam

    def _take_exam(self, name: str, reply_mode: ReplyMode) -> ExamResult:
        key = (name, reply_mode, self._client.get_digest())
        with self._exam_lock:
            if key not in self._exams:
                kind = EXAM[name][0][0].kind
                has_logprobs = reply_mode == ReplyMode.LOGPROBS
                uses_choice = self._uses_choices(reply_mode) and kind not in self.custom_prompts
                questions, labels = zip(*(EXAM if uses_choice else BASIC_EXAM)[name], strict=True)
                get_reply = partial(self._client.get_reply, reply_mode=reply_mode)
                answers = map_in_order(get_reply, questions, self._worker_count, rounds=1)
                # The confidence in a JSON verdict is no measured probability, so it gets no shift.
                self._exams[key] = score_exam(
                    list(zip(answers, labels, strict=True)),
                    len(BASIC_EXAM[name]),
                    corrects_bias=has_logprobs,
                )
            return self._exams[key]

    def _refuse_overlong(self, question: Question) -> None:
        content = prompts.build_token_prompt(question, self.custom_prompts)
        max_tokens = self._client.config.context_window - _RESERVED_TOKENS
        if len(content) * 2 > max_tokens and estimate_tokens(content) > max_tokens:
            raise LlmJudgeError(
                f"a question of {len(content):,} characters may not fit the context window of "
                f"{self._client.config.context_window:,} tokens, and nothing is cut. "
                "Judge a shorter text, or raise LLM_JUDGE_CONTEXT_WINDOW"
            )
