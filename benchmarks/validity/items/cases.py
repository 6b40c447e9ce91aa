"""Concepts whose true effect is known, each with three kinds of negatives.

Paired negatives are the items themselves without the concept. Matched ones are other inputs, drawn as the items were.
Confounded ones are whatever lacks the concept in the data, where it goes with a class and with other things.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from benchmarks.report import data_folder
from benchmarks.validity import adult, cebab
from benchmarks.validity.flawed import flaws, models, suite
from benchmarks.validity.flawed.tasks import Butterflies, Photographs
from benchmarks.validity.planted import square, trained
from icswidget import datasets

ITEMS = 50


class Case(NamedTuple):
    name: str
    model: object
    preprocess: object
    target: int
    sides: dict  # by the kind of negatives: the items and the negatives
    examples: dict  # by a few words on them: the examples, and their true effect


def planted(seed):
    model, tied = trained(seed)
    test, tangled = (datasets.planted(n, seed=seed + k, tied=tied) for n, k in ((200, 2000), (400, 1000)))
    free = datasets.planted(400, seed=seed + 3000)
    for name in tied:
        truth = square(model, test) - square(model, datasets.planted(200, seed=seed + 2000, tied=tied, without=name))
        has, has_freely = (data.attributes[name].to_numpy(bool) for data in (tangled, free))
        bare = datasets.planted(400, seed=seed + 1000, tied=tied, without=name)
        sides = {
            "paired": (tangled.images[has], bare.images[has]),
            "matched": (free.images[has_freely], free.images[~has_freely]),
            "confounded": (tangled.images[has], tangled.images[~has]),
        }
        sides = {kind: (items[:ITEMS], negatives[:ITEMS]) for kind, (items, negatives) in sides.items()}
        chosen = {"having it": test.attributes[name].to_numpy(bool), "the class": test.labels == 0}
        examples = {words: (test.images[rows], truth[rows].mean()) for words, rows in chosen.items()}
        yield Case(f"{name}, model {seed}", model, datasets.to_tensor, 0, sides, examples)


def photograph(name, task, tie=0.95):
    """In training, `tie` of class 0 has the flaw, and as much of the other class lacks it."""
    labels = task.labels
    draws = np.random.default_rng(0).random(len(labels))
    training = np.random.default_rng(1).permutation(np.flatnonzero(task.training))
    learned, has = (draws < np.where(labels == 0, share, 1 - share) for share in (tie, 0.95))
    model = models.refitted("ResNet-18", task.pictures(training, learned), labels[training])
    always, never = np.ones(len(labels), bool), np.zeros(len(labels), bool)
    first, second = training[:ITEMS], training[ITEMS : 2 * ITEMS]
    sides = {
        "paired": (task.pictures(first, always), task.pictures(first, never)),
        "matched": (task.pictures(first, always), task.pictures(second, never)),
        "confounded": tuple(task.pictures(training[side[training]][:ITEMS], has) for side in (has, ~has)),
    }
    own = np.flatnonzero(~task.training & (labels == 0))[:60]
    examples = task.pictures(own, has)
    before, after = (
        torch.tensor(models.outputs(model, pictures)).softmax(1)[:, 0].mean().item()
        for pictures in (examples, task.pictures(own, never))
    )
    return Case(name, model, models.preprocess, 0, sides, {"the class": (examples, before - after)})


def flawed(sets, data, names, ignored, places):
    by_name = {name: flaw for of_kind in sets.values() for name, flaw in of_kind.items()}
    yield from (photograph(name, Photographs(*data, by_name[name])) for name in names)
    yield from (photograph(f"{name}, ignored", Photographs(*data, by_name[name]), 0.5) for name in ignored)
    yield photograph(f"{places[0]} behind butterflies", Butterflies(places))


def first_photographs():
    """The rules for measuring and bounding were chosen on these."""
    names = ["watermark", "date", "letterbox", "warm cast", "JPEG 12 to 21", "enlarged", "ink ring", "dark", "grid"]
    return flawed(flaws.TUNING, suite.TOWN, names, ["ink ring", "JPEG 12 to 21"], ("forest", "sea"))


def further_photographs():
    names = [name for of_kind in flaws.HELD_BACK.values() for name in of_kind][::2]
    return flawed(flaws.HELD_BACK, suite.ALPS, names, ["arrow", "green cast"], ("mountain", "street"))


def reviews(split, count=100):
    """The concept is that an aspect was good, and its lack that it was bad."""
    folder = data_folder("cebab")
    model, tokenizer = cebab.pretrained()
    train, edited = cebab.split(folder, "train_exclusive"), cebab.split(folder, "train_inclusive")
    rng = np.random.default_rng(len(split))
    for aspect in cebab.ASPECTS:
        pairs = pd.DataFrame(dict(enumerate(cebab.pairs(edited, aspect)))).drop_duplicates(0).drop_duplicates(1)
        good, bad = pairs.sample(2 * count, random_state=rng).T.to_numpy().tolist()
        judged = train.sample(frac=1, random_state=rng).groupby(f"{aspect}_aspect_majority").description
        sides = {
            "paired": (good[:count], bad[:count]),
            "matched": (good[:count], bad[count:]),
            "confounded": tuple(list(judged.get_group(side))[:count] for side in ("Positive", "Negative")),
        }
        examples, without = cebab.pairs(cebab.split(folder, split), aspect)
        truth = np.mean(cebab.positive(model, tokenizer, examples) - cebab.positive(model, tokenizer, without))
        yield Case(f"{aspect}, {split}", model, tokenizer, 1, sides, {"having it": (examples, truth)})


# For each concept: the rows that have it, and the values that take it away.
CENSUS = {
    "female": (lambda rows: rows.sex == "Female", {"sex": "Male"}),
    "capital gain": (lambda rows: rows.capital_gain > 0, {"capital_gain": 0}),
    "older than 60": (lambda rows: rows.age > 60, ["age"]),
    "long hours": (lambda rows: rows.hours >= 50, ["hours"]),
    "married": (lambda rows: rows.marital_status == "Married-civ-spouse", ["marital_status"]),
    "manager": (lambda rows: rows.occupation == "Exec-managerial", ["occupation"]),
    "degree": (lambda rows: rows.education_years >= 13, ["education", "education_years"]),
}


def census(sees_sex, count=100):
    """A list of columns is set by hand to the values of other rows, which lack the concept."""
    rows, rich = adult.read(data_folder("tables") / "adult-train.csv.gz")
    test, _ = adult.read(data_folder("tables") / "adult-test.csv.gz")
    model, encoder = adult.fitted(rows, rich, sees_sex)
    rows = rows.sample(frac=1, random_state=int(sees_sex))

    @torch.no_grad()
    def high_income(table):
        return model(torch.tensor(encoder.transform(table)).float()).softmax(1)[:, 1].mean().item()

    for name, (has, values) in CENSUS.items():
        having, lacking = rows[has(rows)], rows[~has(rows)]

        def without(table, values=values, lacking=lacking):
            if isinstance(values, dict):
                return table.assign(**values)
            return table.assign(**{column: lacking[column].to_numpy()[: len(table)] for column in values})

        items = having[:count]
        sides = {
            "paired": (items, without(items)),
            "matched": (items, without(having[count : 2 * count])),
            "confounded": (items, lacking[:count]),
        }
        examples = test[has(test)][:300]
        truth = high_income(examples) - high_income(without(pd.concat([examples] * 20)))
        title = f"{name}, {'with' if sees_sex else 'without'} sex"
        yield Case(title, model, encoder, 1, sides, {"having it": (examples, truth)})
