"""The results of explaining with concepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

import numpy as np
import pandas as pd

from icswidget.concepts.agreement import with_effects
from icswidget.concepts.directions import Draws
from icswidget.concepts.discovery.finding import Finding
from icswidget.concepts.discovery.saving import dump_findings, restore_findings
from icswidget.concepts.tally import corrected
from icswidget.effects.effect import Effect, dump_effect, restore_effect
from icswidget.effects.result import effect_rows
from icswidget.inputs.previews import Preview
from icswidget.plots.rows import IcsRows, chosen_rows
from icswidget.plots.tables import as_html, as_text
from icswidget.storage.concept_result import CONCEPT_RESULT, SavedConceptResult, SavedConceptSettings
from icswidget.storage.files import PathLike
from icswidget.support.checks import choice, integer
from icswidget.support.statistics import Array
from icswidget.support.wording import plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRINTED = [
    "effect",
    "effect_low",
    "effect_high",
    "evidence",
    "ics",
    "null_high",
    "p_adjusted",
    "tcav",
    "auc",
    "verdict",
]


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
    effects: Sequence[Effect]
    no_ics: Sequence[str | None]  # for each concept that has none, the reason
    findings: Sequence[Finding | None]  # of the concepts that were discovered


@dataclass(frozen=True, eq=False, repr=False)
class ConceptResult:
    """Effects and scores for one class at one layer. docs/api.md describes each table."""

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
        """The part of the mean change from the baseline that runs along the encoded concepts' directions."""
        return float(self.examples["coverage"].mean())

    def plot(
        self,
        example: int | None = None,
        *,
        score: str | None = None,
        ax: Any = None,
        top: int | None = None,
        sort: bool | str = False,
    ) -> "Figure":
        """Each concept's effect beside its ICS: for the class, or for the example at this position. Returns the figure.

        `score` is "effect" or "ics", to draw that alone. `ax` is a matplotlib axes to draw in, or a pair for both; one
        axes gets the leading score, which is the effect if any is measured or adjusted. `top` keeps that many concepts
        with the largest leading score. `sort` is True for the largest first, or "effect", "ics" or "name".
        """
        from icswidget.plots.concepts import scores_figure

        position = None if example is None else integer("example", example, 0, len(self.examples) - 1)
        names, found, whole = self.draws.index, self._details.effects, position is None
        scores = (self.summary if whole else self.local.loc[position]).loc[names]
        spread = self.local["ics"].unstack()[names].to_numpy().T
        ics = IcsRows(scores, spread, self.null_draws.to_numpy() if whole else None)
        effects = effect_rows(found, self.settings, position)
        leading = leading_score(self) if score is None else choice("score", score, ("effect", "ics"))
        if score is not None:
            shown = [leading]
        elif ax is not None:
            shown = ["effect", "ics"] if np.size(ax) > 1 else [leading]
        else:
            shown = [name for name in ("effect", "ics") if name == leading or self.summary[name].notna().any()]
        rows = chosen_rows(list(names), {"effect": effects.value, "ics": scores["ics"]}, leading, top, sort)
        title = self._title(None if whole else self.examples.at[position, "name"], "ics" in shown)
        panels = ics if "ics" in shown else None, effects if "effect" in shown else None
        return scores_figure(list(names), rows, *panels, title, self.settings["quantity"], ax)

    def save(self, path: PathLike) -> None:
        """Write one file that `ics.load` opens. It holds a small copy of each example."""
        CONCEPT_RESULT.save(path, dump_result(self))

    def _title(self, subject: str | None = None, of_ics: bool = True) -> str:
        settings = self.settings
        versus = "" if settings["versus"] is None else f" against {settings['versus_name']}"
        title = f"Class {settings['target_name']}{versus}, {subject or plural(len(self.examples), 'example')}"
        of_ics = of_ics and self.summary["ics"].notna().any()
        return f"{title}; layer {settings['layer']}, baseline {settings['baseline']}" if of_ics else title

    def _printed(self) -> tuple[str, pd.DataFrame, Sequence[str], pd.Series]:
        """A verdict alone would read the wrong way round for a concept that is absent."""
        summary = self.summary
        absent = summary["verdict"].isin(["raises", "lowers"]) & (summary["presence"] < 0)
        table = summary.assign(verdict=summary["verdict"].mask(absent, summary["verdict"] + ", by being absent"))
        columns = _PRINTED if summary["ics"].notna().any() else _PRINTED[: _PRINTED.index("ics")]
        return f"{self._title()}. Of its {self.settings['quantity']}:", table[columns], self.notes, summary["reading"]

    def __repr__(self) -> str:
        return as_text(*self._printed())

    def _repr_html_(self) -> str:
        return as_html(*self._printed())


