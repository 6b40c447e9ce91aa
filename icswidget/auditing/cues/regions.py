"""Cues that have a region in each example: the concepts that are found in a class, or that the user found before."""

from collections.abc import Iterator

from icswidget.auditing.audited_class import AuditedClass
from icswidget.auditing.cue_tester import Cue
from icswidget.auditing.outlining import outlined
from icswidget.discovery.dictionary import Dictionary, FoundConcept
from icswidget.discovery.masks import ConceptMasks


def found_regions(audited: AuditedClass) -> Iterator[Cue]:
    """They get their names once they have been tested."""
    for tester in audited.testers:
        owner = tester.audited_model.name
        if owner not in audited.masks:
            continue
        masks, promising = outlined(tester, audited.masks[owner])
        audited.masks[owner] = masks
        for member in masks.present:
            concept = FoundConcept(masks.dictionary, (member,))
            yield Cue(
                "", found=concept, masks=masks, owner=owner, to_paste=audited.plan.thorough or member in promising
            )


def given_regions(audited: AuditedClass) -> Iterator[Cue]:
    plan = audited.plan
    masks: dict[Dictionary, ConceptMasks] = {}
    for name, concept in plan.found.items():
        owner = plan.owner_of(name)
        dictionary = concept.dictionary
        if dictionary not in masks:
            masks[dictionary] = ConceptMasks.of(owner.model, dictionary, audited.examples, plan.seed, plan.progress)
        yield Cue(name, found=concept, masks=masks[dictionary], owner=owner.name, asked=True, to_paste=True)
