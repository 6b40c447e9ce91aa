"""Running one model on one class's examples with a concept taken out, and on other classes' with it pasted in."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from icswidget.auditing import shortcuts
from icswidget.auditing.candidates import Candidate, words_in
from icswidget.auditing.records import Trial
from icswidget.auditing.subjects import Subject
from icswidget.data.dataset import ChangedError, Dataset
from icswidget.data.modalities.text import Text
from icswidget.data.previews import Previews
from icswidget.discovery.checking import Checker, ConceptMasks, Pair, Recipients
from icswidget.discovery.dictionary import Dictionary
from icswidget.discovery.finding import Finding
from icswidget.discovery.segmenters.base import Patch, Segmenter
from icswidget.discovery.segmenters.words import WordSegmenter
from icswidget.effects.effect import Effect
from icswidget.effects.measuring import Outputs
from icswidget.explaining.estimator import measurer_for
from icswidget.interventions.edited import Edited
from icswidget.support.progress import checkpoint

FIRST_LOOK = 5  # examples that have the concept
_INTACT = 0.7  # the share of other classes' examples that must keep their class when the same place is covered


class Tested(NamedTuple):
    finding: Finding | None
    effect: Effect
    trial: Trial


class Others(NamedTuple):
    """Examples of other classes, and what the model says of them."""

    recipients: Recipients
    outputs: Outputs


@dataclass(eq=False)
class Tester:
    subject: Subject
    target: int
    positions: list[int]  # of the class's examples, among all
    dataset: Dataset
    before: Outputs
    others: Others
    executor: Any
    surveys: dict[Dictionary, ConceptMasks | str] = field(default_factory=dict)  # or why its regions cannot be placed
    edited: Mapping[str, Edited | str] = field(default_factory=dict)  # all the examples after each edit; or its error
    words: WordSegmenter | None = None

    def checker(self, full: bool) -> Checker:
        """A first look is too short to repay sending the model to workers."""
        engine, executor = self.subject.engine, self.executor if full else None
        measurer = measurer_for(engine, engine.model.activations.logits, executor, lambda _: checkpoint())
        return Checker(engine.model, measurer, self.before, self.target)

    def _has(self, candidate: Candidate, index: int) -> bool:
        """Whether there is anything to take out of an example. An error is left for the test to meet and report."""
        given = self._given(candidate)
        if isinstance(given, ConceptMasks) and candidate.found:
            return bool(given.regions[index].of(candidate.found).any())
        with suppress(ValueError):
            if isinstance(given, Edited):
                return bool(given.dataset.key(self.positions[index]) and given.altered[self.positions[index]])
        return True

    def _given(self, candidate: Candidate) -> ConceptMasks | Edited | str:
        return self.surveys[candidate.found.dictionary] if candidate.found else self.edited[candidate.name]

    def first_few(self, candidate: Candidate, order: list[int]) -> list[int]:
        """As far along `order` as it takes to meet the concept a few times."""
        having = (place for place, index in enumerate(order) if self._has(candidate, index))
        return order[: next(islice(having, FIRST_LOOK - 1, None), len(order)) + 1]

    def passes(self, candidate: Candidate, among: list[int]) -> int:
        """What a test on these examples costs, at most. A region needs a second pass for its control."""
        return 2 * sum(self._has(candidate, index) for index in among) if candidate.found else len(among)

    def test(self, candidate: Candidate, among: list[int], full: bool) -> Tested:
        """On the examples `among`. What is not a `full` test is a first look."""
        checker, n, given = self.checker(full), len(self.dataset), self._given(candidate)
        try:
            if isinstance(given, ConceptMasks):
                tested = self._cover(checker, given, candidate, among)
            elif isinstance(given, Edited):
                tested = self._edit(checker, given, candidate, among)
        except ValueError as error:
            if candidate.asked or candidate.found or isinstance(error, ChangedError):
                raise
            given = str(error)
        if isinstance(given, str):
            effect = Effect.missing("none", n, f"this could not be measured. {given}")
            return Tested(None, effect, Trial(candidate.name, np.nan, False, effect.has, effect.has))
        # To stop at a first look that happens to be significant would flatter it.
        tested = tested._replace(
            trial=replace(tested.trial, p=tested.effect.p if full else 1.0, full=full, word=candidate.word)
        )
        if full and candidate.to_paste and (small := self._small_regions(candidate, tested, among)):
            return self._paste(checker, tested, *small)
        return tested

    def _cover(self, checker: Checker, survey: ConceptMasks, candidate: Candidate, among: list[int]) -> Tested:
        assert candidate.found is not None
        finding, effect = checker.check(survey, candidate.found, None, among)
        has = shortcuts.presence(finding)
        right = np.full(len(has), np.nan)
        if not effect.remark and (regions := [region for region, _ in survey.patches(candidate.found, among)]):
            right[[region.example for region in regions]] = (
                checker.patched(survey.segmenter, regions).predicted == self.target
            )
        return Tested(finding, effect, Trial(candidate.name, effect.p, False, has.astype(float), right))

    def _edit(self, checker: Checker, edited: Edited, candidate: Candidate, among: list[int]) -> Tested:
        assert candidate.edit is not None
        places = [self.positions[index] for index in among]
        effect, after = checker.measurer.measure(candidate.edit, edited, self.before.at(among), self.target, places)
        local, changed, right = np.full((3, len(self.dataset)), np.nan)
        local[among], changed[among] = effect.local, effect.has
        right[among] = np.where(effect.has, after.predicted == self.target, np.nan)
        previews = Previews(edited.dataset.part(self.positions), checker.measurer.preprocessor)
        # Of the edits that are run unasked, only those of text take out something that some examples have.
        has = changed if candidate.asked else np.full(len(local), np.nan)
        if candidate.word and self.words:
            has = np.array([candidate.word in words_in(self.words, index) for index in range(len(local))], float)
        elif not candidate.asked and isinstance(self.dataset.modality, Text):
            has = np.array([self._has(candidate, index) for index in range(len(local))], float)
        return Tested(
            None,
            replace(effect, local=local, has=changed, previews=previews),
            Trial(candidate.name, effect.p, False, has, right),
        )

    def _small_regions(
        self, candidate: Candidate, tested: Tested, among: list[int]
    ) -> tuple[Segmenter, list[Pair]] | None:
        """Where the concept is in the examples that have it, with controls. None if it takes up much of them."""
        having = [index for index in among if tested.trial.has[index] == 1]
        if candidate.word and (words := self.words):
            rng = np.random.default_rng([self.subject.engine.bank.fitting.seed, 5])
            units = {index: np.array(words_in(words, index)) == candidate.word for index in having}
            return words, [(Patch(i, own), Patch(i, words.elsewhere(own, rng))) for i, own in units.items()]
        survey = self.surveys[candidate.found.dictionary] if candidate.found else ""
        if isinstance(survey, str) or not tested.finding or tested.effect.remark or not having:
            return None
        small = np.median(tested.finding.areas[tested.trial.has == 1]) <= shortcuts.SMALL
        return (survey.segmenter, list(survey.patches(tested.finding.concept, having))) if small else None

    def _paste(self, checker: Checker, tested: Tested, segmenter: Segmenter, pairs: list[Pair]) -> Tested:
        finding, effect, trial = tested
        if not (pasting := checker.paste(segmenter, pairs, self.others.recipients)):
            return tested
        typical = shortcuts.is_typical(pasting, finding, effect, trial.has == 1, self.before.log_odds)
        typical = typical and (segmenter.unit != "cell" or self._leaves_intact(checker, segmenter, pairs))
        trial = replace(trial, turned=pasting.turned, pasted=pasting.pairs, shortcut=typical)
        return Tested(finding and replace(finding, pasting=pasting), effect, trial)

    def _leaves_intact(self, checker: Checker, segmenter: Segmenter, pairs: list[Pair]) -> bool:
        """Whether pasting overrules the others' own evidence, and does not merely paint over it."""
        onto, matched = self.others.recipients.matched(segmenter, pairs)
        places = [Patch(region.partner, region.units) for region, _ in matched]
        kept = (
            checker.patched(onto, places).predicted
            == self.others.outputs.predicted[[place.example for place in places]]
        )
        return bool(kept.mean() >= _INTACT)


def interest(tested: Tested) -> float:
    """How much a test suggests that the concept matters. A sure model moves its log-odds before its probability."""
    finding, effect, _ = tested
    size = abs(effect.value) - (abs(finding.mean_control) / 2 if finding else 0)
    odds = 0.02 * min(5.0, abs(effect.log_odds))
    return float(np.nan_to_num(size + odds, nan=-1))
