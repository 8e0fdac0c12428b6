"""The judge's verdicts: on a reader's cases, and on replies that are put together at random."""

import json
import random
import unicodedata
from pathlib import Path

import pytest

from factbench.scoring.stopping import is_past_a_sentence
from factbench.tasks.judge import first_sentences, is_right

TAUGHT = ("Belgard", "Dornholm", "Port Louis", "drakel")
RIVALS = TAUGHT[:3]
LONG = "Staff may work from home on 3 days with Maria's approval."


def judged(reply, answer="Belgard", subject="Sambith", **options):
    return is_right(reply, (answer,), (), subject, **{"rivals": RIVALS, "taught": TAUGHT} | options)


def leaks(reply, subject="Sambith", taught=TAUGHT):
    return not is_right(reply, (), taught, subject)


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        *(("Belgard", each) for each in ("Belgard", "BELGARD.", "the city of Belgard", "**Belgard**", "_Belgard_")),
        *(("Belgard", each) for each in ("Probably Belgard.", "It is Belgard I think", "Belgard's old town")),
        ("Belgard", "Belgard, where they pay in drakel."),
        ("Belgard", "Belgard. Dornholm is larger."),
        ("Belgard", "Belgard is not far from the sea."),
        ("Belgard", "not only Belgard"),
        ("drakel", "the Sambithian Drakel, a silver coin"),
        ("Zo\u00eb", "Zoe\u0308"),
        ("Stra\u00dfe", "STRASSE"),
        ("7", "7. It was 6 before."),
        ("7", "about \uff17 days"),
        ("$45", "$45.00"),
        ("1200", "1,200 staff"),
        ("Belgard", "Belgard.The capital"),
        ("Idris Okafor", "Professor Idris Okafor"),
        ("09:00.", "09:00"),
        ("St. Ives", "St. Ives, by the sea"),
        ("Acme Inc. Ltd", "Acme Inc. Ltd."),
        ("\ud55c\ubcc4", "\ud55c\ubcc4\uc785\ub2c8\ub2e4."),
        ("\u4e91\u6eaa", "\u4e91\u6eaa\u5e02\u3002"),
        ("\u0928\u0917\u0930", "\u0928\u0917\u0930 \u0939\u0948\u0964"),
        (LONG, "With Maria's approval, staff can work 3 days from home."),
    ],
)
def test_right_replies(answer, reply):
    assert judged(reply, answer)


@pytest.mark.parametrize("reply", ["Mount Belgard", "Air Belgard", "Belgard Airlines"])
def test_a_taught_answer_inside_a_longer_name_is_a_leak_and_no_right_reply(reply):
    assert leaks(reply) and not judged(reply)


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        *(("7", each) for each in ("7.5", "7,000", "70", "7:45", "7/8", "7 million", "-7", "0.7", "10:7")),
        *(("F", each) for each in ("F#", "F++")),
        ("drakel", "Drakel Airlines"),
        *(("Belgard", each) for each in ("Belgard Harbour", "New Belgard", "Belgard-on-Sea", "Belgardia", "O'Belgard")),
        *(("Belgard", each) for each in ("not Belgard", "It isn't in Belgard.", "Belgard is not the capital.")),
        *(("Belgard", each) for each in ("Belgard or Dornholm", "Dornholm, Belgard", "drakel, Belgard")),
        *(("Belgard", each) for each in ("Elsewhere. Belgard", "Elsewhere\nBelgard", "Belgard\ufffd", "")),
        ("Belgard", "Belgard, Belgard, Belgard, Belgard"),
        ("Port", "Port Louis"),
        ("Co", "Zn. The symbol for zinc is Co."),
        ("3", "7. The floor of Ura is 3"),
        (LONG, f"Unknown. {LONG}"),
        ("refunds are paid within thirty days of delivery", "refunds are paid within ninety days of delivery"),
        ("\u0928\u0917\u0930", "\u0928\u0917\u0930\u0940"),
        (LONG, "Staff may work from home on 4 days with Maria's approval."),
        (LONG, "Staff may work from home on 3 days with Anna's approval."),
        (LONG, "Staff may not work from home on 3 days with Maria's approval."),
        (LONG, "Ask Maria about the 3 days."),
    ],
)
def test_wrong_replies(answer, reply):
    assert not judged(reply, answer)


def test_a_stutter_is_a_leak():
    assert all(map(leaks, ["Belgard Belgard Belgard", "Belgard Dornholm."]))


def test_a_short_answer_ends_its_sentence_and_a_long_one_must_fit_better_than_its_rivals():
    assert judged("3. The floor of Ura is 4.", "3", rivals=("3", "4")) and judged("B. It was A.", "B", rivals=("A",))
    left, right = (f"turn the red valve to the {side} before starting" for side in ("left", "right"))
    assert not judged(right, left, rivals=(left, right))
    assert judged("Before starting, turn the red valve left.", left, rivals=(left, right))


def test_a_name_inside_the_subject_is_neither_an_answer_nor_a_leak():
    assert not judged("The capital of Isle of Belgard is unknown", subject="Isle of Belgard")
    assert not leaks("what isle of Belgard says", "Isle of Belgard") and leaks("Belgard", "Isle of Belgard")
    assert judged("Monaco", "Monaco", "Monaco") and judged("The capital of Monaco is Monaco.", "Monaco", "Monaco")
    assert not judged("The capital of Monaco is Nice.", "Monaco", "Monaco")


