"""Concepts that have a region in each example: those that are found in a class, or that the user found before."""

from collections.abc import Iterator

import numpy as np

from icswidget.auditing import shortcuts
from icswidget.auditing.audited_class import AuditedClass
from icswidget.auditing.concept_tester import Candidate, ConceptTester
from icswidget.discovery.checking import outputs_pasted
from icswidget.discovery.dictionary import Dictionary, FoundConcept
from icswidget.discovery.masks import ConceptMasks
from icswidget.discovery.regions import ConceptRegions
from icswidget.models.devices import ModelError

_SAME_REGION = 0.8  # by intersection over union


def found_regions(audited: AuditedClass) -> Iterator[Candidate]:
    """They get their names once they have been tested. One that both models find stands once."""
    plan = audited.plan
    earlier: list[ConceptRegions] = []
    for tester in audited.testers:
        owner = tester.audited_model.name
        if owner not in audited.masks:
            continue
        masks = audited.masks[owner]
        found = [masks.regions(FoundConcept(masks.dictionary, (member,))) for member in masks.present]
        for regions in found:
            if not any(regions.overlap(other) >= _SAME_REGION for other in earlier):
                to_paste = plan.pastes and (plan.thorough or _is_promising(tester, masks, regions))
                yield Candidate("", found=regions.concept, masks=masks, owner=owner, to_paste=to_paste)
        earlier += found


def _is_promising(tester: ConceptTester, masks: ConceptMasks, regions: ConceptRegions) -> bool:
    """Paste a small concept onto a few examples of other classes. Those that are held out to test it take no part."""
    rules = tester.plan.rules
    has = shortcuts.presence(regions)
    having = [index for index in masks.order if masks.took_part[index] and has[index]]
    pairs = masks.patches(regions.concept, having[: rules.trial])
    onto, matched = tester.recipients.matched(masks.segmenter, pairs)
    if not matched or regions.areas[has].mean() > rules.small:
        return False
    try:
        pasted = outputs_pasted(tester.recipients, masks.segmenter, [region for region, _ in matched], onto)
    except ModelError:
        return True  # so that its own test names the cause
    return bool(np.mean(pasted.predicted == tester.experiment.target) >= rules.promising)


def given_regions(audited: AuditedClass) -> Iterator[Candidate]:
    plan = audited.plan
    masks: dict[Dictionary, ConceptMasks] = {}
    for name, concept in plan.found.items():
        owner = plan.owner_of(name)
        assert owner.layered is not None
        dictionary = concept.dictionary
        if dictionary not in masks:
            masks[dictionary] = ConceptMasks.of(owner.layered, dictionary, audited.examples, plan.seed, plan.progress)
        yield Candidate(
            name, found=concept, masks=masks[dictionary], owner=owner.name, asked=True, to_paste=plan.pastes
        )
