"""The concepts that an audit tests in each class. A new source of them is a file here, and an entry in this list."""

from collections.abc import Callable, Iterable

from icswidget.auditing.audited_class import AuditedClass
from icswidget.auditing.concept_tester import Candidate
from icswidget.auditing.concepts.edits import given_edits, ready_made
from icswidget.auditing.concepts.regions import found_regions, given_regions

# Each looks at one class, and gives the candidates to test in it.
CANDIDATE_SOURCES: list[Callable[[AuditedClass], Iterable[Candidate]]] = [
    found_regions,
    given_regions,
    ready_made,
    given_edits,
]
