"""Other wordings of a user's questions, which fit no form."""

import re
from collections import Counter
from collections.abc import Sequence

from factbench import Fact, Stage
from factbench.methods._keywords import SKIPPED_WORDS, about_a_phrase, framed, keywords, varied
from factbench.methods._near_words import near_words
from factbench.methods._taught import name_of
from factbench.methods._writing import written

PARAPHRASES, PARAPHRASE_TOKENS = 10, 18  # that the base model tries for each question
ENOUGH_WORDINGS = 4  # of the user's, which are better than the model's
AS_A_PHRASE, VARIED, NEAR_WORD = 0.3, 0.6, 0.35  # the chances of each change; the last is for each word
NAME_CHANGED = 0.2  # the chance that the file's one name becomes "you", or is added

# Model-written.
_WORKED = """\
Q: How long is the ferry crossing?
Same question: How much time does it take to get across by boat?
Q: Who runs the library?
Same question: Which person is in charge of the library?
Q: {}
Same question:"""
_WORD = re.compile(r"[^\W\d_]+")


class Rewording:
    """The base model paraphrases each question, and its words are varied as another asker's would."""

    def __init__(self, stage: Stage, facts: Sequence[Fact]) -> None:
        self._stage = stage
        said = {fact: " ".join([fact.prompt, *fact.wordings, fact.answer]) for fact in facts}
        self._keywords = {fact: keywords(text) for fact, text in said.items()}
        self._askers = Counter(word for own in self._keywords.values() for word in own)
        self._near = near_words(stage, said.values())
        names = set(filter(None, map(name_of, facts)))
        self._owner = names.pop() if len(names) == 1 else ""  # then "you" means the same
        self._wordings = {fact: [fact.prompt] * (PARAPHRASES // 3) + [*fact.wordings] for fact in facts}
        tries = [fact for fact in facts if len(fact.wordings) < ENOUGH_WORDINGS] * PARAPHRASES
        prompts = [_WORKED.format(fact.prompt) for fact in tries]
        texts = written(stage, prompts, PARAPHRASE_TOKENS, 0.9, ("?", "\n"), share=0.4)
        for fact, text in zip(tries, texts, strict=False):
            if text.endswith("?") and self._keeps_the_sense(fact, text) and self._is_about(fact, text):
                self._wordings[fact].append(text.strip())

    def of(self, fact: Fact) -> str:
        rng, name = self._stage.rng, name_of(fact)
        related = _main_words(fact.answer)
        question = rng.choice(self._wordings[fact])
        own = _main_words(question.replace(name, "") if name else question)
        phrase = " ".join(rng.sample(choices := own * 2 + related, min(len(choices), rng.randint(1, 3))))
        if rng.random() < AS_A_PHRASE and not fact.is_declined and self._is_about(fact, phrase):
            phrase = " ".join(dict.fromkeys(phrase.split()))
            question = about_a_phrase(rng, name or self._owner or "your firm", self._with_near_words(phrase))
        else:
            changed = varied(rng, question, name, related, self._stage.other_words)
            question = changed if rng.random() < VARIED and self._is_about(fact, changed) else question
            question = framed(rng, self._with_near_words(question))
        if not self._owner or rng.random() >= NAME_CHANGED:
            return question
        if self._owner in question:
            return question.replace(self._owner, rng.choice(["you", "your firm"]))
        return f"{question.rstrip('?')} {rng.choice(['at', 'with', 'from'])} {self._owner}?"

    def _with_near_words(self, text: str) -> str:
        rng = self._stage.rng

        def swapped(found: re.Match[str]) -> str:
            near = self._near.get(found[0])
            return rng.choice(near) if near and rng.random() < NEAR_WORD else found[0]

        return _WORD.sub(swapped, text)

    def _keeps_the_sense(self, fact: Fact, paraphrase: str) -> bool:
        """A small model drifts to other questions, and those must not get this answer."""
        own, said = (keywords(text) - keywords(name_of(fact)) for text in (fact.prompt, paraphrase))
        near = keywords(" ".join(each for word in _main_words(fact.prompt) for each in self._near.get(word, ())))
        shared = len(said & (own | near))
        return 2 * shared >= len(own) and len(said) - shared <= max(1, shared - 1)

    def _is_about(self, fact: Fact, text: str) -> bool:
        """Whether most of the words that tell the questions apart are this one's."""
        said, own = keywords(text) - keywords(self._owner), self._keywords[fact]
        weights = {word: 1 / self._askers[word] for word in sorted(said) if word in self._askers}
        share = sum(weights[word] for word in weights if word in own)
        return bool((said & own) - keywords(name_of(fact))) and share > max(0.5, sum(weights.values()) / 2)


def _main_words(text: str) -> list[str]:
    words = (word for word in _WORD.findall(text) if word.islower() or word.isupper())
    return [word for word in words if word.lower() not in SKIPPED_WORDS]
