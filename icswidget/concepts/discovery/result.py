"""The result of `discover`."""

import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icswidget.concepts.discovery.dictionary import FoundConcept
from icswidget.concepts.discovery.finding import Finding
from icswidget.concepts.phrases.naming import suggested_names
from icswidget.concepts.phrases.siglip import DEFAULT_ENCODER
from icswidget.concepts.result import ConceptResult, details_of, dump_result
from icswidget.effects.effect import effect_columns
from icswidget.effects.result import effect_rows
from icswidget.effects.sentences import Telling
from icswidget.plots.tables import as_html, as_text
from icswidget.storage.concept_result import DISCOVERY
from icswidget.storage.files import PathLike
from icswidget.support.checks import integer, nearest
from icswidget.support.statistics import Array
from icswidget.support.wording import plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SETTINGS = ("target", "target_name", "quantity", "alpha", "correction", "output", "output_note", "model", "seed")
_PASTED = ["pasted", "pasted_low", "pasted_high", "pasted_control", "pasted_turned"]


class Discovery(Mapping[str, FoundConcept]):
    """Concepts that were found in a model, with their checks. It maps their names to concepts that `explore` takes.

    `summary` is by concept, with those that the model relies on first. `strength` is by example and concept, and
    `examples` says which were held out. docs/api.md describes each column.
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
        """Where a concept is in the example at this position, as booleans. `concept` is a name, or a row of `summary`.

        They lie over the picture, signal or volume as the model saw it, over a text's tokens, or over a row's columns.
        """
        finding = self._finding(concept)
        regions = finding.regions[integer("example", example, 0, len(finding.regions) - 1)]
        return regions.on_input(regions.of(finding.concept))

    def suggest_names(
        self, words: Iterable[str] = (), *, encoder: str = DEFAULT_ENCODER, progress: bool = True
    ) -> dict[str, str]:
        """For each concept in pictures, the word that the SigLIP model `encoder` finds fittest. It can be wrong.

        It chooses among your `words` and about a hundred everyday ones. This needs `icswidget[phrases]`.
        """
        own = [words] if isinstance(words, str) else list(words)
        return suggested_names(self._findings, details_of(self._result).previews, own, str(encoder), progress)

    def plot(self, *, top: int | None = None) -> "Figure":
        """Each concept's best examples beside its effect and its control. `top` keeps that many of the first rows."""
        from icswidget.plots.discovery import Found, discovery_figure

        previews, shown = details_of(self._result).previews, len(self) if top is None else integer("top", top, 1)
        rows = []
        for name, finding in list(self._findings.items())[:shown]:
            best = finding.best(5) if finding.unit == "cell" else []
            regions = [(finding.shown(previews[i]), finding.regions[i].of(finding.concept)) for i in best]
            rows.append(Found(name, finding.description, regions, finding.mean_control))
        effects = effect_rows(self._effects, self.settings, None)
        return discovery_figure(rows, effects, self._title, self.settings["quantity"])

    def save(self, path: PathLike) -> None:
        """Write one file that `ics.load` opens. It holds the concepts, and a small copy of each example."""
        DISCOVERY.save(path, dump_result(self._result))

    @property
    def _title(self) -> str:
        return f"Class {self.settings['target_name']}, {plural(len(self.examples), 'example')}"

    def _printed(self) -> tuple[str, pd.DataFrame, Sequence[str], pd.Series]:
        return self._title, self.summary.drop(columns="reading"), self.notes, self.summary["reading"]

    def __repr__(self) -> str:
        return as_text(*self._printed())

    def _repr_html_(self) -> str:
        return as_html(*self._printed())


def result_of(found: Discovery) -> ConceptResult:
    """For the rest of the package. It is no attribute, so that it is no part of the public interface."""
    return found._result


def discovery_in(result: ConceptResult) -> Discovery | None:
    return Discovery(result) if any(details_of(result).findings) else None
