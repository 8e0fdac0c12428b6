"""Devices and systems that this machine is not."""

import os
import signal
import subprocess
import sys

import pytest
import torch

from factbench import UserError
from factbench.hardware import devices, heap


@pytest.fixture
def old_driver(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def test_a_gpu_with_too_old_a_driver_gives_the_cpu_and_a_note(old_driver, run, capsys):
    assert devices.worker_devices(None) == ["cpu"]
    assert run("untrained", device=None, quiet=False).environment.device == "cpu"
    assert "may need a newer driver" in capsys.readouterr().err
    with pytest.raises(UserError, match="newer driver"):
        devices.choose_device("cuda")
    with pytest.raises(UserError, match="this machine has 0"):
        devices.process_devices("cuda", 2)


def test_the_cache_of_mps_is_bounded(monkeypatch):
    held = [1000]
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "driver_allocated_memory", lambda: held[-1])
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: held.append(1000))
    with heap.reusing_memory(torch.device("mps")) as after_update:
        for _ in range(100):
            held.append(held[-1] + 50)
            after_update()
    assert 1100 < max(held) < 1400


def test_it_imports_and_guards_its_signals_where_windows_has_fewer():
    code = """
import enum, signal
import torch.distributed.elastic.multiprocessing, torch.distributed.launcher
absent = {"SIGHUP", "SIGQUIT", "SIGKILL"}
signal.Signals = enum.IntEnum("Signals", {each.name: each for each in signal.Signals if each.name not in absent})
for name in absent:
    delattr(signal, name)
from factbench.run import launcher
with launcher._own_signals():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(int(signal.getsignal(signal.SIGTERM)))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ)
    assert done.stdout == f"{int(signal.SIG_DFL)}\n", done.stderr
