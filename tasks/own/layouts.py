"""The columns of a plain table and of each published set, and how a row of each becomes a fact.

set                  subject    answer                       own prompt           paraphrases
CounterFact, MQuAKE  subject    target_new.str               prompt               paraphrase_prompts
zsRE                 subject    answers[0], or else alt      src                  rephrase
KnowEdit             subject    target_new                   prompt               rephrase_prompt or rephrase
ParaRel, LAMA        sub_label  obj_label, with obj_aliases  pattern or template  further patterns
PopQA                subj       obj                          question

`target_true` and KnowEdit's `ground_truth` are the old answer. A row of LAMA with no relation needs a sentence that
names its subject and ends in [MASK]. In ParaRel a subject's further answers become aliases. In the other sets a
contradicting row is skipped, with a note.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..facts import Fact, nounless_relation
from .cells import Cells
from .grid import FileRow
from .wording import (
    PROPERTY_NOUNS,
    asked_relation,
    has_placeholder,
    name_in,
    named_relation,
    pattern_prompt,
    property_id,
    relation_prompt,
)


@dataclass(frozen=True)
class ParsedFact:
    fact: Fact
    paraphrases: tuple[str, ...] = ()
    has_noun: bool = True
    property_id: str = ""  # where the file names the relation by one
    context: str = ""  # the document that a question is about, if its row has one


@dataclass(frozen=True)
class Layout:
    name: str
    columns: tuple[str, ...]  # all are needed; a bar stands between names that mean the same
    read: Callable[[Cells], ParsedFact]
    note: str = ""
    # A user can mend a table. A published set has its conflicts, and in ParaRel all the answers are true.
    second_answer: Literal["refused", "skipped", "alias"] = "skipped"
    split: Callable[[Cells], list[Cells]] = lambda cells: [cells]  # a row into its facts

    @property
    def is_table(self) -> bool:
        return self.second_answer == "refused"

    def missing(self, names: Iterable[str]) -> list[str]:
        present = set(names)
        return [column.partition("|")[0] for column in self.columns if present.isdisjoint(column.split("|"))]


def _parsed(subject: str, name: str, answers: Sequence[str], prompts: Sequence[str]) -> ParsedFact:
    """The first prompt is the fact's own. It words the relation where that has no name, or only an unknown id."""
    prompt, number = "".join(prompts[:1]), property_id(name)
    is_named = number in PROPERTY_NOUNS if number else bool(name)
    relation, has_noun = asked_relation(prompt, subject) if prompt and not is_named else (named_relation(name), True)
    answer, *aliases = answers
    return ParsedFact(Fact(subject, relation, answer, tuple(aliases), prompt), tuple(prompts[1:]), has_noun, number)


def _table(cells: Cells) -> ParsedFact:
    aliases = cells.texts("aliases", "alias", separators="|;\n")
    name, subject = cells.text("relation", "relations"), cells.text("subject", "subjects")
    answer, prompt = cells.text("answer", "object", "answers", "objects"), relation_prompt(name, subject)
    if has_placeholder((prompt or name).replace(subject, "")):
        raise cells.error("relation is a wording, so it must have {} once, for the subject, and end before the answer")
    return _parsed(subject, "" if prompt else name, [answer, *aliases], [prompt])


def _rewrites(cells: Cells) -> list[Cells]:
    """A case of MQuAKE lists several, each laid out as in CounterFact."""
    if not (rewrites := cells.objects("requested_rewrite")):
        raise cells.error("requested_rewrite is empty. Fill it in, or delete the row")
    named = ({f"requested_rewrite.{name}": cell for name, cell in each.row.cells.items()} for each in rewrites)
    return [replace(cells, row=FileRow(cells.row.place, each)) for each in named]


def _counterfact(cells: Cells) -> ParsedFact:
    subject, prompt, relation, answer = (
        cells.text(f"requested_rewrite.{field}") for field in ("subject", "prompt", "relation_id", "target_new.str")
    )
    return _parsed(subject, relation, [answer], [prompt.replace("{}", subject), *cells.prompts("paraphrase_prompts")])


def _zsre(cells: Cells) -> ParsedFact:
    answers = cells.texts("answers") if "answers" in cells.row.cells else [cells.text("alt")]
    if not answers:
        raise cells.error("answers is empty. Fill it in, or delete the row")
    return _asked(cells, cells.text("src"), answers)


def _knowedit(cells: Cells) -> ParsedFact:
    return _asked(cells, cells.text("prompt"), [cells.text("target_new.str", "target_new")])


def _asked(cells: Cells, prompt: str, answers: list[str]) -> ParsedFact:
    subject = cells.text("subject")
    prompts = [prompt.replace("{}", subject), *cells.prompts("rephrase_prompt", "rephrase")]
    return _parsed(subject, cells.first("relation", "relation_id"), answers, prompts)


