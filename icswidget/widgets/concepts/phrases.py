"""Phrases and suggested names in the widget."""

from collections.abc import Sequence
from dataclasses import replace

from icswidget.cav import siglip
from icswidget.cav.definitions.phrased import Phrase, PhrasedConcept, choose
from icswidget.cav.engine import Engine
from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.previews import Previews
from icswidget.explaining.arguments import read_concept
from icswidget.explaining.discover import found_in, with_found_changed
from icswidget.explaining.naming import suggested_names
from icswidget.explaining.record import ConceptRecord
from icswidget.support.checks import choice
from icswidget.widgets.concepts.protocol import AddPhrase, Match, PhraseChoices, Search


def _phrases(engine: Engine) -> list[Phrase]:
    datasets = [concept.definition for concept in engine.bank.concepts.values()]
    return [dataset.phrase for dataset in datasets if isinstance(dataset, PhrasedConcept) and dataset.phrase]


def _encoder(engine: Engine) -> str:
    """The one that the user has named before, if any."""
    return next((str(phrase.encoder) for phrase in _phrases(engine)), siglip.DEFAULT_ENCODER)


def _pools(engine: Engine, examples: Dataset) -> dict[str, Dataset]:
    """The pictures that the widget knows, by what they are to the user. The examples come last, as they flatter."""
    pools = {f"the pool of \u201c{one.text}\u201d": one.pool for one in _phrases(engine)}
    pools |= {"the negatives": engine.bank.negatives and engine.bank.negatives.dataset, "the examples": examples}
    different: dict[frozenset[object], tuple[str, Dataset]] = {}
    for name, pool in pools.items():
        if pool and pool.modality is PICTURES and not any(known >= set(pool.places) for known in different):
            different[frozenset(pool.places)] = name, pool
    found = dict(different.values())
    if len(found) > 1:
        found["all of these"] = sum(found.values(), Dataset("the pictures", PICTURES, [], []))
    return found


def phrase_choices(engine: Engine, examples: Dataset) -> PhraseChoices | None:
    if examples.modality is not PICTURES:
        return None
    pools = _pools(engine, examples)
    return {
        "pools": [{"value": name, "label": f"{name} ({len(pool):,})"} for name, pool in pools.items()],
        "encoder": _encoder(engine),
        "missing": None if siglip.is_installed() else siglip.MISSING,
    }


def _phrase(engine: Engine, examples: Dataset, request: Search | AddPhrase) -> Phrase:
    pools = _pools(engine, examples)
    pool = pools[choice("The pool", request.pool, list(pools))]
    # Pictures from different folders can share a name.
    return Phrase(
        request.text, replace(pool, names=[f"{i + 1}: {name}" for i, name in enumerate(pool.names)]), _encoder(engine)
    )


def matches(engine: Engine, examples: Dataset, request: Search) -> list[Match]:
    found = choose(_phrase(engine, examples, request), engine.progress)
    previews = Previews(found.pool, engine.setup.preprocessor)
    return [{"name": found.pool.names[index], "preview": previews[index]} for index in found.chosen]


def with_phrase(engine: Engine, examples: Dataset, request: AddPhrase) -> Engine:
    name, phrase = engine.bank.free(request.name), replace(_phrase(engine, examples, request), without=request.without)
    return engine.with_concept(name, read_concept(name, phrase, engine.setup.preprocessor, bool(engine.bank.negatives)))


def with_suggestions(engine: Engine, result: ConceptRecord, previews: Sequence[Preview]) -> Engine:
    shown = zip(result.names, result.regions, strict=True)
    findings, bank = (
        {name: one for name, one in shown if one and found_in(engine.bank).get(name) is one.concept},
        engine.bank,
    )
    for name, suggestion in suggested_names(findings, previews, (), _encoder(engine), engine.progress).items():
        bank = with_found_changed(bank, name, suggestion=suggestion)
    return replace(engine, bank=bank)
