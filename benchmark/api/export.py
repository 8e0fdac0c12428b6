"""`factbench.export`: the facts and the test, for lm-eval and for `datasets`."""

import inspect
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from factbench.model.source import DEFAULT_MODEL, find_model
from factbench.plugins.question_sets import QuestionList, gather_questions
from factbench.plugins.settings import changed_model, route
from factbench.plugins.stage import Stage
from factbench.plugins.task_registry import has_facts_of
from factbench.records.lineage import saved_record
from factbench.records.replies import form_label
from factbench.records.result import Result
from factbench.records.store import Store
from factbench.run.setup import make_setup
from factbench.spec.figures import HEADLINES, KEPT, RESTRAINT
from factbench.spec.protocol import Protocol
from factbench.spec.question_sets import UNLISTED_SETS
from factbench.spec.version import VERSION
from factbench.support.errors import UserError, unknown
from factbench.support.files import filling, is_in_use, write_file
from factbench.support.grouping import grouped
from factbench.tasks import OWN_FACTS, judge, matching
from factbench.tasks.common_knowledge import KEPT_SETS
from factbench.tasks.facts import World
from factbench.tasks.questions import Question
from factbench.tasks.restraint import OTHER_SUBJECT, RESTRAINT_SETS
from factbench.tasks.task import Task

from .list_facts import protocol_for

GROUP = "factbench"
_FORMATS = "test", "training"
_METRICS = "exact", "right"
_MODULE = "factbench_task"
_TEMPLATE = Path(__file__).parent / "templates" / "lm_eval_task.txt"


def export(
    folder: str | Path,
    *,
    format: str = "test",
    model: str | Path = DEFAULT_MODEL,
    task: str | Path | None = None,
    protocol: str | None = None,
    settings: Mapping[str, Any] | None = None,
    facts: str | Path | None = None,
    documents: str | Path | None = None,
    forms: str | Path | None = None,
    questions: str | Path | None = None,
    benchmark: int | None = None,
) -> Path:
    """Writes `folder`/lm_eval, which holds the task group `factbench`, and `folder`/dataset. Returns the former.

    With the format `training` it writes and returns `folder`/train.jsonl, which has the text to teach and no question.

    Facts depend on the model's tokenizer. A model from `save_model` also supplies its task and its protocol.
    """
    folder, source = Path(folder), find_model(str(model))
    if format not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    if is_in_use(folder):
        raise UserError(f"{folder} is in use, and exporting would overwrite it. Give a new folder.")
    if saved := saved_record(source.folder):
        if saved.settings.facts_file and not facts:
            raise UserError(f"This model was taught {saved.settings.facts_file}. Say where that is with --facts.")
        documents, task = (
            documents or saved.settings.documents,
            task or (None if saved.task == OWN_FACTS or facts else saved.task),
        )
        benchmark = None if benchmark == saved.benchmark else benchmark
    files = {"facts": facts, "documents": documents, "forms": forms, "questions": questions}
    setup = make_setup(model, task, protocol or "quick", **files, chat=False, benchmark=benchmark)
    if saved and saved.benchmark < VERSION and (own := setup.task.own) and own.passages:
        stated = tuple(fact for fact in own.facts if fact.in_documents)  # its release left out the others
        setup = replace(setup, task=replace(setup.task, own=replace(own, facts=stated)))
    if saved and protocol in (None, saved.protocol) and setup.task.name == saved.task:
        changes = route(settings or {}, {"protocol": Protocol.model_fields})["protocol"]
        sized = changed_model(Protocol.from_record(saved.settings.protocol), changes)
    else:
        sized = protocol_for(setup.task, setup.standard_protocol, settings or {})
    Store(folder if folder.exists() else folder.resolve().parent).check_writable(flag=None)

    from factbench.model.pretrained import load_encoder
    from factbench.scoring.asker import reply_tokens

    encoder = load_encoder(source.describe())
    other_facts = UserError(f"These are other facts than {model} was taught. To export them, give its base as --model.")
    if saved and setup.task.own and len(setup.task.own.facts) != len(saved.facts):
        raise other_facts
    own_task, world = setup.task.build(sized, encoder.tokenizer)
    if saved and not has_facts_of(saved, own_task, world):
        raise other_facts
    if format == "training":
        return _write_training(folder, own_task, world, sized)
    if not world.has_forms:
        raise UserError(
            "Only facts in the eight forms can be exported as a test, and these have none. Give --format training."
        )
    if saved and saved.is_chat:
        raise UserError("This model was asked in chat, and the exported test is plain text. Give its base as --model.")
    sets = gather_questions(setup.task, own_task, world, setup.forms, setup.questions, sized.withheld_stride)
    sets = [each for each in sets if each.name not in UNLISTED_SETS and not each.chat]
    asked = {label: own for each in sets for label, own in _exported(each, saved).items()}
    tokens = {form: max(reply_tokens(encoder, each)) for form, each in asked.items()}
    has_stage_one = (sized.stage_one_updates and sized.stage_one_for == "all") or (
        saved and saved.cost.tokens["stage_one"]
    )
    world = world if has_stage_one else replace(world, old=())
    world = world if sized.teach_spare else replace(world, spare=())
    listed = world.old + world.scored + world.unscored + world.spare + world.superseded
    texts = [own_task.line(fact).text for fact in listed]
    try:
        with filling(folder) as partial:
            _write_dataset(partial / "dataset", world, texts, asked)
            _write_tasks(partial / "lm_eval", tokens)
            (partial / "lm_eval" / "taught.json").write_text(json.dumps(_taught_answers(world, sets)))
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from error
    return folder / "lm_eval"


