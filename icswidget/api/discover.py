"""`discover`: from a model and some examples to checked concepts."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from torch import nn

from icswidget.api.explainer import TO_BE_FOUND, ConceptExplainer, cell_of
from icswidget.cav.bank import BankedConcept
from icswidget.cav.baselines.negatives import AVERAGE_ACTIVATION
from icswidget.cav.definitions.discovered import DiscoveredConcept
from icswidget.cav.engine import Engine
from icswidget.cav.items import Items
from icswidget.data.dataset import Dataset
from icswidget.data.reading import as_dataset, read_examples
from icswidget.discovery.checking import MOST_CHECKED
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.fitting import fit_dictionary, locate, require_enough
from icswidget.discovery.places import choose_place, place_at
from icswidget.discovery.result import Discovery
from icswidget.explaining import explain as explaining
from icswidget.explaining.explain import Options
from icswidget.models.classes import find_class
from icswidget.models.labels import UNLABELLED
from icswidget.storage.files import PathLike
from icswidget.support import limits
from icswidget.support.checks import integer
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.progress import noting, warn
from icswidget.support.wording import plural

DEFAULT_COUNT = 6


@noting()
@with_shared_docs
def discover(
    model: nn.Module,
    examples: Any,
    n: int = DEFAULT_COUNT,
    layer: Any = None,
    target: int | str | None = None,
    *,
    paste_onto: Any = None,
    preprocess: Any = None,
    class_names: Any = None,
    output: str = "auto",
    modality: Any = None,
    alpha: float = 0.05,
    correction: str | None = "holm",
    seed: int = 0,
    batch_size: int | None = None,
    executor: Any = None,
    progress: bool = True,
    cache_dir: PathLike | None = None,
    cache_gb: float = 2.0,
) -> Discovery:
    """Find concepts that the examples have in common, and measure which of them the model needs.

    A concept is something that a layer of the model tells apart, such as ears or snow, and it has a region in each
    example that shows it. The concepts are found in half of the examples, and each is then covered in the other half.
    The fall in the target's probability is its effect. That is set against a control, which is the fall from covering
    the same shape elsewhere.

    Args:
        {model.torch}
        examples: 40 or more inputs of one class, such as a folder of pictures, in any form that `ics.explore` takes.
            Fewer than 8 different ones are refused. For a table, give rows of all the classes.
        n: How many concepts to find, from 2 to 30.
        layer: The layer in which to find them, as a name or a module. By default one is chosen that suits the model.
        {target}
        paste_onto: Examples of other classes. Each concept is pasted onto them, to test whether it is enough to turn
            them into the target. True takes those among `examples` that the model puts in other classes. By default
            nothing is pasted.
        {model_options, alpha, correction, run_options, cache_dir, cache_gb}

    Returns:
        A `Discovery`. Its `summary` has a row for each concept, and it maps their names to concepts that `ics.explore`
        takes.

    Example:
        >>> found = ics.discover(model, "photos/wolf", n=4, paste_onto="photos/zebra", preprocess=processor)
        >>> found.summary[["effect", "control", "pasted", "verdict"]]
    """
    n, options = check_count(n), Options("auto", None, alpha, correction, executor, ranked=True)
    explainer = ConceptExplainer(
        model,
        TO_BE_FOUND,
        preprocess=preprocess,
        class_names=class_names,
        output=output,
        modality=modality,
        bootstraps=1,
        permutations=1,
        seed=seed,
        batch_size=batch_size,
        progress=progress,
        cache_dir=cache_dir,
        cache_gb=cache_gb,
    )
    cell = cell_of(explainer)
    dataset = read_examples(examples, cell.state.setup.preprocessor)
    require_enough(dataset)
    options.labels = UNLABELLED  # a discovery shows none
    if paste_onto is not None:
        given = isinstance(paste_onto, bool)
        options.paste_onto = (
            paste_onto if given else as_dataset(paste_onto, "paste_onto", cell.state.setup.preprocessor)
        )
    with cell.locked():
        engine = cell.engine_for(dataset)
        index = None if target is None else find_class(target, engine.model.class_names)
        with engine.model.working():
            engine = with_found(engine, dataset, n, layer, shown_early=False)
            return Discovery(explaining.explain(engine, dataset, engine.layers[-1], index, AVERAGE_ACTIVATION, options))


def check_count(n: object) -> int:
    return integer("n, the number of concepts,", n, 2, limits.DISCOVERED)


def with_found(engine: Engine, dataset: Dataset, n: int, layer: Any, *, shown_early: bool) -> Engine:
    """With new concepts at the head of its bank. They replace the found ones that were not kept.

    If they are `shown_early`, they do not wait for the set-up that only their checks repay.
    """
    place = choose_place(engine.model, dataset) if layer is None else place_at(engine.model, dataset, layer)
    engine = engine.reading_at([place.site.name])
    model, bank = engine.model, engine.bank
    checks = 0 if shown_early else n * min(len(dataset), 2 * MOST_CHECKED)
    model.activations.expect(len(dataset) - len(model.activations.caches[place.site.name]) + checks)
    dictionary = fit_dictionary(model, place, n, bank.fitting.seed, engine.progress)
    located = locate(model, place, dictionary, engine.progress)
    present = {int(label) for one in located for label in np.unique(one.regions.labels) if label >= 0}
    if not present:
        raise ValueError(
            f"At the layer {place.site.name!r} the examples are all alike: they fall into one group. "
            "Give examples that differ, or choose another layer with layer=."
        )
    if len(present) < n:
        warn(f"These examples hold only {plural(len(present), 'concept')} at the layer {dictionary.layer!r}, not {n}.")
    staying = {
        name: one for name, one in bank.concepts.items() if not one.definition.found or one.definition.found.kept
    }
    names = (name for number in count(1) if (name := f"concept {number}") not in staying)
    new = {
        next(names): BankedConcept(DiscoveredConcept(found=FoundConcept(dictionary, (member,))), Items(), None)
        for member in sorted(present, key=lambda member: -dictionary.stability[member])
    }
    return replace(engine, bank=replace(bank, concepts={**new, **staying}))
