"""The ways to define a concept. A new one is a file in this folder and an entry in this list."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from icswidget.cav.definitions.annotated import AnnotatedConcept, read_together
from icswidget.cav.definitions.base import ConceptDefinition
from icswidget.cav.definitions.discovered import DiscoveredConcept
from icswidget.cav.definitions.edited import EditedConcept
from icswidget.cav.definitions.phrased import PhrasedConcept
from icswidget.cav.definitions.probed import Concept, ProbedConcept
from icswidget.cav.phrases.phrase import Phrase
from icswidget.data import pictures
from icswidget.data.picture_checks import BadFiles
from icswidget.data.preprocessor import Preprocessor
from icswidget.support.checks import check_name

# The first that can parse what the user gave is used.
DEFINITIONS: list[type[ConceptDefinition]] = [
    AnnotatedConcept,
    DiscoveredConcept,
    EditedConcept,
    PhrasedConcept,
    ProbedConcept,
]


def _is_phrase(given: Any) -> bool:
    return isinstance(given.examples if isinstance(given, Concept) else given, Phrase)


def read_concept(
    name: str, given: Any, preprocessor: Preprocessor, has_negatives: bool, progress: bool = True
) -> ConceptDefinition:
    if _is_phrase(given):
        concept = given if isinstance(given, Concept) else Concept(given)
        given = replace(concept, examples=replace(concept.examples, _progress=progress))
    parsed = (kind.parse(check_name(name), given, preprocessor, has_negatives) for kind in DEFINITIONS)
    return next(dataset for dataset in parsed if dataset is not None)


def read_concepts(
    concepts: Any, negatives: Any, preprocessor: Preprocessor, progress: bool
) -> dict[str, ConceptDefinition]:
    if isinstance(concepts, str | os.PathLike):
        folder = Path(concepts).expanduser()
        if not folder.is_dir():
            raise FileNotFoundError(
                f"concepts: there is no folder {str(concepts)!r} (looking from {Path.cwd()}). Check the path."
            )
        common = Path(negatives).expanduser().resolve() if isinstance(negatives, str | os.PathLike) else None
        inside = [path for path in folder.iterdir() if path.is_dir() and not pictures.is_clutter(path)]
        concepts = {path.name: path for path in pictures.in_order(inside) if path.resolve() != common}
        if not concepts:
            raise ValueError(
                f"concepts: {folder} has no subfolders. Put each concept's pictures in a folder named for it."
            )
    if not isinstance(concepts, Mapping):
        raise TypeError(
            "concepts must map each name to its examples or to an edit, or be an ics.Annotations, "
            "or a folder with a subfolder for each concept."
        )
    if not concepts:
        raise ValueError("concepts is empty. Give at least one, as {name: examples}.")
    concepts = read_together(concepts, preprocessor)
    has_negatives = negatives is not None or any(isinstance(given, AnnotatedConcept) for given in concepts.values())
    read: dict[str, ConceptDefinition] = {}
    # Phrases come first, since the pictures that lack one can be the others' negatives.
    with BadFiles() as bad_files:
        for name in sorted(concepts, key=lambda name: not _is_phrase(concepts[name])):
            with bad_files.put_off():
                read[name] = read_concept(name, concepts[name], preprocessor, has_negatives, progress)
                has_negatives = has_negatives or read[name].stand_in_negatives is not None
    return {name: read[name] for name in concepts}
