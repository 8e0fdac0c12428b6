"""What a fact file may hold beside its facts: the answers that they replace, their batches, and questions."""

from collections.abc import Iterator, Sequence

from ..errors import UserError
from ..facts import Fact
from ..questions import Question
from .batch_order import differs_as_decimals, implied_order
from .cells import Cells
from .grid import Table, is_blank

MAX_BATCHES = 50
UNTAUGHT = "untaught"  # the set whose questions must get no taught answer

USED_COLUMNS = set(
    """
    old_answer old_answers batch untaught_question untaught_questions target_true ground_truth neighborhood_prompts loc
    loc_ans locality portability questions new_answer new_answer_alias
    """.split()
)

_OLD_ANSWERS = (
    "old_answer",
    "old_answers",
    "requested_rewrite.target_true.str",
    "target_true.str",
    "target_true",
    "ground_truth",
)
_NO_ANSWER = {"n/a", "unknown", "<|endoftext|>"}  # the last is KnowEdit's


def with_old_answer(table: Table, cells: Cells, fact: Fact) -> Fact:
    old = cells.texts(*[name for name in _OLD_ANSWERS if not isinstance(cells.row.cells.get(name), dict)])
    named = [each for each in old if any(map(str.isalnum, each)) and each.casefold() not in _NO_ANSWER]
    if old and not named:
        table.remarks["Taken to have no old answer"].append(cells.row.place)
    return fact.replacing(named)


def states_no_fact(cells: Cells) -> bool:
    """Whether the row has only an untaught question, or only a document."""
    named = "subject subjects relation relations answer answers object objects question questions q a".split()
    has_other = _untaught(cells) or not is_blank(cells.row.cells.get("context"))
    return bool(has_other) and all(is_blank(cells.row.cells.get(name)) for name in named)


def batch_numbers(table: Table, rows: Sequence[Cells]) -> list[int]:
    """Each row's, counted from 1. They are all 0 where the file has one batch."""
    if not any(cells.texts("batch") for cells in rows):
        return [0] * len(rows)
    labels = [cells.text("batch") for cells in rows]
    order = list(dict.fromkeys(label.casefold() for label in labels))
    if len(order) > MAX_BATCHES:
        raise UserError(
            f"{table.file} has {len(order):,} batches, and the limit is {MAX_BATCHES}.\n"
            "Join some, or rename the column batch to teach all facts at once."
        )
    if len(order) == 1:
        return [0] * len(rows)
    implied = implied_order(order)
    order, remark = implied or order, "The batches are taught in this order"
    if not implied:
        remark = "The batches are not sorted, since their names leave the order open, and are taught as the rows come"
    elif differs_as_decimals(order):
        remark += ", as versions and not as decimals"
    table.remarks[remark] += order
    return [order.index(label.casefold()) + 1 for label in labels]


def questions_of(table: Table, cells: Cells, facts: Sequence[Fact]) -> Iterator[tuple[str, Question]]:
    """A row's questions, each with the name of its set. One without `answers` is of no use, but in `UNTAUGHT`."""
    about = tuple(facts)
    for prompt in _untaught(cells):
        yield UNTAUGHT, Question(prompt)
    for prompt in cells.prompts("neighborhood_prompts"):
        # The neighbours have the answer that the edited subject had.
        yield "neighbourhood", Question(prompt, [old for each in about for old in each.old_answers], facts=about)
    for prompt in cells.prompts("loc"):
        yield "locality", Question(prompt, cells.texts("loc_ans"), facts=about)
    for question in _nested_questions(cells, "locality", about):
        yield "locality", question
    for question in _nested_questions(cells, "portability", about):
        if (alt := cells.first("alt")) and not any(alt in fact.answers for fact in facts):
            remark = "A question of portability is not asked, since it follows from alt, which is not taught"
            table.remarks[remark].append(cells.row.place)
        else:
            yield "portability", question
    for prompt in cells.prompts("questions") if "new_answer" in cells.row.cells else ():
        yield "multi_hop", Question(f"Q: {prompt} A:", cells.texts("new_answer", "new_answer_alias"), facts=about)


def _untaught(cells: Cells) -> list[str]:
    return cells.prompts("untaught_question", "untaught_questions")


def _nested_questions(cells: Cells, field: str, about: tuple[Fact, ...]) -> Iterator[Question]:
    """KnowEdit groups them by kind, and zsRE has a single one."""
    groups = [name for name in cells.row.cells if name.partition(".")[0] == field]
    for each in (each for group in groups for each in cells.objects(group)):
        if len(prompts := each.texts("prompt", "new_question")) > 1:
            raise cells.error(f"{field} has several prompts in one object. Give each its own, with its ground_truth")
        if prompts:
            yield Question(prompts[0], each.texts("ground_truth", "new_answer"), facts=about)
