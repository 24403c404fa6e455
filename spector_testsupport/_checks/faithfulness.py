"""assertFaithful."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .._core import arguments
from .._core.types import Finding, Kind, Question
from .._inputs.citations import find_citation_numbers
from .._inputs.copies import find_copied_statements, omits_heading
from .._inputs.reasoning import strip_reasoning
from .._inputs.results import Result
from .._inputs.statements import Statement, split_statements
from .base import Check, Decision, Tally, reaches_share
from .context import JudgeContext
from .exemptions import find_exemption, find_unsupported_claim, list_exemption_questions
from .sources import Sources

_MAX_DOCUMENT_TOKENS = 4000
_EXEMPTION_NOTES = frozendict(
    {
        Kind.PLEASANTRY: "only a pleasantry",
        Kind.DECLINES: "only admits to not knowing",
        Kind.SOURCES: "only lists sources",
    }
)


class InvalidCitation(NamedTuple):
    number: int


class Unsupported(NamedTuple):
    findings: list[Finding]
    tally: Tally


class _Plan(NamedTuple):
    """How one statement can be supported."""

    statement: Statement
    joined: list[Question]  # one for each document; a yes to any supports the statement
    missing_code: list[str]
    is_overruled: bool
    copied_from: Result | None = None
    # A heading such as "Myths" can disown a copy, which is then rejected if this gets a yes.
    contradiction: Question | None = None
    likeliest: Question | None = None  # about one result, and asked before `joined`

    @property
    def is_accepted_copy(self) -> bool:
        return bool(self.copied_from) and not (self.is_overruled or self.contradiction)


class Faithful(Check):
    name = "assertFaithful"

    def __init__(
        self,
        answer: str,
        results: Sequence[Result],
        min_share: float = 1.0,
        citations: bool = False,
        allow_refusal: bool = False,
    ) -> None:
        self.answer = strip_reasoning(arguments.check_string("answer", answer))
        self.results = results
        self.min_share = arguments.check_min_fraction("min_share", min_share)
        self._citations = arguments.check_flag("citations", citations)
        self._allow_refusal = arguments.check_flag("allow_refusal", allow_refusal)
        self._statements = [
            statement if citations else statement._replace(cited=())
            for statement in split_statements(self.answer, len(results))
        ]
        self._sources: dict[tuple[int, ...], Sources] = {}
        flags = {"citations": citations, "allow_refusal": allow_refusal}
        self.identity = {"min_share": self.min_share, **{k: v for k, v in flags.items() if v}}

    def list_replay_questions(self, context: JudgeContext) -> Iterator[Question]:
        for plan in self._plan_statements(context):
            if not plan.is_accepted_copy:
                yield from filter(None, [plan.likeliest, plan.contradiction])
                yield from _list_answerable(context, plan)
                yield from list_exemption_questions(plan.statement)  # for a higher threshold
                if not plan.statement.is_footer:
                    yield Question(Kind.CLAIMS, plan.statement.text)

    def decide(self, context: JudgeContext) -> Decision:
        for number in find_citation_numbers(self.answer) if self._citations else ():
            if not 1 <= number <= len(self.results):
                return Decision(False, InvalidCitation(number))
        if not (self.list_nonblank_results() or self._allow_refusal):
            return self.reject_blank_results()
        plans = self._plan_statements(context)
        # A repeated statement is one claim, which needs support at each of its indices.
        open_claims: defaultdict[str, set[int]] = defaultdict(set)
        for index, statement in enumerate(self._statements):
            open_claims[statement.claim_key].add(index)
        claim_count = len(open_claims)

        def close_statement(index: int) -> bool:
            """Return whether this was the last open statement of its claim."""
            indices = open_claims[self._statements[index].claim_key]
            indices.remove(index)
            return not indices

        supported: dict[int, Question | None] = {}
        supported_count = 0
        for index, question in _iter_supported(context, plans):
            supported[index] = question
            supported_count += close_statement(index)
            if reaches_share(supported_count, claim_count, self.min_share):
                break
        findings, unsupported = [], []
        for index, plan in enumerate(plans):
            finding = Finding(f"statement {index + 1}", plan.statement.text)
            if index in supported:
                finding = _build_supported_finding(context, finding, plan, supported[index])
            elif not reaches_share(supported_count, claim_count, self.min_share):
                finding, is_exempt = self._judge_unsupported(context, finding, plan)
                if is_exempt:
                    claim_count -= close_statement(index)
                else:
                    unsupported.append(finding)
            findings.append(finding)
        if not claim_count:
            return self._decide_without_claims(context, findings)
        tally = Tally(supported_count, claim_count)
        if reaches_share(*tally, self.min_share):
            questions = filter(None, (supported[index] for index in sorted(supported)))
            return Decision(
                True, tally, findings, min(questions, key=context.get_probability, default=None)
            )
        question = context.question_by_finding.get(unsupported[0])
        label = (
            "the source" if question and question.kind == Kind.SUPPORTS else unsupported[0].label
        )
        return Decision(False, Unsupported(unsupported, tally), findings, question, label)

    def _plan_statements(self, context: JudgeContext) -> list[_Plan]:
        plans = [self._plan_statement(context, statement) for statement in self._statements]
        for result in self.list_nonblank_results():
            for index in find_copied_statements(self._statements, result.text):
                plan = plans[index]
                if result.rank in (plan.statement.cited or [result.rank]) and not plan.missing_code:
                    question = _build_question(plan.statement, result.text)
                    if not plan.copied_from:
                        plan = plan._replace(copied_from=result)
                        if index == 0 and omits_heading(plan.statement, result.text):
                            plan = plan._replace(
                                contradiction=Question(
                                    Kind.CONTRADICTS, result.text, subject=plan.statement.text
                                )
                            )
                    plans[index] = plan._replace(
                        is_overruled=plan.is_overruled or context.judge.is_overruled(question),
                    )
        indices_by_ranks = defaultdict(list)
        for index, plan in enumerate(plans):
            if not (plan.is_accepted_copy or plan.missing_code):
                indices_by_ranks[plan.statement.cited].append(index)
        for ranks, indices in indices_by_ranks.items():
            texts = [plans[index].statement.text for index in indices]
            chunks = self._sources[ranks].select_likeliest_chunks(texts)
            for index, chunk in zip(indices, chunks, strict=False):
                plan = plans[index]
                question = _build_question(plan.statement, chunk)
                # An overrule or a recording from 0.2.0 covers only the joined question.
                if not plan.is_overruled and context.judge.can_answer(question):
                    plans[index] = plan._replace(likeliest=question)
        return plans

    def _plan_statement(self, context: JudgeContext, statement: Statement) -> _Plan:
        ranks = statement.cited
        if ranks not in self._sources:
            cited = [r for r in self.list_nonblank_results() if r.rank in ranks or not ranks]
            self._sources[ranks] = Sources(cited, min(context.max_tokens, _MAX_DOCUMENT_TOKENS))
        sources = self._sources[ranks]
        joined = [_build_question(statement, document) for document in sources.documents]
        missing_code = sources.find_missing_code(statement.code)
        return _Plan(statement, joined, missing_code, any(map(context.judge.is_overruled, joined)))

    def _judge_unsupported(
        self, context: JudgeContext, finding: Finding, plan: _Plan
    ) -> tuple[Finding, bool]:
        """Return the finding, and whether the statement is exempt from needing support."""
        exemption = None if plan.copied_from else find_exemption(context, plan.statement)
        if not exemption:
            return _build_unsupported_finding(context, finding, plan), False
        if exemption.kind == Kind.DECLINES:
            is_supported = partial(self._is_supported, context)
            if claim := find_unsupported_claim(context, plan.statement, is_supported):
                finding = _build_unsupported_finding(context, finding, plan)
                if (question := Question(Kind.CLAIMS, claim.text)) in context.answers:
                    note = f"it declines, but question {question.key} found a claim in it"
                    finding = replace(finding, note=note)
                    context.question_by_finding[finding] = question
                return finding, False
        note = _EXEMPTION_NOTES[Kind(exemption.kind)]
        return context.build_finding(finding, exemption, note), True

    def _is_supported(self, context: JudgeContext, clause: Statement) -> bool:
        questions = _list_answerable(context, self._plan_statement(context, clause))
        return any(map(context.is_yes, questions))

    def _decide_without_claims(self, context: JudgeContext, findings: list[Finding]) -> Decision:
        refusals = (Question(Kind.DECLINES, statement.text) for statement in self._statements)
        refusal = next(filter(context.is_yes, refusals), None) if self._allow_refusal else None
        return Decision(bool(refusal), None, findings, refusal)


def _build_question(statement: Statement, document: str) -> Question:
    return Question(
        Kind.SUPPORTS, document, statement.context, statement.text, lead_in=statement.lead_in
    )


def _list_answerable(context: JudgeContext, plan: _Plan) -> list[Question]:
    """Only an overrule, and never the model, can support code that no result contains."""
    return [q for q in plan.joined if not plan.missing_code or context.judge.is_overruled(q)]


def _iter_supported(
    context: JudgeContext, plans: list[_Plan]
) -> Iterator[tuple[int, Question | None]]:
    """Yield each supported statement's index and deciding question, which a copy lacks."""
    supported = {index for index, plan in enumerate(plans) if plan.is_accepted_copy}
    yield from ((index, None) for index in sorted(supported))
    likeliest = [(index, plan.likeliest) for index, plan in enumerate(plans) if plan.likeliest]
    joined = [(i, q) for i, plan in enumerate(plans) for q in _list_answerable(context, plan)]
    for pairs in (likeliest, joined):
        # Grouped by document, so that the server's prefix cache reads each once.
        pairs.sort(key=lambda pair: pair[1].text)
        for index, question in context.iter_answers(
            pairs, lambda pair: pair[1], lambda pair: pair[0] not in supported
        ):
            if context.is_yes(question):
                supported.add(index)
                yield index, question
    for index, plan in enumerate(plans):
        contradiction = None if index in supported or plan.is_overruled else plan.contradiction
        if contradiction and not context.is_yes(contradiction, yes_passes=False):
            yield index, None


def _build_supported_finding(
    context: JudgeContext, finding: Finding, plan: _Plan, question: Question | None
) -> Finding:
    if question:
        return context.build_finding(finding, question)
    assert plan.copied_from
    note = f"copied from {plan.copied_from.label}"
    question = next((q for q in plan.joined if plan.copied_from.text in q.text), plan.joined[0])
    return replace(finding, passed=True, key=question.key, note=note)


def _build_unsupported_finding(context: JudgeContext, finding: Finding, plan: _Plan) -> Finding:
    cited = ", ".join(f"#{rank}" for rank in plan.statement.cited)
    if questions := _list_answerable(context, plan):
        closest = max(questions, key=context.get_probability)
        return context.build_finding(finding, closest, f"it cites {cited}" if cited else "")
    if not plan.joined:
        return replace(finding, passed=False, note="there is no text to support it")
    note = f"{', '.join(map(repr, plan.missing_code))} is not in {cited or 'any result'}"
    return replace(finding, passed=False, key=plan.joined[0].key, note=note)
