"""The paper's rule, `exact`, which reads only the start of a reply."""

from collections.abc import Sequence

# Decoding shows this for a character whose last bytes are still to come.
_PARTIAL_CHARACTER = "\ufffd"


def is_exact(reply: str, answer: str) -> bool:
    """The stripped reply starts with the answer, and a word boundary follows."""
    reply = reply.lstrip()
    following = reply[len(answer) : len(answer) + 1]
    return reply.startswith(answer) and not following.isalnum() and following != _PARTIAL_CHARACTER


def starts_right(reply: str, answers: Sequence[str], forbidden: Sequence[str] = ()) -> bool:
    """Whether the longest name that starts the reply is an answer: "Port Louis" is not taken for "Port"."""
    starts = filter(reply.lstrip().startswith, (*answers, *forbidden))
    named = max((name for name in starts if is_exact(reply, name)), key=len, default=None)
    return named in answers if answers else named is None
