"""Strict parsing of a model's replies: no defaults, no truthiness, no repairs."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Any

lazy from jsonschema import Draft7Validator

from .._core.text import collapse_whitespace
from .._storage.cache import Reply
from .prompts import Choice

VERDICT_SCHEMA: Mapping[str, Any] = {
    "type": "object",
    "properties": {
        "relevant": {"type": "boolean"},
        "confidence": {"type": "number", "minimum": 0, "maximum": 1},
        "reasoning": {"type": "string"},
    },
    "required": ["relevant", "confidence", "reasoning"],
}

_YES_OR_NO = frozendict(yes=True, no=False)
_MIN_PREFIX_LENGTH = 2
_DELIMITER = re.compile(r'<think(?:ing)?>|</think(?:ing)?>|\{(?=\s*["}])', re.IGNORECASE)
_END_OF_THINKING = re.compile(r"</think(?:ing)?>", re.IGNORECASE)


class UnreadableError(ValueError):
    """The reply holds no one valid answer."""


class UnfinishedError(UnreadableError):
    """The reply ends before its answer does."""


def read_first_token(tokens: Iterable[tuple[str, float]], choice: Choice | None = None) -> Reply:
    """Return the probability that the reply begins with a word for yes, and with one for no."""
    probabilities = [
        (token.strip(" \n▁Ġ").lower(), math.exp(min(logprob, 0.0)))
        for token, logprob in tokens
        if not math.isnan(logprob)
    ]
    answers = [_YES_OR_NO.get(token) for token, _ in probabilities]
    has_other_words = bool(choice) and None in answers
    if choice:
        choice_answers = [_match_choice(token, choice) for token, _ in probabilities]
        # A provider that lists none of the choice's own words answers with Yes and No.
        pairs = zip(answers, choice_answers, strict=True)
        if any(a is None and b is not None for a, b in pairs):
            answers = choice_answers
    mass = {True: 0.0, False: 0.0}
    entries = [(p, answer) for (_, p), answer in zip(probabilities, answers, strict=True)]
    for probability, answer in entries:
        if answer is not None:
            mass[answer] += probability
    # A server may list few tokens, or only the sampled one. An unlisted answer gets the remainder,
    # but it cannot be more probable than the first of a ranked list.
    top_probability, top_answer = max(entries, key=itemgetter(0), default=(0.0, None))
    if top_answer is not None and (not top_answer) not in answers:
        remainder = max(0.0, 1 - sum(probability for probability, _ in entries))
        mass[not top_answer] = remainder if len(entries) == 1 else min(remainder, top_probability)
    return Reply(mass[True], mass[False], has_other_words=has_other_words)


def _match_choice(token: str, choice: Choice) -> bool | None:
    """A tokenizer may split a word, so that the first token is only a prefix of it."""
    answers = {
        word in choice.yes_words
        for word in (*choice.yes_words, *choice.no_words)
        if len(token) >= _MIN_PREFIX_LENGTH and word.startswith(token)
    }
    return answers.pop() if len(answers) == 1 else None


def read_verdict(reply: str, judged_text: str) -> dict[str, Any]:
    """The reply's final answer. An object that it only quotes from the judged text is not one."""
    objects = _find_objects(reply)
    if objects and "{" in judged_text:
        source_text = _remove_punctuation(judged_text)
        objects = [
            (found, source)
            for found, source in objects
            if _remove_punctuation(source) not in source_text
        ]
    answers = [found for found, _ in objects if "relevant" in found]
    if not answers:
        raise UnreadableError("it holds no JSON object with 'relevant'")
    validator = Draft7Validator(dict(VERDICT_SCHEMA))
    for answer in answers:
        for error in validator.iter_errors(answer):
            raise UnreadableError(error.message)
    if len({answer["relevant"] for answer in answers}) > 1:
        raise UnreadableError("it holds verdicts that disagree")
    # As a probability this would read as a no, and let a negative assertion pass.
    if answers[-1]["relevant"] and answers[-1]["confidence"] < 0.5:
        raise UnreadableError("it says yes with a confidence below 0.5")
    return answers[-1]


def read_reason(reply: str, cut_off: bool) -> str:
    """The first line of a reply in prose, or the reasoning of one in JSON."""
    output = _END_OF_THINKING.split(reply)[-1].strip()
    if _DELIMITER.match(output):
        with suppress(UnreadableError, LookupError):
            return collapse_whitespace(str(_find_objects(output)[-1][0]["reasoning"]))
        return ""
    first, *rest = output.split("\n")
    return collapse_whitespace(first) + ("..." if first and cut_off and not rest else "")


def _remove_punctuation(text: str) -> str:
    return re.sub(r"\W+", "", text)


def _find_objects(reply: str) -> list[tuple[dict[str, Any], str]]:
    """Each top-level object after the last thinking block, with its source text."""
    found: list[tuple[dict[str, Any], str]] = []
    position = 0
    while delimiter := _DELIMITER.search(reply, position):
        if delimiter.group() == "{":
            try:
                value, position = _DECODER.raw_decode(reply, delimiter.start())
                found.append((value, reply[delimiter.start() : position]))
                continue
            except ValueError, RecursionError:
                if not _END_OF_THINKING.search(reply, delimiter.start()):
                    is_truncated = "}" not in reply[delimiter.start() :]
                    error_type = UnfinishedError if is_truncated else UnreadableError
                    raise error_type("its JSON is not valid") from None
        end = _END_OF_THINKING.search(reply, delimiter.start())
        if not end:
            raise UnfinishedError("its thinking block is not closed")
        found, position = [], end.end()
    return found


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _refuse_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return dict(pairs)


_DECODER = json.JSONDecoder(
    strict=False, parse_constant=_refuse_constant, object_pairs_hook=_refuse_duplicate_keys
)
