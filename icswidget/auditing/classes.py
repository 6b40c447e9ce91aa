"""The audit of one class, in every model: find its cues, test them, and record the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icswidget.auditing import shortcuts
from icswidget.auditing.audited_class import AuditedClass
from icswidget.auditing.audited_model import AuditedModel
from icswidget.auditing.cue_tester import Cue, CueTester, Tested
from icswidget.auditing.cues import CUE_FINDERS
from icswidget.auditing.plan import Plan
from icswidget.auditing.records import ClassRecord, CueTest
from icswidget.auditing.screening import allowance, screened
from icswidget.cav.baselines import as_baseline
from icswidget.cav.ics import IcsRun, gradient_passes, score_concepts
from icswidget.discovery.checking import Checked
from icswidget.discovery.dictionary import Dictionary
from icswidget.discovery.fitting import MIN_EXAMPLES, shuffled
from icswidget.discovery.masks import MOST_CHECKED
from icswidget.effects.concept import ConceptDefinition
from icswidget.effects.effect import Effect, EffectRow
from icswidget.effects.result import Caveat
from icswidget.explaining.assembly import ClassResults
from icswidget.models.labels.values import Labels


class FinishedClass(NamedTuple):
    records: Sequence[ClassRecord]  # one for each model
    limits: Sequence[Caveat]  # what could not be done in this class
    dictionaries: Mapping[str, Dictionary]  # by the model that they were found in


def audit_class(plan: Plan, target: int) -> FinishedClass:
    audited = AuditedClass(plan, target)
    cues = [cue for find in CUE_FINDERS for cue in find(audited)]
    if not cues and not plan.models[0].concepts:
        causes = " ".join(limit.facts["cause"] for limit in audited.limits)
        raise ValueError(f"There is nothing to test in these examples: {causes} Pass concepts=.")
    tests = screened(plan, audited.testers, _examples_for(cues, audited))
    tests = _named(tests, compared=len(plan.models) > 1)
    records = [
        _class_record(audited, tester, {cue: by_model[place] for cue, by_model in tests.items()})
        for place, tester in enumerate(audited.testers)
    ]
    for tester in audited.testers:
        tester.release()
    for cue in cues:
        if cue.masks:
            cue.masks.segmenter.release()
    return FinishedClass(records, audited.limits, {name: masks.dictionary for name, masks in audited.masks.items()})


def _examples_for(cues: Sequence[Cue], audited: AuditedClass) -> dict[Cue, list[int]]:
    """Choose the examples on which to test each. In a costly model, an unasked edit gets as many as a found concept."""
    plan = audited.plan
    n = len(audited.examples)
    # Equal rows and texts all stay, since each is a case of its own and adds to their weight.
    order = shuffled(audited.examples, plan.seed, with_repeats=not audited.examples.holds_pictures)[:MOST_CHECKED]
    is_cheap = plan.thorough or allowance(plan, n) >= 2 * plan.rules.passes_each * n
    sample = order if is_cheap else order[: max(3 * MIN_EXAMPLES, n // 2)]

    def examples_for(cue: Cue) -> list[int]:
        if cue.masks:
            return cue.masks.held_out
        if cue.asked:
            return list(range(n))
        return order if cue.word else sample

    return {cue: examples_for(cue) for cue in cues}


def _named(tests: Mapping[Cue, list[Tested]], compared: bool) -> dict[Cue, list[Tested]]:
    """Number the found concepts from the one that matters most, and give words the overview's shared columns."""

    def rank(cue: Cue) -> tuple[bool, float]:
        return not any(tested.test.is_typical for tested in tests[cue]), -max(tested.interest for tested in tests[cue])

    def renamed(cue: Cue, name: str, column: str) -> list[Tested]:
        return [
            Tested(row.replace(name=name), regions, test.replace(column=column)) for row, regions, test in tests[cue]
        ]

    ranked = sorted(tests, key=rank)
    named = {}
    for owner in dict.fromkeys(cue.owner for cue in tests if not cue.name):
        for number, cue in enumerate((cue for cue in ranked if not cue.name and cue.owner == owner), 1):
            name = f"concept {number} of {owner}" if compared else f"concept {number}"
            named[replace(cue, name=name)] = renamed(cue, name, name)
    for number, cue in enumerate((cue for cue in ranked if cue.word), 1):
        named[cue] = renamed(cue, cue.name, f"word {number}")
    return named | {cue: by_model for cue, by_model in tests.items() if cue.name and not cue.word}


def _class_record(audited: AuditedClass, tester: CueTester, tests: Mapping[Cue, Tested]) -> ClassRecord:
    """The cues come first, and then the concepts that the user gave, in their order."""
    plan = audited.plan
    model = tester.audited_model
    tested = {cue.name: result for cue, result in tests.items()}
    concepts = {
        cue.name: ConceptDefinition(edit=cue.edit, found=cue.found) for cue in tests if cue.name not in model.concepts
    }
    concepts |= model.concepts
    ics = _ics(audited, model)
    if ics:
        tested |= {name: _estimated(tester, name, effect) for name, effect in ics.estimates.items()}
    labels = Labels([audited.target] * len(audited.examples))
    results = ClassResults(tester.experiment, model.layer, plan.fitting, plan.options, plan.baseline_name, labels, ics)
    checked = [Checked(tested[name].row, tested[name].regions) for name in concepts]
    record = results.record(concepts, checked, concept_data=model.concept_data)
    for concept in model.concepts.values():
        concept.note_use(audited.examples)
    return ClassRecord(model.name, np.array(audited.positions), record, [tested[name].test for name in concepts])


def _ics(audited: AuditedClass, model: AuditedModel) -> IcsRun | None:
    """Score the concepts that were given as items or annotations. No other concept has a CAV."""
    engine = model.engine
    if engine is None:
        return None
    plan = audited.plan
    unread = max(0, len(audited.examples) - len(model.model.activations.caches[model.layer]))
    model.model.expect(unread, gradient_passes(engine, model.layer, len(audited.examples)))
    baseline = as_baseline(plan.baseline, engine, audited.examples)
    together = len(plan.targets) * len(plan.models)
    return score_concepts(engine, audited.examples, model.layer, audited.target, baseline, plan.options, together)


def _estimated(tester: CueTester, name: str, effect: Effect) -> Tested:
    """Stand in for the test of a concept that cannot be taken out of an example."""
    assert tester.audited_model.engine is not None
    concept = tester.audited_model.engine.bank.concepts[name]
    attribute = concept.definition.attribute
    test = CueTest(name, True, effect.members, np.full(len(effect.has), np.nan))
    if attribute and concept.items.logits is not None and not effect.missing_reason:
        experiment = tester.experiment
        log_odds = experiment.model.adapter.log_odds(concept.items.logits.cpu(), experiment.target).numpy()
        rules = tester.plan.rules
        flip_rate, is_typical = shortcuts.estimate_turning(rules, effect, attribute.has, log_odds[: len(attribute.has)])
        test = test.replace(flip_rate=flip_rate, is_typical=is_typical)
        if np.mean(effect.has > 0.5) < 0.5:
            test = test.replace(absence=effect.absence)
    return Tested(EffectRow(name, effect), None, test)
