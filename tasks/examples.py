"""Training text as a method writes it, with no word of tokens."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from .errors import UserError
from .facts import Fact
from .forms import Excerpt

Target = Literal["reply", "all", "base"]


@dataclass(frozen=True)
class Example:
    """A prompt and a reply. A space joins them, unless one has white space there."""

    prompt: str
    reply: str = ""  # with none, the target is all of the prompt
    weight: float = 1.0  # of each of its targets in the loss
    target: Target = "reply"  # or all tokens, or the base model's own distribution at each token of the reply
    context: str = ""  # what the base model alone reads first, with the target "base"
    frequency: float = 1.0  # how often it is trained, against a line of the stage
    fact: Fact | None = None  # what it asks about, for the parts that follow. With no answer, that is not taught.
    plain: bool = False  # in chat, it is trained as running text all the same

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) for text in (self.prompt, self.reply, self.context)):
            raise UserError(f"An Example's prompt, reply and context must be text: {self!r:.120}")
        if not self.prompt.strip():
            raise UserError("An Example needs a prompt. For plain text, give all of it as the prompt, and no reply.")
        if self.target not in get_args(Target):
            raise UserError(f"An Example's target is 'reply', 'all' or 'base', not {self.target!r}.")
        if self.context and self.target != "base":
            raise UserError("Only the base model reads an Example's context, so it needs target='base'.")
        if not all(isinstance(each, int | float) and 0 < each < math.inf for each in (self.weight, self.frequency)):
            raise UserError("An Example's weight and frequency must be numbers above 0.")
        if not isinstance(self.fact, Fact | None):
            raise UserError("An Example's fact must be a Fact, such as one of stage.new.")

    @property
    def line(self) -> "ExampleLine":
        prompt, reply = self.prompt.removeprefix(" ").rstrip(), self.reply.lstrip()
        gap = self.prompt[len(self.prompt.rstrip()) :] + self.reply.removesuffix(reply)
        gap = (gap or " ") if reply else ""
        subject = self.fact.subject if self.fact else ""
        return ExampleLine(prompt, reply, subject, leading_space=self.prompt[0] == " ", gap=gap, example=self)


@dataclass(frozen=True, kw_only=True)
class ExampleLine(Excerpt):
    """An example as the token-level hooks find it among a batch's lines."""

    example: Example

    @property
    def is_prose(self) -> bool:
        return self.example.plain or super().is_prose
