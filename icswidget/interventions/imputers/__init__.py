"""What can take a region's place. A new imputer is a file in this folder and an entry in this list."""

from icswidget.interventions.imputers.base import Imputer
from icswidget.interventions.imputers.blur import BlurFill
from icswidget.interventions.imputers.mean import MeanFill

IMPUTERS: dict[str, Imputer] = {"mean": MeanFill(), "blur": BlurFill()}  # by the name that `fill=` takes


def imputer_named(name: object) -> Imputer | None:
    return IMPUTERS.get(name) if isinstance(name, str) else None
