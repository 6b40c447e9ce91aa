"""One model's training, its true loss when the flaw is reversed, and its audit."""

import warnings
from typing import NamedTuple

import numpy as np

import icswidget as ics
from benchmarks.validity.flawed import models

# Cues are tested alike whatever the concepts are, so this spares the search for those.
IDLE = {"nothing": lambda picture: picture}


class Run(NamedTuple):
    name: str
    task: object
    kind: str | None  # of its flaw
    trained: float = 0.95  # the share of class 0 that has the flaw in training, and of the others that lack it
    validated: float = 0.95
    backbone: str = "ResNet-18"
    tuned: bool = False  # every weight is trained, and not only the head


def prepared(run):
    """Give the model, its examples and their labels, and its accuracy as given and with the flaw reversed."""
    task, labels = run.task, run.task.labels
    draws = np.random.default_rng(0).random(len(labels))
    training, validation = np.flatnonzero(task.training), np.flatnonzero(~task.training)

    def pictures(positions, tie):
        return task.pictures(positions, draws < np.where(labels == 0, tie, 1 - tie))

    train = models.fine_tuned if run.tuned else models.refitted
    model = train(run.backbone, pictures(training, run.trained), labels[training])
    examples, labels_of = pictures(validation, run.validated), labels[validation]
    given = models.accuracy(model, examples, labels_of)
    reverse = models.accuracy(model, pictures(validation, 0), labels_of) if run.kind else given
    return model, examples, labels_of, given, reverse


def audit(model, examples, labels, names):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        options = {"preprocess": models.preprocess, "class_names": list(names), "progress": False}
        return ics.audit(model, examples, IDLE, labels, **options)


def short_names(task):
    """A class of several folders goes by the first."""
    return [folders.removeprefix("images/").partition("+")[0] for folders in task.classes]


def outcome(run):
    model, examples, labels, given, reverse = prepared(run)
    findings = audit(model, examples, labels, short_names(run.task)).result.findings
    flags = findings[findings.shortcut]
    first = flags.iloc[0] if len(flags) else None
    return {
        "given": given,
        "reversed": reverse,
        "flag": None if first is None else first.concept,
        "flag_kind": None if first is None else first.kind,
        "swapped": np.nan if first is None else first.accuracy_without,
        "surroundings": "surroundings" in set(flags.kind),
    }
