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
from icswidget.concepts.discovery.dictionary import FoundConcept
from icswidget.concepts.discovery.fitting import intensities
from icswidget.concepts.discovery.surfaces.base import Patch
from icswidget.support.statistics import Array

_EXAMPLES = 5
_WIDEST = 0.6  # of an example, for a region that may have a small core
_PROMISING = 0.4  # the share of other classes' examples that it must turn
_FLOORS = (0.6, 0.45, 0.3, 0.15)  # shares of the concept's usual peak, from the narrowest core to the widest
_KEPT = 0.85, 0.6  # how much of the whole region's pull a core must have, when pasted and when covered


class Narrowed(NamedTuple):
    survey: Survey
    promising: set[int]  # components


def narrowed(tester: Tester, survey: Survey) -> Narrowed:
    checker, recipients, surface = tester.checker(False), tester.others.recipients, survey.surface
    floors, promising = np.zeros(len(survey.dictionary.stability)), set[int]()

    def pull(patches: list[Patch]) -> Array:
        """On the class's log-odds: how far they rise when the patches are pasted, and fall when they are covered."""
        start = tester.others.outputs.log_odds[[patch.partner for patch in patches]]
        pasted, covered = checker.patched(surface, patches, onto), checker.patched(surface, patches)
        own = tester.before.log_odds[[patch.example for patch in patches]]
        return np.array([np.mean(pasted.log_odds - start), np.mean(own - covered.log_odds)])

    for member in range(len(floors)):
        finding = survey.unchecked(concept := FoundConcept(survey.dictionary, (member,)), "")[0]
        has = shortcuts.presence(finding)
        few = [index for index in survey.order if survey.took_part[index] and has[index]][:_EXAMPLES]
        onto, matched = recipients.matched(surface, list(survey.patches(concept, few)))
        wide = [region for region, _ in matched]
        if not wide or finding.areas[has].mean() > (_WIDEST if finding.unit == "cell" else shortcuts.SMALL):
            continue
        if np.mean(checker.patched(surface, wide, onto).predicted == tester.target) < _PROMISING:
            continue
        promising.add(member)
        if finding.unit != "cell":
            continue
        model, whole = tester.subject.engine.model, pull(wide)
        strengths = intensities(model, surface, survey.dictionary, [patch.example for patch in wide])
        peak = np.median([one[patch.units].max() for patch, one in zip(wide, strengths, strict=True)])
        for floor in peak * np.array(_FLOORS):
            cores = [
                patch._replace(units=patch.units & (one >= floor)) for patch, one in zip(wide, strengths, strict=True)
            ]
            if (pull(cores) >= _KEPT * whole).all():
                floors[member] = floor
                break
    if floors.any():
        dictionary, engine = replace(survey.dictionary, floors=floors), tester.subject.engine
        survey = Survey.of(engine.model, dictionary, surface.source, survey.seed, engine.progress)
    return Narrowed(survey, promising)
