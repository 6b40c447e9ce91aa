"""The results of explaining with concepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

import numpy as np
import pandas as pd

from icswidget.api.intervention_result import effect_rows
from icswidget.cav.agreement import with_effects
from icswidget.cav.directions import Draws
from icswidget.cav.scores import corrected
from icswidget.data.previews import Preview
from icswidget.discovery.finding import Finding
from icswidget.discovery.saving import dump_findings, restore_findings
from icswidget.effects.effect import Effect, dump_effect, restore_effect
from icswidget.report.plots.rows import IcsRows, chosen_rows
from icswidget.report.printing import Printed, Printout
from icswidget.storage.concept_result import CONCEPT_RESULT, SavedConceptResult, SavedConceptSettings
from icswidget.storage.files import PathLike
from icswidget.storage.parts import Distinction
from icswidget.support.checks import choice, integer
from icswidget.support.docstrings import with_shared_docs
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
    distinctions: Sequence[list[Distinction] | None]  # what sets each concept's rows or texts apart
    strength: Array  # (examples, concepts): the distance from the probes' plane, on the concept's side
    auc: Draws[Array]  # (concepts, CAVs)
    null_tcav: Array  # (concepts, null CAVs)
    tcav_p_adjusted: Array  # (concepts,)
    stability: Array  # (concepts,)
    linear_head: bool
    effects: Sequence[Effect]
    no_ics: Sequence[str | None]  # for each concept that has none, the reason
    findings: Sequence[Finding | None]  # of the concepts that were discovered


@with_shared_docs
@dataclass(frozen=True, eq=False, repr=False)
class ConceptResult(Printed):
    """How much each concept matters for one class, at one layer. `explain` returns it, and a widget has it as `result`.

    {about_effects}
    {about_ics}

    A number that does not apply is NaN, such as the ICS of a concept that is only an edit.

    Attributes:
        summary: A DataFrame with a row for each concept, over all the examples. Its columns are these:

            - `effect` is the mean effect, and `effect_low` and `effect_high` are the ends of its 95% interval.
            - `evidence` says where the effect comes from. It is "measured" by running the model again, "adjusted" if it
              is estimated from annotations, or "unadjusted" if from items and negatives alone, which can be far off. It
              is "none" if an old saved file lacks what the effect needs.
            - `reading` tells the row in a sentence, and says why a number is missing.
            - `ics` is the mean ICS, and `ics_low` and `ics_high` hold the middle 95% of the CAVs' scores.
            - `null_low` and `null_high` hold the middle 95% of the null's scores.
            - `p_value` tests the size of the ICS against the null, and `p_adjusted` is corrected across the concepts.
            - `presence` is how much more of the concept the examples have than the baseline, and `sensitivity` is how
              fast the output changes along its direction. One example's ICS for one CAV is their product.
            - `tcav` is the TCAV score, the share of examples that a little more of the concept would raise. `tcav_p`
              tests the mean gradient along the concept against the null.
            - `auc` says how well the CAVs tell held-out items from negatives, where 0.5 is chance and 1 is perfect.
              `encoded_p` tests it against the null, and `encoded_p_adjusted` is corrected across the concepts.
            - `verdict` is that of the ICS. It is "raises" or "lowers" if the ICS is beyond chance, and "within_null" if
              it is not. It is "not_encoded" if the layer cannot tell the items from the negatives, and "not_tested" if
              the concept has no CAVs.
        local: A DataFrame by (example, concept). It has each example's own `effect`, `ics`, `ics_low`, `ics_high`,
            `null_low`, `null_high`, `p_value`, `p_adjusted`, `presence`, `sensitivity` and `verdict`. `cs` is the
            conceptual sensitivity: the output's gradient along the concept, at the example itself. A found concept has
            an effect only in the examples that were held out.
        examples: A DataFrame by each example's position. Its columns are these:

            - `name` is the example's name, and `predicted` is the index of its likeliest class.
            - `probability` is the target's probability, and `baseline_probability` is the same at the baseline.
            - `integration_error` is how far the integrated gradient misses the difference between those two.
            - `coverage` is the part of that difference that runs along the encoded concepts' directions. It is missing
              with a baseline that occludes or forgets a concept, where `baseline_probability` is a mean over the
              concepts.
            - `label` is the index of the true class, or -1 for none. It is there only if labels are known.
        draws: A DataFrame of the class's ICS, with a row for each concept and a column for each CAV.
        null_draws: The same for the null's CAVs.
        tcav_draws: The same as `draws` for the TCAV score.
        similarity: A DataFrame of the cosine between each two concepts' mean CAVs. Near 1, they cannot be told apart.
        coverage: The mean of the examples' coverage.
        settings: A mapping of what the result was computed with, such as "target", "layer" and "baseline". "quantity"
            names what was scored, "output_note" says how the output was read, and "runtime" names what ran the model.
        notes: Sentences on anything to keep in mind when reading the numbers.

    Example:
        >>> concepts = {"stripes": "concepts/striped", "colour": ics.edits.Greyscale()}
        >>> explainer = ics.ConceptExplainer(model, concepts, negatives="random/", preprocess=processor)
        >>> result = explainer.explain("photos/zebra", target="zebra")
        >>> result.summary.loc["colour", "reading"]
        >>> result.local.loc[0]  # the first example's row for each concept
    """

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
        """The part of the mean change from the baseline that runs along the encoded concepts' directions.

        It is in the units of that change, and is not a share. A concept is encoded if the layer can tell its items from
        its negatives.
        """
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
        """Draw each concept's effect beside its Integrated Conceptual Sensitivity (ICS).

        Some arguments go by the leading score. That is the effect if any is measured or adjusted, or if no concept has
        an ICS, and otherwise it is the ICS.

        Args:
            example: The position of one example to draw. By default the scores are those of all the examples together.
            score: "effect" or "ics", to draw that alone and make it the leading score. By default both are drawn, where
                there are any.
            ax: A matplotlib axes to draw the leading score in, or a pair of them for both. By default a figure is made.
            top: How many concepts to keep, the largest first. By default all are drawn.
            sort: True puts the largest leading score first, and "effect", "ics" or "name" says what to sort by. By
                default the concepts keep their order.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = result.plot(score="effect", sort=True)
            >>> figure.savefig("effects.png")
        """
        from icswidget.report.plots.concepts import scores_figure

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

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the result to one file, which `ics.load` opens. It holds a small copy of each example.

        Args:
            {path}

        Example:
            >>> result.save("zebra.ics")
        """
        CONCEPT_RESULT.save(path, dump_result(self))

    def _title(self, subject: str | None = None, of_ics: bool = True) -> str:
        settings = self.settings
        versus = "" if settings["versus"] is None else f" against {settings['versus_name']}"
        title = f"Class {settings['target_name']}{versus}, {subject or plural(len(self.examples), 'example')}"
        of_ics = of_ics and self.summary["ics"].notna().any()
        return f"{title}; layer {settings['layer']}, baseline {settings['baseline']}" if of_ics else title

    def _printed(self) -> Printout:
        """A verdict alone would read the wrong way round for a concept that is absent."""
        summary = self.summary
        absent = summary["verdict"].isin(["raises", "lowers"]) & (summary["presence"] < 0)
        table = summary.assign(verdict=summary["verdict"].mask(absent, summary["verdict"] + ", by being absent"))
        columns = _PRINTED if summary["ics"].notna().any() else _PRINTED[: _PRINTED.index("ics")]
        return f"{self._title()}. Of its {self.settings['quantity']}:", table[columns], self.notes, summary["reading"]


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
        "distinctions": list(details.distinctions),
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
        distinctions=saved["distinctions"],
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
    """The table that `explain_layers` returns: a DataFrame with a row for each (layer, concept).

    It has the columns of a `ConceptResult`'s `summary`. Its p-values are corrected over all the rows together, and its
    verdicts follow from those.

    Attributes:
        results: A mapping from each layer's name to its own `ConceptResult`, which is corrected within that layer
            alone.

    Example:
        >>> explainer = ics.ConceptExplainer(
        ...     model, "concepts/", negatives="random/", layers=["block1", "block2"], preprocess=processor
        ... )
        >>> table = explainer.explain_layers("photos/zebra", target="zebra")
        >>> table["ics"].unstack()
        >>> table.results["block1"].local
    """

    _metadata: ClassVar[list[str]] = ["results"]
    results: Mapping[str, ConceptResult]

    def plot(self, score: str = "ics", *, ax: Any = None, top: int | None = None, sort: bool | str = False) -> "Figure":
        """Draw each concept's scores by layer, as violins beside those of the null.

        A violin is the spread over the concept activation vectors (CAVs). The null is what CAVs score when they are
        fitted to shuffled labels.

        Args:
            score: "ics" for the Integrated Conceptual Sensitivity, or "tcav" for the share of examples that a little
                more of the concept would raise.
            ax: A matplotlib axes for each concept that is drawn. By default a figure is made.
            top: How many concepts to keep, by their largest ICS at any layer. By default all are drawn.
            sort: True or "ics" puts the concept with the largest ICS first, and "name" sorts by name. By default the
                concepts keep their order.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = table.plot(top=1)
        """
        from icswidget.report.plots.concepts import layers_figure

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
