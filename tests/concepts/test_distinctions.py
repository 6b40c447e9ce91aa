"""What sets a concept's rows or texts apart, against counts made by hand."""

import numpy as np
import pandas as pd
import pytest
from torch import nn

import icswidget as ics
from tests import kit
from tests.discovery import marks
from tests.widgets.front import ask

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"bootstraps": 2, "permutations": 2, "progress": False}


def shown(widget):
    return ask(widget, "detail", of=0)["value"]["distinctions"]


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 70, n)
    job = np.where((age > 50) & (rng.random(n) < 0.8), "retired", rng.choice(["cook", "clerk"], n))
    return pd.DataFrame({"height": rng.normal(170, 9, n), "age": age, "job": job})


def explore(concepts, **options):
    model = kit.seeded(lambda: nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))
    encode = lambda row: [row.height / 170, row.age / 50, float(row.job == "retired")]  # noqa: E731
    return ics.explore(model, people(2), concepts, preprocess=encode, **QUICK, **options)


@pytest.mark.parametrize("given", ["items", "own negatives", "annotations"])
def test_the_columns_that_set_rows_apart(given):
    rows = people(120)
    old, young = rows[rows.age > 50], rows[rows.age <= 50]
    widget = {
        "items": lambda: explore({"old": old}, negatives=young),
        "own negatives": lambda: explore({"old": ics.Concept(old, young)}, negatives=old),
        "annotations": lambda: explore(ics.Annotations(rows, pd.DataFrame({"old": rows.age > 50}))),
    }[given]()
    assert [(one["rule"], one["items"], one["negatives"]) for one in shown(widget)] == [
        (f"age is over {young.age.max()}", 1, 0),
        ("job is retired", pytest.approx((old.job == "retired").mean(), abs=1e-6), 0),
    ]


def test_rows_that_differ_by_chance_alone_have_none():
    assert shown(explore({"any": people(15, 1)}, negatives=people(40, 2))) == []


def test_the_words_that_set_texts_apart():
    rng = np.random.default_rng(0)
    words = ["a", "film", "plot", "very", "good", "bad"]

    def texts(n, word, share):
        return [" ".join([*rng.choice(words[:4], 3), *[word] * (i < share * n)]) for i in range(n)]

    options = {"preprocess": lambda text: [words.index(word) for word in text.lower().split()], **QUICK}
    model = kit.seeded(
        lambda: nn.Sequential(nn.Embedding(6, 3), kit.Then(nn.Tanh(), lambda y: y.mean(1)), nn.Linear(3, 2))
    )
    praise, others = ics.Texts(texts(20, "Good", 0.9)), ics.Texts(texts(30, "bad", 0.6))
    found = shown(ics.explore(model, ics.Texts(["a film"]), {"praise": praise}, negatives=others, **options))
    assert [(one["name"], one["items"], one["negatives"]) for one in found] == [("good", 0.9, 0), ("bad", 0, 0.6)]


def test_pictures_and_edits_have_nothing_of_the_kind():
    concepts = {"red": marks.pictures(6)[0]}
    options = {"negatives": marks.pictures(9)[0], "preprocess": ics.datasets.to_tensor, **QUICK}
    assert shown(ics.explore(marks.model(), concepts["red"][:1], concepts, **options)) is None
    assert shown(explore({"age": ics.Edit({"age": 30})})) is None
