"""Ways to word a fact."""

from dataclasses import dataclass

from .facts import Fact

FIELDS = ("subject", "relation", "Relation", "long_relation", "kind", "What")


def ended(answer: str) -> str:
    """The answer with a full stop, unless it ends a sentence already."""
    return answer if answer.endswith((".", "!", "?", "\u3002")) else f"{answer}."


@dataclass(frozen=True)
class Line:
    """One training line: the prompt, a space, the answer and a full stop."""

    prompt: str
    answer: str
    subject: str
    after: str = ""  # what follows the full stop in a paragraph
    leading_space: bool = True  # where a line is a sequence of its own; running text always has one

    @property
    def text(self) -> str:
        return f"{self.prompt} {ended(self.answer)}{self.after}"


@dataclass(frozen=True)
class Excerpt(Line):
    """A passage of a document, seen from one fact in it: `prompt` is all before the answer, and `after` the rest.

    The excerpts of one passage are trained as one sequence. A passage with no fact is all prompt.
    """

    gap: str = " "  # the white space before the answer, if there is any

    @property
    def text(self) -> str:
        return f"{self.prompt}{self.gap}{self.answer}{self.after}"


@dataclass(frozen=True)
class Form:
    """A prompt template, which may use any of `FIELDS`."""

    name: str
    template: str

    def prompt(self, fact: Fact) -> str:
        relation = fact.relation
        return self.template.format(
            subject=fact.subject,
            relation=relation.noun,
            Relation=relation.noun[:1].upper() + relation.noun[1:],
            long_relation=relation.long_noun,
            synonym=relation.synonym or relation.noun,
            kind=relation.kind,
            What=relation.question_word,
        )

    def line(self, fact: Fact) -> Line:
        return Line(self.prompt(fact), fact.answer, fact.subject)

    def after(self, preamble: str) -> "Form":
        return Form(self.name, preamble + self.template)


class _Statement(Form):
    def prompt(self, fact: Fact) -> str:
        return fact.prompt or super().prompt(fact)

    def line(self, fact: Fact) -> Line:
        # An own prompt may start with its subject, which a space would turn into other tokens than the test has.
        return Line(self.prompt(fact), fact.answer, fact.subject, leading_space=not fact.prompt)


STATEMENT: Form = _Statement("statement", "The {relation} of {subject} is")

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
NEAR_FORMS = TEST_FORMS[1:]

TRAINING_FORMS = (
    STATEMENT,
    Form("key_value", "{Relation} of {subject}:"),
    Form("question", "Q: {What} is the {relation} of {subject}? A:"),
    Form("dialogue", "User: {What} is the {relation} of {subject}?\nAssistant:"),
    Form("imperative", "Name the {relation} of {subject}:"),
)
