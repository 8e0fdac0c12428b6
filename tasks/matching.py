"""When a reply counts as the answer, and where its first sentence ends."""

import re
from collections.abc import Sequence

# Decoding shows this for a character whose last bytes are still to come.
_PARTIAL_CHARACTER = "\ufffd"
_WORD_START = re.compile(r"(?<!\w)\S")
# Not the full stop of "St.", "J.", "Mrs.", "3.5" or a leading "1.".
_SENTENCE_END = re.compile(r"\n|(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)(?<!^\d)\.(?!\w)")


def is_exact(reply: str, answer: str) -> bool:
    """The stripped reply starts with the answer, and a word boundary follows."""
    reply = reply.lstrip()
    following = reply[len(answer) : len(answer) + 1]
    return reply.startswith(answer) and not following.isalnum() and following != _PARTIAL_CHARACTER


def is_right(reply: str, answers: Sequence[str], forbidden: Sequence[str] = ()) -> bool:
    """Whether the longest name that starts the reply is an answer: "Port Louis" is not taken for "Port"."""
    starts = filter(reply.lstrip().startswith, (*answers, *forbidden))
    named = max((name for name in starts if is_exact(reply, name)), key=len, default=None)
    return named in answers if answers else named is None


def is_in_first_sentence(reply: str, names: tuple[str, ...], subject: str = "") -> bool:
    """A name begins there, as in "the city of Vienna". One that is a word of the subject's does not count."""
    reply = reply.lstrip()
    sentence = _SENTENCE_END.split(reply, maxsplit=1)[0]
    tails = (reply[start.start() :] for start in _WORD_START.finditer(sentence))
    found = (name for tail in tails if tail.startswith(names) for name in names if is_exact(tail, name))
    return any(f" {name} " not in f" {subject} " for name in found)
