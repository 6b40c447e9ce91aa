"""The results of explaining with concepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast

import pandas as pd

from icswidget.concepts.directions import Draws
from icswidget.concepts.tally import corrected
from icswidget.inputs.previews import Preview
from icswidget.plots.tables import as_html, as_text
from icswidget.storage.concept_result import CONCEPT_RESULT, SavedConceptResult, SavedConceptSettings
from icswidget.storage.files import PathLike
from icswidget.support.checks import choice, integer
from icswidget.support.statistics import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRINTED = ["ics", "ics_low", "ics_high", "null_low", "null_high", "p_adjusted", "presence", "tcav", "auc", "verdict"]


@dataclass(frozen=True, eq=False)
class ConceptDetails:
    """What a result holds for the widget beyond its public tables."""

    class_names: Sequence[str]
    previews: Sequence[Preview]
    concept_previews: Sequence[Sequence[Preview]]
    negative_previews: Sequence[Sequence[Preview]]
    strength: Array  # (examples, concepts): the distance from the probes' plane, on the concept's side
    auc: Draws[Array]  # (concepts, CAVs)
    null_tcav: Array  # (concepts, null CAVs)
    tcav_p_adjusted: Array  # (concepts,)
    stability: Array  # (concepts,)
    linear_head: bool


@dataclass(frozen=True, eq=False, repr=False)
class ConceptResult:
    """Scores for one class at one layer. docs/api.md describes each table."""

    summary: pd.DataFrame
    local: pd.DataFrame
    examples: pd.DataFrame
    draws: pd.DataFrame
    null_draws: pd.DataFrame
    tcav_draws: pd.DataFrame
    similarity: pd.DataFrame
    settings: Mapping[str, Any]
    notes: Sequence[str]
    _details: ConceptDetails

    @property
    def coverage(self) -> float:
        """The part of the mean change in probability that the concepts explain together."""
        return float(self.examples["coverage"].mean())

    def plot(self, example: int | None = None) -> "Figure":
        """Each concept's score over its null in grey: for the class, or for the example at this position."""
        from icswidget.plots.concepts import scores_figure

        spread = self.local["ics"].to_numpy().reshape(len(self.examples), -1).T
        if example is None:
            return scores_figure(self.summary, spread, self.null_draws.to_numpy(), self._title())
        position = integer("example", example, 0, len(self.examples) - 1)
        return scores_figure(self.local.loc[position], spread, None, self._title(self.examples["name"].iat[position]))

    def save(self, path: PathLike) -> None:
        """Write one file that `ics.load` opens. It holds a small copy of each example."""
        details, concepts, examples = self._details, self.draws.index, self.examples.sort_index()
        content: SavedConceptResult = {
            # In the order of the arrays, even if the user has sorted them in place.
            "summary": self.summary.loc[concepts],
            "local": self.local.reindex(pd.MultiIndex.from_product([examples.index, concepts])),
            "examples": examples,
            "settings": cast(SavedConceptSettings, self.settings),
            "notes": self.notes,
            "class_names": details.class_names,
            "previews": details.previews,
            "linear_head": details.linear_head,
            "strength": details.strength,
            "concept_previews": details.concept_previews,
            "negative_previews": details.negative_previews,
            "draws": self.draws.to_numpy(),
            "null_draws": self.null_draws.to_numpy(),
            "tcav_draws": self.tcav_draws.to_numpy(),
            "null_tcav": details.null_tcav,
            "auc": details.auc.real,
            "null_auc": details.auc.null,
            "similarity": self.similarity.to_numpy(),
            "tcav_p_adjusted": details.tcav_p_adjusted,
            "stability": details.stability,
        }
        CONCEPT_RESULT.save(path, content)

    def _title(self, subject: str | None = None) -> str:
        settings, n = self.settings, len(self.examples)
        subject = subject or f"{n} example{'s' * (n > 1)}"
        return f"Class {settings['target_name']}, {subject}; layer {settings['layer']}, baseline {settings['baseline']}"

    def __repr__(self) -> str:
        return as_text(self._title(), self.summary[_PRINTED], self.notes)

    def _repr_html_(self) -> str:
        return as_html(self._title(), self.summary[_PRINTED], self.notes)


def details_of(result: ConceptResult) -> ConceptDetails:
    """For the rest of the package. It is no attribute, so that it is no part of the public interface."""
    return result._details


def restore_result(saved: SavedConceptResult) -> ConceptResult:
    index = saved["summary"].index
    details = ConceptDetails(
        class_names=saved["class_names"],
        previews=saved["previews"],
        concept_previews=saved["concept_previews"],
        negative_previews=saved["negative_previews"],
        strength=saved["strength"],
        auc=Draws(saved["auc"], saved["null_auc"]),
        null_tcav=saved["null_tcav"],
        tcav_p_adjusted=saved["tcav_p_adjusted"],
        stability=saved["stability"],
        linear_head=saved["linear_head"],
    )
    ics, null, tcav = (pd.DataFrame(a, index=index) for a in (saved["draws"], saved["null_draws"], saved["tcav_draws"]))
    similarity = pd.DataFrame(saved["similarity"], index=index, columns=index)
    tables = saved["summary"], saved["local"], saved["examples"], ics, null, tcav, similarity
    return ConceptResult(*tables, saved["settings"], tuple(saved["notes"]), details)


class LayerSummary(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame by (layer, concept). `results` has each layer's own `ConceptResult`."""

    _metadata: ClassVar[list[str]] = ["results"]
    results: Mapping[str, ConceptResult]

    def plot(self, score: str = "ics") -> "Figure":
        """Violins of the real CAVs' scores beside the null's, by layer. `score` is "ics" or "tcav"."""
        from icswidget.plots.concepts import layers_figure

        tcav = choice("score", score, ("ics", "tcav")) == "tcav"
        real = {layer: result.tcav_draws if tcav else result.draws for layer, result in self.results.items()}
        null = [details_of(r).null_tcav if tcav else r.null_draws.to_numpy() for r in self.results.values()]
        marked = None if tcav else self["verdict"].isin(["raises", "lowers"])
        return layers_figure(real, null, marked, "TCAV score" if tcav else "global ICS")


def summarise_layers(results: Mapping[str, ConceptResult]) -> LayerSummary:
    settings = next(iter(results.values())).settings
    table = pd.concat({layer: result.summary for layer, result in results.items()}, names=["layer"])
    summary = LayerSummary(corrected(table, settings["alpha"], settings["correction"]))
    summary.results = dict(results)
    return summary
