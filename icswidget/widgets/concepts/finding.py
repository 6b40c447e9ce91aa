"""What can be done with discovered concepts in the widget. Each change returns a new engine."""

from collections.abc import Sequence
from dataclasses import replace

from icswidget.cav.engine import Engine
from icswidget.data.dataset import Dataset
from icswidget.discovery.dictionary import Dictionary
from icswidget.discovery.fitting import MIN_EXAMPLES
from icswidget.discovery.masks import DEFAULT_COUNT, check_count
from icswidget.effects.concept import ConceptDefinition
from icswidget.explaining.discover import found_in, with_found, with_found_changed
from icswidget.explaining.record import ConceptRecord
from icswidget.interventions.edits.offered import ready_made_edits
from icswidget.support import limits
from icswidget.support.progress import warn
from icswidget.widgets.concepts.protocol import Find, FindChoices
from icswidget.widgets.protocol import Change

_OTHERS = 4  # examples of other classes, with which pasting is offered


def _latest(engine: Engine) -> Dictionary | None:
    found = sorted(found_in(engine.bank).values(), key=lambda concept: concept.kept)
    return found[0].dictionary if found else None


def from_nothing(engine: Engine, examples: Dataset, count: int, layer: object) -> Engine:
    """Discovered concepts, and the ready-made edits for what has no place in an example."""
    for name, edit in ready_made_edits(examples, engine.setup.preprocessor).items():
        engine = engine.with_concept(name, ConceptDefinition(edit=edit, unasked=True))
    return with_found(engine, examples, count, layer)


def count_to_find(engine: Engine, request: Change) -> int | None:
    """If concepts are to be found: because that was asked, or because the model has changed under those on show."""
    if isinstance(request, Find):
        return check_count(request.count)
    for concept in found_in(engine.bank).values():
        if not concept.kept and concept.dictionary.weights != engine.model.weights:
            warn("The model has changed, so its concepts have been found again.")
            return len(concept.dictionary.stability)
    return None


def found_again(engine: Engine, examples: Dataset, count: int) -> Engine:
    latest = _latest(engine)
    return with_found(engine, examples, count, latest and latest.layer)


def merged(engine: Engine, names: Sequence[str]) -> Engine:
    """One concept, under the first name, whose region is all of theirs."""
    bank, names = engine.bank, list(dict.fromkeys(map(engine.bank.known, names)))
    found = found_in(bank)
    parts = [found[name] for name in names if name in found]
    if len(parts) < max(2, len(names)) or len({part.dictionary.key for part in parts}) > 1:
        raise ValueError("Only two or more concepts that were found together can be merged. Tick others.")
    members = tuple(sorted({member for part in parts for member in part.members}))
    bank = with_found_changed(bank, names[0], members=members, kept=any(part.kept for part in parts), suggestion=None)
    return replace(engine, bank=bank.only(name for name in bank.concepts if name not in names[1:]))


def find_choices(engine: Engine, result: ConceptRecord, pasted: bool) -> FindChoices | None:
    findings, latest = [finding for finding in result.regions if finding], _latest(engine)
    if not findings and len(result.examples) < MIN_EXAMPLES:
        return None
    negatives = engine.bank.negatives and engine.bank.negatives.dataset
    others = (result.examples["predicted"] != result.settings["target"]).sum() >= _OTHERS
    return {
        "count": len(latest.stability) if latest else DEFAULT_COUNT,
        "most": limits.DISCOVERED,
        "paste": bool(findings and (negatives or others) and not pasted and result.settings["output"] != "raw"),
        "names": bool(findings) and all(one.in_pictures for one in findings),
    }
