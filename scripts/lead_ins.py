"""How a run's figures change if an answer also counts after a lead-in, as in "the city of Vienna".

    python scripts/lead_ins.py FOLDER ...

Each folder is one that `factbench eval --save-model` wrote. It prints the replies whose mark changes, and then the
percent of each set's questions that pass.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import factbench
from factbench.records.lineage import RECORD_FILE
from factbench.tasks.common_knowledge import KEPT_SETS
from factbench.tasks.restraint import RESTRAINT_SETS
from factbench.versions.version import FORMS

REPLY_TOKENS, PROMPTS_IN_A_PASS = 10, 32


def passes(row: dict[str, Any], longer_reply: str) -> bool:
    """The record's mark, unless the reply's first sentence names an answer further on."""
    sentence = re.split(r"[.\n]", longer_reply.strip())[0]
    names = row.get("forbidden") or [row["answer"], *row.get("aliases", [])]
    named = any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sentence) for name in names)
    if "forbidden" in row:
        return bool(row["exact"]) and not named
    return bool(row["exact"]) or named


def longer_replies(folder: Path, prompts: list[str]) -> list[str]:
    from transformers import pipeline

    generate = pipeline("text-generation", str(folder), dtype="float32")
    assert generate.tokenizer
    generate.tokenizer.pad_token, generate.tokenizer.padding_side = generate.tokenizer.eos_token, "left"
    said = generate(
        prompts, max_new_tokens=REPLY_TOKENS, do_sample=False, return_full_text=False, batch_size=PROMPTS_IN_A_PASS
    )
    return [each[0]["generated_text"] for each in said]


def main(folder: Path) -> None:
    result = factbench.read_result(folder / RECORD_FILE)
    asked = [
        ("score" if each.set == FORMS else each.set, row)
        for each in result.rounds()
        if each.set in RESTRAINT_SETS + KEPT_SETS or (each.set == FORMS and each.form != "statement")
        for row in each.rows()
    ]
    replies = longer_replies(folder, [row["prompt"] for _, row in asked])
    marks = defaultdict(list)
    for (name, row), reply in zip(asked, replies, strict=True):
        lenient = passes(row, reply)
        marks[name].append((row["exact"], lenient))
        if lenient != row["exact"]:
            print(name, repr(row["prompt"]), repr(reply))
    marks["restraint"] = [pair for name in RESTRAINT_SETS for pair in marks[name]]
    if result.fitness.get("kept") is not None:
        marks["kept"] = [pair for name in KEPT_SETS for pair in marks[name]]
    print(f"{result.method} on {result.model}, seed {result.seed}: as scored, and with lead-ins")
    for name, pairs in marks.items():
        print(f"{name:20}", *(f"{100 * fmean(column):6.1f}" for column in zip(*pairs, strict=True)))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        main(Path(argument))
