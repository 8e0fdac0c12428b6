"""Lines as tokens, and the layout of both stages."""

from collections import Counter

import pytest
from tiny import make_tokenizer

from factbench import Line, UserError
from factbench.data.corpus import Corpus, make_batch
from factbench.data.filler import filler_sentences, load_filler
from factbench.spec.presets import PROTOCOLS
from factbench.tasks import TASKS
from factbench.tasks.forms import STATEMENT, TEST_FORMS, TRAINING_FORMS
from factbench.tasks.unseen import UNSEEN_FORMS
from factbench.tokens.encoding import Encoder, TokenSequence

SMALL = {"old_facts": 20, "new_facts": 20, "scored_facts": 10, "spare_facts": 5, "candidates": 40}


@pytest.fixture(params=["bpe", "sentencepiece"])
def encoder(request):
    return Encoder(make_tokenizer(request.param))


def corpus(encoder, name, **changes):
    protocol = PROTOCOLS[name].model_copy(update=SMALL | {"corpus": "bundled", "like_authors": False} | changes)
    task = TASKS["capitals"]
    world = task.world(protocol.sizes, 0, encoder.tokenizer)
    return Corpus(protocol, task, world, filler_sentences(load_filler(protocol, None), world)[:200], encoder)


def lines(facts, forms=(STATEMENT,)):
    return [form.line(fact) for fact in facts for form in forms]


def passages(stream):
    return [passage for update in stream.updates for passage in update]


@pytest.mark.parametrize("continuing", [False, True])
def test_in_every_form_the_prompt_is_a_prefix_and_the_parts_are_found(encoder, continuing):
    every = lines(corpus(encoder, "quick").world.new[:3], TEST_FORMS + TRAINING_FORMS + UNSEEN_FORMS)
    every.append(Line("The capital of São Tomé is", "東京", "São Tomé"))
    for line, passage in zip(every, encoder.encode_lines(every, continuing), strict=True):
        (placed,), tokens = passage.lines, passage.tokens
        assert tokens[: placed.prompt_end + 1] == encoder.encode([line.prompt], continuing)[0]
        assert encoder.decode([tokens[at] for at in placed.answer]).strip() == line.answer
        assert encoder.decode([tokens[at] for at in placed.subject]).strip() == line.subject


def test_a_line_without_a_prompt_is_refused(encoder):
    with pytest.raises(UserError, match="must have some text"):
        encoder.encode_lines([Line("", "Bal", "")])


@pytest.mark.parametrize("name", ["quick", "paper"])
def test_a_sequence_has_at_most_one_bos_and_the_test_has_the_same(name):
    for style, count in (("bpe", 0), ("sentencepiece", 1)):
        encoder = Encoder(make_tokenizer(style))
        made = corpus(encoder, name, stage_two_updates=3)
        sequences = [
            passage.tokens for passage in passages(made.stream(made.protocol.phases[1], lines(made.world.new), 0))
        ]
        for tokens in sequences + encoder.encode(["The capital of X is"]):
            assert tokens.count(1) == tokens[:1].count(1) == count


def test_a_real_end_of_text_keeps_its_label_though_it_is_also_the_padding():
    batch = make_batch([TokenSequence((5, 0, 6, 0)), TokenSequence((5, 0))], padding=0)
    assert batch.weights.tolist() == [[0, 1, 1, 1], [0, 1, 0, 0]]


def test_quick_gives_every_method_the_same_tokens_and_filler(encoder):
    made = corpus(encoder, "quick")
    old, protocol = made.world.old, made.protocol
    plain, varied = (
        made.stream(made.protocol.phases[0], lines(old, forms), 0) for forms in ([STATEMENT], TRAINING_FORMS)
    )
    budget = protocol.stage_one_updates * protocol.update_tokens
    for stream in (plain, varied):
        assert len(stream.updates) == protocol.stage_one_updates
        assert budget - 60 < stream.tokens <= budget
    assert [each for each in passages(plain) if not each.lines] == [each for each in passages(varied) if not each.lines]


def test_every_fact_is_trained_equally_often_whatever_its_copies(encoder):
    made = corpus(encoder, "quick")
    new = made.world.new
    stream = made.stream(made.protocol.phases[1], lines(new[:2], TRAINING_FORMS) + lines(new[2:]) * 5, 0)
    counts = Counter(line.line.subject for passage in passages(stream) for line in passage.lines)
    plain = [counts[fact.subject] for fact in new[2:]]
    assert max(plain) - min(plain) <= 1
    assert all(abs(counts[fact.subject] - plain[0]) <= 4 for fact in new[:2])


def test_the_seed_decides_the_order(encoder):
    made = corpus(encoder, "quick")
    digests = [made.stream(made.protocol.phases[1], lines(made.world.new), seed).digest() for seed in (0, 0, 1)]
    assert digests[0] == digests[1] != digests[2]


def test_paper_has_five_copies_of_each_line_and_matches_tokens(encoder):
    made = corpus(encoder, "paper", stage_one_updates=40)

    def one_pass(forms):
        blocks = set(passages(made.stream(made.protocol.phases[0], lines(made.world.old, forms), 0)))
        assert {len(block.tokens) for block in blocks} == {256}
        placed = [line for block in blocks for line in block.lines]
        return Counter(each.line for each in placed if each.prompt_end is not None), len(blocks)

    (five, five_blocks), (plain, plain_blocks) = one_pass(TRAINING_FORMS), one_pass([STATEMENT])
    # The end of the text that fills no block is dropped, and a few lines with it.
    assert len(five) == 100 and max(five.values()) == 5 and sum(five.values()) >= 495
    assert len(plain) == 20 and abs(five_blocks - plain_blocks) <= 1


def test_paper_places_lines_rightly_even_where_a_block_cuts_them(encoder):
    made = corpus(encoder, "paper", stage_two_updates=30, piece_tokens=64)
    cut = 0
    for update in made.stream(made.protocol.phases[1], lines(made.world.new), 0).updates:
        batch = make_batch(update, encoder.padding)
        for placed in batch.lines:
            tokens = batch.tokens[placed.row].tolist()
            text = encoder.decode([tokens[at] for at in placed.positions]).strip()
            assert text in placed.line.text
            cut += text != placed.line.text
            assert encoder.decode([tokens[at] for at in placed.answer]).strip() in placed.line.answer
            if placed.prompt_end is not None:
                assert encoder.decode([tokens[placed.prompt_end]]).strip() == "is"
    assert cut > 5
