"""The arguments that say how concepts are fitted and scored. They are checked without the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict

from msgspec import Meta

from icswidget.effects.effect import EffectRules
from icswidget.effects.paired import nulls_needed
from icswidget.models.model import Model
from icswidget.support import limits
from icswidget.support.checks import between, choice, integer
from icswidget.support.records import Count, Index
from icswidget.support.statistics import check_correction
from icswidget.support.workers import check_executor

NULLS_PER_ROUND = 1000  # when further ones are drawn
_USUAL_PERMUTATIONS = 10


class FittingSettings(TypedDict):
    """What results and files record of a `Fitting`."""

    pool: Literal["mean", "none"]
    channel_axis: int | None
    probe: str | None  # the description of a probe of the user's own
    augment: Annotated[int, Meta(ge=0, le=100)]
    bootstraps: Count
    permutations: Count
    seed: Index


@dataclass(frozen=True)
class Fitting:
    """The settings that a concept's directions depend on, under the names of the explainer's arguments."""

    pool: Literal["mean", "none"] = "mean"
    channel_axis: int | None = None
    probe: Any = None  # a loaded explainer has only its description
    augment: int = 0
    bootstraps: int = 1
    permutations: int = 1
    seed: int = 0

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Fitting":
        """Check and pick them from all the arguments of `ConceptExplainer`."""
        axis = arguments["channel_axis"]
        fitting = cls(
            pool="mean" if choice("pool", arguments["pool"], ("mean", "none")) == "mean" else "none",
            channel_axis=None if axis is None else integer("channel_axis", axis, -64),
            probe=arguments["probe"],
            augment=integer("augment", arguments["augment"], 0, 100),
            bootstraps=integer("bootstraps", arguments["bootstraps"], 1),
            permutations=integer("permutations", arguments["permutations"], 1),
            seed=integer("seed", arguments["seed"], 0, 2**32 - 1),
        )
        integer("bootstraps x (1 + permutations)", fitting.bootstraps + fitting.nulls, 2, limits.CAVS)
        return fitting

    @property
    def nulls(self) -> int:
        return self.bootstraps * self.permutations

    def nulls_for(self, tests: int, alpha: float, correction: str) -> int:
        """Count the nulls to draw, at most. It is more than `nulls` if that many cannot reach significance.

        Whoever lowers `permutations` asks for speed, and gets a warning instead.
        """
        needed = nulls_needed(tests, alpha, correction)
        enough_already = needed <= max(NULLS_PER_ROUND, self.nulls)
        user_chose_speed = self.permutations < _USUAL_PERMUTATIONS
        if enough_already or user_chose_speed or needed > limits.CAVS:
            return self.nulls
        return self.nulls + math.ceil((needed - self.nulls) / NULLS_PER_ROUND) * NULLS_PER_ROUND

    @property
    def settings(self) -> FittingSettings:
        probe = self.probe
        if probe is not None and not isinstance(probe, str):
            probe = " ".join(repr(probe).split())
        return {
            "pool": self.pool,
            "channel_axis": self.channel_axis,
            "probe": probe,
            "augment": self.augment,
            "bootstraps": self.bootstraps,
            "permutations": self.permutations,
            "seed": self.seed,
        }


@dataclass(frozen=True)
class ScoreOptions:
    """The options of `explain` that say how to score."""

    alpha: float
    correction: str
    executor: Any = None
    steps: int | str = "auto"
    labels: Any = None
    versus: Any = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "ScoreOptions":
        """Check and pick them from a call's arguments, which need not have the last three."""
        steps = check_steps(arguments.get("steps", "auto"))
        alpha = between("alpha", arguments["alpha"], 0, 1)
        correction = check_correction(arguments["correction"])
        check_executor(arguments["executor"])
        return cls(alpha, correction, arguments["executor"], steps, arguments.get("labels"), arguments.get("versus"))

    def rules(self, model: Model) -> EffectRules:
        return EffectRules(self.alpha, self.correction, raw=model.adapter.kind == "raw")


def check_steps(steps: Any) -> int | str:
    if isinstance(steps, str):
        return choice("steps", steps, ["auto"])
    return integer("steps", steps, 2, limits.STEPS)
