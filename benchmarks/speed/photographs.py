"""Picture files for timing: the zebra data where it is given, else as many crops of scikit-image's photographs."""

import tempfile
from functools import cache
from pathlib import Path

from benchmarks import zebra_data
from benchmarks.report import data_folder
from icswidget import datasets

_folder = tempfile.TemporaryDirectory()


def crops(n, part, seed=0):
    """`part` is a concept of `datasets.cat`, "examples" or "negatives"."""
    files = []
    while len(files) < n:
        cat = datasets.cat(seed=seed + len(files))
        for picture in {"examples": cat.examples[1:], "negatives": cat.negatives, **cat.concepts}[part][
            : n - len(files)
        ]:
            files.append(Path(_folder.name, f"{part}-{seed}-{len(files)}.jpg"))
            picture.resize((256, 256)).save(files[-1])
    return files


@cache
def analysis():
    """Concepts, negatives, examples and class."""
    if folder := data_folder("zebra"):
        return *zebra_data.analysis(folder), 340
    concepts = {name: crops(50, name) for name in ("eyes", "nose", "fur", "brick")}
    return concepts, crops(80, "negatives"), crops(20, "examples"), 281
