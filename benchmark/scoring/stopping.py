"""Where a reply stops. The rule is apart from the judge's, since a change here changes the replies and a run's id."""

import re
from collections.abc import Iterable

from factbench.support.hashing import digest

REPLY_TOKENS = 12  # at most, unless an answer needs more
LEAD_IN_TOKENS = 7  # beside the longest answer, for words such as "the city of" before it and a boundary after it
CHAT_REPLY_TOKENS = 32
CHAT_LEAD_IN_TOKENS = 20  # a chat model may first repeat the question
QUOTING_TOKENS = 64  # where a model may answer with a document's whole sentence

_PARTIAL_CHARACTER = "\ufffd"  # decoding shows this for a character whose last bytes are still to come
# Not the full stop of "St.", "J.", "Mrs.", "3.5" or a leading "1.".
_SENTENCE_END = re.compile(r"\n|(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)(?<!^\d)\.(?!\w)")

DECODING = f"greedy, {digest([REPLY_TOKENS, LEAD_IN_TOKENS, CHAT_REPLY_TOKENS, _SENTENCE_END.pattern])}"
CHAT_DECODING = f"two sentences, {CHAT_LEAD_IN_TOKENS}, {QUOTING_TOKENS}"


def is_past_a_sentence(reply: str, shortest: int = 0) -> bool:
    """Whether a sentence ends after the first `shortest` characters. Only what follows a full stop shows that."""
    reply = reply.lstrip().rstrip(_PARTIAL_CHARACTER)
    end = _SENTENCE_END.search(reply, shortest)
    return end is not None and (end[0] == "\n" or end.end() < len(reply))


def is_past_two_sentences(reply: str, shortest: int = 0) -> bool:
    """The same for a chat model. A blank line after a sentence ends no further one."""
    first = _SENTENCE_END.search(reply := reply.lstrip(), shortest)
    return first is not None and is_past_a_sentence(reply[first.end() :])


def shortest_reply(names: Iterable[str]) -> int:
    """How many characters a reply needs to hold any of these names that has the end of a sentence in it."""
    return max((len(name) for name in names if _SENTENCE_END.search(name)), default=0)
