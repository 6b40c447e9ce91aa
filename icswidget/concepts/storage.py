"""A fitted library as plain data, and back."""

from contextlib import suppress
from dataclasses import asdict, fields, replace
from typing import Any

import torch

from icswidget.concepts.items import Items
from icswidget.concepts.library import Entry, Fitting, Library
from icswidget.concepts.probes import Cavs
from icswidget.concepts.space import Space


def dump_library(library: Library) -> dict[str, Any]:
    """Everything that needs the concepts' own items is computed first, as they are not saved."""
    library.fit([layer for layer in library.spaces if library.can_fit(layer)])
    if library.aside and library.aside.source:
        for layer in library.spaces:
            library.average(layer)
        for kind in ("mean", "median"):
            with suppress(ValueError):
                library.typical_input(kind)

    def items(value: Items | None) -> Any:
        return value and {**vars(value), "source": None, "previews": iter(value.previews)}

    return {
        "fitting": asdict(replace(library.fitting, probe=library.fitting.probe_name)),
        "spaces": [asdict(space) for space in library.spaces.values()],
        "pool": items(library.pool),
        "aside": library.aside and items(replace(library.aside, previews=[])),
        "averages": library.averages,
        "typical": library.typical,
        "concepts": {
            name: {
                "items": items(entry.items),
                "negatives": items(entry.negatives),
                "notes": entry.notes,
                "cavs": {
                    layer: {field.name: getattr(cavs, field.name) for field in fields(cavs)}
                    for layer, cavs in entry.cavs.items()
                },
            }
            for name, entry in library.entries.items()
        },
    }


def restore_library(content: dict[str, Any]) -> Library:
    def tensors(arrays: dict[str, Any]) -> dict[str, torch.Tensor]:
        return {key: torch.tensor(array) for key, array in arrays.items()}

    def items(value: Any) -> Any:
        return value and Items(**{**value, "features": tensors(value["features"])})

    def cavs(value: dict[str, Any]) -> Cavs:
        held = {key: value[key] for key in ("weights", "basis", "offsets") if value[key] is not None}
        return Cavs(**{**value, **tensors(held)})

    library = Library(Fitting(**content["fitting"]), progress=True)
    library.spaces = {space["layer"]: Space(**space) for space in content["spaces"]}
    library.pool, library.aside = items(content["pool"]), items(content["aside"])
    library.averages = tensors(content["averages"])
    library.typical = {kind: tensors(sample) for kind, sample in content["typical"].items()}
    for name, entry in content["concepts"].items():
        fitted = {layer: cavs(value) for layer, value in entry["cavs"].items()}
        library.entries[name] = Entry(items(entry["items"]), items(entry["negatives"]), fitted, entry["notes"])
    return library
