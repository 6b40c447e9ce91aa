"""Taking a concept out of pictures where it is what lies around the subject, by moving subjects among the negatives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icswidget.cav.engine import Engine
from icswidget.cav.item_effects.cues import Move
from icswidget.cues.markers import Shares
from icswidget.cues.obstacles import Obstacle, UntestableError
from icswidget.cues.subjects import subject_layer
from icswidget.cues.surroundings import SurroundingsCue, find_surroundings
from icswidget.cues.survey import Sides, Survey
from icswidget.data.dataset import Dataset
from icswidget.interventions.intervention import Edited
from icswidget.models.torch_model import TorchModel
from icswidget.support.statistics import Array

_LEAST_GAP = 0.7  # between the shares of held-out items and negatives that seem to have the items' surroundings
_CUE = SurroundingsCue("the surroundings", 0)


def _seeing_subjects(engine: Engine, survey: Survey) -> TorchModel:
    layer = subject_layer(engine.torch_model, survey.examples)
    if layer is None:
        raise UntestableError(Obstacle.NO_LAYER)
    return engine.reading_at([layer.site.name]).torch_model


def surroundings_differ(engine: Engine, survey: Survey) -> bool:
    """The survey's class 0 is the items, and its class 1 the negatives."""
    model = _seeing_subjects(engine, survey)
    contrast = survey.contrast(0)
    if not any(find_surroundings(survey, contrast, [model])):
        return False
    return Shares.of(*(_CUE.presence(survey, model, side) for side in contrast.held_out)).gap >= _LEAST_GAP


class Moved(NamedTuple):
    """All the examples, of which some have had their subject moved."""

    has: Array  # the items' surroundings
    moved: Array  # it has them, and a subject that is plain to see
    among_negatives: Edited
    among_items: Edited  # which should change nothing


def moved_subjects(engine: Engine, of_items: Survey, examples: Dataset) -> Moved:
    first = len(of_items.examples)
    everyone = list(range(first, first + len(examples)))
    labels = np.append(of_items.labels, np.full(len(examples), -1))
    survey = Survey(
        of_items.examples + examples, of_items.preprocessor, labels, of_items.order, ["", ""], of_items.seed
    )
    model = _seeing_subjects(engine, survey)
    has = _CUE.presence(survey, model, everyone) == 1
    items, negatives = survey.contrast(0).all

    def among(donors: list[int]) -> tuple[Array, Edited]:
        # The items are listed too, so that there are enough subjects however few the examples are.
        medium, own, *_ = _CUE.exchange(survey, model, Sides([*np.array(everyone)[has].tolist(), *items], donors))
        assert own.swap is not None
        moved = np.isin(everyone, own.examples)
        edited = Move(medium, own.swap).edited(own.swap, np.append(np.zeros(first, bool), moved))
        return moved, replace(edited.part(everyone), original=examples)

    moved, among_negatives = among(negatives)
    return Moved(has, moved, among_negatives, among(items[::-1])[1])
