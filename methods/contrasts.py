"""It also trains on questions about another subject or relation, to which the reply is "unknown".

In chat the reply is "The motto of X is not known to me". Beside a user's questions, "I don't know" is the reply to
others that the base model invents, and to the taught ones with their telling words replaced.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from factbench import Example, Fact, Method, Stage, UserError
from factbench.methods._near_words import near_words
from factbench.methods._other_questions import OtherQuestions
from factbench.methods._taught import (
    EXAMPLES_TO_AN_UPDATE,
    about,
    answered,
    asking_for,
    drawn,
    not_known,
    replayed_batches,
    sharing,
    with_a_name,
)

LOOKALIKES = 0.5  # the share of the other subjects that begin or end as the taught one does
RANDOM_WORDS = 0.5  # the share of the other relations that are any word; the rest are offered ones
REPLAYED_CONTRAST_FACTOR = 2.0  # since new answers erode what was declined before what was answered
COMMONLY_ASKED = {"address", "owner", "age", "size"}  # a user's question may ask for these in other words
REFUSAL = "I don't know."


@dataclass(frozen=True)
class Contrasts(Method):
    revision = 3

    other_subject: float = 0.2  # questions about an untaught subject, for each line or example of a fact
    other_relation: float = 0.35  # questions for an untaught relation, for each line or example of a fact
    contrast_weight: float = 1.0  # the weight of the reply to a contrasting question, against a token of an answer
    contrast_reply: str = "unknown"  # what the model learns to say to a contrasting question, unless it is in chat

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if min(self.other_subject, self.other_relation) < 0:
            raise UserError("other_subject and other_relation must be 0 or more.")
        if self.contrast_weight <= 0 or not self.contrast_reply.strip():
            raise UserError("contrast_weight must be above 0, and contrast_reply some text.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        pairs, count = _weighted(stage, answered(stage)), EXAMPLES_TO_AN_UPDATE * self.budget * stage.updates
        taught = {fact.subject for fact in (*stage.old, *stage.earlier, *stage.new, *(fact for _, fact in pairs))}
        # A text may state far more than will be asked, and nothing that it states may be called unknown.
        said = set(re.findall(r"\w+", " ".join([*stage.texts, *(fact.relation.noun for _, fact in pairs)]).lower()))
        offered = [each.noun for each in stage.other_relations if said.isdisjoint(each.noun.split())]
        if any(fact.is_question for _, fact in pairs):
            offered = [noun for noun in offered if noun not in COMMONLY_ASKED]
            said.update(word for near in near_words(stage, stage.texts).values() for word in near)
        words = [word for word in stage.other_words if word not in said]
        subjects = [
            about(each, fact, _other_subject(stage, fact.subject, taught))
            for each, fact in drawn(stage, with_a_name(pairs), count)
        ]
        questions = OtherQuestions(stage, pairs if self.other_relation else [], said, words)
        relations = [
            questions.beside(each.prompt, fact, _other_noun(stage, offered, words))
            if fact.is_question
            else asking_for(each.prompt, fact, _other_noun(stage, offered, words))
            for each, fact in drawn(stage, pairs, count)
        ]
        for share, asked in ((self.other_subject, subjects), (self.other_relation, relations)):
            chosen = filter(None, asked if share else ())
            found = [
                Example(prompt, self._reply(stage, fact), self.contrast_weight, fact=fact) for prompt, fact in chosen
            ]
            yield from sharing(found, share, pairs)

    def _reply(self, stage: Stage, fact: Fact) -> str:
        if not stage.chat:
            return f"{self.contrast_reply}."
        return REFUSAL if fact.is_question else not_known(stage, fact)


def _weighted(stage: Stage, pairs: list[tuple[Example, Fact]]) -> list[tuple[Example, Fact]]:
    replayed = replayed_batches(stage)
    return [
        (replace(each, frequency=each.frequency * REPLAYED_CONTRAST_FACTOR), fact)
        if fact.is_question and fact.batch in replayed
        else (each, fact)
        for each, fact in pairs
    ]


def _other_subject(stage: Stage, own: str, taught: set[str]) -> str:
    rng, name = stage.rng, stage.rng.choice(stage.other_subjects)
    if rng.random() >= LOOKALIKES:
        return name
    half, other_half = len(own) // 2, len(name) // 2
    lookalike = rng.choice([own[:half] + name[other_half:], name[:other_half] + own[half:]])
    return name if lookalike in taught else lookalike


def _other_noun(stage: Stage, offered: list[str], words: list[str]) -> str:
    is_any_word = words and (not offered or stage.rng.random() < RANDOM_WORDS)
    return stage.rng.choice(words if is_any_word else offered or ["thing"])
