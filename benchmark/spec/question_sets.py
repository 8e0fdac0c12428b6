"""The question sets that are built in."""

from collections.abc import Iterable

from factbench.tasks.batches import BY_BATCH
from factbench.tasks.chat import CHAT_FORMS
from factbench.tasks.common_knowledge import KEPT_SETS, REQUESTS, kept_sets
from factbench.tasks.corrections import OLD_ANSWER
from factbench.tasks.diagnostics import DIAGNOSTICS, diagnostic_sets
from factbench.tasks.facts import World
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.questions import Question, QuestionSet, in_forms
from factbench.tasks.recall import AFTER_PREAMBLE, REVERSED, after_a_preamble, in_other_words
from factbench.tasks.restraint import REAL_SUBJECTS, RESTRAINT_SETS, restraint_sets
from factbench.tasks.rewordings import REWORDINGS
from factbench.tasks.task import Task
from factbench.tasks.unseen import UNSEEN_FORMS as SECOND_BANK

# The sets that ask for the scored facts, and are reported by form. The third holds a user's paraphrases and forms.
FORMS, UNSEEN_FORMS, EXTRA_FORMS, CHAT = FORM_SETS = ("forms", "unseen_forms", "extra_forms", "chat")

# Reports, boards and exports leave these out, and `show` gives them only by name.
UNLISTED_SETS = frozenset({UNSEEN_FORMS, AFTER_PREAMBLE, *DIAGNOSTICS, OLD_ANSWER.name, BY_BATCH.name})
BUILT_IN_SETS = frozenset({*FORM_SETS, *RESTRAINT_SETS, *KEPT_SETS, REVERSED.name, *UNLISTED_SETS})
BUILT_IN_SETS |= {REWORDINGS, REAL_SUBJECTS, REQUESTS}


def _beside_plain_text(world: World) -> Iterable[Question]:
    return in_forms(CHAT, CHAT_FORMS).questions(world) if world.has_plain_forms else ()


def built_in_sets(task: Task) -> list[QuestionSet]:
    by_form = [
        in_forms(FORMS, TEST_FORMS),
        in_forms(UNSEEN_FORMS, SECOND_BANK),
        QuestionSet(CHAT, _beside_plain_text, chat=True),
    ]
    headline = [*by_form, in_other_words(task), after_a_preamble(task), *restraint_sets(task), *kept_sets(task)]
    return [*headline, REVERSED, *diagnostic_sets(task), OLD_ANSWER, BY_BATCH]
