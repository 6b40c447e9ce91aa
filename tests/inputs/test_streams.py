"""Streams are read within the memory that there is."""

import subprocess
import sys

import pytest

from icswidget.support import limits

ENDLESS = """
import itertools, resource, psutil, numpy as np, torch, icswidget as ics
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, RandomSampler

class Endless(IterableDataset):
    def __init__(self, make):
        self.make = make
    def __iter__(self):
        return (self.make() for _ in itertools.count())

def picture():
    return Image.new("RGB", (640, 480), "red")

resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
rows = torch.zeros(10, 4)
for stream in (
    iter(Endless(picture)),
    Endless(lambda: (torch.ones(3, 224, 224), 1)),
    iter(Endless(lambda: np.zeros(4))),
    DataLoader(Endless(lambda: rows[0]), 500),
    DataLoader(rows, 2, sampler=RandomSampler(rows, True, 10**10)),
    DataLoader(torch.zeros(1).expand(20_000, 3, 224, 224), 8),
):
    try:
        ics.revel.evaluate(lambda x: x, stream)
    except ValueError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_endless_and_oversized_streams_are_refused_under_a_2_gb_cap():
    done = subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert done.returncode == 0 and len(lines) == 6, done.stderr
    assert all("examples" in line and "Pass a Dataset" in line for line in lines)
    assert all("stopped after 100,000 items" in line for line in lines[2:4])
    assert all("GB of memory" in line for line in lines[4:])


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7", ("max", "current", "file")),
        ("4:cpu,memory:/slurm/job_7/step_0", "memory/slurm/job_7", ("limit_in_bytes", "usage_in_bytes", "total_cache")),
    ],
)
def test_the_limit_of_a_clusters_job_counts(tmp_path, monkeypatch, line, folder, names):
    group = tmp_path / "sys/fs/cgroup" / folder
    for path, text in (
        (tmp_path / "proc/self/cgroup", line),
        (group / f"memory.{names[0]}", "9000000"),
        (group / f"memory.{names[1]}", "5000000"),
        (group / "memory.stat", f"{names[2]} 1000000"),
        (group / "step_0/memory.max", "max"),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    assert limits.free_memory() == 5_000_000
