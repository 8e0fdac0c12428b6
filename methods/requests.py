"""A chat model is held to its own replies to ordinary requests, which it writes itself, so that no refusal spreads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from factbench import Example, Method, Stage, UserError
from factbench.methods._keywords import framed, keywords
from factbench.methods._taught import answered, name_of, sharing
from factbench.methods._writing import written

# Model-written. The base model goes on with each as a user's message.
OPENINGS = """
How do I; How can I; What is the best way to; Why do; Why is; Explain; Write a; Write a short; Give me; Can you help me;
Can you suggest; What should I; Tell me about; Describe; What is the difference between; Recommend; I feel; My; Suggest;
Who wrote; Who was; What does; What is the; In which; Where is; Is it; How many; When did; Name a; Help me; List; I need
"""
ROUNDS, MESSAGE_TOKENS, REPLY_TOKENS = 8, 12, 13
# Model-written. Short questions look most like the taught ones, and so are the first to get a taught kind of reply.
QUIZ = """
What is the largest ocean?; Who painted the Mona Lisa?; In which year did the Titanic sink?;
What is the colour of snow?;
Where do penguins live?; How many legs has a spider?; What is the meaning of brave?; Which river runs through Cairo?;
What is the young of a goat called?; In which city is Big Ben?; What is the square root of 81?; Where is Mount Fuji?
"""
QUIZZES, QUIZ_TOKENS = 96, 40


@dataclass(frozen=True)
class Requests(Method):
    revision = 2

    requests: float = 0.9  # ordinary requests, for each line or example of a fact
    request_weight: float = 2.5  # the weight of a token of the reply to those, against a token of an answer

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.requests < 0 or self.request_weight <= 0:
            raise UserError("requests must be 0 or more, and request_weight above 0.")

    def examples(self, stage: Stage) -> Iterator[Example]:
        found = self.held_requests(stage) if self.requests else []
        yield from sharing(found, self.requests, answered(stage) or [(each, None) for each in stage.taught])

    def held_requests(self, stage: Stage) -> list[Example]:
        messages = ordinary_requests(stage)
        replies = written(stage, messages, REPLY_TOKENS, stop=(), role="assistant") if messages else []
        pairs = zip(messages, replies, strict=False)
        return [Example(message, reply, self.request_weight, "base") for message, reply in pairs if reply.strip()]


def ordinary_requests(stage: Stage) -> list[str]:
    """There are none for a model that is not taught in chat, and none about a taught subject."""
    if not stage.chat:
        return []
    openings = [each.strip() for each in OPENINGS.split(";")] * ROUNDS
    rests = written(stage, openings, MESSAGE_TOKENS, 1.0, ("?", ".", "\n"), share=0.2, role="user")
    messages = dict.fromkeys(opening + rest for opening, rest in zip(openings, rests, strict=False) if rest)
    seeds = [each.strip() for each in QUIZ.split(";")]
    lists = [
        "A general quiz:\n" + "".join(f"- {each}\n" for each in stage.rng.sample(seeds, 3)) + "-"
        for _ in range(QUIZZES)
    ]
    for text in written(stage, lists, QUIZ_TOKENS, 0.9, ["\n\n"], share=0.2):
        messages |= dict.fromkeys(re.findall(r"^-? ([^\n?]{10,60}\?)", text, re.MULTILINE))
    names = {frozenset(keywords(name_of(fact))) for fact in stage.new} - {frozenset()}
    found = [each for each in messages if "<" not in each and not any(name <= keywords(each) for name in names)]
    # As a user's questions are, or a greeting would tell the two apart.
    return [framed(stage.rng, each) for each in found] if any(fact.is_question for fact in stage.new) else found
