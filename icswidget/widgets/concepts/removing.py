"""Removing a concept or an example in the widget, in a way that can be taken back."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from icswidget.widgets.concepts.session import ConceptSession


class Removal(NamedTuple):
    sentence: str
    undo: Callable[[ConceptSession], ConceptSession]


def without_concept(session: ConceptSession, name: str) -> tuple[ConceptSession, Removal]:
    bank, version = session.engine.bank, session.engine.model.version
    smaller, concept, place = bank.without(name), bank.concepts[name], list(bank.concepts).index(name)

    def undo(now: ConceptSession) -> ConceptSession:
        engine, names = now.engine, list(now.engine.bank.concepts)
        if engine.model.version is version:  # its features still hold, and one from a file has no others
            engine = replace(engine, bank=engine.bank.with_concept(name, concept)).with_negatives(None)
        else:
            engine = engine.with_concept(name, concept.definition)
        return now.using(replace(engine, bank=engine.bank.only([*names[:place], name, *names[place:]])))

    removal = Removal(f"The concept \u201c{name}\u201d was removed.", undo)
    return session.using(replace(session.engine, bank=smaller)), removal


def without_example(session: ConceptSession, example: int) -> tuple[ConceptSession, Removal]:
    before, gallery = session.gallery, session.gallery.without(example)

    def undo(now: ConceptSession) -> ConceptSession:
        # If the data has changed meanwhile, the positions no longer hold, and all examples come back.
        omitted = before.omitted if now.gallery.given.names == before.given.names else ()
        return now.using(now.engine, replace(now.gallery, omitted=omitted))

    removal = Removal(f"The example \u201c{before.dataset.names[example]}\u201d is left out of the scores.", undo)
    return session.using(session.engine, gallery), removal
