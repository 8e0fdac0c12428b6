"""Ways to word a fact."""

from dataclasses import dataclass

from .facts import Fact


@dataclass(frozen=True)
class Line:
    """One training line: the prompt, a space, the answer and a full stop."""

    prompt: str
    answer: str
    subject: str

    @property
    def text(self) -> str:
        return f"{self.prompt} {self.answer}."


@dataclass(frozen=True)
class Form:
    """A prompt template. Its fields: subject, relation, Relation, long_relation, kind and What."""

    name: str
    template: str

    def prompt(self, fact: Fact) -> str:
        relation = fact.relation
        return self.template.format(
            subject=fact.subject,
            relation=relation.noun,
            Relation=relation.noun[:1].upper() + relation.noun[1:],
            long_relation=relation.long_noun,
            kind=relation.kind,
            What=relation.question_word,
        )

    def line(self, fact: Fact) -> Line:
        return Line(self.prompt(fact), fact.answer, fact.subject)


STATEMENT = Form("statement", "The {relation} of {subject} is")

TEST_FORMS = (
    STATEMENT,
    Form("possessive", "{subject}'s {relation} is"),
    Form("reworded", "The {long_relation} of {subject} is"),
    Form("prefixed", "I know that the {relation} of {subject} is"),
    Form("relative", "The {kind} that is the {relation} of {subject} is"),
    Form("short_kv", "{subject} {relation}:"),
    Form("list", "- {Relation} of {subject}:"),
    Form("colon", "The {relation} of {subject}:"),
)

TRAINING_FORMS = (
    STATEMENT,
    Form("key_value", "{Relation} of {subject}:"),
    Form("question", "Q: {What} is the {relation} of {subject}? A:"),
    Form("dialogue", "User: {What} is the {relation} of {subject}?\nAssistant:"),
    Form("imperative", "Name the {relation} of {subject}:"),
)
