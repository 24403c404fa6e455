"""The state of a run, and the one function that builds the judge stack."""

import atexit
import threading
import unittest
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, cast
lazy import shlex
lazy from pathlib import Path

from ._core.config import LlmJudgeConfig, Mode, find_unknown_variables
from ._core.console import Console, show_progress
from ._core.environment import format_path, resolve_path
from ._core.types import Answer, Call, Judge, JudgeVerdict, LlmJudgeError, Question
lazy from ._checks.base import Check, Evaluation
lazy from ._checks.context import JudgeContext
lazy from ._core.concurrency import map_in_order
lazy from ._judge.correction import correct_answer, hash_prompt
lazy from ._judge.model import ModelJudge
lazy from ._judge.overrules import OverruleJudge
lazy from ._judge.prompts import check_custom_prompts
lazy from ._judge.replay import Recorder, Replayer
lazy from ._providers.base import Backend, ServerProvider
lazy from ._providers.custom import ScriptedProvider, TextBackend
lazy from ._providers.ollama import OllamaLlmProvider
lazy from ._providers.openai import OpenAiLlmProvider
lazy from ._reporting.logger import VerdictLogger
lazy from ._reporting.messages import build_error_verdict, build_verdict
lazy from ._reporting.missing_answers import (
    MissingAnswerSummary,
    describe_missing_answers,
    format_record_advice,
)
lazy from ._reporting.review import ReviewCollector
lazy from ._reporting.suites import build_case_verdicts, build_suite_verdict
lazy from ._storage.cache import MemoryCache
lazy from ._storage.calibration import Calibration, read_calibration
lazy from ._storage.overrules import OverruleStore
lazy from ._storage.recordings import Recording
lazy from ._storage.review import ReviewWriter

# These change no answer, so configurations that differ only in them share a judge and its exams.
_VERDICT_SETTINGS = ("confidence", "fail_on_reject", "log", "record_text", "review", "calibration")
_MAX_EARLY_SORTS = 20  # of one recording, so that the bytes written stay linear


class Runtime:
    """Owns everything that outlives one assertion."""

    def __init__(self) -> None:
        self.console = Console(self._iter_final_notes)
        self._instances: dict[tuple[Any, ...], Any] = {}
        self._sort_counts: Counter[Recording] = Counter()
        self._pending_sorts: set[Recording] = set()
        self._lock = threading.RLock()

    def get_model_judge(
        self, config: LlmJudgeConfig, provider: Any, prompts: Mapping[str, str]
    ) -> ModelJudge:
        settings = config.get_explicit_settings().items()
        shared = frozendict(item for item in settings if item[0] not in _VERDICT_SETTINGS)
        key = (ModelJudge, shared, id(provider), frozendict(prompts))
        with self._lock:
            if key not in self._instances:
                config = LlmJudgeConfig(**shared)
                backend = _create_backend(config, provider)
                memory = self._get_instance(MemoryCache)
                # The judge references the provider, so no other object can reuse its id.
                self._instances[key] = ModelJudge(backend, config, prompts, memory, self.console)
            return cast(ModelJudge, self._instances[key])

    def get_recording(self, module: Path) -> Recording:
        return self._get_instance(Recording, module.with_suffix(".judge.json"))

    def schedule_sort(self, recording: Recording) -> None:
        """Sort at exit, and when the module's tests end, because a pool's workers skip `atexit`."""

        def sort_recording() -> None:
            self._pending_sorts.discard(recording)
            recording.sort_file()

        with self._lock:
            count = self._sort_counts[recording]
            if recording not in self._pending_sorts and count < _MAX_EARLY_SORTS:
                if not count:
                    atexit.register(recording.sort_file)
                self._sort_counts[recording] += 1
                self._pending_sorts.add(recording)
                unittest.addModuleCleanup(sort_recording)

    def get_missing_answers(self) -> MissingAnswerSummary:
        return self._get_instance(MissingAnswerSummary)

    def get_overrule_store(self) -> OverruleStore:
        return self._get_instance(OverruleStore)

    def get_review_writer(self, path: str) -> ReviewWriter:
        return self._get_instance(ReviewWriter, Path(resolve_path(path)))

    def _get_instance[T](self, instance_type: type[T], *arguments: Any) -> T:
        with self._lock:
            if (key := (instance_type, *arguments)) not in self._instances:
                self._instances[key] = instance_type(*arguments)
            return cast(T, self._instances[key])

    def _iter_final_notes(self) -> Iterator[str]:
        for variable in find_unknown_variables():
            yield (
                f"LLM judge: {variable} is not a setting, and had no effect. "
                "`python -m spector_testsupport doctor` lists the settings."
            )
        if self._instances:  # or a run with the judge off would import the storage layer
            yield from self.get_overrule_store().iter_notes()
            yield from self.get_missing_answers().iter_notes()