def leading_score(result: ConceptResult) -> Literal["effect", "ics"]:
    """What to show first. An unadjusted effect is too rough to lead, unless there is no ICS at all."""
    sound = result.summary["evidence"].isin(["measured", "adjusted"]).any()
    return "effect" if sound or result.summary["ics"].isna().all() else "ics"


def details_of(result: ConceptResult) -> ConceptDetails:
    """For the rest of the package. It is no attribute, so that it is no part of the public interface."""
    return result._details


def dump_result(result: ConceptResult) -> SavedConceptResult:
    details, concepts, examples = details_of(result), result.draws.index, result.examples.sort_index()
    dictionaries, regions, findings = dump_findings(details.findings)
    return {
        # In the order of the arrays, even if the user has sorted them in place.
        "summary": result.summary.loc[concepts],
        "local": result.local.reindex(pd.MultiIndex.from_product([examples.index, concepts])),
        "examples": examples,
        "settings": cast(SavedConceptSettings, result.settings),
        "notes": result.notes,
        "class_names": details.class_names,
        "previews": details.previews,
        "linear_head": details.linear_head,
        "strength": details.strength,
        "concept_previews": details.concept_previews,
        "negative_previews": details.negative_previews,
        "draws": result.draws.to_numpy(),
        "null_draws": result.null_draws.to_numpy(),
        "tcav_draws": result.tcav_draws.to_numpy(),
        "null_tcav": details.null_tcav,
        "auc": details.auc.real,
        "null_auc": details.auc.null,
        "similarity": result.similarity.to_numpy(),
        "tcav_p_adjusted": details.tcav_p_adjusted,
        "stability": details.stability,
        "effects": [dump_effect(effect) for effect in details.effects],
        "no_ics": details.no_ics,
        "dictionaries": dictionaries,
        "regions": regions,
        "findings": findings,
    }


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
        effects=[restore_effect(effect) for effect in saved["effects"]],
        no_ics=saved["no_ics"],
        findings=restore_findings(saved["dictionaries"], saved["regions"], saved["findings"]),
    )
    summary = saved["summary"]
    if not summary["reading"].any():  # the file is from before there were sentences
        summary = with_effects(summary, details.effects, saved["settings"], details.findings)
    ics, null, tcav = (pd.DataFrame(a, index=index) for a in (saved["draws"], saved["null_draws"], saved["tcav_draws"]))
    similarity = pd.DataFrame(saved["similarity"], index=index, columns=index)
    tables = summary, saved["local"], saved["examples"], ics, null, tcav, similarity
    return ConceptResult(*tables, saved["settings"], tuple(saved["notes"]), details)


class LayerSummary(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame by (layer, concept). `results` has each layer's own `ConceptResult`."""

    _metadata: ClassVar[list[str]] = ["results"]
    results: Mapping[str, ConceptResult]

    def plot(self, score: str = "ics", *, ax: Any = None, top: int | None = None, sort: bool | str = False) -> "Figure":
        """Violins of the real CAVs' scores beside the null's, by layer. `score` is "ics" or "tcav".

        `ax` holds a matplotlib axes for each concept that is drawn. `top` and `sort` go by a concept's largest ICS.
        """
        from icswidget.plots.concepts import layers_figure

        tcav, results = choice("score", score, ("ics", "tcav")) == "tcav", self.results.values()
        sizes = pd.concat([result.draws.mean(axis=1).abs() for result in results], axis=1).max(axis=1)
        rows = chosen_rows(list(sizes.index), {"ics": sizes}, "ics", top, sort)
        real = {layer: (one.tcav_draws if tcav else one.draws).iloc[rows] for layer, one in self.results.items()}
        null = [(details_of(one).null_tcav if tcav else one.null_draws.to_numpy())[rows] for one in results]
        marked = None if tcav else self["verdict"].isin(["raises", "lowers"])
        quantity = next(iter(results)).settings["quantity"]
        return layers_figure(real, null, marked, f"{'TCAV score' if tcav else 'ICS'}, of the {quantity}", ax)


def summarise_layers(results: Mapping[str, ConceptResult]) -> LayerSummary:
    settings = next(iter(results.values())).settings
    table = pd.concat({layer: one.summary.loc[one.draws.index] for layer, one in results.items()}, names=["layer"])
    table = corrected(table, settings["alpha"], settings["correction"])
    layers = {
        layer: with_effects(table.loc[layer], details_of(one).effects, settings, details_of(one).findings)
        for layer, one in results.items()
    }
    summary = LayerSummary(pd.concat(layers, names=["layer"]))
    summary.results = dict(results)
    return summary
