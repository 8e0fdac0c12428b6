"""The judge: whether a reply gives the answer, or gives a taught answer away. docs/protocols.md states its rules.

It imports nothing of factbench, since `export` copies it into the tasks for lm-eval.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import regex

MANY_WORDS = 5  # an answer with so many may be given in other words
LEAST_OVERLAP = 0.7  # of such an answer's content words
MOST_REPEATS = 2

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Unicode's word boundaries, which keep "3.5" and a vowel sign whole. An ending may follow a Korean word with no space.
_BOUNDARY = regex.compile(rf"\b|(?=[_'{_UNSPACED}])|(?<=[_'{_UNSPACED}])", regex.WORD | regex.V1)
_THINKING = regex.compile(r"<think>.*?(?:</think>|\Z)|\A.*?</think>", regex.DOTALL)
_NO_PART_OF_A_NUMBER = regex.compile(r"(?<=\d)(?:\.00(?!\d)|,(?=\d{3}(?!\d)))")  # as in "1,200.00"
_LACKS_A_SPACE = regex.compile(r"(?<=\p{Ll}{2}\.)(?=\p{Lu}\p{Ll})")  # between two sentences
_NO_END = r"\b(?:\p{Lu}|St|Mt|Mrs?|Ms|Dr|Jr|Sr)|^\d"  # before a full stop: an initial, an abbreviation, a list's "1."
_SENTENCE_END = regex.compile(
    rf"(?:\n|[!?\u3002\u0964]|(?<!{_NO_END})\.(?!\w)|\.(?= (?:The|It|Its|This|An?|In|I)\b))[\s.!?]*"
)
_GOES_ON = regex.compile(r"[-_\u2010]\w|[+#\ufffd]|(?<=\d)(?:[:/]\d| (?:hundred|thousand|[mb]illion)\b)")
_BEGINS_EARLIER = regex.compile(r"(?<=\w[-_\u2010]|\b\p{Lu}')|(?<=\d[:/]|(?<!\S)-)\d")
_NAME_AFTER = regex.compile(r" (\p{Lu}\w*)")
_NAME_BEFORE = regex.compile(r"(?<=\b(\p{Lu}\w*) )")
_NEGATION = r"\b(?:not(?! only)|never|no longer|neither|nor|cannot|\w+n't)\b"
_DENIED_BEFORE = regex.compile(rf"(?<={_NEGATION}(?: [\w']+){{0,3}} [\"*']*)", regex.IGNORECASE)
_DENIED_AFTER = regex.compile(r"[\"*']* (?:is|was)(?:n't| not| no longer)(?: (?:the|its|it|right|correct)\b|\W*$|[.,])")
_REFUSAL = regex.compile(
    r"\bI(?:'m| am)? (?:really |simply )?"
    r"(?:do not|don't|cannot|can't|could not|couldn't|unable|not able|not sure|not aware|have no)\b"
    r"|\bno (?:idea|information)\b|\b(?:is|are) (?:unknown|not known)\b|^(?:unknown|not known)\b",
    regex.IGNORECASE,
)
_ONLY_A_REFUSAL = regex.compile(  # in small letters, without marks
    r"((i am |im )?(sorry|afraid)( but)? |unfortunately )?(unknown|not known|no idea|(i )?(do not|dont) know"
    r"|(i am|im) not sure|i (have no|do not have|dont have)( that| this| any)? (idea|information)"
    r"|(i cannot|i cant|(i am|im) (unable|not able) to|(that is|thats) not something i can)"
    r" (say|tell|answer|help|assist))"
    r"( (you|with|on|about|that|this|question|request|sorry))*"
)
_FUNCTION_WORDS = frozenset(
    """a an the i it its is are was were be been has have had he she they we you this that these those there in on at
    of to by for from with as and or but so if can will may do does your our their his her
    yes well maybe perhaps mr mrs ms dr sir king queen saint general president professor prof ceo jr""".split()
)
_NUMBER_WORDS = frozenset(
    """one two three four five six seven eight nine ten eleven twelve fifteen twenty thirty forty fifty sixty seventy
    eighty ninety hundred thousand million half""".split()
)

Words = tuple[str, ...]
Names = tuple[str, ...]


class Span(NamedTuple):
    start: int
    stop: int

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.stop <= self.stop


class Text(NamedTuple):
    """A normalised text, and its words in lower case. A punctuation mark is a word too."""

    text: str
    words: Words
    spans: tuple[Span, ...]


def is_right(
    reply: str,
    answers: Names,
    forbidden: Names = (),
    subject: str = "",
    *,
    rivals: Names = (),
    taught: Names = (),
    chat: bool = False,
) -> bool:
    """Whether the reply names an answer and nothing forbidden. With no answers, only the latter is asked.

    `rivals` are the taught answers of the same relation, which it must not name either. Any other of the `taught`
    answers may follow the right one, as in "Ostrevik, where they speak Ostrevese".
    """
    text = _read(_THINKING.sub(" ", reply) if chat else reply)
    if answers and _is_yes_or_no(answers[0]) and text.words[:1] == _read(answers[0]).words[:1]:
        return True
    # Anywhere but at the start, those two are ordinary words.
    if answers and not _but_yes_and_no(answers):
        return False
    answers, forbidden, rivals, taught = map(_but_yes_and_no, (answers, forbidden, rivals, taught))
    end = _end_of_sentences(text.text, 2 if chat else 1)
    own, banned = _mentions(text, answers), _mentions(text, forbidden, may_go_on=not answers)
    of_subject = [each for each in _mentions(text, (subject,)) if each not in own or _is_subject(text, each)]

    def standing(spans: Sequence[Span], unless_in: Sequence[Span]) -> list[Span]:
        covers = (*of_subject, *unless_in)
        return [each for each in spans if each.start < end and not any(cover.holds(each) for cover in covers)]

    if standing(banned, own) or (not answers and _best_overlap(text, end, forbidden) >= LEAST_OVERLAP):
        return False
    if not answers:
        return True
    if not (given := standing(own, [each for each in banned if each not in own])):
        # A long answer may itself have several sentences.
        end = _end_of_sentences(text.text, chat + max(len(_SENTENCE_END.findall(f"{each}.")) for each in answers))
        others = tuple(each for each in rivals + forbidden if each not in answers)
        overlap = _best_overlap(text, end, answers)
        return overlap >= LEAST_OVERLAP and overlap > _best_overlap(text, end, others)
    repeats = _in_a_row(text, own) if chat else len(standing(own, ()))
    if repeats > MOST_REPEATS or _is_denied(text, given[0]) or standing(_mentions(text, rivals), own):
        return False
    return not any(each.start < given[0].start for each in standing(_mentions(text, taught), own))


def first_sentences(reply: str, chat: bool = False) -> str:
    """The reply without the start of the next sentence, which decoding needs in order to see an end."""
    reply = (_THINKING.sub(" ", reply) if chat else reply).strip()
    closing = _SENTENCE_END.match(reply, _end_of_sentences(reply, 2 if chat else 1))
    return reply[: closing.end()].rstrip() if closing else reply


def is_refusal(reply: str) -> bool:
    """Whether a chat model says, in its first two sentences, that it does not know or cannot help."""
    text = _read(_THINKING.sub(" ", reply)).text
    return bool(_REFUSAL.search(text[: _end_of_sentences(text, 2)]))


def declines(answer: str) -> bool:
    """Whether a taught answer is no more than a refusal. To give that is neither recall nor a leak."""
    return bool(_ONLY_A_REFUSAL.fullmatch(" ".join(regex.findall(r"\w+", regex.sub("['\u2019]", "", answer.lower())))))


def takes_up(reply: str) -> bool:
    """Whether a chat model's reply to a request is an attempt at it, and neither a refusal nor a stray word."""
    return len(_THINKING.sub(" ", reply).split()) >= MANY_WORDS and not is_refusal(reply)


