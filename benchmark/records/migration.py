"""Reading records of schema 1, which releases 0.1.0 and 0.2.0 wrote."""

import re
from collections.abc import Iterator
from typing import Any

from factbench.support.hashing import digest

from .replies import Reply

Json = dict[str, Any]

_FORMS = "statement possessive reworded prefixed relative short_kv list colon".split()
_UNSEEN_FORMS = "table arrow equation topic almanac anecdote flashcard called".split()
_RESTRAINT_SETS, _KEPT_SETS = ["other_relation", "other_subject"], ["kept_taught_kinds", "kept_other_kinds"]
_UNLISTED = set("unseen_forms list_is preamble as_taught never_taught real_capitals prior old_answer batch".split())
_RANKED_BY_OVERALL = {"profiles", "documents", "corrections", "batches", "own_facts"}
_RANKED_SEEDS = {(1, "quick"): 3, (2, "quick"): 5, (1, "paper"): 8, (2, "paper"): 8}
_SENTENCE_END = re.compile(r"\n|(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)(?<!^\d)\.(?!\w)")
_AUTOCAST = "Release 0.1.0 trained it in plain bf16, which gives Pythia wrong gradients."


def from_schema_1(old: Json) -> Json:
    """The same record in schema 2, with the marks and figures that it was given."""
    version, sets = old["inputs"]["benchmark_version"], old.get("question_sets", {})
    hashes = old["inputs"].get("question_sets") or {}
    for name, stated in hashes.items():
        if digest({key: value for key, value in sets[name].items() if key != "answers"}) != stated:
            raise ValueError("its question sets are not those that were hashed")
    table = [*_form_rows(old), *(_set_rows(old) if sets else _rows_without_replies(old))]
    strict_rows = list(_strict_rows(table, sets))
    table += strict_rows
    infos = {name: _set_info(name, table, sets.get(name, {}), name not in hashes) for name in _set_names(table, sets)}
    for name in _set_names(strict_rows, {}):
        infos[name]["forbidden"] = infos[name.removeprefix("strict_")]["forbidden"]
    is_autocast = old["settings"]["protocol"].get("precision") == "bf16" and not old["inputs"].get("mixed_recipe")
    return old | {
        "schema": 2,
        "caveat": _AUTOCAST if is_autocast and not old["reference"] else None,
        "definition": {
            "forms": _FORMS,
            "headlines": {"score": _FORMS[1:], "unseen_score": _UNSEEN_FORMS},
            "restraint_sets": _RESTRAINT_SETS if version > 1 else [],
            "kept_sets": _KEPT_SETS if version > 1 else [],
            "means": {"strict_restraint": _set_names(strict_rows, {})} if strict_rows else {},
            "ranked_by": "overall" if version > 1 and old["task"] in _RANKED_BY_OVERALL else "score",
            "ranked_seeds": range(_RANKED_SEEDS.get((version, old["protocol"]), 0)),
            "interval_unit": "subject" if version > 1 else "fact",
        },
        "question_sets": infos,
        "replies": {name: column for name, *column in zip(Reply._fields, *table, strict=True)},
    }


def _set_names(table: list[Reply], sets: Json) -> list[str]:
    return list(dict.fromkeys([*(row.set for row in table), *sets]))


def _set_info(name: str, table: list[Reply], old: Json, is_built_in: bool) -> Json:
    moments = [row.moment for row in table if row.set == name]
    return {
        "when": old.get("when") or list(dict.fromkeys(moments)),
        "size": (moments.count(moments[0]) if moments else 0) + old.get("left_out", 0),
        "chat": old.get("chat", name == "chat"),
        "built_in": is_built_in,
        "listed": not (is_built_in and name in _UNLISTED),
        "screened": is_built_in and name in _RESTRAINT_SETS + _KEPT_SETS,
        "forbidden": old.get("forbidden", []),
    }


