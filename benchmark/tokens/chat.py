"""Messages and replies, in a model's own chat template."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime

from jinja2 import TemplateError

from factbench.support.errors import UserError
from factbench.support.hashing import digest
from factbench.tasks.forms import Line

from .batch import PlacedLine
from .encoding import Encoder, Tokens, TokenSequence, covering

_MESSAGE, _REPLY = "Is this in the prompt?", "This is the reply"
# Some templates print today's date, which would move a result from day to day.
_TODAY, _FIXED_DATE = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)"""), datetime(2025, 1, 1)


class ChatTemplate:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        tokenizer = encoder.tokenizer
        if not tokenizer.chat_template:
            raise UserError("This model has no chat template. Leave out --chat, or give an instruction-tuned model.")
        self._before, found, self._after = self._render(_MESSAGE).partition(_MESSAGE)
        if not found:
            raise UserError("The model's chat template leaves out a message that is plain text. Give --no-chat.")
        if self._after.rstrip().endswith("<think>"):  # a template that always thinks has opened the block by now
            self._after += "\n</think>\n\n"
        special = {token: each.content for token, each in tokenizer.added_tokens_decoder.items() if each.special}
        self._special = re.compile("|".join(map(re.escape, special.values())) or "(?!)")
        # A turn may end in any special token: Qwen's is not its base model's end of text.
        self.stops = {token for token, text in special.items() if "think" not in text} | {encoder.end}
        whole = self._render(_MESSAGE, _REPLY)
        lead, _, closing = whole.partition(_REPLY)
        self.end_of_turn = next((each for each in self._plain(closing) if each in self.stops), encoder.end)
        self._gap = " " * (lead.endswith(" ") and not self._after.endswith(" "))
        self.digest = digest([self._before, self._after, self._gap, self.end_of_turn])

    def text(self, message: str) -> str:
        self._refuse_marks(message)
        return self._before + message.strip() + self._after

    def _refuse_marks(self, message: str) -> None:
        if found := self._special.search(message):
            raise UserError(
                f"The model would read {found[0]} as a mark of its chat template, in {message!r:.80}. Remove it."
            )

    def tokens(self, message: str) -> Tokens:
        """The template writes its own special tokens, a start token among them."""
        return self._plain(self.text(message))

    def start_of_message(self, text: str) -> Tokens:
        return self._plain(self._before + text)

    def encode_lines(self, lines: Sequence[Line]) -> list[TokenSequence]:
        """Each line as a user's message and the reply to it, which alone is a target."""
        turns = {line: self._turn(line) for line in dict.fromkeys(lines)}
        return [turns[line] for line in lines]

    def _turn(self, line: Line) -> TokenSequence:
        text, message = self.text(line.prompt), line.prompt.strip()
        self._refuse_marks(line.reply)
        encoded = self._encoder.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        prompt, ends = tuple(encoded["input_ids"]), [end for _, end in encoded["offset_mapping"]]
        tokens = (
            prompt + self._plain(self._gap + line.reply) + (() if self.end_of_turn is None else (self.end_of_turn,))
        )
        self._encoder.check(tokens)
        start, at = len(self._before), message.rfind(line.subject) if line.subject else -1
        own, reply = covering(ends, start, start + len(message)), range(len(prompt), len(tokens))
        subject = covering(ends, start + at, start + at + len(line.subject)) if at >= 0 else range(0)
        placed = PlacedLine(line, 0, range(own.start, len(tokens)), subject, len(prompt) - 1, reply, own)
        return TokenSequence(tokens, (placed,), template=len(prompt) - len(own))

    def _plain(self, text: str) -> Tokens:
        tokens = tuple(self._encoder.tokenizer.encode(text, add_special_tokens=False, verbose=False))
        self._encoder.check(tokens)
        return tokens

    def _render(self, *turns: str) -> str:
        tokenizer = self._encoder.tokenizer
        messages = [{"role": role, "content": text} for role, text in zip(("user", "assistant"), turns, strict=False)]
        try:
            template = _TODAY.sub(lambda call: repr(_FIXED_DATE.strftime(call[2])), tokenizer.get_chat_template())
            return tokenizer.apply_chat_template(
                messages,
                chat_template=template,
                add_generation_prompt=len(turns) == 1,
                tokenize=False,
                enable_thinking=False,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise UserError(f"The model's chat template fails on a single message: {error}. Give --no-chat.") from error


def is_chat_model(encoder: Encoder, stops: Collection[int]) -> bool:
    """Whether it has a template and stops at that template's end of turn, which Qwen's base models do not."""
    return bool(encoder.tokenizer.chat_template) and ChatTemplate(encoder).end_of_turn in {*stops, encoder.end}
