"""Where a name stands in a text as whole words."""

import re
from collections import defaultdict

_SPACED_LETTER = re.compile(r"[^\W_\u0e00-\u0e7f\u2e80-\ud7ff]")  # or digit, of a script that puts spaces between words
_WORD = re.compile(rf"{_SPACED_LETTER.pattern}+|\S")
_JOINS_DIGITS = re.compile(r"\d[-.,:/]\d")
_NUMBERED = re.compile(r"\w-\d")


class WordIndex:
    def __init__(self, text: str) -> None:
        self._text = text
        self._by_word: defaultdict[str, list[int]] = defaultdict(list)
        for word in _WORD.finditer(text):
            self._by_word[word[0].casefold()].append(word.start())
        self._found: dict[str, list[int]] = {}

    def starts(self, name: str) -> list[int]:
        """In any letter case, and in the order of the text."""
        if name not in self._found:
            words = [(self._by_word.get(word[0].casefold(), []), word.start()) for word in _WORD.finditer(name)]
            rarest, offset = min(words, key=lambda word: len(word[0]), default=([], 0))
            self._found[name] = [at - offset for at in rarest if self._stands_at(name, at - offset)]
        return self._found[name]

    def _stands_at(self, name: str, start: int) -> bool:
        """Not "200" in "1,200", "25" in a date, "York" in "Yorkshire" or "Room 1" in "Room 12"."""
        text, stop = self._text, start + len(name)
        return (
            start >= 0
            and text[start:stop].casefold() == name.casefold()
            and not (_runs_on(name[0], text[start - 1 : start]) or _runs_on(name[-1], text[stop : stop + 1]))
            and not (start > 1 and _JOINS_DIGITS.match(text, start - 2))
            and not (_JOINS_DIGITS.match(text, stop - 1) or _NUMBERED.match(text, stop - 1))
        )


def is_spaced_letter(character: str) -> bool:
    return bool(_SPACED_LETTER.match(character))


def _runs_on(edge: str, neighbour: str) -> bool:
    """A Chinese name may have a digit right beside it, and "C++" may not."""
    return is_spaced_letter(neighbour) and (is_spaced_letter(edge) or not edge.isalpha())
