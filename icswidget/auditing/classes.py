"""The audit of one class, in every model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch

from icswidget.auditing import shortcuts
from icswidget.auditing.candidates import Candidate, telltale_words
from icswidget.auditing.outlining import outlined
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import ClassAudit, Trial
from icswidget.auditing.staging import PASSES_EACH, allowance, staged
from icswidget.auditing.subjects import Subject
from icswidget.auditing.testing import Others, Tested, Tester, interest
from icswidget.cav.bank import BankedConcept
from icswidget.cav.baselines import as_baseline
from icswidget.cav.definitions.discovered import DiscoveredConcept
from icswidget.cav.definitions.edited import EditedConcept
from icswidget.cav.items import Items
from icswidget.cav.result import details_of
from icswidget.data.dataset import ChangedError
from icswidget.discovery.checking import MOST_CHECKED, ConceptMasks, Recipients
from icswidget.discovery.dictionary import Dictionary, FoundConcept
from icswidget.discovery.fitting import FEWEST, fit_dictionary, shuffled
from icswidget.discovery.places import place_at
from icswidget.discovery.segmenters.words import WordSegmenter
from icswidget.effects.effect import Effect
from icswidget.effects.measuring import Outputs
from icswidget.explaining import explain as explaining
from icswidget.interventions.edited import Edited
from icswidget.models.labels.values import Labels
from icswidget.support.statistics import Array

_RECIPIENTS = 40
Surveys = Mapping[Dictionary, tuple[str, ConceptMasks]]  # each with the name of the model that it was made in


class Finished(NamedTuple):
    audits: Sequence[ClassAudit]  # one for each model
    limits: Sequence[str]  # what could not be done in this class
    dictionaries: Mapping[str, Dictionary]  # by the model that they were found in


@dataclass(eq=False)
class ClassWork:
    plan: Plan
    target: int
    limits: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._positions: list[int] = np.flatnonzero(self.plan.labels == self.target).tolist()
        self._source = self.plan.examples.part(self._positions)
        self._outside = [index for index in self.plan.order if self.plan.labels[index] not in (self.target, -1)]

    def run(self) -> Finished:
        plan = self.plan
        # Concepts are found first, while the activations that they need are fresh in the cache.
        own = {subject.name: survey for subject in plan.subjects if (survey := self._discover(subject))}
        testers = [self._tester(subject, bool(own or plan.found)) for subject in plan.subjects]
        surveys, candidates = self._found(testers, own)
        candidates += self._words(own) + [Candidate(name, edit=edit) for name, edit in plan.edits.items()]
        given = plan.subjects[0].engine.bank.concepts
        candidates += [
            Candidate(name, edit=one.definition.edit, asked=True) for name, one in given.items() if one.definition.edit
        ]
        if not candidates and not given:
            raise ValueError(f"There is nothing to test in these examples: {' '.join(self.limits)} Pass concepts=.")
        for tester, edited in zip(testers, plan.edited, strict=True):
            self._equip(tester, surveys, edited, candidates)
        tests = _named(
            staged(testers, self._orders(candidates, surveys), plan.thorough, plan.progress), len(testers) > 1
        )
        audits = [
            self._explain(tester, {one: found[place] for one, found in tests.items()})
            for place, tester in enumerate(testers)
        ]
        for survey in (one for tester in testers for one in tester.surveys.values() if isinstance(one, ConceptMasks)):
            survey.segmenter.release()
        return Finished(audits, self.limits, {name: one for one, (name, _) in surveys.items() if name in own})

    def _found(self, testers: Sequence[Tester], own: Mapping[str, ConceptMasks]) -> tuple[Surveys, list[Candidate]]:
        """The concepts that have regions: those of each model's `own` survey, or those that were given."""
        plan, surveys, candidates = self.plan, dict[Dictionary, tuple[str, ConceptMasks]](), list[Candidate]()
        for tester in (tester for tester in testers if tester.subject.name in own):
            survey, promising = outlined(tester, own[name := tester.subject.name])
            surveys[survey.dictionary] = name, survey
            present = {label for one in survey.regions for label in np.unique(one.labels).tolist() if label >= 0}
            candidates += [
                Candidate(
                    "",
                    FoundConcept(survey.dictionary, (member,)),
                    owner=name,
                    to_paste=plan.thorough or member in promising,
                )
                for member in sorted(present)
            ]
        for name, concept in plan.found.items():
            owner, dictionary = plan.owner_of(name), concept.dictionary
            if dictionary not in surveys:
                survey = ConceptMasks.of(owner.engine.model, dictionary, self._source, plan.seed, plan.progress)
                surveys[dictionary] = owner.name, survey
            candidates.append(Candidate(name, concept, asked=True, owner=owner.name, to_paste=True))
        return surveys, candidates

    def _discover(self, subject: Subject) -> ConceptMasks | None:
        plan, model = self.plan, subject.engine.model
        if not plan.count or not subject.layer or len(self._source) < FEWEST:
            return None
        try:
            place = place_at(model, self._source, subject.layer)
            dictionary = fit_dictionary(model, place, plan.count, plan.seed, plan.progress)
            return ConceptMasks.of(model, dictionary, self._source, plan.seed, plan.progress)
        except ChangedError:
            raise
        except ValueError as error:  # a bad example stops the audit when the model is run on it
            self.limits.append(f"No concepts could be found{f' in {subject.name}' * (len(plan.subjects) > 1)}. {error}")
            return None

    def _words(self, surveys: Mapping[str, ConceptMasks]) -> list[Candidate]:
        segmenter = next((one.segmenter for one in surveys.values() if isinstance(one.segmenter, WordSegmenter)), None)
        if not segmenter or not self._outside:
            return []
        own = [self._positions[index] for index in shuffled(self._source, self.plan.seed)[:MOST_CHECKED]]
        try:
            return list(
                telltale_words(
                    WordSegmenter(self.plan.examples, segmenter.preprocessor), own, self._outside[:MOST_CHECKED]
                )
            )
        except ValueError as error:
            self.limits.append(f"Single words could not be tested. {error}")
            return []

    def _orders(self, candidates: Sequence[Candidate], surveys: Surveys) -> dict[Candidate, list[int]]:
        """The examples on which to test each. In a costly model, an unasked edit gets as many as a found concept."""
        plan, n = self.plan, len(self._source)
        every = list(range(n))
        # Equal rows and texts all stay, since each is a case of its own and adds to their weight.
        order = shuffled(self._source, plan.seed, with_repeats=not self._source.holds_pictures)[:MOST_CHECKED]
        cheap = plan.thorough or allowance(plan.subjects, n) >= 2 * PASSES_EACH * n
        sample = order if cheap else order[: max(3 * FEWEST, n // 2)]

        def of(one: Candidate) -> list[int]:
            if one.found:
                return surveys[one.found.dictionary][1].held_out
            return every if one.asked else order if one.word else sample

        return {one: of(one) for one in candidates}

    def _tester(self, subject: Subject, pasting: bool) -> Tester:
        plan, adapter = self.plan, subject.engine.model.network.adapter
        before = Outputs.of(subject.logits(self._source), adapter, self.target)
        pool = plan.examples.part(self._outside[:_RECIPIENTS] if pasting else [])
        outputs = Outputs.of(subject.logits(pool), adapter, self.target) if len(pool) else before.at([])
        values = {
            index: float(outputs.value[index]) for index in np.flatnonzero(outputs.predicted != self.target).tolist()
        }
        others = Others(Recipients(pool, values), outputs)
        return Tester(subject, self.target, self._positions, self._source, before, others, plan.scoring.executor)

    def _equip(
        self, tester: Tester, surveys: Surveys, edited: Mapping[str, Edited | str], candidates: Sequence[Candidate]
    ) -> None:
        """With every concept's regions or edited examples, as its own model gets them."""
        plan, subject, preprocessor = self.plan, tester.subject, tester.subject.engine.setup.preprocessor
        for dictionary, (owner, survey) in surveys.items():
            try:
                tester.surveys[dictionary] = survey if owner == subject.name else survey.carried_to(preprocessor)
            except ValueError as error:
                tester.surveys[dictionary] = (
                    f"It was found in {owner}, and its region cannot be placed here: {str(error).rstrip('.')}."
                )
        words = {one.name: plan.apply(subject, one.name, one.edit) for one in candidates if one.word and one.edit}
        tester.edited, tester.words = {**edited, **words}, WordSegmenter(self._source, preprocessor) if words else None

    def _explain(self, tester: Tester, tests: Mapping[Candidate, Tested]) -> ClassAudit:
        """The concept result of the class, which also scores the concepts that have items or annotations."""
        plan, engine = self.plan, tester.subject.engine
        added = {
            one.name: BankedConcept(
                DiscoveredConcept(found=one.found) if one.found else EditedConcept(edit=one.edit), Items(), None
            )
            for one in tests
            if one.name not in engine.bank.concepts
        }
        engine = replace(engine, bank=replace(engine.bank, concepts={**added, **engine.bank.concepts}))
        layer, trials = engine.layers[-1], {one.name: tested.trial for one, tested in tests.items()}
        scored = bool(engine.bank.scored(layer, False))
        options = replace(
            plan.scoring,
            labels=Labels([self.target] * len(self._source), known=True),
            executor=plan.scoring.executor if scored else None,
            together=len(plan.targets) * len(plan.subjects),
            measured={one.name: (tested.finding, tested.effect) for one, tested in tests.items()},
            corrected=False,
        )
        baseline = as_baseline(plan.baseline, engine, self._source)
        result = explaining.explain(engine, self._source, layer, self.target, baseline, options)
        adapter, ordered = engine.model.network.adapter, []
        for (name, concept), effect in zip(engine.bank.concepts.items(), details_of(result).effects, strict=True):
            if name not in trials:
                logits = concept.items.logits
                odds = (
                    None
                    if logits is None
                    else adapter.log_odds(torch.as_tensor(logits, device="cpu"), self.target).numpy()
                )
                trials[name] = _estimated(name, concept, effect, odds)
            ordered.append(trials[name])
        return ClassAudit(tester.subject.name, self.target, np.array(self._positions), result, ordered)


def _estimated(name: str, concept: BankedConcept, effect: Effect, log_odds: Array | None) -> Trial:
    """Of a concept that cannot be taken out of an example. `log_odds` is the class's in its annotated items."""
    attribute, unknown = concept.definition.attribute, np.full(len(effect.has), np.nan)
    trial = Trial(name, effect.p, True, effect.members, unknown)
    if not attribute or log_odds is None or effect.remark:
        return trial
    turned, typical = shortcuts.estimate_turning(effect, attribute.has, log_odds[: len(attribute.has)])
    mostly_absent = np.mean(effect.has > 0.5) < 0.5
    return replace(trial, turned=turned, shortcut=typical, absence=effect.absence if mostly_absent else trial.absence)


def _named(tests: Mapping[Candidate, list[Tested]], compared: bool) -> dict[Candidate, list[Tested]]:
    """Found concepts are numbered from the one that matters most, and words get the overview's shared columns."""
    ranked = sorted(
        tests, key=lambda one: (not any(own.trial.shortcut for own in tests[one]), -max(map(interest, tests[one])))
    )
    named = {}
    for owner in dict.fromkeys(one.owner for one in tests if not one.name):
        for number, one in enumerate((one for one in ranked if not one.name and one.owner == owner), 1):
            name = f"concept {number}{f' of {owner}' * compared}"
            named[replace(one, name=name)] = _in_column(tests[one], name)
    words = [one for one in ranked if one.word]
    named |= {one: _in_column(tests[one], f"word {number}") for number, one in enumerate(words, 1)}
    return named | {one: found for one, found in tests.items() if one.name and not one.word}


def _in_column(tests: Sequence[Tested], column: str) -> list[Tested]:
    return [tested._replace(trial=replace(tested.trial, column=column)) for tested in tests]
