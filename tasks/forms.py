"""Ways to word a fact."""

from dataclasses import dataclass, replace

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
    lead: str = ""  # in chat, the start of the sentence in which the reply gives the answer

    @property
    def is_prose(self) -> bool:
        """Whether it is running text, which no chat template frames as a message and a reply."""
        return bool(self.after) or not self.answer

    @property
    def reply(self) -> str:
        return self.lead + ended(self.answer)

    @property
    def text(self) -> str:
        return f"{self.prompt} {self.reply}{self.after}"


@dataclass(frozen=True)
class Excerpt(Line):
    """Text whose answer need not end a sentence. A passage as it is taught is all `prompt`, and has no answer."""

    gap: str = " "  # the white space before the answer, if there is any

    @property
    def reply(self) -> str:
        return self.answer

    @property
    def text(self) -> str:
        return f"{self.prompt}{self.gap}{self.answer}{self.after}"


@dataclass(frozen=True)
class Form:
    """A prompt template, which may use any of `FIELDS`."""

    name: str
    template: str
    message: str = ""  # the template for a chat model's user, if that differs

    def prompt(self, fact: Fact) -> str:
        if fact.is_passage:
            return fact.prompt
        relation = fact.relation
        return ((fact.in_chat and self.message) or self.template).format(
            subject=fact.subject,
            relation=relation.noun,
            Relation=relation.noun[:1].upper() + relation.noun[1:],
            long_relation=relation.long_noun,
            synonym=relation.synonym or relation.noun,
            kind=relation.kind,
            What=relation.question_word,
        )

    def line(self, fact: Fact) -> Line:
        if fact.is_passage:
            return Excerpt(fact.prompt, "", "", leading_space=False, gap="")
        is_sentence = fact.in_chat and not fact.is_question  # as a chat model answers of itself
        lead = f"{STATEMENT.prompt(replace(fact, prompt='', in_chat=False))} " if is_sentence else ""
        return Line(self.prompt(fact), fact.answer, fact.subject, lead=lead)

    def after(self, preamble: str, name: str = "") -> "Form":
        return Form(name or self.name, preamble + self.template, self.message and preamble + self.message)


class _Statement(Form):
    def prompt(self, fact: Fact) -> str:
        return fact.prompt or super().prompt(fact)

    def line(self, fact: Fact) -> Line:
        # An own prompt may start with its subject, which a space would turn into other tokens than the test has.
        return replace(super().line(fact), leading_space=not fact.prompt)


STATEMENT: Form = _Statement("statement", "The {relation} of {subject} is", "{What} is the {relation} of {subject}?")

TEST_FORMS = (
    STATEMENT,
    Form("possessive", "{subject}'s {relation} is", "{What} is {subject}'s {relation}?"),
    Form("reworded", "The {long_relation} of {subject} is", "{What} is the {long_relation} of {subject}?"),
    Form("prefixed", "I know that the {relation} of {subject} is", "Do you know the {relation} of {subject}?"),
    Form(
        "relative", "The {kind} that is the {relation} of {subject} is", "Which {kind} is the {relation} of {subject}?"
    ),
    Form("short_kv", "{subject} {relation}:", "{subject} {relation}?"),
    Form("list", "- {Relation} of {subject}:", "Fill in this item.\n- {Relation} of {subject}:"),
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
