"""Time and peak memory at ten times the work, each in a new process."""

import torch
from captum.attr import IntegratedGradients  # noqa: F401  so that no timing pays for its import
from torch import nn

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import publish, table
from benchmarks.speed import photographs
from benchmarks.speed.timing import alone, timed
from icswidget import datasets, revel
from tests import kit


class Generated(torch.utils.data.Dataset):
    """Pictures made on demand, so that the data itself takes no memory."""

    def __init__(self, n, seed):
        self.n, self.seed = n, seed

    def __len__(self):
        return self.n

    def __getitem__(self, index):
        return kit.noise(1, self.seed * 10**6 + index, self.seed % 3, (3, 48, 48))[0]


def wide():
    return nn.Sequential(nn.Conv2d(3, 32, 3, 1, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 3))


def job(network, examples, concepts=2, items=20):
    options = {"progress": False}
    if network == "ResNet-50":
        model, options["preprocess"] = zebra_data.pretrained()
        named = {name: photographs.crops(items, name) for name in ("eyes", "fur")}
        negatives, source = photographs.crops(30, "negatives"), photographs.crops(examples, "examples")
    else:
        if network == "wide":
            model, options["layers"] = kit.seeded(wide), "1"
        else:
            model = datasets.scenes_model("object", data=datasets.objects_in_scenes(64), epochs=1)
        named = {str(i): Generated(items, i + 2) for i in range(concepts)}
        negatives, source = Generated(100, 0), Generated(examples, 1)
    if network == "REVEL":
        return timed(lambda: revel.evaluate(model, source, features=revel.Grid(2), evaluations=16, **options))[0]
    if (concepts, items) != (2, 20):
        return timed(lambda: ics.ConceptExplainer(model, named, negatives=negatives, **options).explain(source))[0]
    explainer = ics.ConceptExplainer(model, named, negatives=negatives, **options)
    return timed(lambda: explainer.explain(source))[0]


CASES = {
    "`explain`, ResNet-50: 100 to 1,000 examples": [("ResNet-50", 100), ("ResNet-50", 1000)],
    "`explain`, small CNN: 1,000 to 10,000 examples": [("CNN", 1000), ("CNN", 10_000)],
    "`explain`, a layer of 74,000 values: 700 to 7,000 examples": [("wide", 700), ("wide", 7000)],
    "fit and `explain`, small CNN: 4 to 40 concepts": [("CNN", 100, 4, 50), ("CNN", 100, 40, 50)],
    "fit and `explain`, small CNN: 200 to 2,000 items in a concept": [("CNN", 100, 1, 200), ("CNN", 100, 1, 2000)],
    "`revel.evaluate`, small CNN: 100 to 1,000 examples": [("REVEL", 100), ("REVEL", 1000)],
}


def main():
    rows = []
    for name, sizes in CASES.items():
        (time, memory), (more_time, more_memory) = (alone(__name__, *size) for size in sizes)
        rows.append({
            "work": name, "seconds": f"{time:.1f} to {more_time:.1f}", "time grows": f"**{more_time / time:.1f}**",
            "peak GB": f"{memory:.2f} to {more_memory:.2f}", "memory grows": f"**{more_memory / memory:.2f}**",
        })  # fmt: skip
    publish("performance.md", "scale", table(rows))
