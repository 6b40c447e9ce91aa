"""Labels that are the names of subfolders."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from icswidget.models.classes import (
    are_nameless,
    class_at,
    folder_classes,
    unmatched_folders,
)
from icswidget.models.labels.doubts import Inference
from icswidget.models.labels.values import NO_LABEL, Labels
from icswidget.support.checks import nearest
from icswidget.support.progress import warn

_BY_FOLDER = "Pass class_names= in the order of the model's outputs, or say which class each is, as in labels={}."


def settled_by(given: Mapping[Any, Any], known: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """The user's own word on some folders, or on some of a dataset's classes."""
    known = list(dict.fromkeys(known))
    if odd := [str(folder) for folder in given if str(folder) not in known]:
        raise ValueError(f"labels names {odd[0]!r}, which is no subfolder with pictures. {nearest(odd[0], known)}")
    return {
        str(folder): NO_LABEL if label is None else class_at(label, names, f"The label of {folder!r}")
        for folder, label in given.items()
    }


def remedy_for(folders: Iterable[str]) -> str:
    return _BY_FOLDER.format("{" + ", ".join(f"{folder!r}: ..." for folder in list(folders)[:2]) + "}")


def from_folders(given: Mapping[Any, Any], folders: Sequence[str], names: Sequence[str], needed: bool) -> Labels | None:
    settled = settled_by(given, filter(None, folders), names)
    matched = folder_classes((folder for folder in folders if folder not in settled), names)
    classes = {folder: index for folder, index in matched.items() if index is not None}
    unmatched = unmatched_folders(matched, names)
    if unmatched and needed:
        raise ValueError(f"{unmatched} A folder whose class is None is left out.")
    if not classes and set(settled.values()) <= {NO_LABEL}:
        return None
    notes = (warn(f"{unmatched} Until then, those examples have no label."),) if unmatched else ()
    by_number = are_nameless(names)
    start = f"The subfolders were matched to the classes by {'number' if by_number else 'name'}"
    groups = {index: folder for folder, index in classes.items()}
    inference = Inference(start, remedy_for(classes), groups, by_name=not by_number) if classes else None
    classes |= settled
    return Labels([classes.get(folder, NO_LABEL) for folder in folders], inference, notes)
