"""The audit of one class, in every model: find its cues and its concepts, test them, and record the result."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icswidget.auditing import shortcuts
from icswidget.auditing.audited_class import AuditedClass
from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.concept_tester import Candidate, ConceptTester, Tested
from icswidget.auditing.concepts import CANDIDATE_SOURCES
from icswidget.auditing.cue_tests import ClassCues, class_cues
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import ClassRecord, ConceptTest
from icswidget.auditing.screening import screened
from icswidget.cav.baselines import as_baseline
from icswidget.cav.caveats import CavCaveat
from icswidget.cav.ics import IcsRun, gradient_passes, score_concepts
from icswidget.cav.item_effects.effects import item_effects
from icswidget.discovery.checking import Checked
from icswidget.discovery.dictionary import Dictionary
from icswidget.discovery.fitting import MIN_EXAMPLES, shuffled
from icswidget.discovery.masks import MOST_CHECKED
from icswidget.effects.concept import ConceptDefinition
from icswidget.effects.effect import Effect, EffectRow
from icswidget.effects.result import Caveat, Note
from icswidget.explaining.assembly import ClassResults
from icswidget.models.labels.values import Labels


class FinishedClass(NamedTuple):
    records: Sequence[ClassRecord]  # one for each model
    limits: Sequence[Caveat]  # what could not be done in this class
    dictionaries: Mapping[str, Dictionary]  # by the model that they were found in


def audit_class(plan: Plan, target: int) -> FinishedClass:
    audited = AuditedClass(plan, target)
    candidates = [candidate for find in CANDIDATE_SOURCES for candidate in find(audited)]
    cues = class_cues(plan, target, audited.testers)
    if not candidates and not plan.models[0].concepts and not cues[0].tests:
        obstacles = (model.obstacle for model in plan.models if model.obstacle)
        causes = " ".join([*obstacles, *(limit.facts["cause"] for limit in audited.limits)])
        raise ValueError(f"There is nothing to test in these examples: {causes} Pass concepts=.")
    tests = screened(plan, audited.testers, _examples_for(candidates, audited))
    tests = _named(tests, compared=len(plan.models) > 1)
    records = []
    for place, tester in enumerate(audited.testers):
        of_model = {candidate: by_model[place] for candidate, by_model in tests.items()}
        records.append(_class_record(audited, tester, cues[place], of_model))
    for tester in audited.testers:
        tester.release()
    for candidate in candidates:
        if candidate.masks:
            candidate.masks.segmenter.release()
    return FinishedClass(records, audited.limits, {name: masks.dictionary for name, masks in audited.masks.items()})


def _examples_for(candidates: Sequence[Candidate], audited: AuditedClass) -> dict[Candidate, list[int]]:
    """Choose the examples on which to test each. In a costly model, an unasked edit gets as many as a found concept."""
    plan = audited.plan
    n = len(audited.examples)
    if all(candidate.asked and not candidate.masks for candidate in candidates):
        return {candidate: list(range(n)) for candidate in candidates}
    # Equal rows and texts all stay, since each is a case of its own and adds to their weight.
    order = shuffled(audited.examples, plan.seed, with_repeats=not audited.examples.holds_pictures)[:MOST_CHECKED]
    sample = order if plan.is_cheap(audited.target) else order[: max(3 * MIN_EXAMPLES, n // 2)]

    def examples_for(candidate: Candidate) -> list[int]:
        if candidate.masks:
            return candidate.masks.held_out
        return list(range(n)) if candidate.asked else sample

    return {candidate: examples_for(candidate) for candidate in candidates}


def _named(tests: Mapping[Candidate, list[Tested]], compared: bool) -> dict[Candidate, list[Tested]]:
    """Number the found concepts from the one that matters most."""

    def rank(candidate: Candidate) -> tuple[bool, float]:
        by_model = tests[candidate]
        return not any(tested.test.is_typical for tested in by_model), -max(tested.interest for tested in by_model)

    def renamed(by_model: list[Tested], name: str) -> list[Tested]:
        return [Tested(row.replace(name=name), regions, test.replace(column=name)) for row, regions, test in by_model]

    ranked = sorted(tests, key=rank)
    named = {}
    for owner in dict.fromkeys(candidate.owner for candidate in tests if not candidate.name):
        found = [candidate for candidate in ranked if not candidate.name and candidate.owner == owner]
        for number, candidate in enumerate(found, 1):
            name = f"concept {number} of {owner}" if compared else f"concept {number}"
            named[replace(candidate, name=name)] = renamed(tests[candidate], name)
    return named | {candidate: tests[candidate] for candidate in tests if candidate.name}


def _class_record(
    audited: AuditedClass, tester: ConceptTester, cues: ClassCues, tests: Mapping[Candidate, Tested]
) -> ClassRecord:
    """The concepts that the user gave follow the other candidates, in their order. The cues come last."""
    plan = audited.plan
    model = tester.audited_model
    tested = {candidate.name: result for candidate, result in tests.items()}
    concepts = {
        candidate.name: ConceptDefinition(edit=candidate.edit, found=candidate.found)
        for candidate in tests
        if candidate.name not in model.concepts
    }
    concepts |= model.concepts
    tested |= {cue.row.name: cue for cue in cues.tests}
    concepts |= {cue.row.name: ConceptDefinition() for cue in cues.tests}
    ics = _ics(audited, model)
    if ics:
        tested |= {name: _estimated(tester, name, effect) for name, effect in ics.estimates.items()}
        assert model.engine is not None
        for row in item_effects(model.engine, model.layer, tester.experiment, ics):
            test = ConceptTest(row.name, True, row.effect.members, tester.right_without(row.effect))
            tested[row.name] = Tested(row, None, test)
    labels = Labels([audited.target] * len(audited.examples))
    results = ClassResults(tester.experiment, model.layer, plan.fitting, plan.options, plan.baseline_name, labels, ics)
    checked = [Checked(tested[name].row, tested[name].regions) for name in concepts]
    record = results.record(concepts, checked, concept_data=model.concept_data)
    record = record.replace(notes=list(_about_given(record.notes, model.concepts)))
    for concept in model.concepts.values():
        concept.note_use(audited.examples)
    by_concept = [tested[name].test for name in concepts]
    return ClassRecord(model.name, np.array(audited.positions), record, by_concept, cues.obstacles)


def _about_given(notes: Sequence[Note], given: Collection[str]) -> Iterator[Note]:
    """No one expects an ICS of a cue, or of an edit that they did not ask for."""
    for note in notes:
        if isinstance(note, str) or note.kind != CavCaveat.NO_ICS:
            yield note
        elif names := [name for name in note.facts["concepts"] if name in given]:
            yield note.replace(facts={**note.facts, "concepts": names})


def _ics(audited: AuditedClass, model: AuditedModel) -> IcsRun | None:
    """Score the concepts that were given as items or annotations. No other concept has a CAV."""
    engine = model.engine
    if engine is None:
        return None
    plan = audited.plan
    if model.layered:
        unread = max(0, len(audited.examples) - len(model.layered.activations.caches[model.layer]))
        model.layered.expect(unread, gradient_passes(engine, model.layer, len(audited.examples)))
    baseline = as_baseline(plan.baseline, engine, audited.examples)
    together = len(plan.targets) * len(plan.models)
    return score_concepts(engine, audited.examples, model.layer, audited.target, baseline, plan.options, together)


def _estimated(tester: ConceptTester, name: str, effect: Effect) -> Tested:
    """Stand in for the test of an annotated concept, which cannot be taken out of an example."""
    assert tester.audited_model.engine is not None
    concept = tester.audited_model.engine.bank.concepts[name]
    attribute = concept.definition.attribute
    test = ConceptTest(name, True, effect.members, np.full(len(effect.has), np.nan))
    if attribute and concept.items.logits is not None and not effect.missing_reason:
        experiment = tester.experiment
        log_odds = experiment.model.adapter.log_odds(concept.items.logits.cpu(), experiment.target).numpy()
        rules = tester.plan.rules
        flip_rate, is_typical = shortcuts.estimate_turning(rules, effect, attribute.has, log_odds[: len(attribute.has)])
        test = test.replace(flip_rate=flip_rate, is_typical=is_typical)
        if np.mean(effect.has > 0.5) < 0.5:
            test = test.replace(absence=effect.absence)
    return Tested(EffectRow(name, effect), None, test)
