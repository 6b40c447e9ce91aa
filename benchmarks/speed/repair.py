"""A repair's cost beside plain passes: on ResNet-50, and with as many features and classes as a repair will fit."""

import tempfile
from pathlib import Path

import torch
from torch import nn

import icswidget as ics
from benchmarks import zebra_data
from benchmarks.report import data_folder, hardware, publish, table
from benchmarks.speed.timing import alone, timed
from benchmarks.validity.flawed import runs, suite
from benchmarks.validity.repairs import photographs
from benchmarks.validity.repairs.trials import call

RUNS = {
    "a mark": suite.flawed(suite.flaws.HELD_BACK, "logo", suite.ALPS),
    "surroundings": suite.placed(("sea", "street"), 70, 2),
}


def first_shortcut(run):
    """It is found in ResNet-18, and serves for any model."""
    parts = photographs.Parts(run)
    trained = photographs.trained_on(parts.tied(parts.training, run.trained), run.backbone)
    shortcuts = call(ics.audit, trained, parts.tied(parts.validation, run.validated), runs.IDLE).result.shortcuts
    return ics.Shortcuts([next(iter(shortcuts.items()))])


def on_resnet(name, path):
    """The head is new and untrained, since the cost does not depend on its weights."""
    model, processor = zebra_data.pretrained()
    model.classifier[1] = nn.Linear(2048, 2)
    parts = photographs.Parts(RUNS[name])
    pictures, labels, names = parts.tied([*parts.validation, *parts.unseen], 0.95)

    def plain():
        for start in range(0, len(pictures), 8):
            model(**processor(pictures[start : start + 8], return_tensors="pt"))

    options = {"preprocess": processor, "class_names": names, "progress": False}
    return len(pictures), plain, lambda: ics.repair(model, pictures, ics.load(path), labels, **options)


def on_features(classes):
    """The passes cost next to nothing here, so the time is that of the fits."""
    torch.manual_seed(0)
    model, features = nn.Linear(2048, classes), torch.randn(20_000, 2048)
    labels = model(features).argmax(1)
    edits = {"shift": lambda row: row + 0.1}
    return len(labels), lambda: model(features), lambda: ics.repair(model, features, edits, labels, progress=False)


@torch.no_grad()
def job(*arguments):
    count, plain, repair = on_resnet(*arguments) if len(arguments) > 1 else on_features(*arguments)
    return count, timed(plain)[0], timed(repair)[0]


def row(title, *arguments):
    (count, plain, seconds), peak = alone(__name__, *arguments)
    times = {"a plain pass": f"{plain:.1f} s", "repair": f"**{seconds:.0f} s**", "peak GB": f"{peak:.2f}"}
    return {"model and cue": title, "examples": f"{count:,}", **times}


def main():
    if not data_folder("scenes") or not data_folder("butterflies"):
        print("The repairs are skipped: ICSWIDGET_DATA does not hold scenes and butterflies.")
        return
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "shortcuts.ics"))
        for name, run in RUNS.items():
            first_shortcut(run).save(path)
            rows.append(row(f"ResNet-50, and {name}", name, path))
    rows += [row(f"2,048 features, {classes:,} classes, and an edit", classes) for classes in (30, 1000)]
    publish("performance.md", "repair", f"{table(rows)}\n\nMeasured on {hardware()}.")
