"""Which found concepts may be enough to turn other classes, and how little of their regions that takes.

A strong mark also colours the cells around it, so its region is wider than it is. Covering all of that would take out
more than the mark. Only examples that shaped the concepts are used here, so the others can still test them fairly.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icswidget.auditing import shortcuts
from icswidget.auditing.testing import Tester
from icswidget.concepts.discovery.checking import Survey
from icswidget.concepts.discovery.dictionary import FoundConcept, stretched
from icswidget.concepts.discovery.fitting import intensities
from icswidget.concepts.discovery.surfaces.base import Patch, Surface
from icswidget.support.statistics import Array

_EXAMPLES = 5
_WIDEST = 0.6  # of an example, for a region that may have a small core
_PROMISING = 0.4  # the share of other classes' examples that it must turn
_FLOORS = (0.6, 0.45, 0.3, 0.15)  # shares of the concept's usual peak, from the narrowest core to the widest
_USUAL = 0.75  # the share of the regions that a cell must be in, to be part of the concept's usual place
# How much of a region's pull must be left, when it is pasted and when it is covered: by its usual place, and its core.
_KEPT_BY_PLACE, _KEPT_BY_CORE = (0.6, 0.5), (0.85, 0.6)


class Narrowed(NamedTuple):
    survey: Survey
    promising: set[int]  # components


def narrowed(tester: Tester, survey: Survey) -> Narrowed:
    surface, promising = survey.surface, set[int]()
    floors = np.zeros((len(survey.dictionary.stability), *survey.regions[0].labels.shape))
    for member in range(len(floors)):
        finding = survey.unchecked(concept := FoundConcept(survey.dictionary, (member,)), "")[0]
        has = shortcuts.presence(finding)
        having = [index for index in survey.order if survey.took_part[index] and has[index]]
        onto, matched = tester.others.recipients.matched(surface, list(survey.patches(concept, having[:_EXAMPLES])))
        wide = [region for region, _ in matched]
        if not wide or finding.areas[has].mean() > (_WIDEST if finding.unit == "cell" else shortcuts.SMALL):
            continue
        if np.mean(tester.checker(False).patched(surface, wide, onto).predicted == tester.target) >= _PROMISING:
            promising.add(member)
            if finding.unit == "cell":
                regions = [stretched(survey.regions[index].of(concept), floors.shape[1:]) for index in having]
                floors[member] = _floors(tester, survey, wide, onto, np.mean(regions, 0) >= _USUAL)
    if floors.any():
        dictionary, engine = replace(survey.dictionary, floors=floors), tester.subject.engine
        survey = Survey.of(engine.model, dictionary, surface.source, survey.seed, engine.progress)
    return Narrowed(survey, promising)


def _floors(tester: Tester, survey: Survey, wide: list[Patch], onto: Surface, usual: Array) -> Array:
    """For one concept. It is first held to its `usual` place, and then to its strongest cells, if those do as well."""
    checker, surface = tester.checker(False), survey.surface
    strengths = intensities(tester.subject.engine.model, surface, survey.dictionary, [one.example for one in wide])
    start = tester.others.outputs.log_odds[[one.partner for one in wide]]
    own = tester.before.log_odds[[one.example for one in wide]]

    def pull(floors: Array) -> Array:
        """How far the class's log-odds rise when what is left of the regions is pasted, and fall when it is covered."""
        left = [
            patch._replace(units=patch.units & (strength >= stretched(floors, strength.shape)))
            for patch, strength in zip(wide, strengths, strict=True)
        ]
        pasted, covered = checker.patched(surface, left, onto), checker.patched(surface, left)
        return np.array([np.mean(pasted.log_odds - start), np.mean(own - covered.log_odds)])

    floors, in_place = np.zeros(usual.shape), np.where(usual, 0, np.inf)
    if usual.any() and (pull(in_place) >= _KEPT_BY_PLACE * pull(floors)).all():
        floors = in_place
    peak = np.median([strength[patch.units].max() for patch, strength in zip(wide, strengths, strict=True)])
    cores, whole = (floors + share * peak for share in _FLOORS), pull(floors)
    return next((core for core in cores if (pull(core) >= _KEPT_BY_CORE * whole).all()), floors)
