"""What a concept widget's exported page holds in place of a kernel."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from icswidget.api.concept_result import record_of
from icswidget.data.display import Preview
from icswidget.effects.effect import PREVIEWS_KEPT
from icswidget.explaining.record import ConceptRecord
from icswidget.support.progress import track
from icswidget.widgets.concepts import view
from icswidget.widgets.concepts.orders import order
from icswidget.widgets.concepts.protocol import ConceptState, EditChoices
from icswidget.widgets.concepts.session import ConceptSession, Selection
from icswidget.widgets.concepts.table import concept_table
from icswidget.widgets.concepts.why import true_class
from icswidget.widgets.export import keyed
from icswidget.widgets.protocol import PageData
from icswidget.widgets.wire import PAGE, as_csv, packed

_COMPUTED = 24  # examples whose maps are drawn for a page, and as many mistakes that are measured for it
_Exported = tuple[ConceptRecord, ConceptState]  # one result on a page


def concept_page(
    record: ConceptRecord,
    state: ConceptState,
    previews: Sequence[Preview],
    live: tuple[ConceptSession, Selection] | None,
    example: int | None,
) -> PageData:
    """Export the result on show, and those that are cached for other classes, layers and baselines."""
    exported = [(record, state)]
    answers: dict[str, Any] = {}
    measured: list[int] = []
    if live:
        by_selection = _results_to_export(record, state, *live)
        exported = list(by_selection.values())
        answers |= _exported_maps(by_selection, *live, example)
        effects = _measured_mistakes(record, state, live[0], example)
        answers |= keyed(state, {f"local/{index}": scores for index, scores in effects.items()})
        measured = list(effects)
        for (selection, index), reasons in live[0].cache.reasons.items():
            if selection in by_selection:
                answers |= keyed(by_selection[selection][1], {f"why/{index}": reasons})
    all_previews = list(previews)
    for each_record, each_state in exported:
        answers |= _exported_answers(each_record, each_state, exported, all_previews)
    edited = {  # an edited example is the same for every class, layer and baseline
        f"after/{index},{concept}": view.changed(previews, row.previews, index)
        for concept, row in enumerate(record.rows)
        for index in {*_first_seen(record, state, concept), *measured, example or 0}
        if index < len(row.previews)
    }
    return {
        "example": example,
        "outdated": None,
        "states": [{**each, "items": [], "edits": _without_values(each["edits"])} for _, each in exported],
        "answers": answers | keyed(state, edited),
        "previews": all_previews,
    }


def missing_orders(record: ConceptRecord, state: ConceptState) -> dict[str, str]:
    """Answer the requests for the orders that a state had no room for."""
    return {f"order/{key}": packed(order(record, key)) for key, held in state["orders"].items() if held is None}


def _first_seen(record: ConceptRecord, state: ConceptState, concept: int) -> Iterator[int]:
    """Yield the examples that a reader meets first with this concept: its best, and those at the ends of the strip."""
    ranked = order(record, f"effect/{concept}")
    return chain(state["rows"][concept]["best"], ranked[:PREVIEWS_KEPT], ranked[-PAGE:])


def _measured_mistakes(
    record: ConceptRecord, state: ConceptState, session: ConceptSession, example: int | None
) -> dict[int, Any]:
    """Measure the selected example and the first mistakes, where the tests left them out."""
    answers = enumerate(record.examples["predicted"])
    mistakes = (index for index, predicted in answers if predicted != true_class(record, index))
    effects = [row.effect for row, shown in zip(record.rows, state["rows"], strict=True) if shown["measurable"]]
    wanted = chain([] if example is None else [example], mistakes)
    untested = (index for index in wanted if not all(effect.tested[index] for effect in effects))
    measured = {}
    with suppress(ValueError):  # the model or the data has changed, which the page says
        for index in islice(untested, _COMPUTED):
            measured[index] = view.effect_scores(session.measured(record, index), index)
    return measured


def _results_to_export(
    record: ConceptRecord, state: ConceptState, session: ConceptSession, shown: Selection
) -> dict[Selection, _Exported]:
    """List the result on show, and then the cached ones whose layer and baseline are still on offer."""
    exported = {shown: (record, state)}
    for selection, result in session.cache.results.items():
        is_offered = selection.layer in session.engine.layers and selection.baseline in session.baselines.values()
        if is_offered and selection != shown:
            other = record_of(result)
            choices = session.choices(selection, other)
            exported[selection] = other, view.state(other, (), choices, live=True, example=None)
    return exported


def _exported_maps(
    exported: Mapping[Selection, _Exported], session: ConceptSession, shown: Selection, example: int | None
) -> dict[str, Any]:
    """Draw the maps of the first examples, the best and the selected one, and give all that are then cached."""
    _, state = exported[shown]
    wanted = []
    if state["mapLayer"]:
        best = [index for row in state["rows"] if not row["mapNote"] for index in row["best"][:1]]
        first_page = [item["index"] for item in state["items"]]
        wanted = sorted({example or 0, *best, *first_page, *range(min(_COMPUTED, state["count"]))})
    with track("Drawing maps", len(wanted), session.engine.progress) as advance, suppress(ValueError):
        session.maps(shown, wanted, advance)
    answers: dict[str, Any] = {}
    for (selection, index), maps in session.cache.maps.items():
        if selection in exported:
            answers |= keyed(exported[selection][1], {f"maps/{index}": maps})
    return answers


def _exported_answers(
    record: ConceptRecord, state: ConceptState, exported: Sequence[_Exported], previews: Sequence[Preview]
) -> dict[str, Any]:
    """Answer what an exported page may be asked about one of its results."""
    by_layer = {
        sibling["layer"]: sibling_record
        for sibling_record, sibling in exported
        if sibling["target"] == state["target"] and sibling["baseline"] == state["baseline"]
    }
    layers = [layer["name"] for layer in state["layers"] if layer["name"] in by_layer]
    answers = {
        **{f"page/{index}": view.scored(record, index) for index in range(len(previews))},
        **missing_orders(record, state),
        **{f"detail/{concept}": view.detail(record, concept, previews) for concept in range(len(record.rows))},
        "grid/": view.grid({layer: by_layer[layer] for layer in layers}),
        "csv/": as_csv(concept_table(record)),
    }
    return keyed(state, answers)


def _without_values(edits: EditChoices | None) -> EditChoices | None:
    """A page makes no edits, so it needs none of the values that are suggested for a column."""
    return edits and {**edits, "columns": [{**column, "values": []} for column in edits["columns"]]}