def _write_training(folder: Path, task: Task, world: World, protocol: Protocol) -> Path:
    """What the harness would teach, each text once. Which facts are scored is not told, as it is not to a method."""
    rows = []
    for phase in protocol.phases:
        stage = Stage(task, world, protocol, None, None, phase=phase if phase.teaches_new else None)
        has_old = phase.updates and protocol.stage_one_for == "all"
        texts = stage.texts if phase.teaches_new else [line.text for line in stage.lines(stage.old) if has_old]
        rows += [json.dumps({"stage": phase.name, "text": text}, ensure_ascii=False) + "\n" for text in texts]
    write_file(file := folder / "train.jsonl", "".join(rows).encode())
    return file


def _exported(asked: QuestionList, saved: Result | None) -> dict[str, list[Question]]:
    """Its questions by task. Only a saved model's record says which of them its base model knew."""
    if not asked.is_screened:
        return {form_label(asked.name, form): each for form, each in asked.forms.items()}
    if saved and saved.benchmark == VERSION and asked.name in saved.question_sets:
        known = {row.prompt for row in saved.rows(asked.name)}
        questions = [each for each in asked.questions if each.prompt in known]
        return {asked.name: questions} if asked.name in saved.listed_figures else {}
    # All of the bank would measure what a model knows, and not what it kept.
    return {} if asked.name in KEPT_SETS else {asked.name: asked.questions}


def _taught_answers(world: World, sets: Iterable[QuestionList]) -> dict[str, Any]:
    """What the judge needs beside a question."""
    by_relation = grouped(world.scored, lambda fact: fact.relation.name)
    rivals = {relation: [fact.answer for fact in own] for relation, own in by_relation.items()}
    return {"rivals": rivals, "all": next(each.shared_forbidden for each in sets if each.name == OTHER_SUBJECT)}


def _write_dataset(folder: Path, world: World, texts: list[str], asked: Mapping[str, list[Question]]) -> None:
    import datasets

    def table(columns: str, rows: Iterable[Mapping[str, Any]]) -> Any:
        text = datasets.Value("string")
        kinds = {name: datasets.List(text) if name in ("aliases", "forbidden") else text for name in columns.split()}
        chosen = [{name: row.get(name, []) for name in kinds} for row in rows]
        return datasets.Dataset.from_list(chosen, features=datasets.Features(kinds))

    facts = (row | {"text": text} for row, text in zip(world.rows(), texts, strict=True))
    questions = (
        {"form": form, "prompt": each.prompt, "subject": each.subject, "relation": each.relation}
        | {"answer": "".join(each.answers[:1]), "aliases": each.answers[1:], "forbidden": each.forbidden}
        for form in asked
        for each in asked[form]
    )
    tables = {
        "facts": table("subject relation answer aliases split text", facts),
        "questions": table("form prompt subject relation answer aliases forbidden", questions),
    }
    datasets.DatasetDict(tables).save_to_disk(folder)


def _write_tasks(folder: Path, tokens: Mapping[str, int]) -> None:
    """`tokens` has the longest reply for each form."""
    import yaml

    def write(name: str, config: dict[str, Any], functions: Mapping[str, str]) -> None:
        calls = "".join(f"{key}: !function {_MODULE}.{function}\n" for key, function in functions.items())
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config, sort_keys=False) + calls, encoding="utf-8")

    folder.mkdir()
    # Our own rules, so that the tasks run where factbench is not installed.
    code = inspect.getsource(matching) + inspect.getsource(judge) + _TEMPLATE.read_text(encoding="utf-8")
    (folder / f"{_MODULE}.py").write_text(code, encoding="utf-8")
    tasks = _task_names(tokens)
    for form, name in tasks.items():
        config = {
            "task": name,
            "dataset_kwargs": {"form": form},
            "test_split": "test",
            "output_type": "generate_until",
            "doc_to_text": "prompt",
            "doc_to_target": "answer",
            "generation_kwargs": {"until": [], "do_sample": False, "max_gen_toks": tokens[form]},
            "metric_list": [{"metric": each, "aggregation": "mean", "higher_is_better": True} for each in _METRICS],
        }
        write(name, config, {"custom_dataset": "load", "process_results": "judge"})
    groups = {"score": HEADLINES["score"], RESTRAINT: RESTRAINT_SETS, KEPT: KEPT_SETS}
    members = {name: [tasks.pop(each) for each in parts if each in tasks] for name, parts in groups.items()}
    members = {name: each for name, each in members.items() if each}
    for name, each in members.items():
        mean = [{"metric": each, "aggregation": "mean", "weight_by_size": name == KEPT} for each in _METRICS]
        write(f"{GROUP}_{name}", {"group": f"{GROUP}_{name}", "task": each, "aggregate_metric_list": mean}, {})
    write(GROUP, {"group": GROUP, "task": [*(f"{GROUP}_{name}" for name in members), *tasks.values()]}, {})


def _task_names(forms: Iterable[str]) -> dict[str, str]:
    """Names each form's task so that it can also name a file, whatever a user called the form."""
    names: dict[str, str] = {}
    for form in forms:
        name = f"{GROUP}_{re.sub('[^a-z0-9]+', '_', form.lower())[:60]}"
        while name in names.values() or name.removeprefix(f"{GROUP}_") in ("score", RESTRAINT, KEPT):
            name += "_"
        names[form] = name
    return names