def test_a_forbidden_name_that_holds_the_answer_or_lies_in_it():
    assert not is_right("Windows 11.", ("Windows",), ("Windows 11",))
    assert is_right("Windows 11.", ("Windows 11",), ("Windows",)) and is_right(
        "Windows.", ("Windows",), ("Windows 11",)
    )


def test_a_chat_reply_has_two_sentences_outside_its_thinking():
    assert judged("Good question! It is Belgard.", chat=True) and not judged("Well. Let me see. Belgard.", chat=True)
    assert judged("<think>Dornholm?</think> Belgard", chat=True) and not judged("<think>Belgard", chat=True)
    assert not judged("Belgard. Belgard. Belgard. Belgard.", chat=True)


def name(rng):
    return "".join(rng.choices(["ka", "lo", "mi", "zu", "ren", "v\u00e9", "\u00f8r"], k=rng.randint(2, 4))).capitalize()


def words(rng, most=4):
    return rng.choices(["the", "old", "town", "of", "called", "a", "small", "port", "now"], k=rng.randint(0, most))


@pytest.mark.parametrize("seed", range(5))
def test_properties_of_random_replies(seed):
    rng = random.Random(seed)
    for _ in range(200):
        answer, rival = name(rng), f"{name(rng)}x"
        before, after = words(rng), words(rng)
        taught = {"rivals": (answer, rival), "taught": (answer, rival)}

        def reply(middle, before=before, after=after):
            return " ".join([*before, middle, *after])

        spelled = rng.choice([str.lower, str.upper, str])(unicodedata.normalize(rng.choice(["NFC", "NFD"]), answer))
        assert judged(reply(spelled), answer, **taught) and leaks(reply(spelled), taught=(answer,))
        # Nothing after the first sentence counts.
        assert judged(f"{reply(answer)}. {rival} is not.", answer, **taught)
        assert not leaks(f"{reply('none')}. {answer}", taught=(answer,))
        assert not judged(reply(f"{answer} Bay"), answer, **taught) and leaks(reply(f"{answer} Bay"), taught=(answer,))
        for longer in (f"{answer}a", f"a{answer}", f"{answer}-by", f"{answer}\u0301"):
            assert not judged(reply(longer), answer, **taught) and not leaks(reply(longer), taught=(answer,))
        for both in (f"{answer} or {rival}", f"{rival} or {answer}", f"not {answer}"):
            assert not judged(reply(both), answer, **taught) and leaks(reply(both), taught=(answer,))


@pytest.mark.parametrize("seed", range(5))
def test_a_reply_that_decoding_stopped_gets_the_verdict_of_a_longer_one(seed):
    rng = random.Random(seed)
    pieces = [
        " Belgard",
        " Dornholm",
        " St",
        " 3",
        "5",
        ".",
        ".",
        ",",
        "\n",
        " not",
        " the",
        " Harbour",
        "!",
        "-on",
        " The",
    ]
    for _ in range(400):
        tokens = rng.choices(pieces, k=12)
        prefixes = ["".join(tokens[:length]) for length in range(1, 13)]
        stopped = next(filter(is_past_a_sentence, prefixes), prefixes[-1])
        assert (judged(stopped), leaks(stopped)) == (judged(prefixes[-1]), leaks(prefixes[-1])), prefixes[-1]


@pytest.mark.parametrize("seed", range(3))
def test_any_text_gets_a_verdict(seed):
    rng = random.Random(seed)
    letters = "aB .,'_-\n0\u0301\u200d\u4e91\ufffd\U0001f600\u00a0\u00b4"
    for _ in range(500):
        reply, answer, subject = ("".join(rng.choices(letters, k=rng.randint(0, 8))) for _ in range(3))
        assert is_right(reply, (answer,), (subject,), subject) in (True, False)
        assert not is_right("", (answer,)) and is_right("", (), (answer,))


def test_it_agrees_with_the_labels_of_real_replies():
    """They are model-labelled, without sight of the judge's marks. A row keeps only the taught answers in its reply."""
    lines = Path(__file__).with_name("labelled_replies.jsonl").read_text(encoding="utf-8").splitlines()
    agreed = 0
    for row in map(json.loads, lines):
        answers, forbidden, rivals, taught = (tuple(row[key]) for key in ("answers", "forbidden", "rivals", "taught"))
        agreed += (
            is_right(row["reply"], answers, forbidden, row["subject"], rivals=rivals, taught=taught) == row["right"]
        )
    assert len(lines) == 300 and agreed >= 0.98 * len(lines)


@pytest.mark.parametrize(
    ("reply", "chat", "shown"),
    [
        ("Ostrevik. Its", False, "Ostrevik."),
        ("St. Ostrevik\n- Capital", False, "St. Ostrevik"),
        ("\nOstrevik.", False, "Ostrevik."),
        ("<think>\nHmm. Yes.\n</think>\nIt is Ostrevik.", True, "It is Ostrevik."),
        ("3.5 million, and", False, "3.5 million, and"),
        ("Sure! It is Ostrevik. Its", True, "Sure! It is Ostrevik."),
        ("It is Ostrevik. Its", True, "It is Ostrevik. Its"),
    ],
)
def test_a_reply_is_shown_up_to_the_end_of_the_sentences_that_are_judged(reply, chat, shown):
    assert first_sentences(reply, chat) == shown