def _pararel(cells: Cells) -> ParsedFact:
    subject, answers = cells.text("sub_label"), [cells.text("obj_label"), *cells.texts("obj_aliases")]
    prompts = [each.replace("[X]", subject) for each in map(pattern_prompt, cells.texts("pattern", "template")) if each]
    name = cells.first("relation", "predicate_id") or cells.first("pred").rpartition("/")[2]
    stem = cells.file.stem.removesuffix("_test")
    if not (name or prompts or property_id(stem)) and (sentence := cells.first("masked_sentences", "masked_sentence")):
        return _parsed(subject, "", answers, [_before_mask(cells, subject, sentence)])
    return _parsed(subject, name or stem, answers, prompts)


def _before_mask(cells: Cells, subject: str, sentence: str) -> str:
    """In a row of LAMA that names no relation, only the sentence says what is asked."""
    found = re.fullmatch(r"(.*?)\s*\[MASK\]\s*\.?", sentence, re.DOTALL)
    if not found or subject not in found[1]:
        raise cells.error(
            f"there is no relation, and the sentence does not both name the sub_label {subject!r} and end in [MASK].\n"
            "Put the sentence's own subject in sub_label, and add a field named relation"
        )
    return found[1]


def _popqa(cells: Cells) -> ParsedFact:
    aliases, question = tuple(cells.texts("possible_answers")), "".join(cells.texts("question")[:1])
    return ParsedFact(
        Fact(cells.text("subj"), named_relation(cells.text("prop")), cells.text("obj"), aliases, question)
    )


def _question(cells: Cells) -> ParsedFact:
    question = cells.prose(*_QUESTION.split("|"))
    # The first is how the hub holds SQuAD.
    listed = cells.texts("answers.text", *["answers"] * isinstance(cells.row.cells.get("answers"), list))
    answers = listed or [cells.prose(*_ANSWER.split("|"))]
    answer, *aliases = dict.fromkeys([*answers, *cells.texts("aliases", "alias", separators="|;\n")])
    subject = given if (given := cells.first("subject")) and given in question else name_in(question)
    # "Who is the CEO of X?" is the same question as a table's row. "Who was" is not.
    relation = nounless_relation(question, subject) if " was " in question else asked_relation(question, subject)[0]
    listed = _listed_questions(cells, "taught_wordings", "taught_wording")
    wordings = (each for each in listed if any(map(str.isalnum, each)) and each.casefold() not in ("n/a", "none"))
    fact = Fact(subject, relation, answer, tuple(aliases), question, is_question=True).with_wordings(wordings)
    paraphrases = _listed_questions(cells, "paraphrases", "paraphrase")
    return ParsedFact(fact, tuple(paraphrases), context=cells.document("context"))


def _listed_questions(cells: Cells, *columns: str) -> list[str]:
    """A semicolon or a comma may stand within a question, and so parts two only after a question mark."""
    listed = cells.texts(*columns, separators="|\n")
    return list(dict.fromkeys(part for each in listed for part in re.split(r"(?<=\?) *[;,] *", each) if part))


_QUESTION = "question|questions|q|faq_question|query|prompt|instruction|input"
_ANSWER = "answer|answers|a|faq_answer|response|reply|completion|output"
QUESTIONS = Layout("questions and answers", (_QUESTION, _ANSWER), _question, second_answer="refused")
TABLE = Layout("a table", ("subject", "relation", "answer|object"), _table, second_answer="refused")
_PLURAL_TABLE = replace(TABLE, columns=("subject|subjects", "relation|relations", "answer|answers|object|objects"))
USED_COLUMNS = set("|".join(_PLURAL_TABLE.columns + QUESTIONS.columns).split("|")) | set(
    """
    aliases alias requested_rewrite paraphrase_prompts src alt prompt target_new relation_id rephrase_prompt rephrase
    sub_label obj_label obj_aliases predicate_id pred pattern template masked_sentences masked_sentence subj prop obj
    possible_answers paraphrases paraphrase taught_wordings taught_wording
    """.split()
)
LAYOUTS = (
    TABLE,
    Layout("CounterFact", ("requested_rewrite.subject",), _counterfact, "The answer is target_new."),
    Layout("MQuAKE", ("requested_rewrite",), _counterfact, "The answers are target_new.", split=_rewrites),
    Layout("KnowEdit", ("subject", "prompt", "target_new"), _knowedit, "The answer is target_new."),
    Layout(
        "zsRE",
        ("subject", "src", "answers"),
        _zsre,
        "The answer is answers[0], as in MEMIT. To teach alt, as EasyEdit does, remove the field answers.",
    ),
    Layout("zsRE", ("subject", "src", "alt"), _zsre, "The answer is alt, as in EasyEdit."),
    Layout("ParaRel", ("sub_label", "obj_label"), _pararel, second_answer="alias"),
    Layout("PopQA", ("subj", "prop", "obj"), _popqa),
    _PLURAL_TABLE,
    QUESTIONS,
)


def find_layout(names: Iterable[str]) -> Layout | None:
    present = list(names)
    return next((layout for layout in LAYOUTS if not layout.missing(present)), None)
