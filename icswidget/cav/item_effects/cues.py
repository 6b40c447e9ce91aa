"""Taking a concept out of pictures or texts, where it is a mark, a style or a phrase that its items share.

The audit's finders set the items against the negatives, and need 16 of each. A cue must show in three quarters of the
items, and in 55% more of the items than of the negatives. It is then taken out of 12 items, and the concept's probe
says what share of the gap between the two sides that closes. A half is needed. For a cue that sets the sides far apart
and is no natural trait, 15% will do, or 5% for a mark, since the probe may mostly read a class that goes with it. Of
several such cues, the one whose edit moves the activations least for what it closes is used. The search for marks and
surroundings takes some seconds, and is made only for examples that are very like the items.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from icswidget.cues.album import Album
from icswidget.cues.corpus import Corpus
from icswidget.cues.cue import Change, Kind, Medium
from icswidget.cues.finders import AnyCue
from icswidget.cues.formats import FormatCue
from icswidget.cues.markers import Shares
from icswidget.cues.marks import MarkCue
from icswidget.cues.phrases import PhraseCue
from icswidget.cues.style import StyleCue
from icswidget.cues.styles import STYLES
from icswidget.cues.styles.framing import Bars
from icswidget.cues.survey import Sides, Survey
from icswidget.data.dataset import Dataset
from icswidget.interventions.intervention import Edited
from icswidget.models.model import Model
from icswidget.support.records import Record
from icswidget.support.statistics import Array

_MOST_ITEMS = 0.75  # must show the cue; a style is faint in some pictures
_LEAST_GAP = 0.55  # between that share and the negatives'
_NEARLY_AS_WIDE = 0.15  # a cue whose gap is further from the widest only comes with the concept
_CLEAR_GAP = 0.8  # of a cue that the subject could not account for
_SURE_GAP = 0.95
_MOST_MOVED = 8  # times the probe's gap; an edit that moves the activations further may cut into the subject
_TRIED = 4  # cues
_CONFIRMING = 12  # items
_CONFIRMED = 0.5  # the share of the probe's gap that an edit must close,
_CONFIRMED_IF_CLEAR = 0.15  # or for a clear cue, where the probe may mostly read a class that goes with it,
_CONFIRMED_IF_MARK = 0.05  # or for a clear mark, which is small beside a class

# From some of the survey's examples, and the same after a change, to its `closed` and `moved`.
Confirm = Callable[[list[int], Dataset], tuple[float, float]]


def _has_bars(cue: AnyCue) -> bool:
    return isinstance(cue, StyleCue) and isinstance(STYLES[cue.style], Bars) and cue.take == []


class CueRemoval(Record, frozen=True, tag="cue"):
    cue: AnyCue
    shares: Shares  # of the items and the negatives that it is seen in
    closed: float  # the share of the probe's gap that the edit closes
    moved: float  # how far it moves the activations in any direction, in the same units
    only_added: bool  # it cannot be taken out, as blur cannot, so it was added to negatives

    @property
    def waste(self) -> float:
        """It is small for an edit that closes the gap and does little else."""
        return self.moved / min(self.closed, 1.0) ** 2

    @property
    def is_exact(self) -> bool:
        """Whether the edit follows from each example alone, and has no strength that was learned from the sides."""
        if isinstance(self.cue, FormatCue):
            return not self.cue.is_length
        return isinstance(self.cue, MarkCue | PhraseCue) or _has_bars(self.cue)

    @property
    def is_sure(self) -> bool:
        """Whether it sets the items apart too cleanly to be a companion of the concept, and takes little else along."""
        return self.shares.gap >= (_CLEAR_GAP if self.is_exact else _SURE_GAP) and self.moved <= _MOST_MOVED

    def prevalence(self, seen: Array) -> float:
        """Estimate the share of some examples that have the cue, from those that it is `seen` in."""
        return float(np.clip((seen.mean() - self.shares.outside) / self.shares.gap, 0, 1))


class Move(NamedTuple):
    """One way of moving a cue, for some of a survey's examples."""

    medium: Medium
    change: Change
    control: Change | None = None  # it should do nothing
    second: Change | None = None  # it should do the same

    def applied(self, examples: list[int]) -> Dataset:
        return self.medium.edited(examples, self.change).dataset

    def edited(self, change: Change, where: Array) -> Edited:
        """Give all the survey's examples, with those that `where` marks changed."""
        medium = self.medium
        assert isinstance(medium, Album | Corpus)
        as_it_is = medium.picture if isinstance(medium, Album) else medium.text
        return self.medium.edited(range(len(where)), lambda index: (change if where[index] else as_it_is)(index))


def taking(cue: AnyCue, survey: Survey, model: Model, examples: list[int]) -> Move | None:
    """None if the cue cannot be taken out. A style's control goes further the other way, and so is of no use here."""
    medium, (_, take, control), *_ = cue.exchange(survey, model, Sides(examples, []))
    if take is None:
        return None
    if _has_bars(cue):
        # Cropping bars off enlarges the subject, which is right only if they were added around the picture.
        return Move(medium, lambda index: Bars().filled(survey.album.picture(index)), second=take)
    return Move(medium, take, None if cue.kind in (Kind.STYLE, Kind.FORMAT) else control)


def giving(cue: AnyCue, survey: Survey, model: Model, examples: list[int]) -> Move:
    exchange = cue.exchange(survey, model, Sides([], examples))
    assert exchange.others.swap is not None
    return Move(exchange.medium, exchange.others.swap)


def confirmed_removal(cues: Iterable[AnyCue], survey: Survey, model: Model, confirm: Confirm) -> CueRemoval | None:
    """Choose the cue whose edit makes the items like the negatives in the eyes of the probe, and does least else."""
    sides = survey.contrast(0).all
    counted = [(cue, [cue.presence(survey, model, side) == 1 for side in sides]) for cue in cues]
    counted.sort(key=lambda entry: -Shares.of(*entry[1]).gap)
    removals = []
    for cue, (in_items, in_negatives) in counted[:_TRIED]:
        shares = Shares.of(in_items, in_negatives)
        widest = Shares.of(*counted[0][1]).gap
        if shares.inside < _MOST_ITEMS or shares.gap < max(_LEAST_GAP, widest - _NEARLY_AS_WIDE):
            continue
        having = np.array(sides.own)[in_items][:_CONFIRMING].tolist()
        lacking = np.array(sides.others)[~in_negatives][:_CONFIRMING].tolist()
        take = taking(cue, survey, model, having)
        if take:
            closed, moved = confirm(having, take.applied(having))
        else:
            closed, moved = confirm(lacking, giving(cue, survey, model, lacking).applied(lacking))
            closed = -closed
        is_clear = shares.gap >= _CLEAR_GAP and not cue.may_be_natural(False) and not cue.is_subject
        if_clear = _CONFIRMED_IF_MARK if isinstance(cue, MarkCue) else _CONFIRMED_IF_CLEAR
        if closed >= (if_clear if is_clear else _CONFIRMED):
            removals.append(CueRemoval(cue, shares, closed, moved, only_added=take is None))
    return min(removals, key=lambda removal: removal.waste, default=None)