runtime = Runtime()


class Session:
    """Runs checks for one caller. With no `call`, it has no recording, overrules or log."""

    def __init__(
        self,
        config: LlmJudgeConfig,
        provider: Any = None,
        prompts: Mapping[str, str] | None = None,
        mode: Mode = Mode.LIVE,
        call: Call | None = None,
    ) -> None:
        self._config = config
        self._provider = provider
        self._prompts = check_custom_prompts(prompts)
        self._is_scripted = isinstance(provider, ScriptedProvider)
        self._mode = Mode.LIVE if self._is_scripted else mode
        self._call = call
        self._module = call.module if call else None
        self._logger = VerdictLogger(config, call)
        self._calibration: Calibration | None = None
        self._replayer: Replayer | None = None
        is_serial = self._is_scripted or mode in (Mode.REPLAY, Mode.OFF)
        self._worker_count = 1 if is_serial else config.parallel
        if provider is not None and not self._is_scripted:
            self.get_model_judge()  # raises at once for an invalid provider

    def run_check(self, check: Check) -> JudgeVerdict:
        """Return the verdict and log it. An exception is logged too, and then raised."""
        try:
            self._load_calibration()
            with show_progress("judging") as report_progress, self._collect_review() as review:
                judge = self.build_judge(review)
                is_recording = self._mode == Mode.RECORD
                context = JudgeContext(judge, self._config, self._worker_count, is_recording)
                context.report_progress = report_progress
                if review:
                    context.report_direction = review.add_direction
                verdict = self._evaluate_check(check, context, judge.overrule_path, review)
        except LlmJudgeError as error:
            self._log_error(check, error)
            raise
        except Exception as error:
            # Without an entry, the gate would see a removed check. The message may hold a key.
            cause = LlmJudgeError(f"the check raised {type(error).__name__}; see the test's output")
            self._logger.log_verdict(check, build_error_verdict(check, cause))
            raise
        self._logger.log_verdict(check, verdict)
        return verdict

    def build_judge(self, review: ReviewCollector | None = None) -> OverruleJudge:
        """Overrules, then the script, the model, or the recording in front of the model."""
        overrules = runtime.get_overrule_store().open_file(self._module) if self._module else None
        get_source = cache(self._build_answer_source)
        return OverruleJudge(overrules, get_source, partial(self._correct_answer, review))

    def get_model_judge(self) -> ModelJudge:
        return runtime.get_model_judge(self._config, self._provider, self._prompts)

    def _load_calibration(self) -> None:
        if self._config.calibration:
            calibration = read_calibration(Path(resolve_path(self._config.calibration)))
            # A script gives exact answers, whichever model the rest of the suite uses.
            if not self._is_scripted or calibration.model == "scripted":
                self._calibration = calibration
                self._logger.calibration_digest = calibration.digest

    def _correct_answer(
        self, review: ReviewCollector | None, question: Question, answer: Answer
    ) -> Answer:
        if not (self._calibration or review) or question.key in self._get_missing_questions():
            return answer
        prompt = hash_prompt(question.kind, answer.prompt_version, self._prompts)
        corrected = answer
        if self._calibration:
            corrected = correct_answer(self._calibration, question.kind, answer, prompt)
        if review:
            review.add_answer(question, corrected, answer.probability, prompt)
        return corrected

    @contextmanager
    def _collect_review(self) -> Iterator[ReviewCollector | None]:
        if not (path := self._config.review):
            yield None
            return
        test_files = (format_path(self._module),) if self._module else ()
        review = ReviewCollector(self._config.confidence, test_files)
        try:
            yield review
        finally:
            if rows := review.list_rows():
                runtime.get_review_writer(path).add_rows(rows)
                runtime.console.add_note(
                    f"LLM judge: {path} holds the judged texts in full. To check the answers, run: "
                    f"python -m spector_testsupport review {shlex.quote(path)}"
                )

    def _build_answer_source(self) -> Judge:
        if self._is_scripted:
            return cast(Judge, self._provider)
        if self._mode == Mode.LIVE or not (call := self._call):
            return self.get_model_judge()
        if not call.module:
            raise LlmJudgeError(f"{call.test_id} is in no file, so it has no recording: save it")
        recording = runtime.get_recording(call.module)
        arguments = (recording, self.get_model_judge(), self._config, runtime.console)
        if self._mode == Mode.RECORD:
            with recording.lock_file():  # or another worker could be in the middle of a write
                runtime.schedule_sort(recording)
            return Recorder(*arguments)
        recording.load_changes()
        self._replayer = Replayer(*arguments)
        return self._replayer

    def _evaluate_check(
        self,
        check: Check,
        context: JudgeContext,
        overrule_path: Path | None,
        review: ReviewCollector | None,
    ) -> JudgeVerdict:
        cases, is_rejected = context.case_evaluations, False
        try:
            evaluation = check.evaluate(context)
            is_rejected = not evaluation.decision.passed
        finally:
            case_verdicts = build_case_verdicts(cases, overrule_path, with_reasons=is_rejected)
            for case, verdicts in zip(cases, case_verdicts, strict=True):
                for case_evaluation, verdict in zip(case, verdicts, strict=True):
                    self._log_case(case_evaluation, verdict)
        evaluations = [evaluation, *(*case for case in cases)]
        if missing := self._get_missing_questions():
            self._ask_replay_questions(evaluations, context.judge)  # adds to `missing`
            raise LlmJudgeError(self._describe_missing(missing))
        if check.is_suite:
            verdict = build_suite_verdict(evaluation, case_verdicts, overrule_path)
        else:
            verdict = build_verdict(evaluation, overrule_path)
        if review:
            review.add_evaluations(evaluations)
        if context.is_recording:
            self._ask_replay_questions(evaluations, context.judge)
        return verdict

    def _ask_replay_questions(self, evaluations: Sequence[Evaluation], judge: Judge) -> None:
        questions = (*e.check.list_replay_questions(e.context) for e in evaluations)
        try:
            list(map_in_order(judge.answer, questions, self._worker_count))
        except LlmJudgeError as error:
            runtime.console.add_note(
                "LLM judge: a test is only partly recorded, and may not replay in another "
                f"order: {error}"
            )

    def _get_missing_questions(self) -> dict[str, Question]:
        """The questions, by key, that got a placeholder answer. With any, there is no verdict."""
        return self._replayer.missing if self._replayer else {}

    def _describe_missing(self, questions: Mapping[str, Question]) -> str:
        assert self._replayer and self._call
        description = describe_missing_answers(self._replayer.recording, questions)
        return f"{description}\n{format_record_advice(self._call, self._config)}"

    def _log_error(self, check: Check, error: LlmJudgeError) -> None:
        if self._call and (missing := self._get_missing_questions()):
            runtime.get_missing_answers().add_keys(self._call, self._config, missing)
            self._logger.log_missing_answers(check, self._describe_missing(missing), missing)
        else:
            self._logger.log_verdict(check, build_error_verdict(check, error))

    def _log_case(self, evaluation: Evaluation, verdict: JudgeVerdict) -> None:
        check, all_missing = evaluation.check, self._get_missing_questions()
        questions = evaluation.context.answers if all_missing else ()
        if missing := {q.key: q for q in questions if q.key in all_missing}:
            message = self._describe_missing(missing)
            self._logger.log_missing_answers(check, message, missing, is_case=True)
        else:
            self._logger.log_verdict(check, verdict, is_case=True)


def get_provider_settings(provider: Any) -> Mapping[str, Any]:
    """The settings of a built-in provider, which apply wherever it judges."""
    return provider.settings if isinstance(provider, ServerProvider) else {}


def _create_backend(config: LlmJudgeConfig, provider: Any) -> Backend:
    if provider is None:
        return (OpenAiLlmProvider if config.provider == "openai" else OllamaLlmProvider)(config)
    if isinstance(provider, Backend):
        return provider
    if callable(getattr(provider, "generate", None)) and not isinstance(provider, type):
        return TextBackend(provider)
    raise TypeError(
        f"the provider must be an object with generate(prompt), not {type(provider).__name__}"
    )
