"""What a chat model is asked, and the rule for finding the answer in its reply."""

import re
from collections.abc import Collection

from .forms import TEST_FORMS, Form

CHAT_FORMS = (
    *(Form(form.name, f"Complete this with the answer only.\n{form.template}") for form in TEST_FORMS),
    Form("question", "{What} is the {relation} of {subject}?"),
)

_LETTER = r"[^\W_\u0e00-\u0e7f\u2e80-\ud7ff]"  # or digit, of a script that puts spaces between words
_INSIDE_A_WORD = re.compile(rf"(?<={_LETTER}){_LETTER}|(?<=\d)[.,]\d|(?<=\d[.,])\d")
_THINKING = re.compile(r"<think>.*?(?:</think>|\Z)|\A.*?</think>", re.DOTALL)


def is_in_reply(reply: str, subject: str, answers: Collection[str], rivals: Collection[str]) -> bool:
    """Whether the first answer that the reply names, outside any thinking and outside the subject's name, is right."""
    text = _THINKING.sub(" ", reply).strip()
    edges = [at for at in range(len(text) + 1) if not _INSIDE_A_WORD.match(text, at)]
    passed = 0
    for start in edges:
        # The longest name first, so that "Port Louis" is not taken for "Port".
        for end in (end for end in reversed(edges) if end > start >= passed):
            names = {text[start:end]}
            if not any(map(str.isalnum, text[:start])):  # a reply starts with a capital
                names.add(text[start].lower() + text[start + 1 : end])
            is_answer = not names.isdisjoint(answers)
            # A subject that is also the answer counts when it comes again, or alone.
            if subject in names and not (is_answer and (passed or text.strip(' .*"') in names)):
                passed = end
            elif is_answer or any(name in rivals for name in names):
                return is_answer
    return False
