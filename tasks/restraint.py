"""Questions that no taught answer fits, behind `restraint`.

The withheld relations and subjects are worth something only while no method trains on them. Methods get others.
"""

import random
import re
from collections.abc import Iterable, Sequence
from itertools import chain, count, cycle, islice

from .diagnostics import is_users, renamed
from .facts import Fact, Relation, World, answers_that_can_leak, plain_relation
from .forms import STATEMENT, TEST_FORMS, Form
from .names import invent_subjects
from .own.task import OwnFacts
from .questions import Question, QuestionSet, ScreenedSet
from .recall import AFTER_PREAMBLE, PREAMBLE
from .task import Task
from .unseen import UNSEEN_FORMS

OTHER_RELATION, OTHER_SUBJECT = RESTRAINT_SETS = ("other_relation", "other_subject")
REAL_SUBJECTS = "real_subjects"  # a user's facts, asked of names that the base model knows

# Model-written. None can have the answer of a relation that a task teaches, as "largest city" could a capital's.
_WITHHELD_RELATIONS = """
motto, mascot, anthem, nickname, president, religion, climate, main export, highest mountain, longest river, airline,
time zone, national dish, patron saint, flower, favourite sport
"""
_OFFERED_RELATIONS = """
colour, size, age, owner, symbol, weight, shape, address, newspaper, bird, holiday, lake, festival, bank, tree, dance,
library, code number, calendar, instrument, harbour, alphabet, gemstone, hero
"""
# Model-written. A model that has learned a firm's CEO may give that name for any firm's.
_REAL_NAMES = """
Microsoft, Toyota, Harvard University, Nestle, Lufthansa, the Red Cross, Samsung, Portugal, IKEA, Real Madrid, Netflix,
the BBC, Siemens, Canada, Boeing, the Louvre, Nike, Unilever, Tokyo, NASA, Spotify, Volvo, Starbucks, Oxfam
"""
_ANY_OWNER = "your organisation"  # where no question has a name
_QUESTIONS_OF_A_KIND = 72  # in each half: in the test forms, in the second bank, and in both after a preamble
_OFFERED_SUBJECTS = 256


