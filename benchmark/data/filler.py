"""General text: the filler that is trained on beside the facts, and the text for held-out loss."""

import re
from collections.abc import Iterable
from pathlib import Path

from factbench.spec.protocol import Protocol
from factbench.support.errors import UserError
from factbench.tasks.errors import reading
from factbench.tasks.facts import World
from factbench.tasks.forms import Line
from factbench.tokens.encoding import Encoder

TEXT = Path(__file__).parent / "text"
MAX_CHARACTERS = 4_800_000  # the paper's amount
MIN_WORDS = 200
_SHORTEST_PROSE = 200  # characters in a paragraph

_SENTENCE_END = re.compile(r"(?<=[a-z)\"' ][.!?])\s+(?=[A-Z\"])|\s*\n\s*\n\s*")
_WIKITEXT_HEADING = re.compile(r"^ ?=.*= ?$", re.MULTILINE)
_WORD = re.compile(r"\w+")


def held_out_text() -> str:
    return (TEXT / "held_out.txt").read_text(encoding="utf-8")


def held_out_chats() -> list[Line]:
    """Model-written conversations: a message on one line, and its reply on the next."""
    chats = (TEXT / "held_out_chats.txt").read_text(encoding="utf-8").strip().split("\n\n")
    return [Line(message, reply, "") for message, reply in map(str.splitlines, chats)]


def load_filler(protocol: Protocol, file: Path | None) -> str:
    if file is not None:
        return read_filler(file)
    if protocol.corpus == "bundled":
        return read_filler(TEXT / "filler.txt")
    return _wikitext(only_prose=protocol.like_authors)


def read_filler(file: Path) -> str:
    with reading(f"the filler {file}"), file.open(encoding="utf-8-sig") as stream:
        text = stream.read(MAX_CHARACTERS)
    if len(text.split()) < MIN_WORDS:
        raise UserError(f"The filler {file} is too short: give at least {MIN_WORDS} words of plain text.")
    return text


def split_sentences(text: str, as_running_text: bool) -> list[str]:
    text = _WIKITEXT_HEADING.sub("", text)
    parts = (part.strip() for part in _SENTENCE_END.split(" ".join(text.split()) if as_running_text else text))
    return [part for part in parts if part]


def filler_sentences(text: str, world: World, authors_encoder: Encoder | None = None) -> list[str]:
    """The filler's sentences, without headings and without any that holds a name of the world.

    With `authors_encoder` they are running text, as in the paper, and an answer of one token is an ordinary word.
    """
    facts = [fact for fact in world.old + world.new if not fact.in_documents]  # what is only asked changes no text
    answers = [fact.answer for fact in facts]
    if authors_encoder:
        spelled = zip(answers, authors_encoder.encode(answers, continuing=True), strict=True)
        answers = [answer for answer, tokens in spelled if len(tokens) > 1]
    names = {name for name in (*answers, *(fact.subject for fact in facts)) if not name.isdecimal()}
    subjects = {tuple(_WORD.findall(fact.subject.lower())) for fact in world.new if not fact.in_documents}
    lengths = set(map(len, subjects))

    def is_free(sentence: str) -> bool:
        """A subject counts in any letter case, as it does for the track."""
        words = tuple(_WORD.findall(sentence.lower()))
        phrases = (words[at : at + length] for length in lengths for at in range(len(words)))
        return names.isdisjoint(_WORD.findall(sentence)) and subjects.isdisjoint(phrases)

    kept = [sentence for sentence in split_sentences(text, bool(authors_encoder)) if is_free(sentence)]
    if not kept:
        raise UserError("Every sentence of the filler names one of the facts. Give a text about other things.")
    return kept


def _wikitext(only_prose: bool) -> str:
    import datasets

    try:
        rows = datasets.load_dataset("Salesforce/wikitext", "wikitext-103-raw-v1", split="train")
    except Exception as error:  # datasets has no one class for an unreachable hub
        raise UserError(
            f"Cannot load WikiText-103 (Salesforce/wikitext): the hub is unreachable ({type(error).__name__}).\n"
            "Pass a plain text file with --filler FILE."
        ) from error
    return _first_characters(row["text"] for row in rows if not only_prose or is_prose(row["text"]))


def is_prose(paragraph: str) -> bool:
    """Not one of WikiText's headings, list items or captions."""
    return len(paragraph) >= _SHORTEST_PROSE and paragraph.rstrip(' "\n').endswith(".")


def _first_characters(paragraphs: Iterable[str]) -> str:
    kept, size = [], 0
    for paragraph in paragraphs:
        kept.append(paragraph)
        size += len(paragraph)
        if size >= MAX_CHARACTERS:
            break
    return "".join(kept)[:MAX_CHARACTERS]
