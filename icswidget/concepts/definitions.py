"""Concepts as users state them, read into sources."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icswidget.inputs import pictures
from icswidget.inputs.reading import as_source
from icswidget.inputs.sources import Source
from icswidget.support import limits


@dataclass(frozen=True, eq=False)
class Concept:
    """One thing against another: `examples` are told from these `negatives`, and not from the common pool."""

    examples: Any
    negatives: Any = None


def read_items(data: Any, title: str, preprocess: Any, least: int) -> Source:
    source = as_source(data, title, preprocess)
    if len(source) < least:
        raise ValueError(
            f"{title} has only {len(source)} item{'s' * (len(source) > 1)}. Give it {least} at the very least, "
            "and 20 or more for a sound result."
        )
    if len(source) > limits.CONCEPT_ITEMS:
        raise ValueError(
            f"{title} has {len(source):,} items, over the limit of {limits.CONCEPT_ITEMS:,}. Use a sample."
        )
    return source


def check_name(name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise (ValueError if isinstance(name, str) else TypeError)(f"A concept's name must be some text, not {name!r}.")
    return name


def read_concept(name: str, data: Any, preprocess: Any, has_pool: bool) -> tuple[Source, Source | None]:
    concept = data if isinstance(data, Concept) else Concept(data)
    examples = read_items(concept.examples, f"the concept {check_name(name)!r}", preprocess, 2)
    if concept.negatives is not None:
        return examples, read_items(concept.negatives, f"the negatives of {name!r}", preprocess, 2)
    if not has_pool:
        raise ValueError(
            f"The concept {name!r} has nothing to be told apart from. Pass negatives= (assorted items without the "
            "concept), or give it its own with ics.Concept(examples, negatives=...)."
        )
    return examples, None


def read_concepts(concepts: Any, negatives: Any, preprocess: Any) -> dict[str, tuple[Source, Source | None]]:
    if isinstance(concepts, str | os.PathLike):
        folder = Path(concepts).expanduser()
        if not folder.is_dir():
            raise FileNotFoundError(
                f"concepts: there is no folder {str(concepts)!r} (looking from {Path.cwd()}). Check the path."
            )
        pool = Path(negatives).expanduser().resolve() if isinstance(negatives, str | os.PathLike) else None
        inside = [path for path in folder.iterdir() if path.is_dir() and not pictures.is_clutter(path)]
        concepts = {path.name: path for path in pictures.in_order(inside) if path.resolve() != pool}
        if not concepts:
            raise ValueError(
                f"concepts: {folder} has no subfolders. Put each concept's pictures in a folder named for it."
            )
    if not isinstance(concepts, Mapping):
        raise TypeError(
            "concepts must map each name to its examples, or be a folder with a subfolder for each concept."
        )
    if not concepts:
        raise ValueError("concepts is empty. Give at least one, as {name: examples}.")
    return {name: read_concept(name, data, preprocess, negatives is not None) for name, data in concepts.items()}
