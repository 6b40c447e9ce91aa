"""The ways to define a concept that has CAVs. A new one is a file in this folder and an entry in this list."""

from icswidget.cav.definitions.annotated import AnnotatedConcept
from icswidget.cav.definitions.base import CavConcept
from icswidget.cav.definitions.phrased import PhrasedConcept
from icswidget.cav.definitions.probed import ProbedConcept

# The first that can parse what the user gave is used.
DEFINITIONS: list[type[CavConcept]] = [AnnotatedConcept, PhrasedConcept, ProbedConcept]
