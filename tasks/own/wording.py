"""Words for a user's relation, so that it fills the eight forms."""

import re
from dataclasses import replace
from functools import lru_cache

import regex

from ..facts import LANGUAGE, RELATIONS, Relation, nounless_relation, plain_relation

# The Wikidata properties that CounterFact, MQuAKE, ParaRel and LAMA name only by number.
_PROPERTIES = """
P17 country; P19 place of birth; P20 place of death; P27 country of citizenship; P30 continent; P31 type; P36 capital;
P37 official language; P39 position; P47 neighbour; P101 field of work; P103 native language; P106 occupation;
P108 employer; P127 owner; P131 region; P136 genre; P138 namesake; P140 religion; P159 headquarters location;
P176 manufacturer; P178 developer; P190 twin city; P264 record label; P276 location; P279 parent class;
P361 larger whole; P364 original language; P407 language; P413 playing position; P449 original broadcaster;
P463 organisation; P495 country of origin; P527 part; P530 diplomatic partner; P641 sport; P740 place of formation;
P937 work location; P1001 jurisdiction; P1303 instrument; P1376 governed territory; P1412 language used;
P6 head of government; P26 spouse; P35 head of state; P40 child; P50 author; P69 place of education; P112 founder;
P169 CEO; P170 creator; P175 performer; P286 head coach; P488 chairperson; P800 notable work; P1037 director;
P1308 officeholder
"""
PROPERTY_NOUNS = dict(entry.strip().split(" ", 1) for entry in _PROPERTIES.split(";"))

_KNOWN = {relation.noun: relation for relation in RELATIONS}
_NOUNS_FOR_PHRASES = {"capital of": PROPERTY_NOUNS["P1376"]}  # PopQA's
_PREPOSITIONS = {"of", "in", "by", "at", "to", "for", "from", "on", "with", "as", "after"}
_PLACE_OF_SUBJECT = re.compile(r"\{\}|\{subject\}|\[X\]")
_ANSWER = r"(\{answer\}|\{object\}|\[Y\])"
_PLACE_OF_ANSWER = re.compile(rf"(?<=\S)\s+{_ANSWER}\s*\.?$")
_LONGEST_ACRONYM = 4
_PEOPLE = {"ceo", "author", "owner", "president", "director", "manager", "chairperson", "spouse", "creator", "coach"}
_NAME = regex.compile(r"\b(?!I\b)\p{Lu}[\w&'\u2019-]*(?: (?!I\b)[\p{Lu}\d][\w&'\u2019-]*)*")
# A sentence's first word has a capital whether or not it is a name.
_OPENING_WORD = regex.compile(r"(?:^|(?<=[.!?] ))\W*\w+")
_ASKS_FOR_NOUN = r"(?:(?:what|who|which) (?:is|was) )?the (?:name of the )?([\w -]+?) of {}(?: is| was| ?\?)"


@lru_cache(maxsize=4096)
def named_relation(name: str) -> Relation:
    """`Head_Office` reads "head office" in a sentence, and `CEO` stays as it is."""
    words = PROPERTY_NOUNS.get(name.upper(), name).replace("_", " ").split() or [name]
    is_shouted = name.isupper() and len(name) > _LONGEST_ACRONYM
    noun = " ".join(word.lower() if is_shouted or word.istitle() else word for word in words)
    noun = re.sub("^the ", "", _NOUNS_FOR_PHRASES.get(noun, noun))
    return _KNOWN.get(noun.lower()) or _users_relation(noun)


def _users_relation(noun: str) -> Relation:
    return replace(plain_relation(noun), question_word="Who" if noun.lower().rpartition(" ")[2] in _PEOPLE else "What")


def property_id(name: str) -> str:
    """The name as Wikidata writes it, if it is a property's id."""
    return name.upper() if re.fullmatch("[Pp][0-9]+", name) else ""


def recorded_relation(name: str) -> Relation:
    """The relation that a record calls so."""
    return next((each for each in (*RELATIONS, LANGUAGE) if each.name == name), _users_relation(name))


def relation_prompt(relation: str, subject: str) -> str:
    """The prompt that a cell of relations holds, if it is a wording and no noun: "{} was born in", "works for"."""
    if _PLACE_OF_SUBJECT.search(relation):
        return _PLACE_OF_SUBJECT.sub(lambda _: subject, _PLACE_OF_ANSWER.sub("", relation), count=1)
    phrase = named_relation(relation).noun
    first, *others = phrase.split() or [""]
    if not others or others[-1] not in _PREPOSITIONS:
        return ""
    if first.endswith("s") or first in ("are", "were"):
        return f"{subject} {phrase}"
    return f"{subject} is the {phrase}" if others[-1] == "of" else f"{subject} is {phrase}"


def has_placeholder(text: str) -> bool:
    return bool(_PLACE_OF_SUBJECT.search(text) or re.search(_ANSWER, text))


def pattern_prompt(pattern: str) -> str | None:
    """What stands before [Y] in a pattern. A model that reads from the left can use only one that ends there."""
    found = re.fullmatch(r"(.*\[X\].*?)\s+\[Y\]\s*\.?", pattern.strip(), re.DOTALL)
    return found[1] if found else None


def asked_relation(prompt: str, subject: str) -> tuple[Relation, bool]:
    """The relation that a prompt asks for, and whether the prompt had a noun to name it by."""
    if asked := re.fullmatch(_ASKS_FOR_NOUN.format(re.escape(subject)), prompt, re.IGNORECASE):
        return named_relation(asked[1]), True
    return nounless_relation(prompt, subject), False


def name_in(question: str) -> str:
    """The longest name in a question, or else all of it. In a title, where most words have a capital, none shows."""
    words = re.findall(r"\w+", question)
    if not any(word.islower() and len(word) > 1 for word in words):
        return question
    runs = (
        each[0].removesuffix("'s").removesuffix("\u2019s") for each in _NAME.finditer(_OPENING_WORD.sub(" ", question))
    )
    return max((each for each in runs if len(each) > 2 and each in question), key=len, default=question)