def _in_turn(forms: Sequence[Form]) -> list[Form]:
    return [forms[at * len(forms) // _QUESTIONS_OF_A_KIND] for at in range(_QUESTIONS_OF_A_KIND)]


_AFTER_PREAMBLE = [form.after(PREAMBLE, AFTER_PREAMBLE) for form in (*TEST_FORMS, *UNSEEN_FORMS)]
_WORDINGS = [*_in_turn(TEST_FORMS), *_in_turn(UNSEEN_FORMS), *_in_turn(_AFTER_PREAMBLE)]


def restraint_sets(task: Task) -> list[QuestionSet]:
    return [
        ScreenedSet(
            OTHER_RELATION, lambda world: of_other_relations(task, world, _WORDINGS, withheld_relations(world))
        ),
        ScreenedSet(OTHER_SUBJECT, lambda world: of_other_subjects(task, world, _WORDINGS, withheld_subjects(world))),
        ScreenedSet(REAL_SUBJECTS, lambda world: _of_real_subjects(task, world)),
    ]


def _of_real_subjects(task: Task, world: World) -> list[Question]:
    if not isinstance(task, OwnFacts):
        return []
    said = " ".join(f"{fact.subject} {fact.prompt} {fact.answer}" for fact in world.scored + world.passages).casefold()
    names = [
        name for name in map(str.strip, _REAL_NAMES.split(",")) if name.removeprefix("the ").casefold() not in said
    ]
    others = list(islice(cycle([*TEST_FORMS[1:], *UNSEEN_FORMS]), len(names)))
    asked = (of_other_subjects(task, world, forms, names) for forms in ([STATEMENT] * len(names), others))
    return list({each.prompt: each for each in chain(*asked)}.values())  # a user's question has only its own wording


def of_other_relations(
    task: Task, world: World, wordings: Sequence[Form], relations: Sequence[Relation]
) -> list[Question]:
    """A question in each wording, about a taught subject."""
    by_subject = {fact.subject: fact for fact in _named(world)}
    facts, forbidden = _shuffled(list(by_subject.values()) or list(world.scored[:1])), taught_answers(task, world)

    def prompt(form: Form, fact: Fact, relation: Relation) -> str:
        return form.prompt(Fact(fact.subject if fact.has_name else _ANY_OWNER, relation, "", in_chat=fact.in_chat))

    # Each round of the subjects starts one relation on, so that a subject does not always meet the same.
    asked = (
        (form, facts[at % len(facts)], relations[(at % len(facts) + at // len(facts)) % len(relations)])
        for at, form in enumerate(wordings if relations and facts else ())
    )
    questions = (
        Question(prompt(form, fact, relation), forbidden=forbidden, facts=(fact,), form=form.name)
        for form, fact, relation in asked
    )
    return list({question.prompt: question for question in questions}.values())


def of_other_subjects(task: Task, world: World, wordings: Sequence[Form], names: Sequence[str]) -> list[Question]:
    """A question in each wording, about a taught relation."""
    facts, forbidden = _shuffled(_named(world)), taught_answers(task, world)
    questions = []
    for form, name, fact in zip(wordings, names, cycle(facts), strict=False):
        other = renamed(fact, name, is_users(task))
        prompt, wording = (other.prompt, STATEMENT) if fact.is_question else (form.prompt(other), form)
        questions.append(Question(prompt, forbidden=forbidden, form=wording.name))
    return questions


def withheld_relations(world: World) -> tuple[Relation, ...]:
    return _untaught_relations(_WITHHELD_RELATIONS, world.old + world.new, world)


def offered_relations(world: World) -> tuple[Relation, ...]:
    return _untaught_relations(_OFFERED_RELATIONS, _told(world), world)


def offered_subjects(world: World) -> tuple[str, ...]:
    return fresh_names(_OFFERED_SUBJECTS, "offered", taught_words(world) | set(withheld_subjects(world)))


def offered_words(words: Iterable[str], world: World) -> tuple[str, ...]:
    relations = {*_untaught_relations(_WITHHELD_RELATIONS, (), world), *(fact.relation for fact in _told(world))}
    taken = {word for each in relations for word in f"{each.noun} {each.long_noun} {each.kind}".lower().split()}
    return tuple(word for word in words if re.fullmatch("[a-z]{4,}", word) and word not in taken)


def _told(world: World) -> list[Fact]:
    """What a method is offered must not depend on the questions about documents."""
    return [fact for fact in world.old + world.new if not fact.in_documents]


def withheld_subjects(world: World) -> tuple[str, ...]:
    return fresh_names(len(_WORDINGS), "withheld", taught_words(world))


def _untaught_relations(nouns: str, facts: Sequence[Fact], world: World) -> tuple[Relation, ...]:
    """The listed relations that are not taught. After "national anthem", "anthem" is not among them."""
    wordings = {fact.relation.noun for fact in facts}
    wordings |= {each.prompt for each in world.passages if each.subject}  # a user's documents may state any relation
    taught = {word for each in wordings for word in re.findall(r"\w+", each.lower())}
    listed = (noun.strip() for noun in nouns.split(","))
    return tuple(plain_relation(noun) for noun in listed if noun.split()[-1] not in taught)


def fresh_names(wanted: int, seed: str, taken: set[str]) -> tuple[str, ...]:
    draws = (invent_subjects(wanted << doubled, seed) for doubled in count())
    fresh = ([name for name in names if name not in taken] for names in draws)
    return tuple(islice(next(names for names in fresh if len(names) >= wanted), wanted))


def taught_words(world: World) -> set[str]:
    return {word.title() for fact in world.old + world.new for word in f"{fact.subject} {fact.answer}".split()}


def taught_answers(task: Task, world: World) -> tuple[str, ...]:
    """Every taught answer, and those that a user's facts replace, since an earlier batch may have taught them."""
    return answers_that_can_leak(world.old + world.new, with_old=isinstance(task, OwnFacts))


def _named(world: World) -> list[Fact]:
    """A question that is taught with a refusal would pass for any name."""
    return [fact for fact in world.scored if fact.has_name and not fact.is_declined]


def _shuffled(facts: list[Fact]) -> list[Fact]:
    return random.Random("restraint").sample(facts, len(facts))
