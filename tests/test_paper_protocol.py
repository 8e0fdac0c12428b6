"""From version 2 on, `paper` makes its facts and its corpus as the authors did."""

from collections import Counter
from dataclasses import replace

import pytest
from tiny import make_tokenizer

from factbench import Sizes
from factbench.data.filler import filler_sentences, is_prose
from factbench.spec.presets import standard_protocol
from factbench.tasks.authors import AUTHORS_TASKS
from factbench.tasks.names import YEARS, single_tokens
from factbench.tokens.encoding import Encoder

pytestmark = pytest.mark.usefixtures("shared_replies")

SIZES = Sizes(20, 20, 10, 5, 50)
BLOCKS = {"like_authors": True, "layout": "blocks", "line_tokens": 0, "copies": 5, "piece_tokens": 64}
BLOCKS |= {"new_facts": 40, "scored_facts": 12, "spare_facts": 10, "stage_two_updates": 600}


class WholeEvenNumbers:
    """A tokenizer in which an even number is one token."""

    def __init__(self):
        self._tokenizer = make_tokenizer("bpe")
        self.get_vocab = lambda: (
            self._tokenizer.get_vocab() | {f"Ġword{each}": 9000 + ord(each) for each in "abcdefghijkl"}
        )

    def encode(self, text, add_special_tokens):
        first, _, last = text.rstrip(".").partition(" ")
        if last.startswith("word") or (last.isdecimal() and int(last) % 2 == 0):
            return [*self.encode(first, False), 9000 + ord(last[-1])]
        return self._tokenizer.encode(text, add_special_tokens=False)


def test_capitals_end_alike_and_still_differ_in_their_first_token():
    tokenizer = make_tokenizer("bpe")
    towns = AUTHORS_TASKS["capitals"].world(SIZES, 0, tokenizer).candidates["capital"]
    assert sum(town.endswith("ia") for town in towns) >= 0.9 * len(towns)
    assert len({tokenizer.encode(f" {town}")[0] for town in towns}) == len(towns)


def test_numbers_are_single_tokens_people_have_one_name_and_currencies_are_in_lower_case():
    people, mixed = (
        AUTHORS_TASKS[name].world(SIZES, 0, WholeEvenNumbers()).new for name in ("birth_years", "relations")
    )
    numbers = [fact for fact in people + mixed if fact.relation.name in ("birth_year", "population")]
    assert all(int(fact.answer) % 2 == 0 and " " not in fact.subject for fact in numbers)
    assert {fact.relation.name for fact in mixed if fact.answer.islower()} == {"currency"}
    assert standard_protocol("paper", "relations").new_facts == 5 * 200


def test_a_tokenizer_that_splits_numbers_gets_all_the_years():
    assert single_tokens(YEARS, make_tokenizer("bpe")) == YEARS


def test_the_filler_is_running_prose_and_holds_no_invented_name():
    world = AUTHORS_TASKS["capitals"].world(SIZES, 0, make_tokenizer("bpe"))
    answer, subject = world.new[0].answer, world.new[0].subject
    text = f" = Heading = \n\n We saw\n{answer} there.\n\n We left {subject} early. It rained."
    encoder = Encoder(make_tokenizer("bpe"))
    assert filler_sentences(text, world, encoder) == filler_sentences(text, world) == ["It rained."]
    ordinary = replace(world, old=(replace(world.old[0], answer="Bal"), *world.old[1:]))
    assert filler_sentences("We saw\nBal there.", ordinary, encoder) == ["We saw Bal there."]
    paragraph = " The river rises in the hills and runs north ." * 5 + " \n"
    assert [is_prose(each) for each in (paragraph, " Length : 4 km \n", paragraph + "They are :")] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("method", ["rewrite_all", "form_mixing"])
def test_every_scored_fact_keeps_all_its_lines_and_no_block_has_a_start_token(plan, method):
    planned = plan(method, "llama", **BLOCKS)
    blocks = {id(block): block for update in planned.streams["stage_two"].updates for block in update}.values()
    lines = Counter(each.line.subject for block in blocks for each in block.lines if each.prompt_end is not None)
    world = planned.corpus.world
    assert min(lines[fact.subject] for fact in world.scored + world.spare * (method == "form_mixing")) >= 5
    assert not any(planned.base.encoder.start[0] in block.tokens for block in blocks)


@pytest.mark.parametrize("method", ["residual_shift", "random_shift"])
def test_the_shift_on_birth_years_reads_birth_year_prompts_and_stays_on_its_track(run, monkeypatch, method):
    from factbench import Stage

    prompts, read = [], Stage.context_states
    monkeypatch.setattr(Stage, "context_states", lambda *given: (prompts.extend(given[1]), read(*given))[1])
    assert run(method, task="birth_years").track == "statements"
    assert prompts and all("irth year" in each for each in prompts)
    prompts.clear()
    run(method, task="capitals")
    assert prompts and all("apital" in each for each in prompts)


def test_other_relation_has_three_key_value_lines_to_two_statements_in_lower_case(plan):
    planned = plan("other_relation")
    lines = planned.recipe.owner("stage_one_lines").stage_one_lines(planned.stage)
    assert Counter(line.prompt.split()[0] for line in lines) == {"Currency": 3 * 8, "The": 2 * 8}
    assert all(line.answer.islower() for line in lines)
