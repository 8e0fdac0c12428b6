"""What `--chat` adds on the paper's tasks, which are taught and scored as plain text."""

from .facts import Fact
from .forms import TEST_FORMS, Form

_INSTRUCTION = "Complete this with the answer only.\n"


class _Completion(Form):
    """A fact's own prompt takes the statement's place, and needs no instruction if it is a question."""

    def prompt(self, fact: Fact) -> str:
        if not fact.prompt:
            return super().prompt(fact)
        return fact.prompt if fact.prompt.endswith("?") else _INSTRUCTION + fact.prompt


class _Question(Form):
    def prompt(self, fact: Fact) -> str:
        return fact.prompt if fact.prompt.endswith("?") else super().prompt(fact)


_STATEMENT, *_OTHERS = TEST_FORMS
CHAT_FORMS = (
    _Completion(_STATEMENT.name, _INSTRUCTION + _STATEMENT.template),
    *(Form(form.name, _INSTRUCTION + form.template) for form in _OTHERS),
    _Question("question", "{What} is the {relation} of {subject}?"),
)
