"""A small result to set a quiz on, and scripted answers to it."""

from functools import cache

import numpy as np
import pandas as pd

import icswidget as ics
from tests import kit
from tests.widgets import front

CLASSES = ["cat", "dog", "eel"]


def examples(n=12, seed=100):
    return [kit.pictures(1, seed + i, i % 3, (16, 12))[0] for i in range(n)]


def explainer(**options):
    concepts = {"red": kit.pictures(14, 1, 0), "green": kit.pictures(14, 2, 1)}
    shared = {"negatives": kit.pictures(30, 0), "preprocess": kit.to_tensor, "class_names": CLASSES, **kit.FEW}
    return ics.ConceptExplainer(kit.balanced(3), concepts, **shared | options)


@cache
def result():
    return explainer().explain(examples(), target=0)


def previews_of(explained):
    """Each example as a concept widget shows it."""
    items = front.ask(ics.ConceptWidget(explained), "page", of=list(range(len(explained.examples))))["value"]
    return [item["preview"] for item in items]


def order_of(widget, explained):
    """The example that each question shows, told by its preview alone."""
    previews = previews_of(explained)
    return [previews.index(question["preview"]) for question in front.state_of(widget)["questions"]]


def answered(widget, participant, own, model):
    """As the view would send them, in the order of the questions."""
    own, model = ([None if pd.isna(answer) else bool(answer) for answer in given] for given in (own, model))
    front.remember(widget, {"answers": {"participant": participant, "own": own, "model": model}})
    return widget.answers


def study(explained, sizes=(4, 5, 6), seed=0):
    """Tables of answers, and the same answers as arrays (participants, examples) by condition."""
    rng, predicted = np.random.default_rng(seed), (explained.examples.predicted == 0).to_numpy()
    n, tables, arrays = len(predicted), [], {}
    truth, doubt = predicted ^ (np.arange(n) % 4 == 0), np.where(np.arange(n) % 5 == 1, 0.5, 0.03)
    for condition, size, skill in zip(("none", "global", "local"), sizes, (0.6, 0.6, 0.9), strict=True):
        widget = ics.quiz(explained, condition)
        order = order_of(widget, explained)
        own, model = truth ^ (rng.random((size, n)) < doubt), predicted ^ (rng.random((size, n)) > skill)
        tables += [answered(widget, f"{condition} {i}", own[i, order], model[i, order]) for i in range(size)]
        arrays[condition] = own, model
    return tables, arrays


def save_answers(folder):
    folder.mkdir()
    for number, table in enumerate(study(result(), (2, 2, 2))[0], 1):
        table.to_csv(folder / f"answers-{number}.csv", index=False)
