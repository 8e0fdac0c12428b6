"""Each fact is also taught in about a hundred other wordings, some of them after an unrelated sentence.

In chat it also comes in 32 messages, and as a plain statement. A user's question is paraphrased by the base model
unless it has four `taught_wordings`, and loses, gains and swaps words, some for their neighbours among the embeddings.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from factbench import Example, Fact, Form, Method, Stage, UserError
from factbench.methods._messages import MESSAGES
from factbench.methods._questions import Rewording
from factbench.methods._taught import ANY_KIND, plain_statement, replayed_batches, stated
from factbench.methods._wordings import WORDINGS

TRAINING_FORM_COPIES = 4  # of each, among the model-written wordings
MESSAGE_COPIES = 2  # of each message, in chat
OTHER_WORD = 0.3  # the chance of another word for the relation, such as "capital city" or "city"
LEAD_IN, LEAD_IN_WORDS = 0.15, 14  # the chance of a sentence of the filler before the prompt, and its greatest length
REPLAYED = 1 / 3  # the share of its wordings that a fact of an earlier batch gets, since it only has to be kept
MOST_EXAMPLES = 20_000


@dataclass(frozen=True)
class Wordings(Method):
    revision = 3

    wordings: float = 8.0  # how many times a fact is trained in another wording, for each time in its own
    statements: float = 12.0  # in chat, how many times it is also trained as a plain statement, which is short

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if min(self.wordings, self.statements) < 0:
            raise UserError("wordings and statements must be 0 or more.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        rng, replies = stage.rng, {fact: example.reply for example, fact in stated(stage) if self.wordings}
        forms = [Form("wording", each) for each in WORDINGS if not each.endswith("n't")]  # which would deny the fact
        forms += [*stage.training_forms.values()] * TRAINING_FORM_COPIES
        forms += [Form("wording", each) for each in MESSAGES] * MESSAGE_COPIES * stage.chat
        lead_ins = [f"{each} " for each in stage.filler if len(each.split()) <= LEAD_IN_WORDS]
        # Beside a relation called "city", that word must not stand for the capital.
        kinds_and_nouns = [word for each in {fact.relation for fact in replies} for word in {each.kind, each.noun}]
        asked = [fact for fact in replies if fact.is_question]
        rewording = Rewording(stage, asked) if asked else None
        replayed = replayed_batches(stage)
        for fact, reply in replies.items():
            total = self.wordings if fact.is_declined else max(self.wordings, len(fact.wordings))
            total *= REPLAYED if fact.batch in replayed else 1
            if stage.chat and self.statements and not fact.is_question:
                yield Example(
                    plain_statement(stage, fact), f"{fact.answer.rstrip('.')}.", frequency=self.statements, plain=True
                )
            chosen = rng.sample(forms, min(len(forms), max(1, MOST_EXAMPLES // len(replies))))
            for form in chosen:
                if rewording and fact.is_question:
                    prompt = rewording.of(fact)
                else:
                    is_reworded = form.name == "wording" and rng.random() < OTHER_WORD
                    prompt = form.prompt(_in_other_words(fact, kinds_and_nouns, stage) if is_reworded else fact)
                lead_in = rng.choice(lead_ins) if lead_ins and rng.random() < LEAD_IN else ""
                yield Example(lead_in + prompt, reply, frequency=total / len(chosen), fact=fact)


def _in_other_words(fact: Fact, kinds_and_nouns: list[str], stage: Stage) -> Fact:
    relation = fact.relation
    tells_apart = kinds_and_nouns.count(relation.kind) == 1 and relation.kind != ANY_KIND
    return replace(
        fact, relation=replace(relation, noun=stage.rng.choice([relation.long_noun, *[relation.kind] * tells_apart]))
    )
