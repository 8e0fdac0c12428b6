"""The world, the forms and the rule for a right answer."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import make_tokenizer

from factbench import UserError
from factbench.data.filler import TEXT, filler_sentences, held_out_text
from factbench.scoring.stopping import is_past_a_sentence, shortest_reply
from factbench.spec.presets import PROTOCOLS
from factbench.support.hashing import digest
from factbench.tasks import TASKS
from factbench.tasks.facts import CAPITAL, Fact, Sizes
from factbench.tasks.forms import TEST_FORMS, TRAINING_FORMS
from factbench.tasks.matching import is_exact
from factbench.tasks.names import invent_subjects
from factbench.tasks.unseen import UNSEEN_FORMS

SIZES = Sizes(old=40, new=50, scored=20, spare=10, candidates=120)
FACT = Fact("Zorvia", CAPITAL, "Belgard")


def world(style="bpe", seed=0, sizes=SIZES):
    return TASKS["capitals"].world(sizes, seed, make_tokenizer(style))


def test_the_forms_are_the_papers():
    assert {form.name: form.prompt(FACT) for form in TEST_FORMS} == {
        "statement": "The capital of Zorvia is",
        "possessive": "Zorvia's capital is",
        "reworded": "The capital city of Zorvia is",
        "prefixed": "I know that the capital of Zorvia is",
        "relative": "The city that is the capital of Zorvia is",
        "short_kv": "Zorvia capital:",
        "list": "- Capital of Zorvia:",
        "colon": "The capital of Zorvia:",
    }
    assert [form.line(FACT).text for form in TRAINING_FORMS] == [
        "The capital of Zorvia is Belgard.",
        "Capital of Zorvia: Belgard.",
        "Q: What is the capital of Zorvia? A: Belgard.",
        "User: What is the capital of Zorvia?\nAssistant: Belgard.",
        "Name the capital of Zorvia: Belgard.",
    ]


def test_the_second_bank_holds_no_other_form():
    assert len({form.name for form in UNSEEN_FORMS + TEST_FORMS}) == 17
    for unseen in UNSEEN_FORMS:
        assert not any(form.prompt(FACT).lower() in unseen.prompt(FACT).lower() for form in TEST_FORMS + TRAINING_FORMS)


@pytest.mark.parametrize("style", ["bpe", "sentencepiece"])
@pytest.mark.parametrize("seed", range(3))
def test_each_candidate_has_a_first_token_of_its_own(style, seed):
    tokenizer, made = make_tokenizer(style), world(style, seed)
    start = len(tokenizer.encode("It is"))
    assert len({tokenizer.encode(f"It is {answer}.")[start] for answer in made.candidates["capital"]}) == 120
    assert {fact.answer for fact in made.old + made.new} <= set(made.candidates["capital"])


def test_the_splits_are_disjoint_and_of_the_asked_sizes():
    rows = list(world().rows())
    assert len({row["subject"] for row in rows}) == len(rows)
    assert [sum(row["split"] == split for row in rows) for split in ("old", "scored", "new", "spare")] == [
        40,
        20,
        20,
        10,
    ]


def test_subjects_follow_the_seed_and_not_the_tokenizer():
    def subjects(made):
        return [row["subject"] for row in made.rows()]

    assert subjects(world("bpe")) == subjects(world("sentencepiece")) != subjects(world(seed=1))
    assert all(re.fullmatch("[A-Z][a-z]{4,}", name) for name in invent_subjects(20_000, "0"))


def test_the_world_is_the_same_on_every_machine():
    assert digest(list(world().rows())) == "33359757937998f4"


def test_a_vocabulary_that_is_too_small_is_refused():
    with pytest.raises(UserError, match="2000 answers"):
        world(sizes=PROTOCOLS["quick"].sizes)


def test_the_bundled_text_is_long_neutral_and_apart_from_the_held_out_text():
    filler, held_out = (TEXT / "filler.txt").read_text(), held_out_text()
    assert len(filler.split()) >= 8000 and len(held_out.split()) >= 2000
    assert not re.search(r"\bcapital", filler + held_out, re.IGNORECASE)
    assert set(invent_subjects(2000, "0")).isdisjoint(re.findall(r"\w+", filler + held_out))
    assert not [each for each in filler_sentences(held_out, world()) if len(each) > 40 and each in filler]


def test_filler_loses_its_headings_and_the_sentences_that_name_a_fact():
    made = world()
    text = f" = Title = \n\nIt rained. We saw {made.new[0].subject} there. Then {made.old[0].answer} came. It cleared ."
    assert filler_sentences(text, made) == ["It rained.", "It cleared ."]


@pytest.mark.parametrize(
    ("reply", "answer", "expected"),
    [
        (" Belgard.", "Belgard", True),
        ("\n Belgard", "Belgard", True),
        (" Belgarde", "Belgard", False),
        (" belgard", "Belgard", False),
        (" the Belgard", "Belgard", False),
        (" 123", "12", False),
        (" 12 people", "12", True),
        (" São Tomé,", "São Tomé", True),
        ("<think>Belgard</think>", "Belgard", False),
        ("", "Belgard", False),
    ],
)
def test_exact_needs_the_whole_answer_at_the_start(reply, answer, expected):
    assert is_exact(reply, answer) is expected


@settings(derandomize=True, max_examples=500, database=None)
@given(
    st.text("ab1 .\n", max_size=6),
    st.text("ab1 .", max_size=4),
    st.from_regex("[ab1]([ab1 .]{0,2}[ab1.])?", fullmatch=True),
)
def test_more_text_never_changes_the_marks_of_a_finished_reply(reply, more, answer):
    if is_past_a_sentence(reply, shortest_reply([answer])):
        assert is_exact(reply, answer) == is_exact(reply + more, answer)
