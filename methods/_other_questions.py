"""Questions that look like a user's, and that none of them answers."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from factbench import Example, Fact, Relation, Stage
from factbench.methods._keywords import about_a_phrase, framed, keywords, varied
from factbench.methods._taught import ANY_KIND, name_of
from factbench.methods._writing import written

GUTTED, INVENTED = 0.45, 0.25  # the shares of two kinds; the rest ask for an untaught relation of the name
TRIES, QUESTION_TOKENS = 96, 16  # of the base model, to invent one
COMMON_WORDS = 2000  # a vocabulary starts with them
SHARED_BY = 1 / 3  # a word that this share of the facts are asked with, and at least three, tells none of them apart


class OtherQuestions:
    def __init__(self, stage: Stage, pairs: Sequence[tuple[Example, Fact]], said: set[str], words: list[str]) -> None:
        """`said` has every word that is taught or near to one, and `words` are others."""
        self._stage, self._words = stage, words[:COMMON_WORDS]
        facts = list(dict.fromkeys(fact for _, fact in pairs if fact.is_question))
        askers = Counter(word for fact in facts for word in keywords(" ".join([fact.prompt, *fact.wordings])))
        shared = {word for word, count in askers.items() if count >= max(3, SHARED_BY * len(facts))}
        taught = keywords(" ".join(said))
        self._telling, self._invented = taught - shared, _invented(stage, taught) if facts else []

    def beside(self, prompt: str, fact: Fact, noun: str) -> tuple[str, Fact]:
        rng, name = self._stage.rng, name_of(fact)
        other = Fact(name or "your firm", Relation(noun, noun, noun, ANY_KIND), "", is_question=True)
        chance = rng.random()
        if chance < GUTTED and (gutted := self._gutted(prompt, fact)):
            return gutted, other
        if chance < GUTTED + INVENTED and self._invented:
            question = rng.choice(self._invented)
            return framed(rng, rng.choice([question, varied(rng, question, name, (), self._stage.other_words)])), other
        return about_a_phrase(rng, other.subject, noun), other

    def _gutted(self, prompt: str, fact: Fact) -> str:
        """It keeps its name and what many questions share, and has other words for all that says what is asked."""
        telling = self._telling - keywords(name_of(fact))
        if not (self._words and telling & keywords(prompt) & _core(fact)):
            return ""

        def swapped(found: re.Match[str]) -> str:
            return self._stage.rng.choice(self._words) if keywords(found[0]) & telling else found[0]

        return re.sub(r"\w{3,}", swapped, prompt)


@lru_cache(maxsize=1024)
def _core(fact: Fact) -> set[str]:
    """The words of the question, and those that several of its wordings have."""
    counts = Counter(word for each in fact.wordings for word in keywords(each))
    return keywords(fact.prompt) | {word for word, count in counts.items() if count > 1}


def _invented(stage: Stage, taught: set[str]) -> list[str]:
    """Questions that the base model adds to lists of the user's, and most of whose words are far from the taught."""
    if not (asked := [fact for fact in stage.new if fact.is_question and not fact.is_declined]):
        return []
    lists = ("".join(f"- {fact.prompt}\n" for fact in stage.rng.choices(asked, k=3)) + "-" for _ in range(TRIES))
    texts = written(stage, list(lists), QUESTION_TOKENS, 1.0, ("?", "\n"), share=0.5)
    names = keywords(" ".join(map(name_of, asked)))

    def is_new(own: set[str]) -> bool:
        return 2 * len(own & taught) < len(own)

    # One that is not put to the owner may be an ordinary request, which must not be refused.
    own = (text for text in texts if keywords(text) & names or re.search(r"(?i)\b(do you|your)\b", text))
    return [text.strip() for text in own if text.endswith("?") and is_new(keywords(text) - names)]
