"""Making a concept's profile from its items and negatives."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from icswidget.cav.directions import Directions, HeldOut, Space
from icswidget.cav.engine import Engine
from icswidget.cav.item_effects.columns import ColumnRemoval, find_column_removal
from icswidget.cav.item_effects.cues import CueRemoval, confirmed_removal, giving
from icswidget.cav.item_effects.pairs import find_pairs
from icswidget.cav.item_effects.profile import Logits, Profile
from icswidget.cav.item_effects.spread import Spread
from icswidget.cav.item_effects.surroundings import surroundings_differ
from icswidget.cav.items import Items
from icswidget.cues.cue import Kind
from icswidget.cues.finders import PICTURE_KINDS, Finder, kinds_in
from icswidget.cues.formats import find_formats, find_phrases
from icswidget.cues.marks import find_marks
from icswidget.cues.obstacles import UntestableError
from icswidget.cues.overlays import find_overlays
from icswidget.cues.style import find_styles
from icswidget.cues.survey import FOR_PICTURES, FOR_TEXTS, Sides, Survey
from icswidget.data.dataset import ChangedError, Dataset
from icswidget.effects.runner import Runner, joined_predictions
from icswidget.interventions.edits.saving import dump_edit
from icswidget.interventions.intervention import Editing
from icswidget.models.devices import ModelError
from icswidget.models.reading import as_dataset
from icswidget.support.progress import track
from icswidget.support.statistics import Array

_MOST_ROWS = 400  # of each side
_MOST_ADDED = 50  # negatives that a cue is added to
_SMALLEST = 16  # pixels along a side; a smaller array is no picture to look for cues in
_ENOUGH = 0.7  # the share of the probe's gap that a style must close, to leave no need for the slow search
_QUICK_FINDERS: dict[Kind, list[Finder]] = {
    Kind.STYLE: [find_styles, find_overlays],
    Kind.PHRASE: [find_phrases, find_formats],
}


def profile_of(engine: Engine, name: str, layer: str) -> Profile | None:
    """Give the profile of a concept that has directions. One from a file of format 9 or before has none."""
    concept = engine.bank.concepts[name]
    space = engine.bank.spaces[layer]
    if space not in concept.profiles and (learner := _Learner.of(engine, name, layer)):
        with track(f"Looking for what sets {name!r} apart", 1, engine.progress) as advance:
            concept.profiles[space] = learner.profile()
            advance(1)
    return concept.profiles.get(space)


def searched(engine: Engine, name: str, layer: str, profile: Profile) -> Profile:
    """Complete a profile with the slow search, for a mark and then for surroundings."""
    if profile.is_searched or not (learner := _Learner.of(engine, name, layer)):
        return profile
    with track(f"Looking for where {name!r} lies", 1, engine.progress) as advance:
        mark = learner.cue_removal([find_marks])
        if mark and isinstance(profile.removal, CueRemoval) and profile.removal.waste < mark.waste:
            mark = None
        in_surroundings = not mark and not profile.removal and learner.surroundings_differ()
        advance(1)
    profile = profile.replace(is_searched=True, mark=mark, in_surroundings=in_surroundings)
    engine.bank.concepts[name].profiles[learner.space] = profile
    return profile


def survey_of(engine: Engine, name: str, layer: str) -> Survey | None:
    """Give a concept's items and negatives as classes 0 and 1. A loaded explainer has none."""
    learner = _Learner.of(engine, name, layer)
    return learner.survey if learner else None


def complete_profiles(engine: Engine, layer: str) -> None:
    """Learn all that any examples could need, since a file holds no items, and no edit of the user's own."""
    for name, definition in engine.bank.with_cavs_only().definitions:
        if definition.attribute or (definition.edit and dump_edit(definition.edit)):
            continue
        if not engine.bank.directions(name, layer, engine.progress):
            continue
        if profile := profile_of(engine, name, layer):
            searched(engine, name, layer, profile)


def features_of(engine: Engine, dataset: Dataset, space: Space) -> torch.Tensor:
    with closing(engine.torch_model.activations.stream(dataset, [space.layer])) as batches:
        records = (by_layer[space.layer] for _, batch in batches for by_layer in batch)
        return torch.cat([space.features(record.activation[None]) for record in records]).double()


