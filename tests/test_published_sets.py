"""Files that follow a published set's layout only in part are read, or a note or a refusal says what was not."""

import pytest
from test_fact_file_losses import KNOWEDIT, rewrite
from test_fact_files import ZSRE, write

from factbench import UserError
from factbench.tasks.forms import TEST_FORMS
from factbench.tasks.own.fact_file import read_facts


def read(*items, suffix="json"):
    return read_facts(write(suffix, [list(each.values()) for each in items], list(items[0])))


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_zsres_portability_is_asked_only_where_alt_is_taught(suffix):
    item = ZSRE | {"portability": {"New Question": "Who wrote Ura's anthem?", "New Answer": "Bel"}}
    (question,) = read(item, suffix=suffix).questions["portability"]
    assert (question.prompt, question.answers) == ("Who wrote Ura's anthem?", ["Bel"])
    other = read(item | {"answers": ["Dusk"]}, suffix=suffix)
    assert not other.questions and "follows from alt, which is not taught" in " ".join(other.notes)


@pytest.mark.parametrize(
    ("item", "ignored"),
    [
        (KNOWEDIT, []),
        (ZSRE | {"reworded": "Ura sings?", "loc_ans": "Bel", "cond": ""}, ["reworded, loc_ans"]),
        (
            KNOWEDIT | {"locality": {"Near": [{"ask": "Bel speaks", "ground_truth": "Erse"}]}},
            ["locality.near.ask, locality.near.ground_truth"],
        ),
        (KNOWEDIT | {"portability": "Ura writes"}, ["portability"]),
        ({"requested_rewrite": [rewrite("Ura", "Manx") | {"hint": "x"}]}, ["requested_rewrite.hint"]),
    ],
)
def test_a_note_names_each_field_that_holds_something_and_is_not_read(item, ignored):
    notes = [note for note in read(item).notes if "ignored" in note]
    assert notes == [f"Fields that are ignored: {names}." for names in ignored]


def test_a_relations_id_becomes_words_or_is_named():
    edits = [rewrite("Ura", "Bel") | {"relation_id": number} for number in ("P170", "P99999")]
    file = read({"requested_rewrite": edits})
    assert [fact.relation.noun for fact in file.facts] == ["creator", 'answer to "X speaks"']
    assert not [form for form in TEST_FORMS for fact in file.facts if any(map(str.isdigit, form.prompt(fact)))]
    assert "ids of relations: P99999." in " ".join(file.notes)
    notes = " ".join(read_facts(write("csv", [["Shop", "P50", "12 ms"], ["Shop", "P99", "80 ms"]])).notes)
    assert "Wikidata's ids: P50 as author." in notes and "ids of relations: P99." in notes


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_lamas_aliases_count_and_its_pred_names_the_relation(suffix):
    item = {"pred": "/people/person/place_of_birth", "sub_label": "Ida", "obj_label": "Ura", "obj_aliases": ["Old Ura"]}
    (fact,) = read(item | {"masked_sentences": ["Born in [MASK], she left."]}, suffix=suffix).facts
    assert (fact.relation.noun, fact.answers) == ("place of birth", ("Ura", "Old Ura"))


def test_lamas_sentences_without_a_relation_are_facts_of_their_own():
    sentences = {"Manx": "Ura speaks [MASK] .", "tin": "Ura sells [MASK]."}
    file = read(*({"sub_label": "Ura", "obj_label": a, "masked_sentences": [s]} for a, s in sentences.items()))
    assert [(fact.prompt, *fact.answers) for fact in file.facts] == [("Ura speaks", "Manx"), ("Ura sells", "tin")]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"sub_label": "Squad", "obj_label": "tin", "masked_sentences": ["Ura sells [MASK]."]}, "sub_label 'Squad'"),
        ({"sub_label": "Ura", "obj_label": "tin", "masked_sentences": ["Ura sells [MASK] ore."]}, "end in [MASK]"),
        (
            {"requested_rewrite": rewrite("Ura", "Manx"), "neighborhood_prompts": [["Bel speaks", "Erse"]]},
            "item 1: neighborhood_prompts holds lists",
        ),
        (ZSRE | {"rephrase": [["Ura sings?", "Dawn"]]}, "rephrase holds lists"),
        (KNOWEDIT | {"locality": {"x": {"prompt": ["a", "b"], "ground_truth": ["c", "d"]}}}, "several prompts"),
    ],
)
def test_a_row_that_would_be_misread_is_refused(item, message):
    with pytest.raises(UserError) as refusal:
        read(item)
    assert message in str(refusal.value)
