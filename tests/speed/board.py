"""Times `factbench leaderboard` on 10,000 synthetic runs: `python tests/speed/board.py [FOLDER]`.

The runs are `quick`-sized: three seeds of 417 methods on 8 models. A FOLDER keeps them for the next time.
"""

import resource
import subprocess
import sys
import tempfile
import time
from itertools import islice, product
from pathlib import Path

from factbench.records.store import Store, file_name

sys.path.insert(0, str(Path(__file__).parents[1]))
from records import make_record

RUNS = 10_000


def write_runs(folder: Path) -> None:
    store = Store(folder)
    (folder / "sources").mkdir(parents=True)
    for method, model, seed in islice(product(range(RUNS), range(8), range(3)), RUNS):
        name = f"method_{method}" if method else "statement_only"
        result, source = make_record(name, seed, rate=0.3 + method % 100 / 200, model=f"model-{model}")
        (folder / file_name(result)).write_text(result.to_json())
        (store.folder / "sources" / f"{result.inputs.method_source}.source").write_text(source.model_dump_json())


def time_board(folder: Path, format: str) -> None:
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    command = [sys.executable, "-m", "factbench", "leaderboard", str(folder), "--format", format]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - started
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{format}: {wall:.1f} s wall, {cpu:.1f} s CPU, {after.ru_maxrss / 1024:.0f} MiB at most")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(sys.argv[1] if sys.argv[1:] else temporary)
        if not (folder / "sources").exists():
            write_runs(folder)
        for format in ("table", "html"):
            time_board(folder, format)
