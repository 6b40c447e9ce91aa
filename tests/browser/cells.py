"""What the browser tests' cells call."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

import icswidget as ics
from tests import kit, nets  # noqa: F401
from tests.audit import ponds
from tests.discovery import marks
from tests.quiz import people
from tests.revel import rivals  # noqa: F401
from tests.widgets import front

HOSTILE = ["</script><img src=x onerror=window.hurt=1>", "=1+1", "$x$"]
pace, trap = {"delay": 0.0}, kit.Trap()


def model():
    """Slow or held on demand, so that a job can be caught running."""
    return kit.Then(kit.balanced(3), lambda logits: time.sleep(pace["delay"]) or trap(logits))


def concept_widget(n=30, net=None, names=("red", "green"), examples=None, in_order=True, **options):
    """Unless it is to be as it opens, its examples are `in_order`, and the first is selected."""
    pace["delay"] = 0
    concepts = {name: kit.pictures(14, i + 1, i % 3) for i, name in enumerate(names)}
    examples = examples or concept_examples(n)
    options = {"class_names": ["cat", "dog", "eel"], "target": 0, "preprocess": kit.to_tensor, **kit.FEW, **options}
    widget = ics.explore(net or model(), examples, concepts, negatives=kit.pictures(30, 0), **options)
    if in_order:
        front.remember(widget, {"sort": "position"})
        widget.example = 0
    return widget


def ten_found_and_edits():
    """Under as many headings as is usual."""
    pictures = marks.pictures(24)[0]
    widget = ics.explore(marks.model((5, -3, 0), 0), pictures, n=4, **marks.OPTIONS)
    for name, box in (("left", [0, 0, 0.5, 1]), ("corner", [0, 0, 0.1, 0.1])):
        widget.explainer.add_concept(name, ics.edits.Cover(tuple(round(16 * edge) for edge in box)))
    widget.refresh()
    return widget


def concept_examples(n=30):
    return [kit.pictures(1, 100 + i, i % 3, (16, 12))[0] for i in range(n)]


def noting_sizes(sizes):
    """A `preprocess` that adds the size of each picture to a set."""

    def preprocess(picture):
        sizes.add(picture.size)
        return kit.to_tensor(picture)

    return preprocess


def read_slowly(name, file=None):
    """Fits a concept with an early item that takes a while to read, and a late one that waits for the `file`."""
    items = kit.pictures(40, 1, 0)
    pauses = {items[10].tobytes(): 0.8}

    def preprocess(picture):
        time.sleep(pauses.pop(picture.tobytes(), 0))
        while file and picture.tobytes() == items[-2].tobytes() and not Path(file).exists():
            time.sleep(0.05)
        return kit.to_tensor(picture)

    options = {"negatives": kit.pictures(30, 0), "preprocess": preprocess, "batch_size": 8, "progress": True}
    kit.explainer(None, {name: items}, **options)


def revel_widget(n=1, methods=None, examples=None, net=None, **options):
    pace["delay"] = 0
    options = {"class_names": ["cat", "dog", "eel"], "features": ics.revel.Grid(3), "evaluations": 40, **options}
    return ics.compare(
        net or model(), examples or kit.pictures(n, 7, 0), methods, preprocess=kit.to_tensor, progress=False, **options
    )


def audit_widget():
    return ponds.audit(n=10, on_whales=3)


def quiz_widget():
    return ics.quiz(people.result(), n=4)


class Held:
    """A method whose first repeat takes a while, and whose second waits until there is a file."""

    def __init__(self, file):
        self.file, self.calls = Path(file), 0

    def explain(self, f, features, evaluations, seed):
        self.calls += 1
        time.sleep(1.1 * (self.calls == 1))
        while self.calls > 1 and not self.file.exists():
            time.sleep(0.05)
        return ics.revel.Shap().explain(f, features, evaluations, seed)


WORDS = ["a", "good", "bad", "film", "plot", "very"]


def text_widgets():
    net = kit.seeded(
        lambda: nn.Sequential(
            nn.Embedding(6, 5), kit.Then(nn.Linear(5, 5), lambda y: y.tanh().mean(1)), nn.Linear(5, 2)
        )
    )
    options = {"preprocess": lambda text: [WORDS.index(word) for word in text.split()] or [0], "progress": False}
    rng, examples = np.random.default_rng(0), ics.Texts(["a very good film", "bad plot"])

    def texts(n, word):
        return ics.Texts([" ".join([*rng.choice(["a", "film", "plot", "very"], 5), word]) for _ in range(n)])

    concepts = ics.explore(
        net, examples, {"praise": texts(14, "good")}, negatives=texts(30, "a"), bootstraps=8, **options
    )
    return concepts, ics.compare(net, examples, **options)


def long_text_widget():
    words = [f"word{place}" for place in range(120)]
    words[90] = "awful"
    options = {"output": "logits", "repeats": 2, "evaluations": 300, "progress": False}
    return ics.compare(
        lambda texts: np.array([1.0 - 3 * ("awful" in text) for text in texts]), ics.Texts([" ".join(words)]), **options
    )


def table_widgets():
    net = kit.seeded(lambda: nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 2)))
    table = pd.DataFrame(kit.noise(80, 0, shape=(3,)).numpy(), columns=["height", "width", "$x$"])
    high = table.height > 0.2
    return ics.explore(net, table[:3], {"tall": table[high]}, negatives=table[~high], **kit.FEW), ics.compare(
        net, table[:2], background=table, progress=False
    )


def trained_on_beats(beats, labels):
    """A small 1-D CNN. `beats` is (n, 1, time)."""
    net = kit.seeded(
        lambda: nn.Sequential(
            *(nn.Conv1d(1, 12, 7, padding=3), nn.ReLU(), nn.MaxPool1d(2), nn.Conv1d(12, 12, 5, padding=2), nn.ReLU()),
            *(nn.AdaptiveAvgPool1d(6), nn.Flatten(), nn.Linear(72, 2)),
        )
    )
    optimiser = torch.optim.Adam(net.parameters(), 0.01, weight_decay=0.01)
    for _ in range(120):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(beats), labels).backward()
        optimiser.step()
    return net


def heartbeats(folder, part):
    values = torch.tensor(np.loadtxt(f"{folder}/ecg200/ECG200_{part}.txt"), dtype=torch.float32)
    return values[:, None, 1:], (values[:, 0] > 0).long()


def made_up_beats(seed):
    beats, labels = kit.noise(100, seed, shape=(1, 96)) / 3 + torch.linspace(0, 9, 96).sin(), torch.arange(100) % 2
    beats[labels == 1, :, 36:42] += 1.5
    return beats, labels


def signal_widgets(net, beats):
    """With every setting at its default."""
    high = beats[:, 0, 30:48].mean(1).argsort(descending=True)
    concepts = {"raised middle": beats[high[:25]]}
    return ics.explore(net, beats[high[25:37]], concepts, negatives=beats[high[50:]]), ics.compare(
        net, beats[high[25:27]]
    )


def balls(n, seed, size=3):
    """Volumes of 12 slices with a bright ball near the first."""
    z, y, x = torch.meshgrid(*(torch.arange(side) for side in (12, 20, 20)), indexing="ij")
    return kit.noise(n, seed, shape=(1, 12, 20, 20)) / 4 + 2 * ((z - 2) ** 2 + (y - 5) ** 2 + (x - 14) ** 2 < size**2)


def volume_widgets(net):
    concepts = {"ball": balls(14, 1), "blurred": ics.edits.Blur()}
    options = {"features": ics.revel.Grid(2), "fill": 0, "repeats": 2, "progress": False}
    return ics.explore(net, balls(3, 0), concepts, negatives=balls(20, 2, 0), **kit.FEW), ics.compare(
        net, balls(1, 0), **options
    )


def visits(n, seed, channel=None):
    table = pd.DataFrame(kit.noise(n, seed, shape=(2,)).numpy(), columns=["age", "weight"])
    return {"image": kit.pictures(n, seed, channel), "row": table}


def several_widgets(net):
    shared = {"preprocess": kit.to_tensor, "progress": False}
    concepts = {"red": visits(14, 1, 0), "age": ics.Edit({"age": 2})}
    return ics.explore(net, visits(3, 0, 0), concepts, negatives=visits(20, 2), bootstraps=8, **shared), ics.compare(
        net, visits(1, 0, 0), features=ics.revel.Grid(2), fill={"row": 0}, repeats=2, **shared
    )


def wide_table(n=6):
    """A linear model of 13 columns of numbers and one of categories."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 12))).add_prefix("x")
    table = table.assign(income=172495.91 - 1000 * np.arange(40), town=["north", "south"] * 20)

    def logit(rows):
        return (
            rows.iloc[:, :12].to_numpy() @ np.linspace(0, 0.5, 12) + rows.income / 1e4 - 15 + 3 * (rows.town == "south")
        )

    options = {"background": table, "output": "logits", "class_names": ["no", "yes"], "progress": False}
    return (lambda rows: logit(rows).to_numpy()), table[:n], options
