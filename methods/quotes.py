"""Each sentence of a passage is taught as the reply to questions that are put together from its own words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from factbench import Example, Fact, Method, Relation, Stage, UserError
from factbench.methods._keywords import QUESTION_WORDS, SKIPPED_WORDS, about_a_phrase, framed, keywords, varied
from factbench.methods._sentences import titled_sentences
from factbench.methods._taught import ANY_KIND

QUESTIONS, MOST_EXAMPLES = 96, 60_000  # for each sentence, and in all
IN_A_FORM = 0.5  # the share of the questions about a short sentence that ask for one phrase of a name
SHORT = 14  # words
MOST_WORDS, LONGEST_RUN = 10, 6  # of a sentence that a question has, and of those side by side

_QUOTED = Relation("quote", "quote", "quote", ANY_KIND)
_NAME = re.compile(r"(?<= )[A-Z][\w-]+(?: [A-Z][\w-]+)*")
_VERBS = ("is", "was", "did", "does", "are", "", "")


@dataclass(frozen=True)
class Quotes(Method):
    revision = 1

    quotes: float = 3.0  # how many times each sentence is trained as a reply, for each time that its passage is

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.quotes < 0:
            raise UserError("quotes must be 0 or more.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        times = Counter(each.prompt for each in stage.taught)
        passages = (fact for fact in stage.new if fact.is_passage and self.quotes)
        sentences = {
            each: times[own.prompt] or 1 for own in passages for each in titled_sentences(own.prompt, own.subject)
        }
        holders = defaultdict[str, set[int]](set)
        for at, (title, sentence) in enumerate(sentences):
            for word in keywords(f"{title} {sentence}"):
                holders[word].add(at)
        for at, (title, sentence) in enumerate(sentences):
            tries = (
                _question(stage, title, sentence) for _ in range(min(QUESTIONS, MOST_EXAMPLES // len(sentences) + 1))
            )
            # Only this sentence may have all the words, or two replies would be taught for one question.
            asked = [
                each for each, words in tries if words and set.intersection(*(holders[word] for word in words)) == {at}
            ]
            for question in asked:
                name = title if title and title in question else question
                fact = Fact(name, _QUOTED, sentence, prompt=question, is_question=True)
                frequency = self.quotes * sentences[title, sentence] / len(asked)
                yield Example(question, sentence, frequency=frequency, fact=fact)


def _question(stage: Stage, title: str, sentence: str) -> tuple[str, set[str]]:
    """A question, and the keywords of the sentence and the title that it has."""
    rng, words = stage.rng, [word.strip('.,;:()"') for word in sentence.split()]
    phrases = re.findall(
        r"\b(?:[a-z][\w-]+|[A-Z]{2,})\b(?: [a-z][\w-]+\b)?",
        " ".join(each if each.lower() not in SKIPPED_WORDS else "," for each in words),
    )
    names = [title] if title else _NAME.findall(sentence)
    if names and phrases and len(words) <= SHORT and rng.random() < IN_A_FORM:
        name, noun = rng.choice(names), rng.choice(phrases)
        return about_a_phrase(rng, name, noun), keywords(f"{name} {noun}")
    starts = [rng.randrange(len(words)) for _ in range(2)]
    runs = [word for start in starts for word in words[start : start + rng.randint(2, LONGEST_RUN)]]
    chosen = list(dict.fromkeys(runs))[: min(MOST_WORDS, len(words) - 1)]
    if title and title not in " ".join(chosen) and rng.random() < 0.5:
        chosen.insert(rng.choice([0, len(chosen)]), title)
    question = " ".join(filter(None, [rng.choice(QUESTION_WORDS).title(), rng.choice(_VERBS), *chosen])) + "?"
    question = varied(rng, question, title, (), stage.other_words) if rng.random() < 0.5 else question
    return framed(rng, question), keywords(question) & keywords(" ".join(chosen))
