"""The last step of a run: marking its replies. It needs no model."""

from collections.abc import Sequence

from factbench.spec.version import VERSION
from factbench.support.grouping import grouped
from factbench.tasks.common_knowledge import REQUESTS
from factbench.tasks.judge import MANY_WORDS, is_right, takes_up
from factbench.tasks.matching import starts_right
from factbench.tasks.questions import BASE
from factbench.tasks.restraint import OTHER_SUBJECT

from .fields import ScoredFact
from .figures import Sets, derive_figures
from .replies import Reply
from .result import Result
from .verdict import with_verdict

JUDGE_REVISION = 5  # raise it with any change to a mark or to how a figure follows from the marks


def rescored(result: Result) -> Result:
    """A copy of the record with today's marks and figures."""
    table = mark(result.table, result.question_sets, result.facts)
    figures = derive_figures(table, result.question_sets, result.definition, result.diagnostics)
    return with_verdict(result.model_copy(update=figures | {"table": table, "judge": JUDGE_REVISION}))


def up_to_date(result: Result) -> Result:
    """Rescores a record of this benchmark version that another judge marked. Older ones keep their marks."""
    return rescored(result) if result.benchmark == VERSION and result.judge != JUDGE_REVISION else result


def mark(table: Sequence[Reply], sets: Sets, facts: Sequence[ScoredFact]) -> list[Reply]:
    by_relation = grouped(facts, lambda fact: fact.relation)
    rivals = {relation: tuple(fact.answer for fact in own) for relation, own in by_relation.items()}
    taught = sets[OTHER_SUBJECT].forbidden if OTHER_SUBJECT in sets else ()
    # A reply to a user's question is often a sentence, in which other short answers have a fair place.
    questions = {(fact.subject, fact.relation) for fact in facts if fact.is_question}
    sentences = tuple(fact.answer for fact in facts if len(fact.answer.split()) >= MANY_WORDS and not fact.in_documents)

    def judged(row: Reply) -> Reply:
        if row.reply is None:
            return row
        info = sets[row.set]
        names = row.answers, info.forbidden or row.forbidden
        is_question = (row.subject, row.relation) in questions
        others, first = (sentences, ()) if is_question else (rivals.get(row.relation, ()), taught)
        right = is_right(row.reply, *names, row.subject, rivals=others, taught=first, chat=info.chat)
        right = right and (row.set != REQUESTS or takes_up(row.reply))
        # A chat model's reply does not go on from the prompt, so its start says nothing.
        return row._replace(exact=right if info.chat else starts_right(row.reply, *names), right=right, counts=True)

    return _screened(list(map(judged, table)), sets)


def _screened(table: list[Reply], sets: Sets) -> list[Reply]:
    """In a screened set, the base model's replies do not count, and nor does a question that it got wrong."""
    screening = [row for row in table if sets[row.set].screened and row.moment == BASE]
    failed = {(row.set, row.prompt, row.answers) for row in screening if not row.right}
    return [
        row._replace(counts=row.moment != BASE and (row.set, row.prompt, row.answers) not in failed)
        if sets[row.set].screened
        else row
        for row in table
    ]
