"""The model contrast score's procedure."""

import numpy as np

import icswidget as ics


def scored_only(items, negatives=None):
    """A concept whose edit does nothing, so that no time goes into an effect that the experiment does not read."""
    return ics.Concept(items, negatives, edit=lambda item: item)


def by_class(explainer, images, labels, classes, most, **options):
    """For each class, a result on its true positives."""
    results = {}
    for k in classes:
        own = images[np.flatnonzero(np.asarray(labels) == k)[: 2 * most]]
        predicted = explainer.explain(own, target=k, baseline="black", steps=2).examples["predicted"]
        results[k] = explainer.explain(own[np.flatnonzero(predicted == k)[:most]], target=k, **options)
    return results
