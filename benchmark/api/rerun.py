"""`verify --rerun`: training an entry again from its stored source, in a process and a cache of its own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from factbench.leaderboard import method_files, reruns
from factbench.leaderboard.commands import Paths, eval_arguments, method_argument
from factbench.leaderboard.entries import Entry, gather
from factbench.leaderboard.folders import StoredRun
from factbench.plugins.method_registry import ENTRY_POINT_GROUP, shipped_methods, shipped_revision
from factbench.plugins.source_code import SHIPPED, read_source, source_hash
from factbench.records.fields import MethodText
from factbench.records.result import Result
from factbench.records.store import beside, read_result
from factbench.spec.version import VERSION
from factbench.support.errors import UserError
from factbench.support.files import write_file
from factbench.support.progress import Reporter


def rerun_entries(
    runs: list[StoredRun],
    paths: Paths,
    device: str | None,
    reporter: Reporter,
    quiet: bool,
) -> Iterator[tuple[Path, str | None]]:
    """Each rerun record's file, with what went wrong or None."""
    entries = gather(runs, reporter.note)
    if entries:
        reporter.note("--rerun runs the submitted code, as you and with no sandbox. It trains from nothing.")
    for entry in entries:
        reporter.note(f"Rerunning {entry.method} on {entry.model} ({entry.experiment})")
        try:
            more = ["--device", device] if device else []
            again = train_again(entry.record, entry.first.file.parent, entry.seeds, paths, more, None, quiet)
            problem = _note_outcome(entry, again)
        except UserError as error:
            problem = f"not rerun: {error}"
        yield from ((run.file, problem) for run in entry.counted)


def train_again(
    record: Result,
    folder: Path,
    seeds: Sequence[int],
    paths: Paths,
    more_arguments: Sequence[str],
    cache: Path | None,
    quiet: bool,
) -> list[Result]:
    """Runs `eval` on the source that is stored in `folder`, with an empty cache unless one is given."""
    check_rerunnable(record)
    if not record.checkpoint.hub_id and not Path(paths.model or record.model).is_dir():
        raise UserError(f"its model was a folder called {record.model}. Say where that is with --model.")
    if record.base and not record.base.checkpoint.hub_id and not Path(record.base.name).is_dir():
        raise UserError(f"its base model was a folder called {record.base.name}. Put or link it in this folder.")
    settings = record.settings
    files = {"facts": settings.facts_file, "documents": settings.documents, "questions": settings.questions_file}
    for flag, name in files.items():
        if name and not Path(getattr(paths, flag) or name).exists():
            raise UserError(f"its {flag} were in a file called {name}. Say where that is with --{flag}.")
    text = method_files.read_method(method_files.source_place(folder, record.inputs.method_source))
    with tempfile.TemporaryDirectory(prefix="factbench-rerun-") as temporary:
        code, out, empty_cache = (Path(temporary, name) for name in ("code", "out", "cache"))
        _lay_out(text, code)
        if settings.task_source and not paths.task:
            _lay_out(method_files.read_method(method_files.source_place(folder, settings.task_source)), code / "task")
            paths = replace(paths, task=code / "task" / f"{record.task}.py")
        method = method_argument(record, text.parts, code)
        write_file(forms := Path(temporary, "forms.json"), json.dumps(record.settings.extra_forms).encode())
        arguments = eval_arguments(record, seeds, method, replace(paths, forms=forms))
        arguments += ["--out", str(out), *more_arguments]
        environment = os.environ | {"FACTBENCH_CACHE": str(cache or empty_cache)}
        if _add_entry_points(text, record.part_names, code):
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(code), os.environ.get("PYTHONPATH")]))
        process = subprocess.run(
            [sys.executable, "-P", "-m", "factbench", *arguments],
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE if quiet else None,
            text=True,
        )
        if process.returncode:
            said = " ".join(process.stderr.splitlines()[-2:]) if quiet else "Its message is above."
            raise UserError(f"`factbench eval` failed. {said}")
        return [read_result(file) for file in out.glob("*.json")]


def check_rerunnable(record: Result) -> None:
    if record.benchmark != VERSION:
        release = record.environment.libraries.get("factbench", "")
        raise UserError(
            f"This run is of benchmark version {record.benchmark}. To train it again, install factbench {release}."
        )


def _lay_out(text: MethodText, folder: Path) -> None:
    """Writes the source so that it loads under the names that it had, which are part of a run's id."""
    changed = [module for module, revision in text.revisions.items() if shipped_revision(module) != revision]
    helpers = {module for module in text.modules if module.startswith(method_files.BUILT_IN)}
    for module in helpers:
        file = SHIPPED / f"{module.removeprefix(method_files.BUILT_IN)}.py"
        installed = {module: read_source(file)} if file.is_file() else {}
        changed += [module] if source_hash(installed) != source_hash({module: text.modules[module]}) else []
    if changed:
        raise UserError(f"{changed[0]} has changed since. Check out the commit that added the record.")
    modules = {name: text.modules[name] for name in text.modules.keys() - helpers}
    own = MethodText(parts=text.parts, modules=modules, data=text.data)
    for name, data in method_files.readable_files(own):
        write_file(folder / name, data)


def _add_entry_points(text: MethodText, parts: list[str], folder: Path) -> bool:
    """Lets plugins and classes be found as if their packages were installed. Says whether there are any."""
    points = "".join(
        f"{part} = {target}\n"
        for part, target in text.parts.items()
        if part in parts and not method_files.is_file_part(part, target) and part not in shipped_methods()
    )
    package = folder / "factbench_rerun-0.dist-info"
    write_file(package / "METADATA", b"Metadata-Version: 2.1\nName: factbench-rerun\nVersion: 0\n")
    write_file(package / "entry_points.txt", f"[{ENTRY_POINT_GROUP}]\n{points}".encode())
    return bool(points)


def _note_outcome(entry: Entry, results: list[Result]) -> str | None:
    """Writes a note beside each record, and returns how the reruns differ from them, if they do."""
    by_id = {result.id: result for result in results}
    if any(run.record.id not in by_id for run in entry.counted):
        was, now = _decisive(entry.record), _decisive(results[0]) if results else {}
        changed = ", ".join(name for name in was if was[name] != now.get(name))
        raise UserError(f"the run here had other inputs ({changed}), so it shows nothing about the record.")
    again = [by_id[run.record.id] for run in entry.counted]
    for run, result in zip(entry.counted, again, strict=True):
        note = reruns.Rerun(
            original=reruns.fingerprint(run.record), figures=reruns.Figures.of(result), environment=result.environment
        )
        write_file(beside(run.file, reruns.SUFFIX), f"{note.model_dump_json()}\n".encode())
    first, second = [reruns.Figures.of(run.record) for run in entry.counted], list(map(reruns.Figures.of, again))
    found = reruns.disagreements(first, second)
    return f"the rerun differs: {'; '.join(found)}." if found else None


def _decisive(result: Result) -> dict[str, object]:
    names = {"method name": result.method, "model name": result.model}
    settings = {"method fields": result.settings.method, "protocol": result.settings.protocol}
    settings |= {"rate_factor": result.settings.model_dump(include={"rate_factor", "changed_run"})}
    return names | settings | result.inputs.model_dump()
