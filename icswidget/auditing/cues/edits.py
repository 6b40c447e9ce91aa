"""Cues that an edit takes out: the ready-made edits, each column of a table, and the user's own."""

from icswidget.auditing.audited_class import AuditedClass
from icswidget.auditing.cue_tester import Cue


def ready_made(audited: AuditedClass) -> list[Cue]:
    return [Cue(name, edit=edit) for name, edit in audited.plan.edits.items()]


def given_edits(audited: AuditedClass) -> list[Cue]:
    concepts = audited.plan.models[0].concepts
    return [Cue(name, edit=concept.edit, asked=True) for name, concept in concepts.items() if concept.edit]
