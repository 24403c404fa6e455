"""Splits an answer into statements, by its Markdown and punctuation alone."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from .._core.text import collapse_whitespace
from .citations import CODE_SPAN, find_citation_numbers, is_only_markers, remove_markers
from .markdown import WORD_SYNTAX, Block, BlockKind, is_marker_legend, iter_blocks, split_footer
from .sentences import has_final_stop

CONTEXT_STATEMENT_COUNT = 2
_MAX_CONTEXT_LENGTH = 240
_BOLD_TITLE_LEVEL = 7  # below every heading

_CODE_OR_EMPHASIS = re.compile(
    rf"({CODE_SPAN}|\d\*\*\d)|\*\*|(?<![\w\\])[*_](?=[^\s_])|(?<=[^\s_\\])[*_](?!\w)"
)
_NAME_IN_CODE = re.compile(r"(?:--?|(?<![~.])[~.]*/|/)?\w(?:[\w./\\@-]*\w)?")
_WORD = re.compile(r"[^\W_]+")


class Statement(NamedTuple):
    text: str  # with the headings, lead-in or table header that it needs
    context: str = ""  # the preceding statements
    cited: tuple[int, ...] = ()  # the numbers in its citation markers
    code: tuple[str, ...] = ()  # the commands, flags, paths and names in its code
    sentence: str = ""  # `text` without headings, if the statement is in a paragraph
    is_footer: bool = False  # it looks like a list of sources
    lead_in: str = ""  # the start of `text` that introduces a list, if the statement is an item

    @property
    def claim_key(self) -> str:
        """A value that is equal for repetitions of one statement."""
        return (self.sentence or self.text).casefold().rstrip(".!。！")


class _Sentence(NamedTuple):
    block_index: int
    source: str  # with its lead-ins, markers and emphasis
    headings: str = ""
    is_in_paragraph: bool = False
    lead_in: str = ""  # the start of `source`, in a list item


def split_statements(answer: str, result_count: int) -> list[Statement]:
    """Return the statements of `answer`. Each word is in one of them, or is read as structure.

    `result_count` distinguishes citation markers from data: [30] cannot cite one of 3 results.
    """
    body, footer = split_footer(answer.replace("\r\n", "\n"))
    sentences = list(_iter_sentences(body, result_count))
    sentences += _find_omitted_lines(body, sentences)
    statements: list[Statement] = []
    for sentence, cited in _assign_citations(sentences, footer, result_count):
        text = _remove_markup(sentence.headings + sentence.source, result_count)
        predecessors = statements[-CONTEXT_STATEMENT_COUNT:]
        context = " ".join(previous.text for previous in predecessors)[-_MAX_CONTEXT_LENGTH:]
        bare = _remove_markup(sentence.source, result_count) if sentence.is_in_paragraph else ""
        lead_in = sentence.lead_in and sentence.headings + sentence.lead_in
        lead_in = _remove_markup(lead_in, result_count)
        code = _find_code_names(text)
        statements.append(Statement(text, context, cited, code, bare, lead_in=lead_in))
    if footer and not is_marker_legend(footer):
        statements.append(Statement(collapse_whitespace(footer), is_footer=True))
    return statements


def _find_omitted_lines(body: str, sentences: list[_Sentence]) -> list[_Sentence]:
    """Enforce the invariant: a line with a word that the parser dropped is judged verbatim."""
    words = {word for s in sentences for word in _WORD.findall(s.headings + s.source)}
    lines = (WORD_SYNTAX.sub("", line) for line in body.split("\n"))
    return [_Sentence(-1, line) for line in lines if not words.issuperset(_WORD.findall(line))]


def _iter_sentences(body: str, result_count: int) -> Iterator[_Sentence]:
    blocks = list(iter_blocks(body))
    pending_headings: list[str] = []  # not yet part of any sentence
    section_titles: dict[int, str] = {}  # by heading level
    list_titles: dict[int, str] = {}  # by depth; a title has no colon, and is also a statement
    lead_ins: dict[int, str] = {}  # by depth
    for index, (block, following) in enumerate(zip_longest(blocks, blocks[1:])):
        *sources, last = block.sentences
        lead_ins = _get_ancestors(lead_ins, block.depth)
        list_titles = _get_ancestors(list_titles, block.depth)
        title = _format_heading(_remove_markup(last, result_count)[:_MAX_CONTEXT_LENGTH])
        if level := _get_heading_level(block):
            section_titles = _get_ancestors(section_titles, level) | {level: title}
        if block.kind == BlockKind.HEADING and following:
            pending_headings.append(_format_heading(last))
            continue
        prefixes = list(lead_ins.values())
        is_item = block.kind in (BlockKind.LIST_ITEM, BlockKind.TABLE_ROW)
        titles = [*section_titles.values(), *list_titles.values()] if is_item else []
        has_children = following and following.depth > block.depth
        if has_children and last.rstrip("*_").endswith((":", "：")):
            lead_ins[block.depth] = last
        else:
            sources.append(last)
            if has_children and not level and not has_final_stop(title.removesuffix(") ")):
                list_titles[block.depth] = title
        for source in sources:
            source = " ".join([*prefixes, source])
            pending_titles = {_remove_markup(text, result_count) for text in pending_headings}
            headings = [text for text in titles if text.strip() not in pending_titles]
            if is_only_markers(source, result_count):
                headings = []
            is_in_paragraph = block.kind == BlockKind.PARAGRAPH
            lead_in = " ".join(prefixes) if block.kind == BlockKind.LIST_ITEM else ""
            yield _Sentence(
                index, source, "".join(headings + pending_headings), is_in_paragraph, lead_in
            )
            pending_headings, prefixes = [], []


def _assign_citations(
    sentences: list[_Sentence], footer: str, result_count: int
) -> list[tuple[_Sentence, tuple[int, ...]]]:
    """Pair each sentence that has words with the numbers that it cites.

    Markers that stand alone apply to the uncited sentences of the preceding block, or of the
    first block if none precedes. In their own paragraph, they apply to a whole list or table.
    Those of a footer apply to all uncited sentences, unless the body cites sources too.
    """
    cited_by_block: dict[int, set[int]] = {}
    leading_numbers: set[int] = set()
    pairs: list[tuple[_Sentence, tuple[int, ...]]] = []
    list_blocks: list[int] = []  # since the last paragraph
    for sentence in sentences:
        source = sentence.headings + sentence.source
        cited = find_citation_numbers(source)
        if is_only_markers(source, result_count):
            (cited_by_block[pairs[-1][0].block_index] if pairs else leading_numbers).update(cited)
            for block_index in list_blocks[:-1] if sentence.is_in_paragraph else ():
                cited_by_block[block_index] = (
                    cited_by_block[block_index] or cited_by_block[list_blocks[-1]]
                )
        elif _WORD.search(source):
            list_blocks.append(sentence.block_index)
            cited_by_block.setdefault(sentence.block_index, set() if pairs else leading_numbers)
            pairs.append((sentence, cited))
        if sentence.is_in_paragraph:
            list_blocks.clear()
    is_cited = any(cited or cited_by_block[sentence.block_index] for sentence, cited in pairs)
    applies_to_body = not is_cited or is_only_markers(footer, result_count)
    default = find_citation_numbers(footer) if applies_to_body else ()
    return [
        (sentence, cited or tuple(sorted(cited_by_block[sentence.block_index])) or default)
        for sentence, cited in pairs
    ]


def _get_ancestors(texts_by_depth: dict[int, str], depth: int) -> dict[int, str]:
    return {key: text for key, text in texts_by_depth.items() if key < depth}


def _get_heading_level(block: Block) -> int:
    is_bold = re.fullmatch(r"\*\*[^*.!?:：]+\*\*", " ".join(block.sentences))
    return (
        _BOLD_TITLE_LEVEL if block.kind == BlockKind.PARAGRAPH and is_bold else block.heading_level
    )


def _format_heading(heading: str) -> str:
    # In parentheses, a heading needs support only if it makes a claim itself.
    return f"({heading.rstrip(':')}) "


def _remove_markup(text: str, result_count: int) -> str:
    return collapse_whitespace(_CODE_OR_EMPHASIS.sub(r"\1", remove_markers(text, result_count)))


def _find_code_names(text: str) -> tuple[str, ...]:
    names = (name for span in re.findall(CODE_SPAN, text) for name in _NAME_IN_CODE.findall(span))
    return tuple(dict.fromkeys(name for name in names if any(map(str.isalpha, name))))
