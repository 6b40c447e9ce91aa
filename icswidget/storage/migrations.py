"""Bringing the content of a released format up to the present one.

To change what is saved, raise `FORMAT`, change the records, and add a module of steps from the last released format.
"""

from collections.abc import Callable, Mapping
from typing import Any

from icswidget.storage import format_1, format_9

FORMAT = 10
Content = dict[str, Any]

# For each earlier format that was released, and each kind of file: the step to the next such format.
_STEPS: dict[int, Mapping[str, Callable[[Content], Any]]] = {1: format_1.STEPS, 9: format_9.STEPS}


class UnreleasedFormatError(ValueError):
    """A file has a format that only development versions wrote."""


def migrate(version: int, kind: str, content: Any) -> Any:
    if version != FORMAT and version not in _STEPS:
        raise UnreleasedFormatError(
            f"The file has format version {version}, which only a development version of icswidget wrote and no "
            "release opens. Compute it again, and save that."
        )
    for start, steps in _STEPS.items():
        if start >= version and kind in steps:
            content = steps[kind](content)
    return content
