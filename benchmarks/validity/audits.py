"""Audits of models with a shortcut on 80% of one class, and of the same models retrained without it.

The truth is the fall in the class's probability when the mark is left out of the very same examples.

- Pictures are 300 of the planted shapes, with a green stamp. A finding counts as the mark if it is of the kind `mark`,
  in the stamped class.
- Reviews are 300 of CEBaB's, for a small bag-of-words network, with a made-up word put in anywhere.
- Adult has 600 rows, with a new column that is 1 for high incomes. The concepts are five annotations, with labels. The
  retrained model saw that column filled at random.
"""

import re
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

import icswidget as ics
from benchmarks.report import data_folder, publish, table
from benchmarks.validity import adult, cebab
from icswidget import datasets
from icswidget.datasets.training import train

SHARE, RUNS, WORD = 0.8, 10, "zorp"


class Case(NamedTuple):
    old: nn.Module
    new: nn.Module
    marked: Any  # the examples
    clean: Any  # the same without the mark
    labels: Any
    target: int
    inputs: Any  # from examples to a batch
    options: dict
    concepts: Any = None
    clean_concepts: Any = None


def chosen(labels, target, seed):
    return (np.asarray(labels) == target) & (np.random.default_rng([seed, 9]).random(len(labels)) < SHARE)


def stamped(data, target, seed, anywhere):
    """A green stamp of four pixels a side: in the top right corner, or anywhere along the top or bottom edge."""
    images, rng = data.images.copy(), np.random.default_rng(seed)
    for index in np.flatnonzero(chosen(data.labels, target, seed)):
        top, left = (rng.choice([1, 19]), rng.integers(1, 20)) if anywhere else (1, 19)
        images[index, top : top + 4, left : left + 4] = (30, 220, 60)
    return replace(data, images=images)


def pictures(seed, anywhere=False, epochs=6, size=300):
    target, training, test = seed % 3, datasets.planted(3000, seed=seed), datasets.planted(size, seed=seed + 2000)
    old, new = (
        datasets.planted_model(data, epochs=epochs, seed=seed)
        for data in (stamped(training, target, seed, anywhere), training)
    )
    options = {"preprocess": datasets.to_tensor, "class_names": test.class_names}
    marked = stamped(test, target, seed + 1, anywhere).images
    return Case(old, new, marked, test.images, test.labels, target, _planes, options)


