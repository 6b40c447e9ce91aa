"""Discovered concepts as the content of a file, and back."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from icswidget.data.identity import is_raw_sketch
from icswidget.discovery.dictionary import ComponentMap, Dictionary, FoundConcept, Group
from icswidget.discovery.factors import Factors
from icswidget.discovery.finding import Finding, Pasting
from icswidget.storage.discovery import SavedDictionary, SavedFinding, SavedFound, SavedRegions


def dictionaries_of(concepts: Iterable[FoundConcept | None]) -> list[Dictionary]:
    return list(dict.fromkeys(concept.dictionary for concept in concepts if concept))


def dump_dictionary(dictionary: Dictionary) -> SavedDictionary:
    # The sketch of a table's row, or of any small input, is its very values.
    are_raw = dictionary.sketches is not None and (bool(dictionary.groups) or is_raw_sketch(dictionary.sketches[0]))
    return {
        "layer": dictionary.layer,
        "weights": dictionary.weights,
        "components": dictionary.factors.components,
        "centre": dictionary.factors.centre,
        "stability": dictionary.stability,
        "fitted_to": dictionary.fitted_to,
        "sketches": None if are_raw else dictionary.sketches,
        "groups": dictionary.groups,
        "floors": dictionary.floors,
        "halos": dictionary.halos,
    }


def restore_dictionary(saved: SavedDictionary) -> Dictionary:
    factors, groups = Factors(saved["components"], saved["centre"]), [Group(*group) for group in saved["groups"]]
    return Dictionary(
        saved["layer"],
        saved["weights"],
        factors,
        saved["stability"],
        saved["fitted_to"],
        saved["sketches"],
        groups,
        saved["floors"],
        saved["halos"],
    )


def dump_found(concept: FoundConcept, dictionaries: list[Dictionary]) -> SavedFound:
    return {
        "dictionary": dictionaries.index(concept.dictionary),
        "members": concept.members,
        "kept": concept.kept,
        "suggestion": concept.suggestion,
    }


def restore_found(saved: SavedFound, dictionaries: Sequence[Dictionary]) -> FoundConcept:
    return FoundConcept(dictionaries[saved["dictionary"]], tuple(saved["members"]), saved["kept"], saved["suggestion"])


def dump_findings(
    findings: Sequence[Finding | None],
) -> tuple[list[SavedDictionary], list[SavedRegions], list[SavedFinding | None]]:
    first = {finding.concept.dictionary: finding for finding in findings if finding}
    saved: list[SavedFinding | None] = [
        {"concept": dump_found(one.concept, list(first)), "control": one.control, "pasting": one.pasting}
        if one
        else None
        for one in findings
    ]
    return list(map(dump_dictionary, first)), list(map(_dump_regions, first.values())), saved


def _dump_regions(finding: Finding) -> SavedRegions:
    regions = finding.regions
    return {
        "unit": finding.unit,
        "input": finding.input,
        "labels": np.concatenate([one.labels.ravel() for one in regions]),
        "shapes": [one.labels.shape for one in regions],
        "sides": [one.sides for one in regions],
        "strength": np.stack([one.strength for one in regions]),
        "words": [one.words for one in regions],
        "owners": np.array([owner for one in regions for owner in one.owners], np.int32),
    }


def restore_findings(
    dictionaries: Sequence[SavedDictionary], regions: Sequence[SavedRegions], findings: Sequence[SavedFinding | None]
) -> list[Finding | None]:
    known, located = list(map(restore_dictionary, dictionaries)), list(map(_restore_regions, regions))

    def restored(saved: SavedFinding) -> Finding:
        which, pasting = saved["concept"]["dictionary"], saved["pasting"] and Pasting(*saved["pasting"])
        concept = restore_found(saved["concept"], known)
        return Finding(
            concept, regions[which]["unit"], regions[which]["input"], located[which], saved["control"], pasting
        )

    return [restored(one) if one else None for one in findings]


def _restore_regions(saved: SavedRegions) -> list[ComponentMap]:
    labels = np.split(saved["labels"], np.cumsum([math.prod(shape) for shape in saved["shapes"]])[:-1])
    owners = np.split(saved["owners"], np.cumsum([sides[0] for sides in saved["sides"]])[:-1])
    return [
        ComponentMap(labels[i].reshape(shape), saved["strength"][i], tuple(sides), words, owners[i].tolist())
        for i, (shape, sides, words) in enumerate(zip(saved["shapes"], saved["sides"], saved["words"], strict=True))
    ]
