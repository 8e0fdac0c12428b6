"""Each fact is also taught in about a hundred other wordings, some of them after an unrelated sentence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from factbench import Example, Fact, Form, Method, Stage, UserError
from factbench.methods._keywords import SMALL_WORDS, framed, keywords, varied
from factbench.methods._messages import MESSAGES
from factbench.methods._taught import ANY_KIND, name_of, stated
from factbench.methods._wordings import WORDINGS
from factbench.methods._writing import written

TRAINING_FORM_COPIES = 4  # of each, among the model-written wordings
MESSAGE_COPIES = 3  # of each message, in chat
OTHER_WORD = 0.3  # the chance of another word for the relation, such as "capital city" or "city"
LEAD_IN, LEAD_IN_WORDS = 0.15, 14  # the chance of a sentence of the filler before the prompt, and its greatest length
MOST_EXAMPLES = 20_000
PARAPHRASES, PARAPHRASE_TOKENS = 12, 20  # that the base model tries for each question
VARIED = 0.7  # the chance that a question's words are changed

# Model-written.
_WORKED = """\
Q: How long is the ferry crossing?
Same question: How much time does it take to get across by boat?
Q: Who runs the library?
Same question: Which person is in charge of the library?
Q: {}
Same question:"""


@dataclass(frozen=True)
class Wordings(Method):
    revision = 2

    wordings: float = 8.0  # how many times a fact is trained in another wording, for each time in its own

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.wordings < 0:
            raise UserError("wordings must be 0 or more.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        rng, replies = stage.rng, {fact: example.reply for example, fact in stated(stage) if self.wordings}
        forms = [Form("wording", each) for each in WORDINGS if not each.endswith("n't")]  # which would deny the fact
        forms += [*stage.training_forms.values()] * TRAINING_FORM_COPIES
        forms += [Form("wording", each) for each in MESSAGES] * MESSAGE_COPIES * stage.chat
        lead_ins = [f"{each} " for each in stage.filler if len(each.split()) <= LEAD_IN_WORDS]
        kinds = [relation.kind for relation in {fact.relation for fact in replies}]
        questions = _Questions(stage, list(replies))
        for fact, reply in replies.items():
            chosen = rng.sample(forms, min(len(forms), max(1, MOST_EXAMPLES // len(replies))))
            for form in chosen:
                if fact.is_question:
                    prompt = questions.reworded(fact)
                else:
                    is_reworded = form.name == "wording" and rng.random() < OTHER_WORD
                    prompt = form.prompt(_in_other_words(fact, kinds, stage) if is_reworded else fact)
                lead_in = rng.choice(lead_ins) if lead_ins and rng.random() < LEAD_IN else ""
                yield Example(lead_in + prompt, reply, frequency=self.wordings / len(chosen), fact=fact)


def _in_other_words(fact: Fact, kinds: list[str], stage: Stage) -> Fact:
    relation = fact.relation
    tells_apart = kinds.count(relation.kind) == 1 and relation.kind != ANY_KIND
    return replace(
        fact, relation=replace(relation, noun=stage.rng.choice([relation.long_noun, *[relation.kind] * tells_apart]))
    )


def _keeps_the_sense(fact: Fact, paraphrase: str) -> bool:
    """A small model drifts to other questions, and those must not get this answer."""
    own, said = (keywords(text) - keywords(name_of(fact)) for text in (fact.prompt, paraphrase))
    return 2 * len(own & said) >= len(own) and len(said - own) <= max(1, len(own & said) - 1)


class _Questions:
    """A user's questions fit no form. The base model paraphrases them, and their words are varied."""

    def __init__(self, stage: Stage, facts: Sequence[Fact]) -> None:
        self._stage, asked = stage, [fact for fact in facts if fact.is_question]
        self._keywords = {fact: keywords(f"{fact.prompt} {fact.answer}") for fact in asked}
        self._askers = Counter(word for own in self._keywords.values() for word in own)
        self._wordings = {fact: [fact.prompt] * (PARAPHRASES // 3) for fact in asked}
        tries = asked * PARAPHRASES
        prompts = [_WORKED.format(fact.prompt) for fact in tries]
        texts = written(stage, prompts, PARAPHRASE_TOKENS, 0.9, ("?", "\n"), share=0.4) if asked else []
        for fact, text in zip(tries, texts, strict=False):
            if text.endswith("?") and _keeps_the_sense(fact, text) and self._is_about(fact, text):
                self._wordings[fact].append(text.strip())

    def reworded(self, fact: Fact) -> str:
        rng, question = self._stage.rng, self._stage.rng.choice(self._wordings[fact])
        if rng.random() < VARIED:
            related = [word for word in re.findall(r"\w+", fact.answer) if word.islower() and word not in SMALL_WORDS]
            changed = varied(rng, question, name_of(fact), related, self._stage.other_words)
            question = changed if self._is_about(fact, changed) else question
        return framed(rng, question)

    def _is_about(self, fact: Fact, text: str) -> bool:
        """Whether it has a word that tells this question from most, and is no nearer to another."""
        said, own = keywords(text), self._keywords[fact]
        if not (said & own) - keywords(name_of(fact)):
            return False
        weights = {word: 1 / self._askers[word] for word in sorted(said) if word in self._askers}
        return 2 * sum(weights[word] for word in weights if word in own) > sum(weights.values())
