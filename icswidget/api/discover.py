"""`discover`, which goes from a model and some examples to checked concepts, and its result."""

import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from torch import nn

from icswidget.cav.options import ScoreOptions
from icswidget.cav.siglip import DEFAULT_ENCODER
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.fitting import require_enough
from icswidget.discovery.masks import DEFAULT_COUNT, check_count
from icswidget.discovery.regions import ConceptRegions
from icswidget.effects.effect import EffectRow, effect_columns
from icswidget.explaining.arguments import torch_setup
from icswidget.explaining.discover import discover_concepts
from icswidget.explaining.naming import suggested_names
from icswidget.explaining.record import ConceptRecord
from icswidget.models.labels import are_multi_hot
from icswidget.models.reading import as_dataset, read_examples
from icswidget.report.caveats import CONCEPT_CAVEATS
from icswidget.report.concepts import with_readings
from icswidget.report.effects import class_title
from icswidget.report.figures import found_figure
from icswidget.report.notes import note_sentences
from icswidget.report.printing import Printed, Printout, flips_first
from icswidget.storage.concepts import DISCOVERY, for_saving
from icswidget.storage.files import PathLike
from icswidget.support.checks import integer, nearest
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.progress import noting
from icswidget.support.statistics import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SETTINGS = (
    *("target", "target_name", "quantity", "alpha", "correction", "output", "output_note", "model", "seed"),
    *("runtime", "runtime_note", "precision", "versions"),
)
_PASTED = ["pasted", "pasted_low", "pasted_high", "pasted_control", "pasted_turned"]


