"""What is measured alike for pictures, texts and tables."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import icswidget as ics


class Examples(NamedTuple):
    items: object
    labels: np.ndarray
    names: list


def call(entry, trained, examples, *arguments):
    """Run an entry point on a model that comes with its `preprocess`."""
    items = examples.items
    if not isinstance(items, pd.DataFrame) and isinstance(items[0], str):
        items = ics.Texts(list(items))
    options = {"preprocess": trained.preprocess, "class_names": list(examples.names), "progress": False}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return entry(trained.model, items, *arguments, labels=examples.labels, **options)


def accuracy(trained, examples):
    return float(np.mean(trained.predict(examples.items) == examples.labels))


def checked(title, trained, shortcuts, cleaned, given, reverse, has_flaw):
    """Check a model on cleaned examples, and measure by hand what it loses when the flaw is reversed."""
    gate = call(ics.check, trained, cleaned, shortcuts)
    return {
        "of": title,
        "has_flaw": has_flaw,
        "loss": round(accuracy(trained, given) - accuracy(trained, reverse), 6),
        "passed": gate.passed,
        "tested": bool(gate.summary.tested.all()),
        "readings": list(gate.summary.reading),
    }
