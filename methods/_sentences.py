"""The sentences of a passage."""

import re
from collections.abc import Iterator

_END = re.compile(
    r"(?<=[\w)\"'\u201d]{2}[.!?])(?<!\b[DMS][rst]\.) +(?![a-z])|\n+|; |, and (?=(?:its?|the|they|he|she) )"
)


def titled_sentences(passage: str, heading: str) -> Iterator[tuple[str, str]]:
    """Each with the last part of the heading. A clause that could stand alone counts as one."""
    title, text = heading.rpartition(": ")[2], passage.removeprefix(f"{heading}\n")
    if title.islower() and (spelt := re.search(re.escape(title), text, re.IGNORECASE)):  # it is a file's name
        title = spelt[0]
    for sentence in _END.split(text):
        if len(sentence.split()) > 2:
            yield title, sentence[0].upper() + sentence[1:].strip() + "." * sentence[-1].isalnum()
