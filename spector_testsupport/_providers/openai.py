"""Any OpenAI-compatible chat server: vLLM, llama.cpp, LM Studio, a hosted API."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any
from urllib.parse import urlsplit

from .._core.config import THINKING_OFF
from .._core.text import pluralize, truncate_text
from .._core.types import LlmJudgeError
from .base import (
    LOGPROBS_TEMPERATURE,
    MAX_THINKING_TOKENS,
    TOP_LOGPROB_COUNT,
    Completion,
    Request,
    ServerProvider,
    TopLogprobs,
    build_messages,
    parse_top_logprobs,
)
from .errors import PermanentError
from .retries import call_with_retries

# A field that contains one of these is omitted once an error response has named it.
_OPTIONAL_FIELDS = (
    "logprobs",
    "response_format",
    "max_tokens",
    "temperature",
    "seed",
    "chat_template",
    "reasoning",
)
_MIN_OUTPUT_TOKENS = 16
_REDUCED_LOGPROB_COUNT = 5
_THINKING_REQUIRED = re.compile(
    "only works in thinking mode|budget 0 is invalid|reasoning is mandatory"
)


class _Constraint(Enum):
    """A limit on a field's value, which a server reports in an error response."""

    MIN_OUTPUT_TOKENS = auto()
    FEW_LOGPROBS = auto()
    MINIMAL_EFFORT = auto()
    THINKING_REQUIRED = auto()


_NO_LOGPROBS = frozenset({"logprobs", _Constraint.THINKING_REQUIRED})


class _ThinkingRequiredError(Exception):
    """The request must be repeated with enough output tokens for thinking."""


