"""Settings: code overrides the environment, which overrides the defaults, field by field."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self
lazy from difflib import get_close_matches

from .environment import get_variable, list_variable_names
from .urls import is_same_server, parse_ollama_host, parse_url

type Parser = Callable[[Any], Any]

_VARIABLE_PREFIX = "LLM_JUDGE_"
_TRUE = ("true", "1", "yes", "on")
_FALSE = ("false", "0", "no", "off", "")
_BOOLEANS = frozendict(dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False))
THINKING_OFF = ("auto", "none", False)  # the values of `think` that ask for no thinking
_THINKING_LEVELS = ("auto", "none", "minimal", "low", "medium", "high", "xhigh", "max")


class Mode(StrEnum):
    OFF = "off"
    LIVE = "live"
    RECORD = "record"
    REPLAY = "replay"


def _build_choice_parser(*words: str, allow_booleans: bool = False) -> Parser:
    choices = {**(_BOOLEANS if allow_booleans else {}), **{word: word for word in words}}

    def parse_choice(value: Any) -> Any:
        word = str(value).strip().lower()
        if word not in choices:
            raise ValueError("use one of " + ", ".join(filter(None, choices)))
        return choices[word]

    return parse_choice


def _build_number_parser(number_type: type, minimum: float, maximum: float) -> Parser:
    def parse_number(value: Any) -> Any:
        try:
            number = number_type(str(value))
        except ValueError:
            number = math.nan
        if not minimum <= number <= maximum:
            noun = "a whole number" if number_type is int else "a number"
            raise ValueError(f"use {noun} from {minimum:,} to {maximum:,}")
        return number

    return parse_number


def _parse_model_name(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("use a name, such as llama3.1")
    return value.strip()


def _parse_path(value: Any) -> str | None:
    if value is None or str(value).strip().lower() in _FALSE:
        return None
    if not isinstance(value, (str, os.PathLike)) or str(value).strip().lower() in _TRUE:
        raise ValueError("use a path, or off")
    return os.path.expanduser(os.fspath(value))


def _parse_api_key(value: Any) -> str | None:
    key = str(value or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ValueError("use the key alone, in printable ASCII")
    return key or None


_parse_flag = _build_choice_parser(allow_booleans=True)
_parse_mode = _build_choice_parser("record", "replay", allow_booleans=True)
_PARSERS: Mapping[str, Parser] = frozendict(
    model=_parse_model_name,
    url=parse_url,
    provider=_build_choice_parser("ollama", "openai"),
    api_key=_parse_api_key,
    confidence=_build_number_parser(float, 0.01, 1),
    fail_on_reject=_parse_flag,
    retries=_build_number_parser(int, 0, 100),
    timeout=_build_number_parser(float, 0.001, 86_400),
    temperature=_build_number_parser(float, 0, 2),
    think=_build_choice_parser(*_THINKING_LEVELS, allow_booleans=True),
    context_window=_build_number_parser(int, 4096, 10_000_000),
    cache=_parse_path,
    log=_parse_path,
    redact=_parse_flag,
    parallel=_build_number_parser(int, 1, 256),
    exam=_parse_flag,
    record_text=_parse_flag,
    review=_parse_path,
    calibration=_parse_path,
)
SETTINGS = tuple(_PARSERS)


def _parse_setting(name: str, parser: Parser, value: Any) -> Any:
    try:
        return parser(value)
    except ValueError as error:
        advice = str(error)
    may_be_secret = parser in (_parse_api_key, parse_url, parse_ollama_host)
    setting = name if may_be_secret else f"{name}={value!r}"
    raise ValueError(f"{setting} is not understood: {advice}")


def get_variable_name(setting: str) -> str:
    return _VARIABLE_PREFIX + setting.upper()


def get_mode() -> Mode:
    value = _parse_setting("LLM_JUDGE", _parse_mode, get_variable("LLM_JUDGE"))
    return Mode({True: "live", False: "off"}.get(value, value))


@dataclass(frozen=True)
class LlmJudgeConfig:
    """How to judge. Each field `x` has the environment variable `LLM_JUDGE_X`."""

    model: str = "llama3.1"
    url: str = "http://localhost:11434"
    provider: str = "ollama"
    api_key: str | None = field(default=None, repr=False)
    confidence: float = 0.6
    fail_on_reject: bool = False
    retries: int = 2
    timeout: float = 120.0
    temperature: float = 0.1
    think: bool | str = "auto"
    context_window: int = 8192
    cache: str | None = ".llm_judge_cache"
    log: str | None = None
    redact: bool = False
    parallel: int = 1
    exam: bool = True
    record_text: bool = False
    review: str | None = None
    calibration: str | None = None

    def __new__(cls, *values: Any, **settings: Any) -> Self:
        # __init__ cannot distinguish a default from an equal value that the caller passed.
        config = super().__new__(cls)
        vars(config)["_explicit_names"] = frozenset([*SETTINGS[: len(values)], *settings])
        return config

    def __post_init__(self) -> None:
        has_scheme = "://" in str(self.url)
        for name, value in self.get_explicit_settings().items():
            vars(self)[name] = _parse_setting(name, _PARSERS[name], value)
        if self.provider == "openai" and not has_scheme:  # or the key could travel unencrypted
            raise ValueError(
                "the openai provider needs a scheme: start LLM_JUDGE_URL with https://"
            )
        for name in ("record_text", "review"):
            if self.redact and getattr(self, name):
                raise ValueError(
                    f"{get_variable_name(name)} writes the judged text to a file, and "
                    "LLM_JUDGE_REDACT forbids that: unset one of the two"
                )
        if self.provider == "openai" and not self.is_explicit("parallel"):
            vars(self)["parallel"] = 4

    def is_explicit(self, name: str) -> bool:
        """Whether code or the environment gave this setting."""
        return name in vars(self)["_explicit_names"]

    def get_explicit_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SETTINGS if self.is_explicit(name)}

    @classmethod
    def local_defaults(cls) -> LlmJudgeConfig:
        """The defaults, whatever the environment says."""
        return cls()

    @classmethod
    def from_env(cls, **settings: Any) -> LlmJudgeConfig:
        """The given settings, then the environment, then the defaults."""
        return resolve_config(settings)


def resolve_config(*layers: Mapping[str, Any] | LlmJudgeConfig | None) -> LlmJudgeConfig:
    """Merge the environment and `layers`, where a later layer overrides an earlier one.

    An LlmJudgeConfig is complete, so the environment is not read if a layer is one.
    """
    mappings = [
        layer.get_explicit_settings() if isinstance(layer, LlmJudgeConfig) else layer
        for layer in filter(None, layers)
    ]
    overridden = {*mapping for mapping in mappings}
    for name in sorted(overridden - set(SETTINGS)):
        raise ValueError(f"{name!r} is not a judge setting: use one of {', '.join(SETTINGS)}")
    uses_environment = not any(isinstance(layer, LlmJudgeConfig) for layer in layers)
    settings = _read_environment(overridden) if uses_environment else {}
    for mapping in mappings:
        # A key belongs to the server that was configured when it was set.
        if "url" in settings and not is_same_server(settings["url"], mapping.get("url")):
            settings.pop("api_key", None)
        settings |= mapping
    has_url = "url" in overridden or (uses_environment and get_variable("LLM_JUDGE_URL").strip())
    if str(settings.get("provider")).strip().lower() == "openai" and not has_url:
        raise ValueError(
            "the openai provider needs the server's address: "
            "set LLM_JUDGE_URL, such as http://localhost:8080/v1"
        )
    return LlmJudgeConfig(**settings)


def find_unknown_variables() -> dict[str, str | None]:
    """Each LLM_JUDGE_* variable that is no setting, with the variable that it may misspell."""
    unknown: dict[str, str | None] = {}
    for variable in list_variable_names(_VARIABLE_PREFIX):
        if variable not in map(get_variable_name, SETTINGS):
            name = variable[len(_VARIABLE_PREFIX) :].lower()
            matches = get_close_matches(name, SETTINGS, n=1, cutoff=0.75)
            unknown[variable] = get_variable_name(matches[0]) if matches else None
    return unknown


def _read_environment(overridden: set[str]) -> dict[str, Any]:
    for variable, intended in find_unknown_variables().items():
        if intended:
            raise ValueError(f"{variable} is not a setting: rename it {intended}, or unset it")
    settings = {}
    for name, parser in _PARSERS.items():
        if (value := get_variable(variable := get_variable_name(name))).strip():
            if name not in overridden:
                _parse_setting(variable, parser, value)  # so that an error names the variable
            settings[name] = value
    is_openai = settings.get("provider", "").strip().lower() == "openai"
    if (host := get_variable("OLLAMA_HOST").strip()) and not ("url" in settings or is_openai):
        if "url" not in overridden:
            host = _parse_setting("OLLAMA_HOST", parse_ollama_host, host)
        settings["url"] = host
    return settings