@dataclass(eq=False)
class _Learner:
    engine: Engine
    space: Space
    directions: Directions
    held_out: HeldOut
    items: Items
    negatives: Items

    @classmethod
    def of(cls, engine: Engine, name: str, layer: str) -> "_Learner | None":
        bank = engine.bank
        concept = bank.concepts[name]
        directions = bank.require_directions(name, layer, engine.progress)
        negatives = concept.own_negatives or (bank.negatives and bank.negatives.training)
        if not directions.held_out or not negatives or concept.items.logits is None or negatives.logits is None:
            return None
        return cls(engine, bank.spaces[layer], directions, directions.held_out, concept.items, negatives)

    @cached_property
    def rows(self) -> tuple[list[int], list[int]]:
        """The first row of each family that the probes were fitted to. An altered copy is of its original's family."""

        def different(side: Items, rows: list[int]) -> list[int]:
            return sorted({side.families[row]: row for row in reversed(rows)}.values())

        both = different(self.items, self.held_out.items), different(self.negatives, self.held_out.negatives)
        return thinned(both[0], _MOST_ROWS), thinned(both[1], _MOST_ROWS)

    @cached_property
    def pairs(self) -> tuple[list[int], list[int]] | None:
        try:
            return find_pairs(self.items, self.negatives, self.rows, self.engine.model.preprocessor)
        except ChangedError:
            return None

    @cached_property
    def gap(self) -> float:
        """A held-out item's twin is in the bag under the other label. But between twins, nothing is there by chance."""
        if self.pairs:
            having, lacking = self._features(self.pairs)
            return float((having.mean(0) - lacking.mean(0)).to(self.directions.mean) @ self.directions.mean)
        return self.held_out.gap

    def _features(self, rows: tuple[list[int], list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        return self.items.features[self.space][rows[0]], self.negatives.features[self.space][rows[1]]

    def profile(self) -> Profile:
        assert self.items.logits is not None and self.negatives.logits is not None
        having, lacking = self.pairs or self.rows
        logits = Logits(_array(self.items.logits[having]), _array(self.negatives.logits[lacking]), bool(self.pairs))
        spread = Spread.of(torch.cat([side.cpu() for side in self._features(self.rows)]))
        profile = Profile(logits, spread, self.gap, self.held_out.separation, is_searched=True)
        try:
            return self._with_removal(profile)
        except (ChangedError, UntestableError):  # the items are gone, or are no pictures that cues can be found in
            return profile

    def _with_removal(self, profile: Profile) -> Profile:
        if self.survey is None:
            return profile
        kinds = kinds_in(self.survey)
        if Kind.COLUMN in kinds and (columns := self._column_removal(self.survey)):
            return profile.replace(removal=columns)
        if Kind.STYLE in kinds and min(self.survey.album.picture(0).size) < _SMALLEST:
            kinds = [kind for kind in kinds if kind not in PICTURE_KINDS]
        cue = self.cue_removal([finder for kind in kinds for finder in _QUICK_FINDERS.get(kind, ())])
        is_settled = Kind.MARK not in kinds or (cue is not None and cue.closed >= _ENOUGH)
        added = self._added(self.survey, cue) if cue and cue.only_added else None
        return profile.replace(removal=cue, added=added, is_searched=is_settled)

    @cached_property
    def survey(self) -> Survey | None:
        """The items are its class 0, and the negatives its class 1. None if they cannot be set side by side."""
        having, lacking = self.pairs or self.rows
        items, negatives = self.items.dataset, self.negatives.dataset
        if items is None or negatives is None or items.modality.name != negatives.modality.name:
            return None
        both = _joined(items.part(having), negatives.part(lacking))
        labels = np.repeat([0, 1], [len(having), len(lacking)])
        seed = self.engine.bank.fitting.seed
        # The two sides are shuffled alike, so that twins fall into the same half.
        first, second = (np.random.default_rng([seed, 9]).permutation(len(side)) for side in (having, lacking))
        order = [*first.tolist(), *(second + len(having)).tolist()]
        sizes = FOR_PICTURES if both.holds_pictures else FOR_TEXTS
        return Survey(both, self.engine.model.preprocessor, labels, order, ["the items", "the negatives"], seed, sizes)

    def _column_removal(self, survey: Survey) -> ColumnRemoval | None:
        survey.examples.modality.preview(survey.examples, 0, survey.preprocessor)  # it finds the unread columns
        survey.hidden.update(*survey.preprocessor.unread.values())
        holds_more = len(Editing("", survey.examples, survey.preprocessor).parts) > 1
        return find_column_removal(survey.rows, Sides(survey.members(0), survey.members(1)), holds_more)

    def cue_removal(self, finders: list[Finder]) -> CueRemoval | None:
        """None is found among too few items, or if the probe cannot tell them from the negatives at all."""
        try:
            survey = self.survey
            if survey is None or not finders or not self.gap > 0:
                return None
            cues = [cue for find in finders for cue in find(survey, survey.contrast(0), ())]
            return confirmed_removal(cues, survey, self.engine.model, self._confirm)
        except (UntestableError, ChangedError, ModelError):
            return None

    def surroundings_differ(self) -> bool:
        try:
            return self.survey is not None and surroundings_differ(self.engine, self.survey)
        except (UntestableError, ChangedError):
            return False

    def _confirm(self, examples: list[int], changed: Dataset) -> tuple[float, float]:
        before = torch.cat([side.to(self.directions.mean) for side in self._features(self.pairs or self.rows)])
        moves = before[examples] - features_of(self.engine, changed, self.space).to(before)
        along = moves.mean(0) @ self.directions.mean
        return float(along / self.gap), float(moves.norm(dim=1).mean() / self.gap)

    def _added(self, survey: Survey, removal: CueRemoval) -> Logits:
        model = self.engine.model
        negatives = survey.members(1)[:_MOST_ADDED]
        lacking = np.array(negatives)[removal.cue.presence(survey, model, negatives) == 0].tolist()
        datasets = giving(removal.cue, survey, model, lacking).applied(lacking), survey.examples.part(lacking)
        having, plain = (joined_predictions(Runner(model).predictions(dataset)).logits for dataset in datasets)
        return Logits(_array(having), _array(plain), paired=True)


def _joined(items: Dataset, negatives: Dataset) -> Dataset:
    if items.table is None or negatives.table is None:
        return items + negatives
    return as_dataset(pd.concat([items.table, negatives.table], join="inner", ignore_index=True), items.title)


def thinned(rows: list[int], most: int) -> list[int]:
    """Keep at most so many, at even steps."""
    return [rows[place] for place in np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]


def _array(logits: torch.Tensor) -> Array:
    return logits.float().cpu().numpy()