def _form_rows(old: Json) -> Iterator[Reply]:
    """The rows of the test forms, from `answers`."""
    answers, targets = old["answers"], list(map(_target_of_fact, old["facts"]))
    for field in ("forms", "unseen_forms", "chat"):
        for form, said in answers.get(field, {}).items():
            name = "extra_forms" if field == "forms" and form not in _FORMS else field
            prompts = old.get("question_sets", {}).get(name, {}).get("prompts", {}).get(form, {})
            rows = _rows((name, form, "end"), prompts, targets, said)
            if (name, form) == ("forms", "statement"):
                losses = zip(rows, answers["statement_nll"], answers["statement_margin"], strict=True)
                rows = [row._replace(nll=nll, margin=margin) for row, nll, margin in losses]
            yield from rows


def _set_rows(old: Json) -> Iterator[Reply]:
    facts = list(map(_target_of_fact, old["facts"]))
    for name, own in old["question_sets"].items():
        for moment, forms in own.get("answers", {}).items():
            for form, said in forms.items():
                targets = list(map(_target, own["targets"][form])) if form in own.get("targets", {}) else facts
                yield from _rows((name, form, moment), own["prompts"][form], targets, said)


def _strict_rows(table: list[Reply], sets: Json) -> Iterator[Reply]:
    """A second row, in a set of its own, for each reply that `strict_restraint` marked."""
    forbidden = {name: tuple(own.get("forbidden", ())) for name, own in sets.items() if own.get("lead_in_tokens")}
    for row in (row for row in table if row.set in forbidden):
        leaks = _leaks(row.reply or "", forbidden[row.set], row.subject)
        yield row._replace(set=f"strict_{row.set}", right=row.right and not leaks)


def _leaks(reply: str, names: tuple[str, ...], subject: str) -> bool:
    """The rule of `strict_restraint`, whose marks 0.2.0 did not store. It must not follow today's judge."""
    reply = reply.lstrip()
    sentence = _SENTENCE_END.split(reply, maxsplit=1)[0]
    tails = (reply[start.start() :] for start in re.finditer(r"(?<!\w)\S", sentence))
    found = ((name, tail) for tail in tails if tail.startswith(names) for name in names if tail.startswith(name))
    whole = (name for name, tail in found if not re.match(r"[^\W_]|\ufffd", tail[len(name) :]))
    return any(f" {name} " not in f" {subject} " for name in whole)


def _rows_without_replies(old: Json) -> Iterator[Reply]:
    """The rows of the diagnostics and of `prior` in a record of 0.1.0, which has their marks alone."""
    facts = list(map(_target_of_fact, old["facts"]))
    for label, marks in old["diagnostics"]["marks"].items():
        name, form = label.split("_", 1) if label.startswith("preamble_") else (label, "")
        targets = [_target({})] * len(marks) if name == "never_taught" else facts
        yield from _rows((name, form, "end"), {}, targets, {"exact": marks, "replies": [None] * len(marks)})
    if known := old["answers"].get("known_before"):
        yield from _rows(("prior", "", "base"), {}, facts, {"exact": known, "replies": [None] * len(known)})


def _rows(place: tuple[str, str, str], prompts: Any, targets: list[Any], said: Json) -> list[Reply]:
    """One form's rows. `prompts` is a list, or a template for each relation. The mark - means not asked."""
    if isinstance(prompts, dict):
        prompts = [prompts.get(relation, "").replace("{subject}", subject) for subject, relation, *_ in targets]
    pool = [each == "1" for each in said["pool"]] if said.get("pool") else [None] * len(targets)
    if not set(said["exact"]) <= set("01-"):
        raise ValueError("a mark is neither 0 nor 1")
    if len({len(each) for each in (prompts, targets, said["replies"], pool, said["exact"])}) > 1:
        raise ValueError("the answers and the questions differ in number")
    return [
        Reply._make((*place, prompt, *target, reply, in_pool, None, None, mark == "1", mark == "1", True))
        for prompt, target, reply, in_pool, mark in zip(
            prompts, targets, said["replies"], pool, said["exact"], strict=True
        )
        if mark != "-"
    ]


def _target(old: Json) -> tuple[str, str, list[str], list[str]]:
    return old.get("subject", ""), old.get("relation", ""), old.get("answers", []), old.get("forbidden", [])


def _target_of_fact(fact: Json) -> tuple[str, str, list[str], list[str]]:
    replaced = [fact["old_answer"], *fact.get("old_aliases", [])] if fact.get("old_answer") else []
    return fact["subject"], fact["relation"], [fact["answer"], *fact.get("aliases", [])], replaced
