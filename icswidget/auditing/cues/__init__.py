"""What an audit tests in each class. A new finder of cues is a file in this folder and an entry in this list."""

from collections.abc import Callable, Iterable

from icswidget.auditing.audited_class import AuditedClass
from icswidget.auditing.cue_tester import Cue
from icswidget.auditing.cues.edits import given_edits, ready_made
from icswidget.auditing.cues.regions import found_regions, given_regions
from icswidget.auditing.cues.words import telltale_words

# Each looks at one class, and gives the cues to test in it. All cues get the same test and the same rule.
CUE_FINDERS: list[Callable[[AuditedClass], Iterable[Cue]]] = [
    found_regions,
    given_regions,
    telltale_words,
    ready_made,
    given_edits,
]