class Discovery(Printed, Mapping[str, FoundConcept]):
    """Concepts that were found in a model, with their checks. `ics.discover` returns it.

    It is also a mapping from each concept's name to the concept itself. Pass it, or some of its values, as the concepts
    of `ics.explore` to check them on other examples.

    Attributes:
        summary: A DataFrame with a row for each concept. Those that the model relies on come first. Its columns are
            these:

            - `stability` says whether other examples give the same concept, from 0 to 1. Do not trust one under 0.6.
            - `area` is the mean share of an example that it takes up, or for a table the share of the rows in its
              group.
            - `effect` is how far the class's probability falls when the concept is covered, and `effect_low` and
              `effect_high` are the ends of its 95% interval.
            - `control` is the fall when the same shape is covered elsewhere.
            - `p_adjusted` tests whether the effect is beyond both zero and the control, corrected across the concepts.
            - `verdict` is "raises" if the class relies on the concept, "lowers" if the concept counts against it, and
              "within_null" if neither could be shown. `reading` tells the row in a sentence.
            - After pasting, `pasted` is the rise in the class's probability in the examples that were pasted onto, with
              its 95% interval from `pasted_low` to `pasted_high`. `pasted_control` is the rise from pasting another
              part, and `pasted_turned` is the share of those examples that change to the class.
        strength: A DataFrame with a row for each example and a column for each concept. It holds the concept's amount
            in the example's strongest twentieth, or 0 if the concept is absent.
        examples: A DataFrame by each example's position. It has the example's `name`, the index of its `predicted`
            class, the target's `probability`, and whether it was `held_out` for the checks when the first concept was
            found.
        settings: A mapping of what the result was computed with, such as "target", "layer", "n" and "seed".
        notes: Sentences on anything to keep in mind when reading the numbers.

    Example:
        >>> found = ics.discover(model, "photos/wolf", n=3, paste_onto="photos/zebra", preprocess=processor)
        >>> first = found.summary.index[0]
        >>> ics.explore(model, "more/wolf", {"snow": found[first]}, preprocess=processor)
    """

    def __init__(self, _record: ConceptRecord) -> None:
        self._record = record = with_readings(_record)
        found = [(row, regions) for row, regions in zip(record.rows, record.regions, strict=True) if regions]
        self._regions = {row.name: regions for row, regions in found}
        self.summary = _summary(found, record.summary["reading"])
        dictionary = found[0][1].concept.dictionary
        tested = [row.effect.tested for row, regions in found if regions.concept.dictionary is dictionary]
        self.examples = record.examples.sort_index()[["name", "predicted", "probability"]]
        self.examples = self.examples.assign(held_out=np.any(tested, axis=0))
        strength = np.column_stack([regions.strength for _, regions in found]).astype(float)
        self.strength = pd.DataFrame(strength, self.examples.index, self.summary.index)
        self.notes: Sequence[str] = note_sentences(record.notes, CONCEPT_CAVEATS)
        settings: Mapping[str, Any] = record.settings
        self.settings: Mapping[str, Any] = {
            **{name: settings[name] for name in _SETTINGS if name in settings},
            "layer": dictionary.layer,
            "n": len(dictionary.stability),
        }

    def _regions_of(self, concept: Any) -> ConceptRegions:
        if isinstance(concept, numbers.Integral):
            return list(self._regions.values())[integer("concept", concept, 0, len(self) - 1)]
        if concept not in self._regions:
            raise ValueError(f"There is no concept {concept!r}. {nearest(str(concept), self._regions)}")
        return self._regions[concept]

    def __getitem__(self, name: str) -> FoundConcept:
        if name not in self._regions:
            raise KeyError(f"There is no concept {name!r}. {nearest(str(name), self._regions)}")
        return self._regions[name].concept

    def __iter__(self) -> Iterator[str]:
        return iter(self._regions)

    def __len__(self) -> int:
        return len(self._regions)

    def region(self, example: int, concept: str | int) -> Array:
        """Find where a concept lies in one example.

        Args:
            example: The example's position.
            concept: The concept's name, or the position of its row in `summary`.

        Returns:
            A NumPy array of booleans that are true inside the region. It lies over the picture, signal or volume as the
            model saw it, over a text's tokens, or over a row's columns.

        Example:
            >>> found.region(0, "concept 1").mean()  # the share of the first picture that it takes up
        """
        regions = self._regions_of(concept)
        index = integer("example", example, 0, len(regions.maps) - 1)
        return regions.maps[index].on_input(regions.units(index))

    @with_shared_docs
    def suggest_names(
        self, words: Iterable[str] = (), *, encoder: str = DEFAULT_ENCODER, progress: bool = True
    ) -> dict[str, str]:
        """Have SigLIP, a model that matches pictures with words, suggest a name for each concept. It can be wrong.

        This works for concepts in pictures only. It needs `icswidget[phrases]`, and downloads the model on first use.

        Args:
            words: Words of your own to choose among, beside about a hundred everyday ones.
            encoder: The name of a SigLIP model on Hugging Face, or a folder that holds one.
            {progress}

        Returns:
            A dict from each concept's name to the word that fits it best. The concepts are not renamed.

        Example:
            >>> found.suggest_names(["snow", "fur", "muzzle"])
        """
        own = [words] if isinstance(words, str) else list(words)
        return suggested_names(self._regions, self._record.previews, own, str(encoder), progress)

    def plot(self, *, top: int | None = None) -> "Figure":
        """Draw each concept's best examples beside its effect and its control.

        Args:
            top: How many concepts to draw, from the first row of `summary` on. By default all are drawn.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = found.plot(top=2)
        """

        return found_figure(self._record, None if top is None else integer("top", top, 1))

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write one file that `ics.load` opens. It holds the concepts, and a small copy of each example.

        Args:
            {path}

        Example:
            >>> found.save("wolf.ics")
        """
        DISCOVERY.save(path, for_saving(self._record))

    def _printed(self) -> Printout:
        title = class_title(self.settings, self.examples)
        table = flips_first(self.summary.drop(columns="reading"), self._record.rows)
        return title, table, self.notes, self.summary["reading"]


def _summary(found: Sequence[tuple[EffectRow, ConceptRegions]], readings: pd.Series) -> pd.DataFrame:
    names = pd.Index([row.name for row, _ in found], name="concept")
    effects = [row.effect for row, _ in found]
    columns = {
        "stability": [regions.concept.stability for _, regions in found],
        "area": [regions.area for _, regions in found],
        **effect_columns(effects),
        "control": [effect.mean_control for effect in effects],
        "p_adjusted": [np.nan if np.isnan(effect.value) else effect.p_adjusted for effect in effects],
        "verdict": [effect.verdict.value for effect in effects],
        "reading": readings.loc[names].tolist(),
    }
    summary = pd.DataFrame(columns, index=names)
    pastings = [regions.pasting for _, regions in found]
    if any(pastings):
        summary[_PASTED] = [pasting[: len(_PASTED)] if pasting else [np.nan] * len(_PASTED) for pasting in pastings]
    return summary


def discovery_record(found: Discovery) -> ConceptRecord:
    """For the widgets. It is no attribute, so that it is no part of the public interface."""
    return found._record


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
    precision: str = "auto",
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

    For pasting, each held-out example that has the concept lends its region, whatever its prediction. The regions go
    onto a random sample of the other classes: at least 30 examples, or 200 rows of a table, if there are that many.
    Where a region is used several times, those count once towards the interval. The sentence claims a rise only if the
    interval leaves out 0.

    Examples that are all alike are refused, and so is a layer that has no positions, such as one after global pooling.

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
    arguments = dict(locals())
    n = check_count(n)
    options = ScoreOptions.among(arguments)
    seed = integer("seed", seed, 0, 2**32 - 1)
    setup = torch_setup(model, arguments)
    dataset = read_examples(examples, setup.preprocessor)
    require_enough(dataset)
    if paste_onto is not None and not isinstance(paste_onto, bool):
        paste_onto = as_dataset(paste_onto, "paste_onto", setup.preprocessor)
    record = discover_concepts(
        replace(setup, multi_hot=output == "auto" and are_multi_hot(None, dataset)),
        dataset,
        n=n,
        layer=layer,
        target=target,
        paste_onto=paste_onto or False,
        options=options,
        seed=seed,
        progress=progress,
    )
    return Discovery(record)
