"""What the browser tests' cells call."""

import time

import numpy as np
import pandas as pd
from torch import nn

import icswidget as ics
from tests import kit

HOSTILE = ["</script><img src=x onerror=window.hurt=1>", "=1+1", "$x$"]
pace, trap = {"delay": 0.0}, kit.Trap()


def model():
    """Slow or held on demand, so that a job can be caught running."""
    return kit.Then(kit.balanced(3), lambda logits: time.sleep(pace["delay"]) or trap(logits))


def concept_widget(n=30, net=None, names=("red", "green"), examples=None, **options):
    pace["delay"] = 0
    concepts = {name: kit.pictures(14, i + 1, i % 3) for i, name in enumerate(names)}
    examples = examples or [kit.pictures(1, 100 + i, i % 3, (16, 12))[0] for i in range(n)]
    options = {"class_names": ["cat", "dog", "eel"], "target": 0, **kit.FEW, **options}
    return ics.explore(
        net or model(), examples, concepts, negatives=kit.pictures(30, 0), preprocess=kit.to_tensor, **options
    )


def revel_widget(n=1, methods=None, examples=None, net=None, **options):
    pace["delay"] = 0
    options = {"class_names": ["cat", "dog", "eel"], "features": ics.revel.Grid(3), "evaluations": 40, **options}
    return ics.compare(
        net or model(), examples or kit.pictures(n, 7, 0), methods, preprocess=kit.to_tensor, progress=False, **options
    )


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


def table_widgets():
    net = kit.seeded(lambda: nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 2)))
    table = pd.DataFrame(kit.noise(80, 0, shape=(3,)).numpy(), columns=["height", "width", "$x$"])
    high = table.height > 0.2
    return ics.explore(net, table[:3], {"tall": table[high]}, negatives=table[~high], **kit.FEW), ics.compare(
        net, table[:2], background=table, progress=False
    )
