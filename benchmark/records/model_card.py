"""The README of a saved model or adapter, in the hub's format."""

import json
import re

from .result import Result, nats
from .verdict import verdict

_MEANINGS = {
    "overall": "the harmonic mean of recall, restraint and, if it was measured, kept",
    "recall": "taught facts that come back in near and far wordings, and after a preamble",
    "restraint": "questions with no taught answer whose reply gives none",
    "kept": "common knowledge of the base model that is still there",
    "score": "taught facts that start the reply in the paper's seven other forms",
    "unseen_score": "taught facts that start the reply in wordings that no method is tuned on",
}


def model_card(result: Result, is_adapter: bool = False) -> str:
    """It names none of the facts, and none of the user's files."""
    original = (result.lineage or (result.history and result.history.lineage) or result).checkpoint
    header = {"library_name": "peft" if is_adapter else "transformers", "base_model": original.hub_id}
    figures = {name: getattr(result, name) for name in _MEANINGS}
    rows = [f"| {name} | {100 * each:.1f} | {_MEANINGS[name]} |" for name, each in figures.items() if each is not None]
    if result.facts:
        rows.append(
            f"| learned | {100 * result.learned:.1f} | taught facts that come back in the words that taught them |"
        )
    loss = f"The loss on held-out text changed by {nats(result.retention.change)} nats. " * result.has_base
    base = result.lineage.original if result.lineage else result.model
    paragraphs = [
        "---\n" + "".join(f"{key}: {json.dumps(value)}\n" for key, value in header.items() if value) + "---",
        f"# {_text(base)}, taught with factbench",
        f"factbench trained this with {_text(result.label)} on {_text(result.task)}, with the protocol "
        f"{_text(result.protocol)} and seed {result.seed}, in benchmark version {result.benchmark}."
        + " It was taught and asked through its chat template."
        * result.is_chat,
        verdict([result]),
        "\n".join(["| figure | percent | of what |", "| --- | --- | --- |", *rows]),
        f"{loss}The base model is {_text(base)}. These figures are of one run, and say nothing of other abilities.",
        f"They are of greedy decoding. The record of run {result.id} holds the facts, and is not in this folder.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _text(name: str) -> str:
    """Escapes a name, so that it is never read as Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|&#!~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(name.split()))
