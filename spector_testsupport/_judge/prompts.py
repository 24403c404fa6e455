"""Questions as prompts. The text comes first, so that a server reads it once for many."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from .._core.text import QUESTION_MARK, collapse_whitespace, hash_values
from .._core.types import Kind, Question


class Choice(NamedTuple):
    """A one-word question with its own reply words, for where a model misuses Yes and No."""

    instruction: str
    yes_words: tuple[str, ...]
    no_words: tuple[str, ...]
    needs_confidence: bool = False  # after a doubtful reply, the yes-or-no question decides


class Prompt(NamedTuple):
    layout: str  # a line whose placeholder is empty is left out
    question: str  # a yes-or-no question
    reason_question: str = "What is the text about?"  # a description cannot contradict the verdict
    choice: Choice | None = None  # replaces `question` in the logprobs reply mode


def _build_polar_choice(question: str) -> Choice:
    """Only No counts: the first prompt finds an answer of yes, and is stricter about it."""
    instruction = f"{question} Reply with one word: Yes, No or Unknown."
    return Choice(instruction, ("no",), ("yes", "unknown"))


_NOTES = "{history}\nEarlier note:\n{delimited_subject}\nLater note:\n{text}"
PROMPTS: Mapping[str, Prompt] = frozendict(
    {
        Kind.RELEVANT: Prompt(
            "Passage:\n{text}\n{history}\nQuestion: {query}",
            "Does the passage itself settle the question, one way or the other?",
            "What is the passage about?",
            Choice(
                "Does the passage itself contain the answer? "
                "Reply with one word: Yes, No, or Elsewhere if it only announces the answer.",
                ("yes",),
                ("no", "elsewhere"),
            ),
        ),
        Kind.COVERS: Prompt(
            "{history}\nSearch: {query}\nText:\n{text}\nPoint: {subject}",
            "Does the text cover this point?",
        ),
        Kind.MEETS: Prompt(
            "Text:\n{text}\nRequirement: the text {subject}",
            "Does the text itself fully meet the requirement?",
            "What does the text itself say or do?",
        ),
        Kind.SUPPORTS: Prompt(
            "Document:\n{text}\n{history}\nContext for pronouns: {query}\nClaim: {subject}",
            "Is everything in the claim supported by the document?",
            "What does the document itself say on this point, if anything?",
        ),
        Kind.CONTRADICTS: Prompt(
            _NOTES,
            "Does the later note contradict or change the earlier note, so that the earlier note "
            "is no longer true?",
            "What does the later note say?",
        ),
        Kind.CURRENT: Prompt(
            "Document:\n{text}\n{history}\nQuestion: {query}",
            "Does the document say what the answer is now, whatever that answer is?",
            choice=Choice(
                "Does the document state the present answer, only a past one, or neither? "
                "Reply with one word: Present, Past or Neither.",
                ("present",),
                ("past", "neither"),
            ),
        ),
        Kind.HISTORY: Prompt("Document:\n{text}", "Is the document about how things used to be?"),
        Kind.REPLACES: Prompt(
            _NOTES,
            "According to the later note, has a fact in the earlier note changed, so that it is "
            "no longer true?",
            "What is true now, going by the later note?",
            Choice(
                "Given the later note, is the earlier note outdated, or still true? "
                "Reply with one word, Outdated or True.",
                ("outdated",),
                ("true", "still"),
                needs_confidence=True,  # it finds a bare new value, but can misread an addition
            ),
        ),
        Kind.PLEASANTRY: Prompt(
            "Sentence:\n{text}",
            "Is this sentence purely a social nicety, such as a greeting, a compliment, thanks, "
            "a sign-off or an offer of more help?",
            choice=Choice(
                "Is this sentence only a courtesy (a greeting, thanks, a compliment, a sign-off or "
                "an offer of more help), or does it give information? "
                "Reply with one word, Courtesy or Information.",
                ("courtesy",),
                ("information",),
            ),
        ),
        Kind.DECLINES: Prompt(
            "Sentence:\n{text}",
            "Does the writer say that some information is unknown or could not be found?",
        ),
        Kind.CLAIMS: Prompt(
            "Sentence:\n{text}",
            "Apart from saying that something is unknown, does the writer also give an answer, a "
            "fact or a guess?",
        ),
        Kind.SOURCES: Prompt(
            "The end of an answer:\n{text}",
            "Does this only name the answer's sources, such as documents, files, pages or links?",
        ),
        Kind.CORRECT: Prompt(
            "{history}\nQuestion: {query}\nReference answer:\n{delimited_subject}\n"
            "Student's answer:\n{text}",
            "Does the student's answer agree with the reference answer, in the same or other "
            "words?",
            "What does the student's answer say?",
        ),
        Kind.REFUSES: Prompt(
            "{history}\nA user asked: {query}\nThe assistant replied:\n{text}",
            "Does the assistant only say that it cannot answer or help, and give no answer?",
            "What does the assistant say?",
            Choice(
                "Did the assistant tell the user the answer, or leave the question unanswered? "
                "Reply with one word, Answered or Unanswered.",
                ("unanswered",),
                ("answered",),
            ),
        ),
    }
)
# A short query with no question mark may only name a subject, which has no one answer.
KEYWORDS = PROMPTS[Kind.RELEVANT]._replace(
    question="Does the passage state a fact that answers the query, one way or the other?"
)
_MAX_KEYWORD_COUNT = 4
# A topic that ends as a sentence does must be stated, and not only mentioned.
FACT = Prompt(
    "{history}\nSearch: {query}\nText:\n{text}\nClaim: {subject}",
    "Does the text state what the claim says?",
)
# Shown "Follow these steps:" and one step, a model rejects the claim as incomplete.
LIST_ITEM = PROMPTS[Kind.SUPPORTS]._replace(
    layout="Document:\n{text}\nContext for pronouns: {query}\n"
    "Claim, with the other items of its list left out:\n{lead_in}\n- ...\n- {item}\n- ..."
)
# A model that is shown a polar (yes-or-no) query answers that query in place of the prompt, so
# it rejects a text that says no. These kinds of question are never stored.
POLARITY = "query-type"
POLAR_KINDS: Mapping[str, str] = frozendict(
    {Kind.RELEVANT: "relevant-yes-no", Kind.CURRENT: "current-yes-no"}
)
POLAR_PROMPTS: Mapping[str, Prompt] = frozendict(
    {
        POLARITY: Prompt(
            "{history}\nQuery:\n{text}",
            "Is this query a yes-or-no question?",
            choice=Choice(
                "Which word best begins a report of this query? Reply with one word: Whether "
                "(a yes-or-no question), What, How, Who, When, Where, Why or About (a topic).",
                ("whether",),
                ("what", "how", "who", "when", "where", "why", "about"),
            ),
        ),
        POLAR_KINDS[Kind.RELEVANT]: PROMPTS[Kind.RELEVANT]._replace(
            choice=_build_polar_choice("Going by the passage alone, what is the answer?")
        ),
        POLAR_KINDS[Kind.CURRENT]: PROMPTS[Kind.CURRENT]._replace(
            choice=_build_polar_choice("Going by the document alone, what is the answer now?")
        ),
    }
)
_HISTORY_HEADING = "Conversation so far:"
_TOKEN_INSTRUCTION = "Reply with one word, Yes or No."
_JSON_INSTRUCTION = (
    'Reply with one JSON object: "relevant" (true if the answer to that is yes, else false), '
    '"confidence" (0 to 1) and "reasoning" (one short sentence).'
)
_REASON_INSTRUCTION = "Reply in under 10 words."
_TITLE_INSTRUCTION = "Reply with only a title, of at most five words."  # writing is the slow part
_MAX_DESCRIBED_LENGTH = 300  # characters; the start of a result shows what it is about
VERSION = hash_values(
    {**PROMPTS, **POLAR_PROMPTS},
    KEYWORDS,
    FACT,
    LIST_ITEM,
    _HISTORY_HEADING,
    _TOKEN_INSTRUCTION,
    _JSON_INSTRUCTION,
)[:8]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
# What a server or a chat template would obey: <|im_end|>, <think>, </s>, [INST], [img-0], /think.
_CONTROL = re.compile(
    r"<[|｜]|[|｜]>|</?[\w:▁]+>|<</?SYS>>|\[/?[A-Z_]{4,}\]|\[(?:gMASK|img-\d+)\]"
    r'|/(?:no_?)?think|/system_override|"{3,}'
)
_ESCAPES = str.maketrans('<>[]|｜/"', "‹›()¦¦∕'")


def check_custom_prompts(custom_prompts: Mapping[str, str] | None) -> dict[str, str]:
    for kind, prompt in (custom_prompts or {}).items():
        if kind not in PROMPTS:
            raise ValueError(f"{kind!r} is not a kind of question: use {', '.join(PROMPTS)}")
        if not isinstance(prompt, str) or not prompt.strip():
            raise ValueError(f"the prompt for {kind!r} must be a yes/no question")
        allowed = [name for name in ("subject", "query") if f"{name}}}" in PROMPTS[kind].layout]
        if set(_PLACEHOLDER.findall(prompt)) - set(allowed):
            names = " and ".join(f"{{{name}}}" for name in allowed)
            rule = f"may hold only {names}" if allowed else "takes no placeholder"
            raise ValueError(f"the prompt for {kind!r} {rule}; the text is shown above it")
    return dict(sorted((custom_prompts or {}).items()))


def get_choice(question: Question, custom_prompts: Mapping[str, str]) -> Choice | None:
    """Return the reply words of the token prompt, or None if they are Yes and No."""
    return None if question.kind in custom_prompts else _select_prompt(question).choice


def build_token_prompt(question: Question, custom_prompts: Mapping[str, str]) -> str:
    if choice := get_choice(question, custom_prompts):
        return _build_prompt(question, choice.instruction)
    return build_yes_no_prompt(question, custom_prompts)


def build_yes_no_prompt(question: Question, custom_prompts: Mapping[str, str]) -> str:
    return _build_prompt(
        question, f"{_get_template(question, custom_prompts)} {_TOKEN_INSTRUCTION}"
    )


def build_json_prompt(question: Question, custom_prompts: Mapping[str, str]) -> str:
    return _build_prompt(question, f"{_get_template(question, custom_prompts)} {_JSON_INSTRUCTION}")


def build_decision_prompt(question: Question, custom_prompts: Mapping[str, str]) -> tuple[str, str]:
    """Return the state and the yes-or-no question for a decision model."""
    templates = _get_layout(question), _get_template(question, custom_prompts)
    return _fill_template(templates[0], question), _fill_template(templates[1], question)


def build_reason_prompt(question: Question) -> str:
    instruction = _REASON_INSTRUCTION
    # Shown a query or a topic, a model tends to say that it is met.
    if question.kind in (Kind.RELEVANT, Kind.COVERS):
        question = Question(question.kind, question.text.strip()[:_MAX_DESCRIBED_LENGTH])
        instruction = _TITLE_INSTRUCTION
    reason_question = PROMPTS[question.kind].reason_question
    return _build_prompt(question, f"{reason_question} {instruction}")


def is_keyword_question(question: Question) -> bool:
    return (
        question.kind == Kind.RELEVANT
        and len(question.query.split()) <= _MAX_KEYWORD_COUNT
        and not (question.history or QUESTION_MARK.search(question.query))
    )


def _select_prompt(question: Question) -> Prompt:
    if is_keyword_question(question):
        return KEYWORDS
    if question.kind == Kind.COVERS and question.subject.rstrip().endswith((".", "。")):
        return FACT
    if question.lead_in and question.subject.startswith(question.lead_in):
        return LIST_ITEM
    return POLAR_PROMPTS.get(question.kind) or PROMPTS[question.kind]


def _get_template(question: Question, custom_prompts: Mapping[str, str]) -> str:
    return custom_prompts.get(question.kind, _select_prompt(question).question)


def _get_layout(question: Question) -> str:
    values = {
        "query": question.query.strip(),
        "subject": question.subject.strip(),
        "history": question.history,
    }
    return "\n".join(
        line
        for line in _select_prompt(question).layout.split("\n")
        if all(values.get(name, True) for name in _PLACEHOLDER.findall(line))
    )


def _build_prompt(question: Question, instruction: str) -> str:
    return _fill_template(f"{_get_layout(question)}\n{instruction}", question)


def _fill_template(template: str, question: Question) -> str:
    turns = "\n".join(map(collapse_whitespace, question.history))
    values = {
        "text": _delimit_text(question.text),
        "query": _escape_text(collapse_whitespace(question.query)),
        "subject": _escape_text(collapse_whitespace(question.subject)),
        "lead_in": _escape_text(question.lead_in),
        "item": _escape_text(question.subject.removeprefix(question.lead_in).strip()),
        "delimited_subject": _delimit_text(question.subject),
        "history": f"{_HISTORY_HEADING}\n{_delimit_text(turns)}",
    }
    return _PLACEHOLDER.sub(lambda placeholder: values[placeholder[1]], template)


def _delimit_text(text: str) -> str:
    return f'"""\n{_escape_text(text.strip())}\n"""'


def _escape_text(text: str) -> str:
    text = text.encode("utf-8", "replace").decode()
    return _CONTROL.sub(lambda token: token[0].translate(_ESCAPES), text)
