"""It also trains on questions about another subject or relation, to which the reply is "unknown"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from factbench import Example, Fact, Method, Relation, Stage, UserError
from factbench.methods._keywords import about_a_phrase, framed, keywords, varied
from factbench.methods._near_words import near_words
from factbench.methods._taught import (
    ANY_KIND,
    EXAMPLES_TO_AN_UPDATE,
    about,
    asking_for,
    drawn,
    name_of,
    sharing,
    stated,
)
from factbench.methods._writing import written

LOOKALIKES = 0.5  # the share of the other subjects that begin or end as the taught one does
RANDOM_WORDS = 0.5  # the share of the other relations that are any word; the rest are offered ones
COMMONLY_ASKED = {"address", "owner", "age", "size"}  # a user's question may ask for these in other words
REFUSAL, NOT_KNOWN = "I don't know.", "not known to me"
INVENTED_SHARE = 0.5
FOR_QUESTIONS = 2.5  # times `other_subject`. A user's questions differ in many words, so a name is easily passed over.
INVENTED, INVENTED_TOKENS = 160, 16  # further questions that the base model tries, beside a user's own


@dataclass(frozen=True)
class Contrasts(Method):
    revision = 2

    other_subject: float = 0.25  # questions about an untaught subject, for each line or example of a fact
    other_relation: float = 0.25  # questions for an untaught relation, for each line or example of a fact
    contrast_weight: float = 1.0  # the weight of the reply to a contrasting question, against a token of an answer
    contrast_reply: str = "unknown"  # what the model learns to say to a contrasting question, unless it is in chat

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
        if any(fact.is_question for _, fact in pairs):
            offered = [noun for noun in offered if noun not in COMMONLY_ASKED]
            said.update(word for near in near_words(stage, stage.texts).values() for word in near)
        words = [word for word in stage.other_words if word not in said]
        subjects = [
            about(each, fact, _other_subject(stage, fact.subject, taught))
            for each, fact in drawn(stage, [pair for pair in pairs if pair[1].has_name], count)
        ]
        invented = _invented_questions(stage, said) if self.other_relation else []
        relations = [
            _other_question(stage, fact, _other_noun(stage, offered, words), invented)
            if fact.is_question
            else asking_for(each.prompt, fact, _other_noun(stage, offered, words))
            for each, fact in drawn(stage, pairs, count)
        ]
        factor = FOR_QUESTIONS if any(fact.is_question for _, fact in pairs) else 1
        for share, asked in ((factor * self.other_subject, subjects), (self.other_relation, relations)):
            chosen = filter(None, asked if share else ())
            found = [
                Example(prompt, self._reply(stage, fact), self.contrast_weight, fact=fact) for prompt, fact in chosen
            ]
            yield from sharing(found, share, pairs)

    def _reply(self, stage: Stage, fact: Fact) -> str:
        """In chat it starts as a taught reply would, so that a refusal does not become the way to begin any."""
        if not stage.chat:
            return f"{self.contrast_reply}."
        return (
            REFUSAL
            if fact.is_question
            else stage.training_forms["statement"].line(replace(fact, answer=NOT_KNOWN)).reply
        )


def _invented_questions(stage: Stage, said: set[str]) -> list[str]:
    """Questions that the base model adds to lists of the user's, and most of whose words are far from the taught."""
    if not (asked := [fact for fact in stage.new if fact.is_question]):
        return []
    lists = ("".join(f"- {fact.prompt}\n" for fact in stage.rng.choices(asked, k=3)) + "-" for _ in range(INVENTED))
    texts = written(stage, list(lists), INVENTED_TOKENS, 1.0, ("?", "\n"), share=0.5)
    names = keywords(" ".join(map(name_of, asked)))
    taught = keywords(" ".join(said))

    def is_new(own: set[str]) -> bool:
        return 2 * len(own & taught) < len(own)

    # One that is not put to the owner may be an ordinary request, which must not be refused.
    own = (text for text in texts if keywords(text) & names or re.search(r"(?i)\b(do you|your)\b", text))
    return [text.strip() for text in own if text.endswith("?") and is_new(keywords(text) - names)]


def _other_question(stage: Stage, fact: Fact, noun: str, invented: list[str]) -> tuple[str, Fact]:
    """A user's question has no noun to swap, so this is another question altogether, varied as those are."""
    rng, other = (
        stage.rng,
        Fact(name_of(fact) or "your firm", Relation(noun, noun, noun, ANY_KIND), "", is_question=True),
    )
    if invented and rng.random() < INVENTED_SHARE:
        question = rng.choice(invented)
        return framed(rng, rng.choice([question, varied(rng, question, name_of(fact), (), stage.other_words)])), other
    return about_a_phrase(rng, other.subject, noun), other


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
