"""Memory: the estimate for large models, and the measured peak of each process of a real run on Linux.

python tests/speed/memory.py                      the estimates, some of which docs/scale.md has
python tests/speed/memory.py --method M --model X ...    runs `factbench eval` so, from an empty cache
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

# From each model's published config.json.
PYTHIA = {"model_type": "gpt_neox", "tie_word_embeddings": False}
QWEN = {"model_type": "qwen2", "num_hidden_layers": 28}
NAMES = ("hidden_size", "intermediate_size", "num_attention_heads", "vocab_size")
MODELS = {
    "Pythia-1.4b": ((2048, 8192, 16, 50304), PYTHIA | {"num_hidden_layers": 24}),
    "Qwen2.5-1.5B": ((1536, 8960, 12, 151936), QWEN | {"num_key_value_heads": 2, "tie_word_embeddings": True}),
    "Pythia-6.9b": ((4096, 16384, 32, 50432), PYTHIA | {"num_hidden_layers": 32}),
    "Qwen2.5-7B": ((3584, 18944, 28, 152064), QWEN | {"num_key_value_heads": 4, "tie_word_embeddings": False}),
}
ROWS = [  # method, task, protocol, processes
    *((method, "profiles", "quick", 1) for method in ("untrained", "one_layer", "lora", "subject_anchor+lora")),
    *(("statement_only", "profiles", "quick", count) for count in (1, 2, 4)),
    *(("subject_anchor", "profiles", "quick", count) for count in (1, 4)),
    *(("statement_only", "capitals", "paper", count) for count in (1, 4, 8)),
]
SHORT = {"stage_one_updates": 1, "stage_two_updates": 1, "corpus": "bundled", "old_facts": 32, "new_facts": 32}
SHORT |= {"scored_facts": 8, "spare_facts": 8, "candidates": 64, "withheld_stride": 32}


def table():
    import torch
    from transformers import AutoConfig, AutoTokenizer

    from factbench.run.estimates import estimate_memory
    from factbench.run.request import make_request
    from factbench.run.setup import make_setup

    print(f"| method | task, protocol | GPUs | {' | '.join(MODELS)} |\n|{' --- |' * (3 + len(MODELS))}")
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer = AutoTokenizer.from_pretrained("EleutherAI/pythia-70m")  # the estimate does not depend on it
        for name, (sizes, rest) in MODELS.items():
            AutoConfig.for_model(**dict(zip(NAMES, sizes, strict=True)) | rest).save_pretrained(Path(scratch, name))
            tokenizer.save_pretrained(Path(scratch, name))
        experiments = {}
        for method, task, protocol, processes in ROWS:
            cells = []
            for name in MODELS:
                request = make_request(method, make_setup(Path(scratch, name), task, protocol), settings=SHORT)
                if (key := (name, task, protocol)) not in experiments:
                    experiments[key] = request.experiment(torch.device("cpu"))
                plan = experiments[key].plan(*request.recipes(), 0)
                cells.append(f"{estimate_memory(plan, experiments[key].execution, 'cuda', processes) / 1e9:.0f}")
            print(f"| `{method}` | `{task}`, `{protocol}` | {processes} | {' | '.join(cells)} |", flush=True)


def high_water_mark(process):
    """Linux keeps it, so that no short peak is missed."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def measure(arguments):
    """The run's own first lines give the estimate."""
    peaks = {}
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "factbench", "eval", "--device", "cpu", "--out", scratch, *arguments]
        run = psutil.Popen(command, env=os.environ | {"FACTBENCH_CACHE": scratch}, stdin=subprocess.DEVNULL)
        while run.poll() is None:
            with suppress(psutil.Error, OSError):
                for process in (run, *run.children()):
                    peaks[process] = max(peaks.get(process, 0), high_water_mark(process))
            time.sleep(0.5)
    print("Peak resident memory of the command, then of each process that it started, in GB:")
    print(", ".join(f"{peak / 1e9:.2f}" for peak in peaks.values() if peak > 1e8))
    return run.returncode


if __name__ == "__main__":
    sys.exit(measure(sys.argv[1:]) if sys.argv[1:] else table())
