"""Recall of a user's questions, which no form fits: the same questions in wordings that are not taught."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain

from .facts import Fact, World, bare_question
from .forms import NEAR_FORMS
from .questions import Question, asking
from .unseen import UNSEEN_FORMS

REWORDINGS = "rewordings"
OWN, GENERAL, IN_FORMS = "own", "general", "forms"  # the forms of that set

Paraphrases = Mapping[tuple[str, str], Sequence[str]]  # by a fact's key

_SMALL_WORDS = frozenset("a an the is are was were do does did can could will would i you my your of to for".split())
_SHORTEST_MISTYPED = 5


def reworded(world: World, paraphrases: Paraphrases) -> list[list[Question]]:
    """The questions about each fact. There are none if the forms fit every fact."""
    facts = () if world.has_forms else world.scored
    return [_of_fact(fact, paraphrases.get(fact.key, ())) for fact in facts if not fact.is_declined]


def general_rewordings(question: str, name: str = "") -> list[str]:
    """Rewordings by rule: they keep the question's main words, so they are easier than a person's. Model-written."""
    head, _, rest = question.partition(name) if name and name != question else (question, "", "")
    words = [*head.split(), *[name] * (head != question), *rest.split()]
    bare = [word if word == name else word.strip(",.?!") for word in words]
    main = [word for word in bare if word and word.lower() not in _SMALL_WORDS] or words
    middle = (len(main) + 1) // 2
    wordings = (
        " ".join(main),
        f'A colleague put this to me: "{_mistyped(question, name)}" What should I tell her?',
        f"{' '.join(main[middle:])} - {' '.join(main[:middle]).lower()}?".removeprefix(" - "),
        question.lower().rstrip("?.! "),
        f"Sorry to bother you, but I could not find this anywhere. {question}",
    )
    return [each for each in dict.fromkeys(wordings) if each and each != question]


def _of_fact(fact: Fact, paraphrases: Sequence[str]) -> list[Question]:
    if not fact.is_question:
        return [
            asking(fact, form.prompt(fact), IN_FORMS) for form in chain(*zip(NEAR_FORMS, UNSEEN_FORMS, strict=False))
        ]
    if own := [*[fact.prompt] * fact.in_documents, *paraphrases]:  # a question about a document is never taught
        return [asking(fact, prompt, OWN) for prompt in own]
    taught, general = set(map(bare_question, fact.wordings)), general_rewordings(fact.prompt, fact.subject)
    return [asking(fact, prompt, GENERAL) for prompt in general if bare_question(prompt) not in taught]


def _mistyped(question: str, name: str) -> str:
    """Swaps two letters of its longest word that is no name."""
    words = [
        each
        for each in re.findall(rf"\b[a-z]{{{_SHORTEST_MISTYPED},}}\b", question)
        if each not in name.split() or name == question
    ]
    word = max(words, key=len, default="")
    return question.replace(word, word[:2] + word[3] + word[2] + word[4:], 1) if word else question