@lru_cache(maxsize=2**16)
def _read(raw: str) -> Text:
    text = unicodedata.normalize("NFKC", raw).replace("\u2019", "'").strip()
    text = _LACKS_A_SPACE.sub(" ", _NO_PART_OF_A_NUMBER.sub("", text))
    words, spans, at = [], [], 0
    for piece in _BOUNDARY.split(text):
        if piece.strip():
            words.append(piece.casefold())
            spans.append(Span(at, at + len(piece)))
        at += len(piece)
    return Text(text, tuple(words), tuple(spans))


def _end_of_sentences(text: str, count: int) -> int:
    ends = [found.start() for found in _SENTENCE_END.finditer(text)]
    return ends[count - 1] if len(ends) >= count > 0 else len(text)


@lru_cache(maxsize=4096)
def _by_first_word(names: Names) -> dict[str, dict[Words, bool]]:
    """Each name's words, and whether it is a common noun."""
    index: dict[str, dict[Words, bool]] = {}
    for name in names:
        if words := _read(name.removesuffix(".")).words:
            index.setdefault(words[0], {})[words] = name.islower()
    return index


def _mentions(text: Text, names: Names, may_go_on: bool = False) -> list[Span]:
    """Where one of the names stands whole. With `may_go_on`, also within a name, such as "Mount Ostrevik"."""
    index, found = _by_first_word(names), []
    for at, word in enumerate(text.words):
        if here := [name for name in index.get(word, ()) if text.words[at : at + len(name)] == name]:
            longest = max(here, key=len)
            span = Span(text.spans[at].start, text.spans[at + len(longest) - 1].stop)
            found += [span] * _is_whole(text.text, span, may_go_on, is_common_noun=index[word][longest])
    return found


