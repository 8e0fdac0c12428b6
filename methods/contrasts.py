"""It also trains on questions about another subject or relation, to which the reply is "unknown"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from factbench import Example, Method, Stage, UserError
from factbench.methods._taught import EXAMPLES_TO_AN_UPDATE, about, asking_for, drawn, sharing, stated

LOOKALIKES = 0.5  # the share of the other subjects that begin or end as the taught one does
RANDOM_WORDS = 0.5  # the share of the other relations that are any word; the rest are offered ones


@dataclass(frozen=True)
class Contrasts(Method):
    revision = 1

    other_subject: float = 0.25  # questions about an untaught subject, for each line or example of a fact
    other_relation: float = 0.2  # questions for an untaught relation, for each line or example of a fact
    contrast_weight: float = 1.0  # the weight of the reply to a contrasting question, against a token of an answer
    contrast_reply: str = "unknown"  # what the model learns to say to a contrasting question

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if min(self.other_subject, self.other_relation) < 0:
            raise UserError("other_subject and other_relation must be 0 or more.")
        if self.contrast_weight <= 0 or not self.contrast_reply.strip():
            raise UserError("contrast_weight must be above 0, and contrast_reply some text.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        pairs, count = stated(stage), EXAMPLES_TO_AN_UPDATE * self.budget * stage.updates
        taught = {fact.subject for fact in (*stage.old, *stage.earlier, *stage.new, *(fact for _, fact in pairs))}
        # A text may state far more than will be asked, and nothing that it states may be called unknown.
        said = set(re.findall(r"\w+", " ".join([*stage.texts, *(fact.relation.noun for _, fact in pairs)]).lower()))
        offered = [each.noun for each in stage.other_relations if said.isdisjoint(each.noun.split())]
        words = [word for word in stage.other_words if word not in said]
        subjects = [
            about(each, fact, _other_subject(stage, fact.subject, taught)) for each, fact in drawn(stage, pairs, count)
        ]
        relations = [
            asking_for(each.prompt, fact, _other_noun(stage, offered, words))
            for each, fact in drawn(stage, pairs, count)
        ]
        for share, asked in ((self.other_subject, subjects), (self.other_relation, relations)):
            reply, weight = f"{self.contrast_reply}.", self.contrast_weight
            found = [Example(prompt, reply, weight, fact=fact) for prompt, fact in filter(None, asked) if share]
            yield from sharing(found, share, pairs)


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
