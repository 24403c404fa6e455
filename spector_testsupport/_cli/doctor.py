"""doctor: checks that the judge is ready, and prints the fix for each problem."""

import argparse
import os
import time
from collections.abc import Iterator

from .._core.config import (
    SETTINGS,
    LlmJudgeConfig,
    Mode,
    find_unknown_variables,
    get_mode,
    get_variable_name,
    resolve_config,
)
from .._core.console import show_progress
from .._core.environment import get_variable
from .._core.text import escape_controls
from .._core.types import Kind, LlmJudgeError
from .._judge.client import ReplyMode
from .._judge.exam import EXAM
from .._judge.model import ModelJudge
from .._providers.base import ServerProvider
from .._runtime import Session

_TIMED_QUESTION_COUNT = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 0 when the judge is ready, and 1 when there is a problem."


def run_command(args: argparse.Namespace) -> int:
    problems: list[str] = []
    try:
        mode, config = get_mode(), resolve_config()
        _print_settings(mode, config)
        judge = Session(config).get_model_judge()
        _print_server(judge, config)
        problems += _run_exams(judge, config)
        _print_speed(config)
    except (ValueError, LlmJudgeError) as error:
        problems.append(str(error))
    print()
    for problem in problems:
        print(f"Problem: {escape_controls(problem)}")
    if problems:
        return 1
    hint = " Set LLM_JUDGE=true to turn it on in tests." if mode == Mode.OFF else ""
    print(f"The judge is ready.{hint}")
    return 0


def _print_row(name: str, value: str) -> None:
    print(f"  {name:<27} {escape_controls(value)}")


def _print_settings(mode: Mode, config: LlmJudgeConfig) -> None:
    print("Settings (a test class's llmJudgeSettings come before these)")
    _print_row("LLM_JUDGE", f"{mode} ({_describe_source('LLM_JUDGE')})")
    for name in SETTINGS:
        value, variable = getattr(config, name), get_variable_name(name)
        if name == "api_key":
            value = "set, not shown" if value else "unset"
        elif value is None:
            value = "off"
        elif isinstance(value, bool):
            value = str(value).lower()
        _print_row(variable, f"{value} ({_describe_source(variable)})")
    for variable in find_unknown_variables():
        _print_row(variable, "is not a setting, and has no effect")


def _describe_source(variable: str) -> str:
    if get_variable(variable).strip():
        return "from the environment"
    if variable == get_variable_name("url") and get_variable("OLLAMA_HOST").strip():
        return "from OLLAMA_HOST"
    return "default"


def _print_server(judge: ModelJudge, config: LlmJudgeConfig) -> None:
    assert isinstance(judge.backend, ServerProvider)
    print("\nJudge")
    _print_row("server", f"{judge.backend.describe_server()} at {config.url}")
    digest = judge.backend.get_digest()
    identity = f"digest {digest[:12]}" if digest else "no digest, so nothing is cached on disk"
    _print_row("model", f"{config.model} ({identity})")


def _run_exams(judge: ModelJudge, config: LlmJudgeConfig) -> Iterator[str]:
    """Print the result of each exam, and yield any problem."""
    failed_names = []
    for name in filter(judge.needs_exam, EXAM):
        with show_progress(f"examining {name}"):
            result = judge.take_exam(name)
        _print_row(f"exam: {name}", f"{'passed' if result.passed else 'FAILED'}, {result}")
        if not result.passed:
            failed_names.append(name)
    suffix = "" if judge.reply_mode == ReplyMode.LOGPROBS else " (slower, and less precise)"
    _print_row("reply mode", judge.reply_mode + suffix)
    if failed_names:
        effect = "will be errors" if config.exam else "may be wrong, as LLM_JUDGE_EXAM is off"
        yield (
            f"{config.model} is unfit to judge: it failed the exam for {', '.join(failed_names)} "
            f"questions, so checks that ask those {effect}. Set LLM_JUDGE_MODEL to a stronger model"
        )


def _print_speed(config: LlmJudgeConfig) -> None:
    judge = Session(resolve_config(config, {"cache": None, "exam": False})).get_model_judge()
    # A random prefix bypasses every cache. The first question loads the model.
    warm_up, *questions = (
        question._replace(text=f"{os.urandom(2).hex()}. {question.text}")
        for question, _ in EXAM[Kind.RELEVANT][: _TIMED_QUESTION_COUNT + 1]
    )
    with show_progress("timing"):
        judge.answer(warm_up)
        start_time = time.perf_counter()
        for question in questions:
            judge.answer(question)
    seconds = (time.perf_counter() - start_time) / len(questions)
    _print_row(
        "speed",
        f"{seconds:.2f} seconds per question, over {len(questions)} short, uncached questions",
    )
