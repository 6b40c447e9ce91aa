"""Taking a concept out of pictures or texts, where it is a cue that nearly all its items have: a mark, a style, a phrase."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from icswidget.cues.cue import Change, Kind, Medium
from icswidget.cues.finders import AnyCue
from icswidget.cues.markers import Shares
from icswidget.cues.survey import Sides, Survey
from icswidget.data.dataset import Dataset
from icswidget.models.model import Model
from icswidget.support.records import Record
from icswidget.support.statistics import Array

_MOST_ITEMS = 0.75  # must show the cue; a style is faint in some pictures
_LEAST_GAP = 0.55  # between that share and the negatives'
_NEARLY_AS_WIDE = 0.15  # a cue whose gap is further from the widest only comes with the concept
_CLEAR_GAP = 0.8  # of a cue that the subject could not account for
_TRIED = 4  # cues
_CONFIRMING = 20  # items
_CONFIRMED = 0.5  # the share of the probe's gap that an edit must close,
_CONFIRMED_IF_CLEAR = 0.05  # or for a clear cue, where the probe may mostly read a class that goes with it

# From items before and after a change, the share of the way from the items to the negatives that it moves the probe.
Confirm = Callable[[Dataset, Dataset], float]


class CueRemoval(Record, frozen=True, tag="cue"):
    cue: AnyCue
    shares: Shares  # of the items and the negatives that it is seen in
    closed: float  # the share of the probe's gap that the edit closes
    only_added: bool  # it cannot be taken out, as blur cannot, so it was added to negatives

    @property
    def miss(self) -> float:
        """How far the edit is from closing exactly the gap."""
        return abs(float(np.log(self.closed)))

    def prevalence(self, seen: Array) -> float:
        """Estimate the share of some examples that have the cue, from those that it is `seen` in."""
        return float(np.clip((seen.mean() - self.shares.outside) / self.shares.gap, 0, 1))


class Move(NamedTuple):
    """One way of moving a cue, for some of a survey's examples."""

    medium: Medium
    change: Change
    control: Change | None

    def applied(self, examples: list[int]) -> Dataset:
        return self.medium.edited(examples, self.change).dataset


def taking(cue: AnyCue, survey: Survey, model: Model, examples: list[int]) -> Move | None:
    """A style's control goes further the other way, and so says nothing of the harm that the edit itself does."""
    exchange = cue.exchange(survey, model, Sides(examples, []))
    control = None if cue.kind in (Kind.STYLE, Kind.FORMAT) else exchange.own.control
    return Move(exchange.medium, exchange.own.swap, control) if exchange.own.swap else None


def giving(cue: AnyCue, survey: Survey, model: Model, examples: list[int]) -> Move:
    exchange = cue.exchange(survey, model, Sides([], examples))
    assert exchange.others.swap is not None
    return Move(exchange.medium, exchange.others.swap, None)


def confirmed_removal(cues: Iterable[AnyCue], survey: Survey, model: Model, confirm: Confirm) -> CueRemoval | None:
    """Choose the cue whose edit comes nearest to making the items like the negatives, in the eyes of the probe."""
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
        if take := taking(cue, survey, model, having):
            closed = confirm(survey.examples.part(having), take.applied(having))
        else:
            closed = confirm(giving(cue, survey, model, lacking).applied(lacking), survey.examples.part(lacking))
        is_clear = shares.gap >= _CLEAR_GAP and not cue.may_be_natural(False) and not cue.is_subject
        if closed >= (_CONFIRMED_IF_CLEAR if is_clear else _CONFIRMED):
            removals.append(CueRemoval(cue, shares, closed, only_added=take is None))
        print("   ", cue.name, round(shares.inside,2), round(shares.outside,2), round(closed,2), take is None) # DEBUG
    return min(removals, key=lambda removal: removal.miss, default=None)
