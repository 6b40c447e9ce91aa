"""Running one model on one class's examples with a candidate taken out, and on other classes' with it pasted in."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from icswidget.auditing import shortcuts
from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import ConceptTest
from icswidget.data.dataset import ChangedError
from icswidget.data.modalities.text import Text
from icswidget.discovery.checking import Recipients, check, covered, outputs_covered, paste
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.masks import ConceptMasks, Pair
from icswidget.discovery.regions import ConceptRegions
from icswidget.discovery.segmenters.base import Patch, Segmenter
from icswidget.effects.edits import measure_edit
from icswidget.effects.effect import Effect, EffectRow, Evidence, MissingReason
from icswidget.effects.estimating import estimate_after
from icswidget.effects.experiment import Experiment
from icswidget.effects.result import Caveat
from icswidget.interventions.edits.base import Edit
from icswidget.interventions.intervention import Edited
from icswidget.models.devices import ModelError
from icswidget.support.sequential import falls_short, looks
from icswidget.support.statistics import Array
from icswidget.support.wording import without_folders


@dataclass(frozen=True, eq=False)
class Candidate:
    """Something to test in one class. It has either an edit, or a found concept with its masks."""

    name: str
    edit: Edit | None = None
    found: FoundConcept | None = None
    masks: ConceptMasks | None = None
    owner: str | None = None  # the model that it was found in
    asked: bool = False  # the user gave it, so it is tested in full
    to_paste: bool = False  # it may be enough to turn other classes, so it is tested in full and pasted onto them


class Tested(NamedTuple):
    row: EffectRow
    regions: ConceptRegions | None
    test: ConceptTest

    @property
    def interest(self) -> float:
        """How much the test suggests that it matters. A sure model moves its log-odds before its probability."""
        effect = self.row.effect
        size = effect.size
        if self.regions:
            size -= np.nan_to_num(abs(effect.mean_control)) / 2
        return float(np.nan_to_num(size + 0.02 * min(5.0, abs(effect.log_odds)), nan=-1))


@dataclass(eq=False)
class ConceptTester:
    plan: Plan
    audited_model: AuditedModel
    positions: list[int]  # of the class's examples, among all
    experiment: Experiment
    recipients: Recipients
    _carried: dict[ConceptMasks, ConceptMasks | Caveat] = field(default_factory=dict)

    def _means(self, candidate: Candidate) -> ConceptMasks | Edited | Caveat:
        """Give the candidate's regions or edited examples as this model gets them, or why there are none."""
        if candidate.edit:
            return self.plan.edited(self.audited_model, candidate.name, candidate.edit)
        assert candidate.masks is not None
        if candidate.owner == self.audited_model.name:
            return candidate.masks
        if candidate.masks not in self._carried:
            try:
                self._carried[candidate.masks] = candidate.masks.carried_to(self.experiment.model.preprocessor)
            except ValueError as error:
                self._carried[candidate.masks] = MissingReason.NOT_CARRIED.of(owner=candidate.owner, cause=str(error))
        return self._carried[candidate.masks]

    def release(self) -> None:
        for masks in self._carried.values():
            if isinstance(masks, ConceptMasks):
                masks.segmenter.release()

    def _has(self, candidate: Candidate, index: int) -> bool:
        """Say whether an edit changes an example. An error is left for the test to meet and report."""
        means = self._means(candidate)
        if isinstance(means, Edited):
            with suppress(ValueError):
                means.dataset.key(self.positions[index])
                return bool(means.altered[self.positions[index]])
        return True

    def examples_needed(self, candidate: Candidate, order: list[int]) -> int:
        """Go along `order` until the candidate clearly moves its examples less than a full test could show.

        No control is run for this. An error is left for the test to meet and report.
        """
        rules = self.plan.rules
        is_cheap = self.plan.is_cheap(self.experiment.target)
        with suppress(ValueError):
            edited, having = self._changed(candidate, order)
            level = rules.shown_by_one / max(1, len(having)) ** 0.5
            if is_cheap:
                level = min(level, rules.shown_if_cheap)
            for count in looks(len(having)):
                after = estimate_after(self.experiment, edited.part(range(count)), having[:count]).after
                moves = np.abs(self.experiment.before.value[having[:count]] - after.value)
                if is_cheap and self.experiment.rules.is_notable(moves.mean()):
                    continue  # it may yet be a finding, and to stop would save little
                if falls_short(moves, len(having), level, rules.concept_risk):
                    return order.index(having[count - 1]) + 1
        return len(order)

    def _changed(self, candidate: Candidate, order: list[int]) -> tuple[Edited, list[int]]:
        """Give the examples that have the candidate, with it taken out, and their positions."""
        means = self._means(candidate)
        if isinstance(means, Caveat):
            raise ValueError("It cannot be tested.")
        if isinstance(means, ConceptMasks):
            assert candidate.found is not None
            regions = [region for region, _ in means.patches(candidate.found, order)]
            return covered(means.segmenter, regions), [region.example for region in regions]
        is_text = isinstance(self.experiment.examples.modality, Text)
        having = [index for index in order if not is_text or self._has(candidate, index)]
        return means.part([self.positions[index] for index in having]), having

    def test(self, candidate: Candidate, among: list[int], full: bool = True, sequential: bool = False) -> Tested:
        """Test the candidate on the examples `among`. What is not a `full` test was stopped, and gets no p-value."""
        means = self._means(candidate)
        if isinstance(means, Caveat):
            return self._untested(candidate, means)
        try:
            return self._test(candidate, means, among, full, sequential)
        except ValueError as error:
            is_the_users = candidate.asked or candidate.found
            if isinstance(error, ChangedError) or (is_the_users and not isinstance(error, ModelError)):
                raise
            return self._untested(candidate, MissingReason.FAILED.of(error=without_folders(str(error))))

    def _test(
        self, candidate: Candidate, means: ConceptMasks | Edited, among: list[int], full: bool, sequential: bool
    ) -> Tested:
        # A stopped test has had its passes already.
        executor = self.plan.options.executor if full else None
        experiment = replace(self.experiment, sequential=sequential, stopped=not full).running(executor=executor)
        if isinstance(means, ConceptMasks):
            row, regions, test = self._cover(experiment, means, candidate, among)
        else:
            row, regions, test = self._edit(experiment, means, candidate, among)
        tested = Tested(row, regions, test.replace(full=full))
        small = self._small_regions(candidate, tested, among) if full and candidate.to_paste else None
        if not small:
            return tested
        recipients = replace(self.recipients, experiment=self.recipients.experiment.running(executor=executor))
        return self._paste(recipients, tested, *small)

    def _untested(self, candidate: Candidate, missing_reason: Caveat) -> Tested:
        effect = Effect.missing(Evidence.NONE, len(self.positions), missing_reason)
        return Tested(
            EffectRow(candidate.name, effect), None, ConceptTest(candidate.name, False, effect.has, effect.has)
        )

    def right_without(self, effect: Effect) -> Array:
        if effect.after is None:
            return np.full(len(effect.has), np.nan)
        return np.where(effect.tested & (effect.has == 1), effect.after.predicted == self.experiment.target, np.nan)

    def _cover(self, experiment: Experiment, masks: ConceptMasks, candidate: Candidate, among: list[int]) -> Tested:
        assert candidate.found is not None
        row, regions = check(experiment, masks, candidate.name, candidate.found, among=among)
        assert regions is not None
        has = shortcuts.presence(regions).astype(float)
        return Tested(row, regions, ConceptTest(candidate.name, False, has, self.right_without(row.effect)))

    def _edit(self, experiment: Experiment, edited: Edited, candidate: Candidate, among: list[int]) -> Tested:
        assert candidate.edit is not None
        row = measure_edit(experiment, candidate.name, candidate.edit, edited.part(self.positions), among)
        if (given := self.audited_model.concepts.get(candidate.name)) and given.is_taken_out:
            row = row.replace(removes=True)
        examples = range(len(self.positions))
        if candidate.asked:
            has = row.effect.has
        elif isinstance(experiment.examples.modality, Text):
            # Of the edits that are run unasked, only those of text take out something that some examples have.
            has = np.array([self._has(candidate, index) for index in examples], float)
        else:
            has = np.full(len(examples), np.nan)
        return Tested(row, None, ConceptTest(candidate.name, False, has, self.right_without(row.effect)))

    def _small_regions(
        self, candidate: Candidate, tested: Tested, among: list[int]
    ) -> tuple[Segmenter, list[Pair]] | None:
        """Find where the candidate is in the examples that have it, with controls. None if it takes up much of them."""
        has = tested.test.has == 1
        having = [index for index in among if has[index]]
        masks = self._means(candidate)
        if not isinstance(masks, ConceptMasks) or not tested.regions or tested.row.effect.missing_reason or not having:
            return None
        if np.median(tested.regions.areas[has]) > self.plan.rules.small:
            return None
        return masks.segmenter, masks.patches(tested.regions.concept, having)

    def _paste(self, recipients: Recipients, tested: Tested, segmenter: Segmenter, pairs: list[Pair]) -> Tested:
        row, regions, test = tested
        pasting = paste(recipients, segmenter, pairs)
        if not pasting or not regions:
            return tested
        log_odds = self.experiment.before.log_odds
        is_typical = shortcuts.is_typical(self.plan.rules, pasting, regions, row.effect, test.has == 1, log_odds)
        if is_typical and segmenter.unit == "cell":
            is_typical = self._leaves_intact(recipients, segmenter, pairs)
        test = test.replace(flip_rate=pasting.flip_rate, pasted=pasting.pairs, is_typical=is_typical)
        return Tested(row, replace(regions, pasting=pasting), test)

    def _leaves_intact(self, recipients: Recipients, segmenter: Segmenter, pairs: list[Pair]) -> bool:
        """Say whether pasting overrules the others' own evidence, and does not merely paint over it."""
        onto, matched = recipients.matched(segmenter, pairs)
        places = [Patch(region.partner, region.units) for region, _ in matched]
        before = recipients.experiment.before.predicted[[place.example for place in places]]
        after = outputs_covered(recipients.experiment, onto, places).predicted
        return bool(np.mean(after == before) >= self.plan.rules.intact)