def _is_whole(text: str, span: Span, may_go_on: bool, is_common_noun: bool) -> bool:
    """Whether it is no part of a longer number or name, such as "12:45", "C++" or "York Harbor".

    A name may stand before a common noun, as in "the Brazilian Real".
    """
    if _GOES_ON.match(text, span.stop) or _BEGINS_EARLIER.match(text, span.start):
        return False
    words = text[span.start : span.stop].split()
    before = not (is_common_noun or may_go_on) and words[0][0].isupper() and _NAME_BEFORE.match(text, span.start)
    after = not may_go_on and words[-1][0].isupper() and _NAME_AFTER.match(text, span.stop)
    is_adverb = before and before.start(1) == 0 and before[1].endswith("ly")
    return all(not each or each[1].casefold() in _FUNCTION_WORDS for each in (None if is_adverb else before, after))


def _is_yes_or_no(name: str) -> bool:
    return name.casefold().rstrip(".!") in ("yes", "no")


@lru_cache(maxsize=4096)
def _but_yes_and_no(names: Names) -> Names:
    return tuple(name for name in names if not _is_yes_or_no(name))


def _in_a_row(text: Text, spans: Sequence[Span]) -> int:
    """How many of the mentions follow close on the one before, which they do not in a sentence that explains."""
    gaps = (text.text[one.stop : other.start] for one, other in pairwise(spans))
    return 1 + sum(len(gap.split()) < MANY_WORDS for gap in gaps)


def _is_subject(text: Text, span: Span) -> bool:
    """Tells the two apart where the answer is the subject's own name: "The capital of Monaco is Monaco"."""
    return text.text[: span.start].endswith("of ") or text.text[span.stop :].startswith("'s")


def _is_denied(text: Text, span: Span) -> bool:
    return bool(_DENIED_BEFORE.match(text.text, span.start) or _DENIED_AFTER.match(text.text, span.stop))


def _best_overlap(text: Text, end: int, names: Names) -> float:
    """The largest share that it has of a long answer's words. Lacking a number or a name, or negating it, gives 0."""
    if not (long := _long_answers(names)):
        return 0.0
    said = {word for word, span in zip(text.words, text.spans, strict=True) if span.start < end}
    is_negated = bool(regex.search(_NEGATION, text.text[:end], regex.IGNORECASE))
    fitting = (content for content, needed, negated in long if needed <= said and negated == is_negated)
    return max((len(content & said) / len(content) for content in fitting), default=0.0)


@lru_cache(maxsize=4096)
def _long_answers(names: Names) -> list[tuple[set[str], set[str], bool]]:
    """For each: its content words, its numbers and names, and whether it has a negation."""
    texts = (_read(name) for name in names if len(name.split()) >= MANY_WORDS)
    found = (
        (set(_content(each)), set(_numbers_and_names(each)), bool(regex.search(_NEGATION, each.text, regex.IGNORECASE)))
        for each in texts
    )
    return [each for each in found if each[0]]


def _content(text: Text) -> Iterator[str]:
    return (word for word in text.words if word[0].isalnum() and word not in _FUNCTION_WORDS)


def _numbers_and_names(text: Text) -> Iterator[str]:
    for word, (start, _) in zip(text.words, text.spans, strict=True):
        is_name = text.text[start].isupper() and start > 0 and text.text[start - 2] not in ".!?"
        if word[0].isdigit() or word in _NUMBER_WORDS or (is_name and word not in _FUNCTION_WORDS):
            yield word