class OpenAiLlmProvider(ServerProvider):
    """`OpenAiLlmProvider(url="http://localhost:8080/v1", model="my-model")`."""

    protocol = "openai"
    # The rejected entries of _OPTIONAL_FIELDS, and the constraints, that the server has reported.
    _restrictions: frozenset[str | _Constraint] = frozenset()
    _has_returned_logprobs = False

    def describe_server(self) -> str:
        path = self._build_path("/models")
        try:
            reply = call_with_retries(lambda: self._connection.fetch_json(path), self.config)
        except PermanentError:  # a key that may chat is not always allowed to list models
            return "OpenAI-compatible, with no list of models"
        return f"OpenAI-compatible, with {pluralize(len(reply.get('data') or []), 'model')}"

    def get_digest(self) -> None:
        """A model's name does not identify its weights."""

    def get_top_logprobs(self, prompt: str) -> TopLogprobs:
        choice = self._send_chat(Request(prompt, 1), {"logprobs": True})
        with self._convert_format_errors():
            if choice.get("finish_reason") == "stop" and not choice["message"].get("content"):
                raise self._build_empty_reply_error()
            if content := (choice.get("logprobs") or {}).get("content"):
                self._has_returned_logprobs = True
                return parse_top_logprobs(content)
        return None

    def complete(self, request: Request) -> Completion:
        if _Constraint.THINKING_REQUIRED in self._restrictions:
            request = request._replace(max_tokens=MAX_THINKING_TOKENS)
        try:
            return super().complete(request)
        except _ThinkingRequiredError:
            return self.complete(request)

    def _fetch_completion(self, request: Request) -> Completion:
        response_format = {
            "type": "json_schema",
            "json_schema": {"name": "verdict", "schema": request.schema},
        }
        has_schema = request.schema and "response_format" not in self._restrictions
        fields = {"response_format": response_format} if has_schema else {}
        choice = self._send_chat(request, fields)
        message, cut_off = choice["message"], choice.get("finish_reason") == "length"
        text = str(message.get("content") or "")
        has_thinking = message.get("reasoning") or message.get("reasoning_content")
        if has_schema and has_thinking and not (text or cut_off):
            self._restrictions |= {"response_format"}  # the server applied it to the thinking
            return self._fetch_completion(request)
        return Completion(text, cut_off)

    def _send_chat(self, request: Request, fields: Mapping[str, Any]) -> Any:
        """Return the first choice. The request is repeated with each restriction that is found."""
        needs_logprobs = "logprobs" in fields
        while not (needs_logprobs and self._restrictions & _NO_LOGPROBS):
            options = self._build_options(request, fields)
            body = {"model": self.model, "messages": build_messages(request.prompt), **options}
            try:
                reply = self._connection.fetch_json(self._build_path("/chat/completions"), body)
            except PermanentError as error:
                if "output limit was reached" in error.detail:
                    break
                restrictions = _find_restrictions(error, options)
                # One error must not change the reply mode of a server that has given logprobs.
                changes_reply_mode = self._has_returned_logprobs and restrictions & _NO_LOGPROBS
                if not restrictions or changes_reply_mode:
                    raise
                self._restrictions |= restrictions
                if _Constraint.THINKING_REQUIRED in restrictions and not needs_logprobs:
                    raise _ThinkingRequiredError from None
            else:
                return self._parse_choice(reply)
        return {"message": {}, "finish_reason": "length"}

    def _parse_choice(self, reply: Mapping[str, Any]) -> Any:
        with self._convert_format_errors():
            choice = reply["choices"][0]
            if choice.get("finish_reason") == "content_filter":
                raise LlmJudgeError(
                    f"the server at {self.config.url} filtered the reply of {self.model} "
                    "(finish_reason 'content_filter'). Change the server's content filter, or "
                    "judge this text with another model"
                )
            if refusal := choice["message"].get("refusal"):
                raise LlmJudgeError(
                    f"{self.model} refused to answer: {truncate_text(str(refusal), 300)!r}. "
                    "Judge this text with another model"
                )
            return choice

    def _build_options(self, request: Request, fields: Mapping[str, Any]) -> dict[str, Any]:
        restrictions, max_tokens = self._restrictions, request.max_tokens
        if restrictions & {_Constraint.MIN_OUTPUT_TOKENS, "max_tokens"}:
            max_tokens = max(max_tokens, _MIN_OUTPUT_TOKENS)
        options = {**fields, "max_tokens": max_tokens, "seed": request.seed}
        options["temperature"] = self.config.temperature
        if "logprobs" in fields:
            is_reduced = _Constraint.FEW_LOGPROBS in restrictions
            options["top_logprobs"] = _REDUCED_LOGPROB_COUNT if is_reduced else TOP_LOGPROB_COUNT
            options["temperature"] = LOGPROBS_TEMPERATURE
        options |= self._build_thinking_options(request)
        rejected_fields = restrictions.intersection(_OPTIONAL_FIELDS)
        options = {
            name: value
            for name, value in options.items()
            if not any(str(field) in name for field in rejected_fields)
        }
        if "max_tokens" in restrictions:
            options["max_completion_tokens"] = max_tokens
        return options

    def _build_thinking_options(self, request: Request) -> dict[str, Any]:
        think = self.config.think
        if think is True:
            return {"chat_template_kwargs": {"enable_thinking": True}}
        is_off = think in THINKING_OFF
        if _Constraint.THINKING_REQUIRED in self._restrictions and (is_off or think == "minimal"):
            return {"reasoning_effort": "low"}
        if not is_off:
            return {"reasoning_effort": think}
        if think == "auto" and request.may_think:
            return {}
        effort = "minimal" if _Constraint.MINIMAL_EFFORT in self._restrictions else "none"
        if think == "none":
            return {"reasoning_effort": effort}
        return {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": effort}

    def _build_path(self, endpoint: str) -> str:
        return endpoint if urlsplit(self.config.url).path else f"/v1{endpoint}"


def _find_restrictions(error: PermanentError, options: Mapping[str, Any]) -> set[str | _Constraint]:
    """Return the restrictions on `options` that `error` reports."""
    # An error about a long prompt may name max_tokens too.
    if error.status not in (400, 403, 422) or error.is_overflow:
        return set()
    detail, effort = error.detail.lower(), options.get("reasoning_effort")
    if options.get("max_tokens") == 1 and str(_MIN_OUTPUT_TOKENS) in detail:
        return {_Constraint.MIN_OUTPUT_TOKENS}
    if (
        options.get("top_logprobs") == TOP_LOGPROB_COUNT
        and "logprobs" in detail
        and re.search(r"\b\d\d?\b", detail)
    ):
        return {_Constraint.FEW_LOGPROBS}
    if effort in ("none", "minimal") and _THINKING_REQUIRED.search(detail):
        return {_Constraint.THINKING_REQUIRED}
    if effort == "none" and "minimal" in detail:
        return {_Constraint.MINIMAL_EFFORT}
    return {
        field
        for field in _OPTIONAL_FIELDS
        if field in detail and any(field in name for name in options)
    }
