"""A flagged cue apart from its audit, and the argument that names some."""

from collections.abc import Mapping, Sequence
from typing import Any

from icswidget.cues.finders import AnyCue
from icswidget.interventions.edits.base import Edit, as_edit
from icswidget.models.classes import are_nameless, folder_classes
from icswidget.support.checks import check_name, nearest
from icswidget.support.records import Count, Record


class Shortcut(Record, frozen=True):
    """A cue, with what it takes to find its class in another model."""

    cue: AnyCue
    class_name: str | None  # None if the audited model's classes had no names
    classes: Count  # that model's. The absence of each label of a multi-label model is one too

    @classmethod
    def of(cls, cue: AnyCue, class_names: Sequence[str], outputs: int) -> "Shortcut":
        return cls(cue, None if are_nameless(class_names[:outputs]) else class_names[cue.target], len(class_names))

    def __repr__(self) -> str:
        return f"<{self.cue.kind} shortcut to class {self.class_name or self.cue.target!r}>"

    def cue_for(self, class_names: Sequence[str], outputs: int) -> AnyCue:
        """A class goes by its name where both models have names, since a later one may order them otherwise."""
        if self.class_name is not None and not are_nameless(class_names[:outputs]):
            target = folder_classes([self.class_name], class_names, numbered=False).get(self.class_name)
            if target is None:
                raise ValueError(
                    f"It speaks for the class {self.class_name!r}, which this model does not have. "
                    f"{nearest(self.class_name, class_names)} If only the name has changed, pass the old ones as "
                    "class_names=."
                )
            return self.cue.replace(target=target)
        if len(class_names) != self.classes:
            raise ValueError(
                f"It speaks for class {self.cue.target} of {self.classes:,}, and this model has {len(class_names):,}. "
                "Name the classes with class_names=, both in the audit and here."
            )
        return self.cue


def read_shortcuts(given: Any) -> dict[str, Shortcut | Edit]:
    given = [given] if isinstance(given, Shortcut) else given
    if not isinstance(given, Mapping):
        given = _by_name(given)
    if not given:
        raise ValueError(
            "shortcuts is empty, so there is nothing to test. An audit's shortcuts hold only the cues that it flagged. "
            'For any other, pass an edit that takes it out or puts it in, as {"name": edit}.'
        )
    return {
        check_name(name): one if isinstance(one, Shortcut) else as_edit(getattr(one, "edit", None) or one)
        for name, one in given.items()
    }


def _by_name(given: Any) -> dict[str, Shortcut]:
    listed = given if isinstance(given, list | tuple) else [given]
    if others := [one for one in listed if not isinstance(one, Shortcut)]:
        raise TypeError(
            "shortcuts must be an audit's result.shortcuts, some of its values, or a dict from names to your own "
            f"edits. It was given something of the type {type(others[0]).__name__}. ics.load opens saved ones."
        )
    names = [one.cue.name for one in given]
    return {
        name if names.count(name) == 1 else f"{name} ({place + 1})": one
        for place, (name, one) in enumerate(zip(names, given, strict=True))
    }
