"""The result of `discover`."""

import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icswidget.api.intervention_result import effect_rows
from icswidget.cav.phrases.naming import suggested_names
from icswidget.cav.phrases.siglip import DEFAULT_ENCODER
from icswidget.cav.result import ConceptResult, details_of, dump_result
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.finding import Finding
from icswidget.effects.effect import effect_columns
from icswidget.effects.sentences import Telling
from icswidget.report.printing import Printed, Printout
from icswidget.storage.concept_result import DISCOVERY
from icswidget.storage.files import PathLike
from icswidget.support.checks import integer, nearest
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.statistics import Array
from icswidget.support.wording import plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SETTINGS = ("target", "target_name", "quantity", "alpha", "correction", "output", "output_note", "model", "seed")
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
            class, the target's `probability`, and whether it was `held_out` for the checks.
        settings: A mapping of what the result was computed with, such as "target", "layer", "n" and "seed".
        notes: Sentences on anything to keep in mind when reading the numbers.

    Example:
        >>> found = ics.discover(model, "photos/wolf", n=3, paste_onto="photos/zebra", preprocess=processor)
        >>> first = found.summary.index[0]
        >>> ics.explore(model, "more/wolf", {"snow": found[first]}, preprocess=processor)
    """

    def __init__(self, _result: ConceptResult) -> None:
        details, names = details_of(_result), _result.draws.index
        self._result, self._places = _result, [i for i, finding in enumerate(details.findings) if finding]
        self._findings = {name: finding for name, finding in zip(names, details.findings, strict=True) if finding}
        self._effects = [details.effects[place] for place in self._places]
        findings, telling = list(self._findings.values()), Telling.of(_result.settings)
        columns = {
            "stability": [finding.concept.stability for finding in findings],
            "area": [finding.area for finding in findings],
            **effect_columns(self._effects),
            "control": [finding.mean_control for finding in findings],
            "p_adjusted": [np.nan if np.isnan(effect.value) else effect.p for effect in self._effects],
            "verdict": [telling.verdict(effect) for effect in self._effects],
            "reading": _result.summary["reading"].loc[list(self._findings)].tolist(),
        }
        self.summary = pd.DataFrame(columns, index=pd.Index(list(self._findings), name="concept"))
        if any(finding.pasting for finding in findings):
            self.summary[_PASTED] = [(finding.pasting or [np.nan] * 5)[:5] for finding in findings]
        held_out = [one.held_out for one in findings if one.concept.dictionary is findings[0].concept.dictionary]
        examples = _result.examples.sort_index()[["name", "predicted", "probability"]]
        self.examples = examples.assign(held_out=np.any(held_out, axis=0))
        self.strength = pd.DataFrame(details.strength[:, self._places], examples.index, self.summary.index, copy=True)
        self.notes: Sequence[str] = _result.notes
        self.settings: Mapping[str, Any] = {
            **{name: _result.settings[name] for name in (*_SETTINGS, "runtime", "runtime_note", "versions")},
            "layer": findings[0].concept.dictionary.layer,
            "n": len(findings[0].concept.dictionary.stability),
        }

    def _finding(self, concept: Any) -> Finding:
        if isinstance(concept, numbers.Integral):
            return list(self._findings.values())[integer("concept", concept, 0, len(self) - 1)]
        if concept not in self._findings:
            raise ValueError(f"There is no concept {concept!r}. {nearest(str(concept), self._findings)}")
        return self._findings[concept]

    def __getitem__(self, name: str) -> FoundConcept:
        if name not in self._findings:
            raise KeyError(f"There is no concept {name!r}. {nearest(str(name), self._findings)}")
        return self._findings[name].concept

    def __iter__(self) -> Iterator[str]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._findings)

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
        finding = self._finding(concept)
        regions = finding.regions[integer("example", example, 0, len(finding.regions) - 1)]
        return regions.on_input(regions.of(finding.concept))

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
        return suggested_names(self._findings, details_of(self._result).previews, own, str(encoder), progress)

    def plot(self, *, top: int | None = None) -> "Figure":
        """Draw each concept's best examples beside its effect and its control.

        Args:
            top: How many concepts to draw, from the first row of `summary` on. By default all are drawn.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = found.plot(top=2)
        """
        from icswidget.report.plots.discovery import Found, discovery_figure

        previews, shown = details_of(self._result).previews, len(self) if top is None else integer("top", top, 1)
        rows = []
        for name, finding in list(self._findings.items())[:shown]:
            best = finding.best(5) if finding.unit == "cell" else []
            regions = [(finding.shown(previews[i]), finding.regions[i].of(finding.concept)) for i in best]
            rows.append(Found(name, finding.description, regions, finding.mean_control))
        effects = effect_rows(self._effects, self.settings, None)
        return discovery_figure(rows, effects, self._title, self.settings["quantity"])

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write one file that `ics.load` opens. It holds the concepts, and a small copy of each example.

        Args:
            {path}

        Example:
            >>> found.save("wolf.ics")
        """
        DISCOVERY.save(path, dump_result(self._result))

    @property
    def _title(self) -> str:
        return f"Class {self.settings['target_name']}, {plural(len(self.examples), 'example')}"

    def _printed(self) -> Printout:
        return self._title, self.summary.drop(columns="reading"), self.notes, self.summary["reading"]


def result_of(found: Discovery) -> ConceptResult:
    """For the rest of the package. It is no attribute, so that it is no part of the public interface."""
    return found._result


def discovery_in(result: ConceptResult) -> Discovery | None:
    return Discovery(result) if any(details_of(result).findings) else None
