"""Giving annotations the audit's labels, so that what merely goes with a class is not taken for a cue."""

from dataclasses import replace

import numpy as np

from icswidget.cav.engine import Engine
from icswidget.data.attributes import BLANK, Attributes
from icswidget.data.dataset import Dataset
from icswidget.support.statistics import Array


def with_labels(engine: Engine, examples: Dataset, labels: Array) -> Engine:
    """For annotated pictures that have no labels of their own, and that the examples give labels to.

    The label of a row or a text is often a judgement of its very attributes, so holding it fixed is left to the user.
    """
    concepts, labelled = dict(engine.bank.concepts), dict[Attributes, Attributes]()
    for name, concept in concepts.items():
        attribute, items = concept.definition.attribute, concept.definition.items
        if attribute is None or items is None or attribute.table.labels is not None or not items.holds_pictures:
            continue
        if attribute.table not in labelled:
            labelled[attribute.table] = replace(attribute.table, labels=_labels_of(items, examples, labels))
        dataset = replace(concept.definition, attribute=replace(attribute, table=labelled[attribute.table]))
        concepts[name] = replace(concept, definition=dataset)
    return replace(engine, bank=replace(engine.bank, concepts=concepts)) if labelled else engine


def _labels_of(items: Dataset, examples: Dataset, labels: Array) -> Array | None:
    """An item has the label of the example that it is, or else that of its subfolder."""
    by_key = {examples.key(index): label for index, label in enumerate(labels)}
    by_folder = {folder: label for folder, label in zip(examples.folders or (), labels, strict=False) if folder}
    in_folders = [by_folder.get(name.partition("/")[0], BLANK) for name in items.names]
    found = np.array([by_key.get(items.key(index), label) for index, label in enumerate(in_folders)])
    return found if np.mean(found != BLANK) >= 0.5 else None
