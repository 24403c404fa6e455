"""The verdict log: JSON Lines that any number of processes append to."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any

from .._core.config import LlmJudgeConfig
from .._core.environment import format_path, resolve_path
from .._core.files import encode_text, lock_directory
from .._core.text import hash_values, truncate_text
from .._core.types import SCORE_FIELDS, Call, Finding, JudgeVerdict, LlmJudgeError

FORMAT = 1
UPPER_LIMITS = ("max_share", "tolerance")  # every other limit is an argument named min_*

type Entry = dict[str, Any]

_MAX_TEXT_LENGTH = 300
_NUMBER = (int, float)
_REQUIRED_TYPES = frozendict(
    **dict.fromkeys(("test", "run", "assertion", "check", "judge"), (str,)),
    **dict.fromkeys(("latency_ms", "threshold"), _NUMBER),
    findings=(list,),
)
_OPTIONAL_TYPES = frozendict(
    **dict.fromkeys(("query", "summary", "file", "source", "subtest"), str),
    **dict.fromkeys(("base_check", "calibration"), str),
    **dict.fromkeys(("arguments", "limits"), dict),
    **dict.fromkeys(("details", "missing_keys"), list),
)


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    NOT_JUDGED = "not judged"  # a judge error
    NEEDS_RECORDING = "needs recording"
    SKIPPED = "skipped"  # the judge was off


def append_verdict(
    config: LlmJudgeConfig,
    call: Call,
    arguments: Mapping[str, Any],
    verdict: JudgeVerdict,
    **fields: Any,
) -> None:
    """Append an entry to `config.log`. `fields` must hold no text, since redaction keeps them."""
    assert config.log
    arguments = {**arguments, **call.options}
    given_arguments = {name: value for name, value in arguments.items() if value is not None}
    outcome = Outcome.ACCEPTED if verdict.passed else Outcome.REJECTED
    entry: Entry = {
        "format": FORMAT,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "test": call.test_id,
        "file": format_path(call.module or ""),
        "source": hash_values(str(call.module)),
        "run": call.run_id,
        "subtest": hash_values(call.subtest) if call.subtest else "",
        "assertion": call.assertion,
        "check": hash_values(call.assertion, verdict.query, arguments),
        **_split_limits(call.assertion, verdict.query, given_arguments),
        "soft": call.soft,
        "outcome": Outcome.NOT_JUDGED if verdict.error else outcome,
        "judge": verdict.judge,
        "overruled": verdict.overruled,
        "threshold": config.confidence,
        "latency_ms": round(verdict.latency_ms, 1),
        "findings": [_serialize_finding(finding, config.redact) for finding in verdict.findings],
        **_serialize_metrics(verdict),
        **fields,
    }
    if not config.redact:
        entry.update(
            query=verdict.query,
            summary=verdict.summary,
            reason="" if verdict.reasoning == verdict.summary else verdict.reasoning,
            details=[line.strip() for line in verdict.details],
            parameters=call.subtest,
            arguments=given_arguments,
        )
    line = encode_text(json.dumps(entry, ensure_ascii=False) + "\n")
    _append_line(Path(resolve_path(config.log)), line)


def _split_limits(assertion: str, query: str, arguments: Mapping[str, Any]) -> Entry:
    """The pass limits among `arguments`, and a hash that identifies the check without them."""
    limits = {k: v for k, v in arguments.items() if k.startswith("min_") or k in UPPER_LIMITS}
    others = {name: value for name, value in arguments.items() if name not in limits}
    limits.pop("min_confidence", None)  # the entry's threshold holds it
    return {"base_check": hash_values(assertion, query, others), "limits": limits}


def _serialize_metrics(source: JudgeVerdict | Finding) -> Entry:
    return {name: scores._asdict() for name in SCORE_FIELDS if (scores := getattr(source, name))}


def _serialize_finding(finding: Finding, redact: bool) -> Entry:
    text = truncate_text(finding.text, _MAX_TEXT_LENGTH)
    optional: Entry = {
        "id": finding.id,
        "key": finding.key,
        "case": is_case(finding.label) and hash_values(text),
        "overruled": finding.overruled,
        "results": [_serialize_finding(result, redact) for result in finding.results if result.key],
        **_serialize_metrics(finding),
        **({} if redact else {"text": text, "note": finding.note}),
    }
    required = {"label": finding.label, "yes": finding.passed, "p": finding.probability}
    return required | {name: value for name, value in optional.items() if value}


def is_case(label: str) -> bool:
    """Whether a finding with this label is about a case of a suite."""
    return label.startswith("case ")


def _append_line(path: Path, line: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with lock_directory(path.parent), open(path, "a+b") as log:
            log.seek(max(0, log.tell() - 1))
            is_terminated = log.read(1) in (b"", b"\n")  # a full disk truncates the last line
            log.write(line if is_terminated else b"\n" + line)
    except OSError as error:
        raise LlmJudgeError(
            f"cannot write the log {path}: {error.strerror}. Correct LLM_JUDGE_LOG"
        ) from error


def iter_entries(path: str | os.PathLike[str]) -> Iterator[tuple[int, Entry | None]]:
    """Yield each line number with its entry, or with None if the line is not a valid entry."""
    with open(path, "rb") as log:
        for line_number, line in enumerate(log, 1):
            # In a log from 0.1.0, an entry can follow a truncated one on the same line.
            truncated, prefix, suffix = line.rpartition(b'{"format": 1, "time": ')
            for part in filter(bytes.strip, (truncated, prefix + suffix)):
                yield line_number, _parse_entry(part, f"{path}, line {line_number}")


def _parse_entry(line: bytes, location: str) -> Entry | None:
    try:
        entry: Entry = json.loads(line)
        if entry["format"] == FORMAT:
            _add_derived_fields(entry)
            return entry if _is_valid_entry(entry) else None
    except ValueError, LookupError, TypeError, AttributeError:
        return None
    raise ValueError(f"{location} has log format {entry['format']!r}: upgrade spector_testsupport")


def _add_derived_fields(entry: Entry) -> None:
    """Compute the fields that a log from 0.2.0 or earlier lacks. Redaction removes the inputs."""
    if "base_check" not in entry and "arguments" in entry:
        entry |= _split_limits(entry["assertion"], entry["query"], entry["arguments"])
        for finding in entry["findings"]:
            if is_case(finding["label"]) and "text" in finding:
                finding["case"] = hash_values(finding["text"])


def _is_valid_entry(entry: Entry) -> bool:
    return (
        all(type(entry[name]) in types for name, types in _REQUIRED_TYPES.items())
        and all(type(entry[name]) is t for name, t in _OPTIONAL_TYPES.items() if name in entry)
        and entry["outcome"] in Outcome
        and all(type(s) is str for s in (*entry.get("details", ()), *entry.get("missing_keys", ())))
        and all(type(limit) in _NUMBER for limit in entry.get("limits", {}).values())
        and _has_valid_metrics(entry)
        and all(map(_is_valid_finding, entry["findings"]))
    )


def _is_valid_finding(finding: Entry) -> bool:
    return (
        type(finding["label"]) is str
        and all(type(finding.get(name, "")) is str for name in ("text", "note", "case"))
        and finding["yes"] in (True, False, None)
        and (finding["p"] is None or 0 <= finding["p"] <= 1)
        and _has_valid_metrics(finding)
        and all(map(_is_valid_finding, finding.get("results", ())))
    )


def _has_valid_metrics(entry: Entry) -> bool:
    """NaN is invalid, because no comparison with it would show a drop."""
    values = (*entry[name].values() for name in SCORE_FIELDS if name in entry)
    return all(value is None or value >= 0 for value in values)
