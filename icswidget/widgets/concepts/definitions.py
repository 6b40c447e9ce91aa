"""The concepts that can be defined in the view: as an edit, or by a phrase.

Each way has the choices that the view offers, and what a request makes of them.
"""

from dataclasses import replace
from typing import Any

import pandas as pd

from icswidget import edits
from icswidget.cav import siglip
from icswidget.cav.definitions.phrased import Phrase, PhrasedConcept, choose
from icswidget.cav.engine import Engine
from icswidget.data.dataset import Dataset
from icswidget.data.layouts.signals import Signal
from icswidget.data.modalities.pictures import PICTURES
from icswidget.data.previews import Previews
from icswidget.explaining.arguments import read_concept
from icswidget.interventions.columns import columns_of, has_columns
from icswidget.interventions.edits.base import Edit
from icswidget.interventions.edits.offered import offered_edits
from icswidget.interventions.edits.pictures import CoverDrawn
from icswidget.interventions.intervention import Editing
from icswidget.interventions.regions import PICTURED
from icswidget.models.estimators import known_categories
from icswidget.models.layers import require_module
from icswidget.support import limits
from icswidget.support.checks import choice, integer
from icswidget.widgets.concepts import protocol

_SUGGESTED_VALUES = 30  # of a column
_ROWS_READ = 50  # for those values, where each row has to be loaded


def _editing(name: str, engine: Engine, examples: Dataset) -> Editing:
    preprocessor = engine.setup.preprocessor
    return Editing(name, examples, preprocessor, known_categories(preprocessor.preprocess or engine.estimator))


def edit_choices(engine: Engine, examples: Dataset) -> protocol.EditChoices:
    editing = _editing("", engine, examples)
    ready = offered_edits(editing)
    return {
        "ready": [{"value": name, "label": f"{name} ({action})"} for name, (action, _) in ready.items()],
        "box": editing.has_input(PICTURED),
        "stretch": editing.has_input(Signal),
        "words": editing.has_input(str),
        "columns": [
            {"name": str(name), "values": [str(value) for value in values[:_SUGGESTED_VALUES]]}
            for name, values in _categories_by_column(editing).items()
        ],
    }


def with_edit(engine: Engine, examples: Dataset, request: protocol.Measure) -> Engine:
    preprocessor = engine.setup.preprocessor
    edit = _requested_edit(request, _editing(request.name, engine, examples))
    return engine.with_concept(request.name, read_concept(request.name, edit, preprocessor, False))


def _requested_edit(request: protocol.Measure, editing: Editing) -> Edit:
    if request.ready is not None:
        ready = offered_edits(editing)
        _, edit = ready[choice("The edit", request.ready, list(ready))]
        return edit
    if request.box is not None:
        return CoverDrawn(list(request.box))
    if request.stretch is not None:
        return edits.DropStretch(*request.stretch)
    if request.column is None:
        replacement = request.replacement.strip()
        return edits.ReplaceWords({request.word: replacement}) if replacement else edits.DropWords(request.word)
    columns = list(_categories_by_column(editing).items())
    name, categories = columns[integer("The column", request.column, 0, len(columns) - 1)]
    if request.value is None:
        return edits.ShuffleColumn(name)
    return edits.SetColumn(name, _column_value(request.value, categories))


def _categories_by_column(editing: Editing) -> dict[Any, list[Any]]:
    """List the values that each column is known to take. A column of numbers has none."""
    if not has_columns(editing):
        return {}
    known = editing.categories
    table = columns_of(editing, most=_ROWS_READ if editing.has_input(pd.DataFrame) else 1)
    columns = table.iloc[:, : limits.FEATURES].items()
    return {name: list(dict.fromkeys(known.get(name, _categories(column)))) for name, column in columns}


def _categories(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.categories
    if column.dtype.kind == "b":
        return [False, True]
    return [] if column.dtype.kind in "iuf" else column.dropna()


def _column_value(text: str, categories: list[Any]) -> Any:
    """Read what was typed as one of a column's categories, or as a number if it has none."""
    if categories:
        return next((value for value in categories if str(value).strip() == text.strip()), text)
    try:
        number = float(text)
    except ValueError:
        raise ValueError(f"That column holds numbers, and {text!r} is none. Write one such as 0 or 2.5.") from None
    return int(number) if number.is_integer() else number


def phrase_choices(engine: Engine, examples: Dataset) -> protocol.PhraseChoices | None:
    if examples.modality is not PICTURES:
        return None
    pools = _pools(engine, examples)
    return {
        "pools": [{"value": name, "label": f"{name} ({len(pool):,})"} for name, pool in pools.items()],
        "encoder": encoder_of(engine),
        "missing": None if siglip.is_installed() else siglip.MISSING,
    }


def phrase_matches(engine: Engine, examples: Dataset, request: protocol.Search) -> list[protocol.PhraseMatch]:
    matches = choose(_requested_phrase(engine, examples, request), engine.progress)
    previews = Previews(matches.pool, engine.setup.preprocessor)
    return [{"name": matches.pool.names[index], "preview": previews[index]} for index in matches.chosen]


def with_phrase(engine: Engine, examples: Dataset, request: protocol.AddPhrase) -> Engine:
    name = engine.bank.free(request.name)
    phrase = replace(_requested_phrase(engine, examples, request), without=request.without)
    return engine.with_concept(name, read_concept(name, phrase, engine.setup.preprocessor, bool(engine.bank.negatives)))


def _requested_phrase(engine: Engine, examples: Dataset, request: protocol.Search | protocol.AddPhrase) -> Phrase:
    require_module(engine.setup.module, "A phrase", "Add the concept as an edit.")
    pools = _pools(engine, examples)
    pool = pools[choice("The pool", request.pool, list(pools))]
    # Pictures from different folders can share a name.
    names = [f"{number}: {name}" for number, name in enumerate(pool.names, 1)]
    return Phrase(request.text, replace(pool, names=names), encoder_of(engine))


def _phrases(engine: Engine) -> list[Phrase]:
    concepts = [concept.definition for concept in engine.bank.concepts.values()]
    return [concept.phrase for concept in concepts if isinstance(concept, PhrasedConcept) and concept.phrase]


def encoder_of(engine: Engine) -> str:
    """Give the encoder that the user has named before, or the default."""
    return next((str(phrase.encoder) for phrase in _phrases(engine)), siglip.DEFAULT_ENCODER)


def _pools(engine: Engine, examples: Dataset) -> dict[str, Dataset]:
    """List the pictures that the widget knows, by what they are to the user. The examples flatter, so come last."""
    candidates = {f"the pool of \u201c{phrase.text}\u201d": phrase.pool for phrase in _phrases(engine)}
    if engine.bank.negatives:
        candidates["the negatives"] = engine.bank.negatives.dataset
    candidates["the examples"] = examples
    pools: dict[str, Dataset] = {}
    for name, pool in candidates.items():
        if pool and pool.modality is PICTURES:
            places = set(pool.places)
            if not any(places.issubset(earlier.places) for earlier in pools.values()):
                pools[name] = pool
    if len(pools) > 1:
        pools["all of these"] = sum(pools.values(), Dataset("the pictures", PICTURES, [], []))
    return pools
