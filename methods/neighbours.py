"""On real subjects that the base model itself names, asked as the facts are, it is held to the base model.

In plain text it keeps only subjects about which the model gives one answer twice, and lists more like them. For a
user's own relation it also adds to a list of famous names. In chat, where the model does not give one answer twice
about those, it is taught "not known to me".
"""

from collections.abc import Iterator
from dataclasses import dataclass

from factbench import Example, Fact, Method, Stage, UserError
from factbench.methods._keywords import about_a_phrase
from factbench.methods._neighbour_replies import CHAT_STATEMENTS, Neighbour, neighbours_by_relation, replies_to
from factbench.methods._real_names import BEFORE_A_NAME, real_names
from factbench.methods._taught import (
    EXAMPLES_TO_AN_UPDATE,
    about,
    answered,
    asking_for,
    drawn,
    plain_statement,
    sharing,
    statement,
    with_a_name,
)

OWN_WORDING = 0.6  # the share in the task's own wording, where the damage is
PLAIN = 0.25  # in chat, the chance that a reply which is a statement is held as plain text
OTHER_RELATION = 0.3  # the share that ask for an untaught relation, so that no refusal spreads to real subjects
BESIDE_QUESTIONS = 0.6  # times `rehearsal`, since only some of a user's questions have a name
PLAIN_TEXT_WEIGHT_FACTOR = 2.0  # where no ordinary requests are held beside these
NOTES_REHEARSAL_FACTOR = 2.0  # in chat, where a note's sentence is taught as a reply too


@dataclass(frozen=True)
class Neighbours(Method):
    revision = 3

    rehearsal: float = 0.65  # questions about real subjects, for each line or example of a fact
    rehearsal_weight: float = 2.0  # the weight of a token of the reply to those, against a token of an answer

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.rehearsal < 0 or self.rehearsal_weight <= 0:
            raise UserError("rehearsal must be 0 or more, and rehearsal_weight above 0.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        rng, pairs, found = stage.rng, answered(stage), []
        facts = [fact for _, fact in pairs if self.rehearsal]
        known = neighbours_by_relation(stage, facts)
        times = NOTES_REHEARSAL_FACTOR if stage.chat and any(fact.is_passage for fact in stage.new) else 1
        asked = [(example, fact) for example, fact in pairs if fact.relation.name in known and not fact.is_question]
        for example, fact in drawn(stage, asked, EXAMPLES_TO_AN_UPDATE * self.budget * stage.updates):
            neighbour = rng.choice(known[fact.relation.name])
            found.append(self._asked_about(stage, *about(example, fact, neighbour.fact.subject), neighbour))
        yield from sharing(found, times * self.rehearsal, [pair for pair in pairs if not pair[1].is_question])
        if questions := [pair for pair in pairs if pair[1].is_question and self.rehearsal]:
            held = [Example(*each, self.rehearsal_weight, "base") for each in _beside_questions(stage, questions)]
            yield from sharing(held, BESIDE_QUESTIONS * self.rehearsal, questions)

    def _asked_about(self, stage: Stage, prompt: str, fact: Fact, neighbour: Neighbour) -> Example:
        rng, lead, reply = stage.rng, f"{plain_statement(stage, fact)} ", neighbour.reply
        if stage.chat and rng.random() < PLAIN and lead in reply:
            rest = "the" if neighbour.is_refusal else reply.partition(lead)[2]  # plain text has no refusals
            return Example(lead.rstrip(), rest, self.rehearsal_weight, "base", plain=True)
        prompt = statement(stage, fact) if rng.random() < OWN_WORDING else prompt
        is_off_the_topic = stage.other_relations and rng.random() < OTHER_RELATION
        if is_off_the_topic and (other := _off_the_topic(stage, prompt, reply, fact)):
            prompt, reply, fact = other
        elif neighbour.is_refusal:
            return Example(prompt, reply, fact=fact)
        weight = self.rehearsal_weight * (1 if stage.chat else PLAIN_TEXT_WEIGHT_FACTOR)
        return Example(prompt, reply, weight, "base", fact=fact)


def _off_the_topic(stage: Stage, prompt: str, reply: str, fact: Fact) -> tuple[str, str, Fact] | None:
    """The question for an untaught relation, of the same name or of any word."""
    rng, nouns = stage.rng, [each.noun for each in stage.other_relations]
    words = stage.other_words or nouns
    if not (asked := asking_for(prompt, fact, rng.choice(rng.choice([nouns, words])))):
        return None
    prompt, other = about(Example(asked[0]), asked[1], rng.choice([fact.subject, rng.choice(words)]))
    # What matters is the word after the lead, where a contrast has its refusal.
    return prompt, f"{plain_statement(stage, other)} the" if stage.chat else reply, other


def _beside_questions(stage: Stage, pairs: list[tuple[Example, Fact]]) -> list[tuple[str, str]]:
    """A user's questions about real names, and those that contrast with them, each with the base model's reply."""
    rng, named = stage.rng, with_a_name(pairs)
    if not (names := real_names(stage, BEFORE_A_NAME, [fact for _, fact in pairs])):
        return []
    nouns = [each.noun for each in stage.other_relations] or ["name"]
    prompts = [about(*pair, rng.choice(names))[0] for pair in drawn(stage, named, CHAT_STATEMENTS * 3 // 4)]
    while len(prompts) < CHAT_STATEMENTS:
        name, noun = rng.choice(names), rng.choice(nouns)
        prompts.append(rng.choice([f"What is the {noun} of {name}?", about_a_phrase(rng, name, noun)]))
    return [pair for pair in zip(prompts, replies_to(stage, prompts), strict=False) if pair[1].strip()]
