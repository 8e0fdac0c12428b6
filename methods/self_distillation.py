"""The base model asks and answers questions with a text in its context, and learns to answer alike without it."""

from collections.abc import Iterator
from dataclasses import dataclass

from factbench import Example, Line, Method, Stage, UserError
from factbench.methods._writing import note_shortfall, written

QUESTION_TOKENS, ANSWER_TOKENS = 20, 14
CHAT_ANSWER_TOKENS = 28  # a chat model first repeats the question


@dataclass(frozen=True)
class SelfDistillation(Method):
    revision = 1

    questions: int = 6  # how many questions the model writes about each text
    temperature: float = 0.9  # the temperature at which it writes its questions
    budget: int = 3  # how many times the protocol's lines an update holds, with the teacher's context among them

    def check(self, stage: Stage) -> None:
        super().check(stage)
        if self.questions < 1 or self.temperature < 0:
            raise UserError("questions must be 1 or more, and temperature 0 or more.")

    def stage_two_lines(self, stage: Stage) -> list[Line]:
        return []

    def examples(self, stage: Stage) -> Iterator[Example]:
        contexts = [f"{text}\n" for text in stage.texts] * self.questions
        if stage.chat:
            yield from self._in_chat(stage, contexts)
            return
        asked = written(stage, [f"{each}Q:" for each in contexts], QUESTION_TOKENS, self.temperature, ["?", "\n"], 0.45)
        prompts = [f"Q:{question}\nA:" for question in asked]
        answers = written(
            stage,
            [f"{context}{prompt}" for context, prompt in zip(contexts, prompts, strict=False)],
            ANSWER_TOKENS,
            share=0.6,
        )
        note_shortfall(stage, "questions", len(answers), len(contexts))
        for context, prompt, answer in zip(contexts, prompts, answers, strict=False):
            yield Example(prompt, answer, target="base", context=context)

    def _in_chat(self, stage: Stage, contexts: list[str]) -> Iterator[Example]:
        requests = [f"{each}Write one question that this text answers." for each in contexts]
        asked = written(stage, requests, QUESTION_TOKENS, self.temperature, ["?"], 0.45, "assistant")
        pairs = [(context, each) for context, each in zip(contexts, asked, strict=False) if each.endswith("?")]
        answers = written(stage, list(map("".join, pairs)), CHAT_ANSWER_TOKENS, share=0.9, role="assistant")
        note_shortfall(stage, "questions", len(asked) - len(pairs) + len(answers), len(contexts))
        for (context, question), answer in zip(pairs, answers, strict=False):
            yield Example(question, answer, target="base", context=context)
