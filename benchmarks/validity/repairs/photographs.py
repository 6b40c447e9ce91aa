"""Photographs with a planted flaw, and the actions of BAR with none planted."""

import numpy as np

import icswidget as ics
from benchmarks.validity.flawed import models, natural, runs
from benchmarks.validity.leaks.text_models import Trained
from benchmarks.validity.repairs.trials import Examples, accuracy, call, checked

CUTS = 0.4, 0.7  # of each class: training, then the audit and the repair, and then what is unseen


def as_trained(model):
    return Trained(model, lambda pictures: models.outputs(model, pictures).argmax(1), models.preprocess)


class Parts:
    def __init__(self, run):
        self.task = task = run.task
        places = np.concatenate([np.arange(len(group)) / len(group) for group in task.groups])
        self.training, self.validation, self.unseen = (np.flatnonzero(np.digitize(places, CUTS) == k) for k in range(3))
        self.draws = np.random.default_rng(0).random(len(places))
        self.always_flawed = run.kind == "surroundings"

    def tied(self, positions, tie):
        """The flaw is on this share of class 0, and missing from as much of the others."""
        return self._examples(positions, self.draws < np.where(self.task.labels == 0, tie, 1 - tie))

    def cleaned(self, positions):
        """No picture has the flaw. A subject must be somewhere, so each place is behind half of each class."""
        return self._examples(positions, self.draws < 0.5 * self.always_flawed)

    def _examples(self, positions, has):
        return Examples(self.task.pictures(positions, has), self.task.labels[positions], runs.short_names(self.task))


def trained_on(examples, backbone, tuned=False):
    train = models.fine_tuned if tuned else models.refitted
    return as_trained(train(backbone, examples.items, examples.labels))


def outcome(run, other_backbone=None):
    parts = Parts(run)
    trainings = parts.tied(parts.training, run.trained), parts.cleaned(parts.training)
    flawed, sound = (trained_on(examples, run.backbone, run.tuned) for examples in trainings)
    validation = parts.tied(parts.validation, run.validated)
    unseen = parts.cleaned(parts.unseen), parts.tied(parts.unseen, run.validated), parts.tied(parts.unseen, 0)
    cleaned, given, reverse = unseen
    row = {"name": run.name, "kind": run.kind, "given": accuracy(flawed, given), "before": accuracy(flawed, reverse)}
    shortcuts = call(ics.audit, flawed, validation, runs.IDLE).result.shortcuts
    if not shortcuts:
        return row | {"checks": []}

    result = call(ics.repair, flawed, validation, shortcuts)
    mended = as_trained(result.model)
    refitted = models.with_head(flawed.model.backbone, run.backbone, validation.items, validation.labels)
    checks = [checked("photographs", one, shortcuts, *unseen, one is flawed) for one in (flawed, sound)]
    if other_backbone:
        for examples, has_flaw in zip(trainings, (True, False), strict=True):
            other = trained_on(examples, other_backbone)
            checks.append(checked("photographs, in another architecture", other, shortcuts, *unseen, has_flaw))
    return row | {
        "after": accuracy(mended, reverse),
        "given_after": accuracy(mended, given),
        "refitted": accuracy(as_trained(refitted), reverse),
        "sound": accuracy(sound, cleaned),
        "helped": result.helped,
        "summary": result.summary.after["cues swapped"],
        "passes_after": call(ics.check, mended, cleaned, shortcuts).passed,
        "checks": checks,
    }


def actions():
    """BAR's test pictures show each action in a place where it is never seen in training."""
    model, pictures, labels, names = natural.actions()
    trained = as_trained(model)
    validation = Examples(pictures, labels, names)
    test = Examples(*natural.labelled(natural.read("bar", "test")), names)
    shortcuts = call(ics.audit, trained, validation, runs.IDLE).result.shortcuts
    row = {"flags": list(shortcuts), "examples": len(test.labels), "before": accuracy(trained, test)}
    if shortcuts:
        result = call(ics.repair, trained, validation, shortcuts)
        row |= {"after": accuracy(as_trained(result.model), test), "helped": result.helped}
    refitted = models.with_head(model.backbone, "ResNet-18", pictures, labels)
    return row | {"refitted": accuracy(as_trained(refitted), test)}
