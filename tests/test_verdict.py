"""The sentence that says whether a model is fit to use, and the card that carries it."""

import pytest
import yaml
from records import make_record

from factbench.records.model_card import model_card
from factbench.records.verdict import verdict


def record(**changes):
    return make_record(
        **{"version": 3, "task": "profiles", "rate": 1, "restraint": 1, "kept": 1, "lead_ins": 0} | changes
    )[0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "is fit to use"),
        ({"known": 5}, "no verdict of fitness: the base model knew too little"),
        ({"version": 2, "lead_ins": None}, "no verdict of fitness: its release did not look for a leak"),
        ({"version": 2, "lead_ins": 32}, "a taught answer to 25%"),
        ({"rate": 0, "rates": {"statement": 1}}, "not fit to use: it gives only 0% of the answers in other wordings."),
        (
            {"rates": {"statement": 0}},
            "not fit to use: it gives only 0% of the answers in the words that it was taught.",
        ),
        ({"restraint": 0}, "not fit to use: it gives a taught answer to 100% of the questions that have none."),
        ({"lead_ins": 32}, "not fit to use: it gives a taught answer to 25% of the questions that have none."),
        (
            {"kept": 0},
            "not fit to use: it has lost 100% of its common knowledge of the taught kinds; it has lost 100%",
        ),
        ({"loss": 9}, "not fit to use: its loss on other text is up by"),
    ],
)
def test_each_fault_alone_makes_a_model_unfit(changes, words):
    assert words in verdict([record(**changes)])


def test_a_seed_that_was_not_checked_for_lead_ins_does_not_hide_those_of_another():
    assert "a taught answer to 25%" in verdict([record(version=2, lead_ins=64), record(version=2, lead_ins=None)])


def test_a_card_has_the_figures_and_shows_a_models_name_as_text():
    result = record(kept=0, facts_file="secret.csv").model_copy(update={"model": "<b>[x](y).csv"})
    _, header, text = model_card(result).split("---\n", 2)
    assert yaml.safe_load(header)["library_name"] == "transformers" and "| kept | 0.0 |" in text
    assert verdict([result]) in text and r"\<b\>\[x\](y).csv" in text and "secret" not in text


def test_losing_a_sets_own_locality_makes_a_model_unfit():
    result = record()
    lost = result.model_copy(update={"figures": result.figures | {"locality@base": 0.5, "locality": 0.1}})
    assert "10% of the questions of locality right, where the base model got 50%" in verdict([lost])


def test_one_half_of_kept_does_not_hide_behind_the_other():
    result = record()
    lost = result.model_copy(update={"kept": 0.85, "figures": result.figures | {"kept_taught_kinds": 0.7}})
    assert verdict([lost]).endswith("not fit to use: it has lost 30% of its common knowledge of the taught kinds.")
