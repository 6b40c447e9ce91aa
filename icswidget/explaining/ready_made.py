"""What `explore` measures when it is given no concepts, in a model with no layer to find any in.

A trial on up to 100 examples puts a table's columns in order of how far they move the outputs, and the first 30 are
measured. A table of over 300 columns needs concepts of the user's own.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from icswidget.cav.bank import BankedConcept
from icswidget.cav.caveats import CavCaveat
from icswidget.cav.engine import Engine, StateHolder
from icswidget.data.dataset import ChangedError, Dataset
from icswidget.effects.concept import ConceptDefinition
from icswidget.effects.result import Caveat
from icswidget.effects.runner import Runner, output_values
from icswidget.interventions.columns import column_name, columns_of, has_columns, read_columns_of
from icswidget.interventions.edits.base import EditIntervention
from icswidget.interventions.edits.offered import ready_made_edits
from icswidget.interventions.edits.tables import ShuffleColumn
from icswidget.interventions.intervention import Editing
from icswidget.support.progress import track
from icswidget.support.statistics import Array

_MOST_MEASURED = 30  # columns
_MOST_TRIED = 300  # columns, among which those are chosen
_TRIAL_ROWS = 100
_GIVE_CONCEPTS = "Pass the concepts, as edits or as ics.Annotations."


@dataclass(frozen=True, eq=False)
class _UnaskedColumn(ConceptDefinition):
    among: int = 0  # the number of columns that it was chosen from


def add_ready_made(holder: StateHolder, examples: Dataset, labels: Any, donors: Dataset | None) -> None:
    """Give an explainer the ready-made edits. A column takes its values from the `donors`, or the other examples."""
    with holder.locked():
        engine = holder.engine_for(examples, labels)
        with engine.model.working():
            engine.model.preprocessor.require_order_of(examples)
            edits = ready_made_edits(examples, engine.setup.preprocessor)
            concepts = {name: ConceptDefinition(edit=edit, unasked=True) for name, edit in edits.items()}
            for name, concept in _column_concepts(engine, examples, donors):
                concepts[f"the column {name!r}" if name in concepts or not name.strip() else name] = concept
        if not concepts:
            raise ValueError(
                "No concepts can be found in a model whose layers cannot be read, and no ready-made edit suits these "
                f"examples. {_GIVE_CONCEPTS}"
            )
        banked = {name: BankedConcept(concept) for name, concept in concepts.items()}
        holder.state = replace(engine, bank=replace(engine.bank, concepts=banked))


def _column_concepts(engine: Engine, examples: Dataset, donors: Dataset | None) -> list[tuple[str, ConceptDefinition]]:
    """Make a concept of each of the columns that move the outputs most, and put the strongest first."""
    editing = Editing("", examples, engine.setup.preprocessor)
    if not has_columns(editing):
        return []
    columns = list(read_columns_of(editing).columns)
    if len(columns) > _MOST_TRIED:
        raise ValueError(
            f"The examples have {len(columns):,} columns, and at most {_MOST_TRIED} are tried unasked. {_GIVE_CONCEPTS}"
        )
    if donors is None and len(examples) < 2:
        raise ValueError("One row has no other to take its columns' values from. Pass some rows as negatives=.")
    rows = None if donors is None else _donor_rows(replace(editing, examples=donors), columns)
    edits = [ShuffleColumn(column, rows, engine.bank.fitting.seed) for column in columns]
    strongest = np.argsort(-_moves(engine, examples, edits), kind="stable")[:_MOST_MEASURED]
    return [
        (column_name(columns[place]), _UnaskedColumn(edit=edits[place], unasked=True, among=len(columns)))
        for place in strongest
    ]


def _donor_rows(editing: Editing, columns: list[Any]) -> pd.DataFrame:
    rows = columns_of(editing) if has_columns(editing) else pd.DataFrame()
    if missing := [column for column in columns if column not in rows]:
        raise ValueError(f"negatives has no column {missing[0]!r} to take values from. Pass rows like the examples.")
    return rows


def _moves(engine: Engine, examples: Dataset, edits: list[ShuffleColumn]) -> Array:
    """Find how far each edit moves the outputs of some examples, in either direction and for any class."""
    model = engine.model
    rng = np.random.default_rng(engine.bank.fitting.seed)
    trial = examples.part(sorted(rng.permutation(len(examples))[:_TRIAL_ROWS].tolist()))
    runner = Runner(model)
    before = output_values(runner, trial)
    moves = np.empty(len(edits))
    with track("Trying the columns", len(edits), engine.progress) as advance:
        for place, edit in enumerate(edits):
            try:
                edited = EditIntervention(column_name(edit.column), edit).apply(trial, model.preprocessor)
                moves[place] = np.abs(output_values(runner, edited.dataset) - before).mean()
            except ChangedError:
                raise
            except ValueError:
                moves[place] = np.inf  # it is kept, so that its row names the failure
            advance(1)
    return moves


def about_ready_made(concepts: Mapping[str, ConceptDefinition]) -> Iterator[Caveat]:
    if any(concept.unasked for concept in concepts.values()):
        yield CavCaveat.NONE_FOUND.of()
    column = next((concept for concept in concepts.values() if isinstance(concept, _UnaskedColumn)), None)
    if column is None:
        return
    if column.among > _MOST_MEASURED:
        yield CavCaveat.COLUMNS_SCREENED.of(columns=column.among, kept=_MOST_MEASURED)
    if isinstance(column.edit, ShuffleColumn) and column.edit.rows is None:
        yield CavCaveat.SHUFFLED_WITHIN.of()
