"""Concepts that an edit takes out: the ready-made edits, and the user's own."""

from icswidget.auditing.audited_class import AuditedClass
from icswidget.auditing.concept_tester import Candidate


def ready_made(audited: AuditedClass) -> list[Candidate]:
    return [Candidate(name, edit=edit) for name, edit in audited.plan.edits.items()]


def given_edits(audited: AuditedClass) -> list[Candidate]:
    concepts = audited.plan.models[0].concepts
    return [Candidate(name, edit=concept.edit, asked=True) for name, concept in concepts.items() if concept.edit]
