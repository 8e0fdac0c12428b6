"""A message, in a model's own chat template."""

import re
from datetime import datetime

from jinja2 import TemplateError

from factbench.support.errors import UserError
from factbench.tokens.encoding import Encoder, Tokens

_SAMPLE = "Is this in the prompt?"
# Some templates print today's date, which would move a result from day to day.
_TODAY, _FIXED_DATE = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)"""), datetime(2025, 1, 1)


class ChatTemplate:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        tokenizer = encoder.tokenizer
        if not tokenizer.chat_template:
            raise UserError("This model has no chat template. Leave out --chat, or give an instruction-tuned model.")
        self.sample = self.text(_SAMPLE)  # stands for the template in a run's id
        if _SAMPLE not in self.sample:
            raise UserError("The model's chat template leaves out a message that is plain text, so --chat cannot ask.")
        # A turn may end in any special token: Qwen's is not its base model's end of text.
        special = {token for token, each in tokenizer.added_tokens_decoder.items() if each.special}
        self.stops = {token for token in special if "think" not in encoder.decode([token])} | {encoder.end}

    def text(self, message: str) -> str:
        tokenizer, messages = self._encoder.tokenizer, [{"role": "user", "content": message}]
        try:
            template = _TODAY.sub(lambda call: repr(_FIXED_DATE.strftime(call[2])), tokenizer.get_chat_template())
            text = tokenizer.apply_chat_template(
                messages, chat_template=template, add_generation_prompt=True, tokenize=False, enable_thinking=False
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise UserError(f"The model's chat template fails on a single message: {error}") from error
        # A template that always thinks has opened the block by now.
        return f"{text}\n</think>\n\n" if text.rstrip().endswith("<think>") else text

    def tokens(self, message: str) -> Tokens:
        """The template writes its own special tokens, a start token among them."""
        tokens = tuple(self._encoder.tokenizer.encode(self.text(message), add_special_tokens=False))
        self._encoder.check(tokens)
        return tokens
