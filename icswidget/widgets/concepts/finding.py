"""Finding concepts from the view, and keeping, merging and naming those that were found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from icswidget.cav.engine import Engine
from icswidget.data.dataset import Dataset
from icswidget.data.display import Preview
from icswidget.discovery.dictionary import Dictionary, FoundConcept
from icswidget.discovery.fitting import MIN_EXAMPLES
from icswidget.discovery.masks import DEFAULT_COUNT, ConceptMasks, check_count, is_numbered
from icswidget.discovery.regions import ConceptRegions
from icswidget.effects.concept import ConceptDefinition
from icswidget.explaining.discover import found_in, with_found, with_found_changed
from icswidget.explaining.naming import suggested_names
from icswidget.explaining.record import ConceptRecord
from icswidget.interventions.edits.offered import ready_made_edits
from icswidget.support import limits
from icswidget.support.progress import warn
from icswidget.widgets.concepts import protocol
from icswidget.widgets.concepts.definitions import encoder_of
from icswidget.widgets.protocol import ChangeRequest

_FEWEST_TO_PASTE_ONTO = 4  # examples of other classes
_SAME_CONCEPT = 0.5  # the overlap from which a new concept is a kept one, found again


def find_choices(engine: Engine, record: ConceptRecord, pasted: bool) -> protocol.FindChoices | None:
    all_regions = [regions for regions in record.regions if regions]
    if not all_regions and len(record.examples) < MIN_EXAMPLES:
        return None
    negatives = engine.bank.negatives and engine.bank.negatives.dataset
    of_other_classes = (record.examples["predicted"] != record.settings["target"]).sum()
    has_hosts = negatives or of_other_classes >= _FEWEST_TO_PASTE_ONTO
    latest = _latest_dictionary(engine)
    return {
        "count": len(latest.stability) if latest else DEFAULT_COUNT,
        "most": limits.DISCOVERED,
        "paste": bool(all_regions and has_hosts and not pasted and record.settings["output"] != "raw"),
        "names": bool(all_regions) and all(regions.in_pictures for regions in all_regions),
    }


def with_first_found(engine: Engine, examples: Dataset, count: int, layer: object) -> Engine:
    """Discover concepts, and add the ready-made edits for what has no place in an example."""
    for name, edit in ready_made_edits(examples, engine.setup.preprocessor).items():
        engine = engine.with_concept(name, ConceptDefinition(edit=edit, unasked=True))
    return with_found(engine, examples, count, layer)


def _is_stale(concept: FoundConcept, engine: Engine) -> bool:
    return concept.dictionary.weights != engine.torch_model.weights


def count_to_find(engine: Engine, examples: Dataset, request: ChangeRequest) -> int | None:
    """Count the concepts to find, if that was asked for, or if the model has changed under those on show."""
    if isinstance(request, protocol.Find):
        return check_count(request.count)
    for concept in found_in(engine.bank).values():
        if _is_stale(concept, engine) and (not concept.kept or len(examples) >= MIN_EXAMPLES):
            warn("The model has changed, so its concepts have been found again.")
            return len(concept.dictionary.stability)
    return None


def with_found_again(engine: Engine, examples: Dataset, count: int, shown: ConceptRecord | None) -> Engine:
    """Find new concepts, of which none repeats a kept one. `shown` is the last result for these same examples.

    A kept concept has no meaning in a model that has changed, so the new one that lies where it lay takes its name.
    """
    latest = _latest_dictionary(engine)
    engine = with_found(engine, examples, count, latest.layer if latest else None)
    found = found_in(engine.bank)
    new = {name: _regions(engine, concept, examples) for name, concept in found.items() if not concept.kept}
    earlier = dict(zip(shown.names, shown.regions, strict=True)) if shown else {}
    bank = engine.bank
    for name, concept in found.items():
        if not concept.kept:
            continue
        is_stale = _is_stale(concept, engine)
        match = _closest(earlier.get(name) if is_stale else _regions(engine, concept, examples), new)
        if match:
            del new[match]
        if not is_stale:
            bank = bank.without(match) if match else bank
        elif match:
            bank = with_found_changed(bank.without(name).renamed(match, name), name, kept=True)
        else:
            warn(f"The kept concept {name!r} is not found in the model as it is now, so it has been dropped.")
            bank = bank.without(name)
    return replace(engine, bank=bank)


def _regions(engine: Engine, concept: FoundConcept, examples: Dataset) -> ConceptRegions:
    seed = engine.bank.fitting.seed
    return ConceptMasks.of(engine.torch_model, concept.dictionary, examples, seed, engine.progress).regions(concept)


def _closest(regions: ConceptRegions | None, candidates: Mapping[str, ConceptRegions]) -> str | None:
    overlaps = {name: regions.overlap(other) for name, other in candidates.items() if regions}
    closest = max(overlaps, key=lambda name: overlaps[name], default=None)
    return closest if closest and overlaps[closest] >= _SAME_CONCEPT else None


def with_merged(engine: Engine, names: Sequence[str], to: str) -> tuple[Engine, str]:
    """Make one concept whose region is all of theirs, and give its name. No name that the user typed is lost."""
    names = list(dict.fromkeys(map(engine.bank.known, names)))
    discovered = found_in(engine.bank)
    parts = [discovered[name] for name in names if name in discovered]
    if len(parts) < max(2, len(names)) or len({part.dictionary.key for part in parts}) > 1:
        raise ValueError("Only two or more concepts that were found together can be merged. Choose others.")
    members = tuple(sorted({member for part in parts for member in part.members}))
    is_kept = any(part.kept for part in parts)
    bank = with_found_changed(engine.bank, names[0], members=members, kept=is_kept, suggestion=None)
    bank = bank.only(name for name in bank.concepts if name not in names[1:])
    name = to or " + ".join(name for name in names if not is_numbered(name)) or names[0]
    return replace(engine, bank=bank.renamed(names[0], name)), name


def with_suggestions(engine: Engine, record: ConceptRecord, previews: Sequence[Preview]) -> Engine:
    """Suggest a name for each discovered concept on show that the engine still has."""
    bank = engine.bank
    discovered = found_in(bank)
    shown = zip(record.names, record.regions, strict=True)
    to_name = {name: regions for name, regions in shown if regions and discovered.get(name) is regions.concept}
    for name, suggestion in suggested_names(to_name, previews, (), encoder_of(engine), engine.progress).items():
        bank = with_found_changed(bank, name, suggestion=suggestion)
    return replace(engine, bank=bank)


def _latest_dictionary(engine: Engine) -> Dictionary | None:
    """A concept that was kept may come from an earlier search, so any other goes first."""
    concept = min(found_in(engine.bank).values(), key=lambda concept: concept.kept, default=None)
    return concept.dictionary if concept else None
