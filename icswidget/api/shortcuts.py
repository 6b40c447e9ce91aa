"""The flagged cues of an audit, apart from it."""

from icswidget.repairing.shortcuts import Shortcut
from icswidget.storage.files import PathLike
from icswidget.storage.repairs import SHORTCUTS
from icswidget.support.docstrings import with_shared_docs


class Shortcuts(dict[str, Shortcut]):
    """A dict of flagged cues by name. It is an audit's `result.shortcuts`, and `ics.repair` and `ics.check` take it.

    Each is plain data with no code, so it works on a later model with another architecture or `preprocess`. It finds
    its class there by name, or by index if either model's classes have no names. To drop one, use `del`.
    `ics.Shortcuts(some)` makes a plain dict of them into one that can be saved.

    Example:
        >>> shortcuts = ics.audit(model, "val/", preprocess=processor).result.shortcuts
        >>> list(shortcuts)
    """

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write them to one small file, which `ics.load` opens. It holds of your examples only what the cues need.

        It has no names, answers or whole examples. A mark has up to 12 cut-outs, or one mean pattern, and a style or a
        format has its settings. Surroundings have 16 pictures of each side with the subject painted out, at most 224
        pixels along the shorter side. A phrase has up to 16 of its spellings, and a column has 16 values of each side.

        Args:
            {path}

        Example:
            >>> shortcuts.save("shortcuts.ics")
        """
        for name, shortcut in self.items():
            if not isinstance(name, str) or not isinstance(shortcut, Shortcut):
                raise TypeError(
                    f"{name!r} is none of an audit's cues, and a file holds no code. Save them without it, and add "
                    "your own edits after loading."
                )
        SHORTCUTS.save(path, dict(self))