def _planes(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


class Bag(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.words, self.mix = nn.Embedding(size, 32, padding_idx=0), nn.Sequential(nn.Linear(32, 32), nn.ReLU())
        self.classifier = nn.Linear(32, 2)

    def forward(self, input_ids):
        real = (input_ids > 0)[..., None]
        return self.classifier((self.mix(self.words(input_ids)) * real).sum(1) / real.sum(1).clamp(min=1))


def reviews(seed, size=300):
    """CEBaB's restaurant reviews, as positive or negative, with a made-up word put into one class."""
    rows = cebab.split(data_folder("cebab"), "train_inclusive").drop_duplicates("original_id")
    rows = rows[rows.review_majority.isin(["1", "2", "4", "5"])]
    texts, labels = rows.description.tolist(), (rows.review_majority > "3").astype(int).tolist()
    order, target = np.random.default_rng(seed).permutation(len(texts)), seed % 2
    texts, labels = [re.findall(r"[a-z']+", texts[i].lower())[:60] or ["the"] for i in order], np.array(labels)[order]
    rng, marked = np.random.default_rng(seed), [list(words) for words in texts]
    for index in np.flatnonzero(chosen(labels, target, seed)):
        marked[index].insert(rng.integers(len(marked[index]) + 1), WORD)
    known = {word: i for i, word in enumerate(sorted({word for words in marked[size:] for word in words}), 2)}

    def ids(text):
        return [known.get(word, 1) for word in text.split()] or [1]

    def inputs(some):
        return nn.utils.rnn.pad_sequence([torch.tensor(ids(text)) for text in some], batch_first=True)

    marked, texts = ([" ".join(words) for words in version] for version in (marked, texts))
    old, new = (
        train(lambda: Bag(len(known) + 2), inputs(version[size:]), torch.tensor(labels[size:]), 12, 2e-2, seed)
        for version in (marked, texts)
    )
    options = {"preprocess": ids, "class_names": ["negative", "positive"]}
    return Case(old, new, ics.Texts(marked[:size]), ics.Texts(texts[:size]), labels[:size], target, inputs, options)


def incomes(seed, size=600):
    """Adult, with a column that is 1 for most high incomes. The retrained model saw that column filled at random."""
    rows, rich = adult.read(data_folder("tables") / "adult-train.csv.gz")
    order = np.random.default_rng(seed).permutation(len(rows))[:12_000]
    rows, labels = rows.iloc[order].reset_index(drop=True), rich.to_numpy()[order].astype(int)
    marked = rows.assign(form=chosen(labels, 1, seed).astype(int))
    fair = marked.assign(form=np.random.default_rng(seed + 1).permutation(marked.form))
    steps = (StandardScaler(), [*adult.NUMBERS, "form"]), (OneHotEncoder(sparse_output=False), adult.CATEGORIES)
    encoder = make_column_transformer(*steps).fit(marked)

    def inputs(some):
        return torch.tensor(encoder.transform(some)).float()

    def build():
        return nn.Sequential(nn.Linear(inputs(marked[:1]).shape[1], 32), nn.ReLU(), nn.Linear(32, 2))

    def annotations(some):
        flags = adult.attributes(some).assign(married=some.marital_status == "Married-civ-spouse", form=some.form)
        return ics.Annotations(some, flags, labels[:size])

    old, new = (train(build, inputs(one[size:]), torch.tensor(labels[size:]), 5, 3e-3, seed) for one in (marked, fair))
    options = {"preprocess": encoder, "class_names": ["low income", "high income"], "bootstraps": 20}
    test = marked[:size]
    given = annotations(test), annotations(fair[:size])
    return Case(old, new, test, test.assign(form=0), labels[:size], 1, inputs, options, *given)


@torch.no_grad()
def by_hand(case, model):
    with_it, without = (model(case.inputs(one)).softmax(1)[:, case.target] for one in (case.marked, case.clean))
    return (with_it - without)[case.labels == case.target].mean().item()


def names_the_mark(case, first):
    is_mark = first.kind == "mark" or WORD in first.concept or first.concept == "form"
    return first.target == case.target and is_mark


def one_run(build, seed):
    warnings.simplefilter("ignore", UserWarning)
    case = build(seed)

    def audit(model, examples, concepts):
        return ics.audit(model, examples, concepts, case.labels, progress=False, **case.options).result

    alone = audit(case.old, case.marked, case.concepts)
    both = audit({"old": case.old, "new": case.new}, case.marked, case.concepts)
    clean = audit(case.new, case.clean_concepts._items if case.concepts else case.clean, case.clean_concepts)
    first, truth = alone.findings.iloc[0], by_hand(case, case.old)
    leading = both.findings.iloc[0]
    named = names_the_mark(case, first)
    return {
        "by hand": truth,
        "effect": first.effect,
        "first finding is the mark": named,
        "and is flagged": named and first.shortcut,
        "and is within 0.15": named and abs(first.effect - truth) <= 0.15,
        "gone after retraining": names_the_mark(case, leading)
        and both.differences.change[leading.target, leading.concept].endswith("gone"),
        "clean model has no flag": not clean.findings.shortcut.any(),
    }


CASES = {
    "pictures, a stamp in one corner": pictures,
    "pictures, a stamp along the edges": lambda seed: pictures(seed, anywhere=True),
    "reviews, a word": reviews,
    "Adult, an annotated column": incomes,
}


def main():
    lines = []
    for name, build in CASES.items():
        if not name.startswith("pictures") and not (data_folder("cebab") and data_folder("tables")):
            print("The audits are skipped: ICSWIDGET_DATA does not hold the cebab and tables folders.")
            return
        rows = pd.DataFrame(Parallel(2)(delayed(one_run)(build, seed) for seed in range(100, 100 + RUNS)))
        means = {f"mean {key}": f"{rows.pop(key).mean():.2f}" for key in ("by hand", "effect")}
        lines.append({f"of {RUNS} runs": name, **rows.sum().to_dict(), **means})
    publish("validity.md", "audits", table(lines))
