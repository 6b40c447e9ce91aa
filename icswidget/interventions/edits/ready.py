"""What the ready-made edits share."""

from icswidget.interventions.edits.base import Edit


class ReadyMade(Edit):
    """A subclass is a dataclass whose fields are its arguments, which is all that a saved file keeps of it."""

    def __init__(self) -> None: ...

    @property
    def _columns(self) -> list[str]:
        return []

    @property
    def _listed(self) -> bool:
        return False
