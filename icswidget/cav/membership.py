"""Which examples are annotated items, so that whether they have a concept is a fact and no probe's guess."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from icswidget.cav.items import Items
from icswidget.data.dataset import Dataset
from icswidget.support.statistics import Array


class Membership(NamedTuple):
    """For each example, with NaN where nothing is known."""

    annotated: Array  # 1 or 0, if the example itself was annotated
    share: Array  # the same, or else the share of the items with its very input that have the concept


def membership(has: Array, items: Items, examples: Dataset, identities: Sequence[str]) -> Membership:
    """`has` is each item's annotation, and `identities` are those of the examples' inputs."""
    answers = defaultdict[str, list[float]](list)
    for identity, answer in zip(items.identities, has, strict=False):
        if not np.isnan(answer):
            answers[identity].append(answer)
    share = np.array([np.mean(answers[identity]) if identity in answers else np.nan for identity in identities])
    # Two people can have equal rows. Once such rows differ in an annotation, an input no longer tells who it is.
    inputs_tell = all(len(set(given)) == 1 for given in answers.values())
    annotated = share.copy() if inputs_tell else np.full(len(share), np.nan)
    for example, item in _same_items(items, examples, identities).items():
        annotated[example] = has[item]
    return Membership(annotated, np.where(np.isnan(annotated), share, annotated))


def _same_items(items: Items, examples: Dataset, identities: Sequence[str]) -> dict[int, int]:
    """Examples and items at the same address, provided that every such pair has the same input."""
    if items.dataset is None:
        return {}
    for ours, theirs in zip(_addresses(examples), _addresses(items.dataset), strict=True):
        places = {address: index for index, address in enumerate(theirs)}
        pairs = {index: places[address] for index, address in enumerate(ours) if address in places}
        agree = all(identities[example] == items.identities[item] for example, item in pairs.items())
        if pairs and agree and len(places) == len(theirs):
            return pairs
    return {}


def _addresses(dataset: Dataset) -> Iterator[Sequence[Hashable]]:
    """A file's name or a row's index, and then the position in what the user gave."""
    yield dataset.names
    yield [position for _, position in dataset.places]
