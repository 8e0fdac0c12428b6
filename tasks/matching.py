"""When a reply counts as the answer."""

import re

# Decoding shows this for a character whose last bytes are still to come.
_PARTIAL_CHARACTER = "\ufffd"


def is_exact(reply: str, answer: str) -> bool:
    """The stripped reply starts with the answer, and a word boundary follows."""
    reply = reply.lstrip()
    return reply.startswith(answer) and not reply[len(answer) : len(answer) + 1].isalnum()


def is_settled(reply: str, answer: str, readable: bool = True) -> bool:
    """More tokens cannot change `is_exact` and, if `readable`, the reply holds a whole word for people to read."""
    reply = reply.lstrip()
    if reply.endswith(_PARTIAL_CHARACTER) or answer.startswith(reply):
        return False
    return not readable or is_exact(reply, answer) or re.search(r"\w\W", reply) is not None
