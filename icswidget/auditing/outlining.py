"""Which found concepts may be enough to turn other classes, and a better outline for those.

A found region seldom fits a mark. A strong mark colours the cells around it, so its region is too wide. A large one
falls apart into its inside and its edges, so each region is too narrow. Only examples that shaped the concepts are used
here, so the others can still test them fairly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from icswidget.auditing import shortcuts
from icswidget.auditing.cue_tester import CueTester
from icswidget.auditing.rules import AuditRules
from icswidget.discovery.checking import outputs_covered, outputs_pasted
from icswidget.discovery.dictionary import FoundConcept, grown
from icswidget.discovery.fitting import intensities
from icswidget.discovery.masks import ConceptMasks
from icswidget.discovery.segmenters.base import Patch, Segmenter
from icswidget.effects.effect import Outputs
from icswidget.interventions.regions import stretched
from icswidget.support.statistics import Array


class Outlined(NamedTuple):
    masks: ConceptMasks
    promising: set[int]  # components


class Outline(NamedTuple):
    """As a dictionary keeps it for one component."""

    floors: Array
    halo: int = 0


@dataclass(frozen=True, eq=False)
class _Probe:
    """One concept in a few examples that have it, each with an example of another class to be pasted onto."""

    tester: CueTester
    masks: ConceptMasks
    member: int
    having: list[int]
    patches: list[Patch]
    onto: Segmenter

    @property
    def rules(self) -> AuditRules:
        return self.tester.plan.rules

    @cached_property
    def whole(self) -> Outline:
        return Outline(np.zeros(self.masks.maps[0].labels.shape))

    @cached_property
    def _intensities(self) -> list[Array]:
        model, examples = self.tester.audited_model.model, [patch.example for patch in self.patches]
        return intensities(model, self.masks.segmenter, self.masks.dictionary, examples)

    def within(self, outline: Outline) -> list[Patch]:
        patches = self.patches
        if outline.floors.any():
            kept = (one >= stretched(outline.floors, one.shape) for one in self._intensities)
            patches = [patch._replace(units=patch.units & own) for patch, own in zip(patches, kept, strict=True)]
        return [patch._replace(units=grown(patch.units, outline.halo)) for patch in patches]

    def _widened(self, outline: Outline) -> list[Outline]:
        """The outline, and it with each halo that leaves it small."""
        wider = [outline._replace(halo=halo) for halo in (1, 2) if self.masks.segmenter.unit == "cell"]
        return [
            outline,
            *(one for one in wider if np.mean([p.units.mean() for p in self.within(one)]) <= self.rules.small),
        ]

    def _pasted(self, outline: Outline) -> Outputs:
        return outputs_pasted(self.tester.recipients, self.masks.segmenter, self.within(outline), self.onto)

    @cached_property
    def glance(self) -> Outputs:
        return self._pasted(self._widened(self.whole)[-1])

    def _pull(self, outline: Outline) -> Array:
        """How far the class's log-odds rise when it is pasted, and fall when it is covered."""
        start = self.tester.recipients.experiment.before.log_odds[[patch.partner for patch in self.patches]]
        own = self.tester.experiment.before.log_odds[[patch.example for patch in self.patches]]
        covered = outputs_covered(self.tester.experiment, self.masks.segmenter, self.within(outline))
        return np.array([np.mean(self._pasted(outline).log_odds - start), np.mean(own - covered.log_odds)])

    def _first_as_good(self, outlines: list[Outline], kept: tuple[float, float]) -> Outline:
        """They run from the narrowest to the widest, whose pull is the measure."""
        *narrower, widest = outlines
        return next((one for one in narrower if (self._pull(one) >= kept * self._pull(widest)).all()), widest)

    def best_outline(self) -> Outline:
        """It is held to its usual place, and then widened or cut down to its strongest cells, as its pull allows."""
        shape = self.whole.floors.shape
        usual = (
            np.mean([stretched(self.masks.maps[i].labels == self.member, shape) for i in self.having], 0)
            >= self.rules.usual_place
        )
        in_place = [Outline(np.where(usual, 0, np.inf))] * bool(usual.any())
        outline = self._first_as_good(
            self._widened(self._first_as_good([*in_place, self.whole], self.rules.kept_by_place)), self.rules.kept
        )
        if outline.halo:
            return outline
        peak = np.median([one[patch.units].max() for patch, one in zip(self.patches, self._intensities, strict=True)])
        return self._first_as_good(
            [*(Outline(outline.floors + share * peak) for share in self.rules.floors), outline], self.rules.kept
        )

    def takes_in(self, other: "_Probe", outline: Outline) -> bool:
        """Whether most of another concept lies within this one's outline, as a mark's edges do."""
        inside = sum(
            int((self.masks.maps[p.example].labels[p.units] == other.member).sum()) for p in self.within(outline)
        )
        return 2 * inside > sum(int((self.masks.maps[p.example].labels == other.member).sum()) for p in self.patches)


def _probe(tester: CueTester, masks: ConceptMasks, member: int) -> _Probe | None:
    """None if the concept is too large, or there is nothing to paste it onto."""
    rules = tester.plan.rules
    regions = masks.regions(concept := FoundConcept(masks.dictionary, (member,)))
    has = shortcuts.presence(regions)
    having = [index for index in masks.order if masks.took_part[index] and has[index]]
    onto, matched = tester.recipients.matched(
        masks.segmenter, masks.patches(concept, having[: rules.outlined_examples])
    )
    if not matched or regions.areas[has].mean() > (rules.widest if regions.unit == "cell" else rules.small):
        return None
    return _Probe(tester, masks, member, having, [region for region, _ in matched], onto)


def outlined(tester: CueTester, masks: ConceptMasks) -> Outlined:
    members = range(len(masks.dictionary.stability))
    probes = filter(None, (_probe(tester, masks, member) for member in members))
    promising = [
        probe
        for probe in probes
        if np.mean(probe.glance.predicted == tester.experiment.target) >= tester.plan.rules.promising
    ]
    if masks.segmenter.unit != "cell" or not promising:
        return Outlined(masks, {probe.member for probe in promising})
    chosen = dict[_Probe, Outline]()
    for probe in sorted(promising, key=lambda one: -one.glance.log_odds.mean()):
        if not any(earlier.takes_in(probe, outline) for earlier, outline in chosen.items()):
            chosen[probe] = probe.best_outline()
    by_member = {probe.member: outline for probe, outline in chosen.items()}
    floors, halos = zip(*(by_member.get(member, promising[0].whole) for member in members), strict=True)
    if np.any(floors) or any(halos):
        dictionary = masks.dictionary.replace(floors=np.stack(floors), halos=halos)
        masks = ConceptMasks.of(
            tester.audited_model.model, dictionary, masks.segmenter.dataset, masks.seed, tester.plan.progress
        )
    return Outlined(masks, set(by_member))
