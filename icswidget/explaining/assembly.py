"""From the effects, the regions and the ICS of one class's concepts to their record."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from icswidget.cav.caveats import CavCaveat, about_correction
from icswidget.cav.ics import IcsRun
from icswidget.cav.options import Fitting, ScoreOptions
from icswidget.cav.score_tables import BASELINE_COLUMNS, untested_tables, withheld
from icswidget.data.dataset import ChangedError, Dataset
from icswidget.data.modalities.text import Text
from icswidget.data.previews import Previews
from icswidget.discovery.checking import Checked, by_importance, caveats, warn_of_few_held_out
from icswidget.discovery.masks import ConceptMasks
from icswidget.discovery.regions import RegionsByConcept
from icswidget.effects.concept import ConceptDefinition
from icswidget.effects.edits import examples_table
from icswidget.effects.effect import EffectRow, Verdict, by_example, effect_columns
from icswidget.effects.experiment import Experiment
from icswidget.effects.result import Note
from icswidget.explaining.record import ConceptRecord, ConceptSettings
from icswidget.explaining.support import support_of
from icswidget.models.labels.values import Labels
from icswidget.models.layers import NO_LAYER, NO_LAYER_CAUSE
from icswidget.models.outputs import Versus, quantity_name
from icswidget.support.progress import noted
from icswidget.support.versions import versions, with_precision


@dataclass(frozen=True, eq=False)
class ClassResults:
    """What is known of one class, whatever its concepts."""

    experiment: Experiment
    layer: str
    fitting: Fitting
    options: ScoreOptions
    baseline: str = "average_activation"
    labels: Labels | None = None
    ics: IcsRun | None = None

    def judged(self, checked: Sequence[Checked]) -> list[Checked]:
        """Correct the effects' p-values together, and give each its verdict."""
        effects = self.experiment.rules.judge([concept.row.effect for concept in checked])
        pairs = zip(checked, effects, strict=True)
        return [concept._replace(row=concept.row.replace(effect=effect)) for concept, effect in pairs]

    def record(
        self,
        concepts: Mapping[str, ConceptDefinition],
        checked: Sequence[Checked],
        masks: Collection[ConceptMasks] = (),
        pasting: bool = False,
        concept_data: Sequence[Dataset] = (),
    ) -> ConceptRecord:
        """`checked` has a row for each of the concepts, in the order of the result. `masks` gave their regions."""
        experiment = self.experiment
        checked = self.judged(checked)
        rows = [concept.row for concept in checked]
        no_ics = [self._why_no_ics(row.name, concepts[row.name]) for row in rows]
        summary, local, examples = self._tables(rows)
        support = support_of(self.ics, rows, experiment.rules)
        summary["verdict"] = withheld(summary["verdict"], support.overall)
        local["verdict"] = withheld(local["verdict"], support.local.ravel())
        by_name = {concept.row.name: concept for concept in checked}
        found = [by_name[name] for name in concepts if by_name[name].regions]
        notes = [
            *warn_of_few_held_out(masks, len(rows), experiment.rules),
            *(self.ics.warnings if self.ics else ()),
            *self._about_data(concept_data),
            *about_correction(summary, experiment.rules.alpha),
            *caveats(experiment, masks, found, pasting),
            *(self.ics.notes if self.ics else ()),
        ]
        if not all(no_ics) or not any(concept.found for concept in concepts.values()):
            notes += _about_missing_ics(rows, no_ics)
        if self.ics:
            notes += self.ics.alike
        return ConceptRecord(
            settings=self._settings(rows),
            notes=[*notes, *noted()],
            rules=experiment.rules,
            class_names=list(experiment.model.class_names),
            previews=Previews(experiment.examples, experiment.model.preprocessor),
            summary=summary,
            local=local,
            examples=examples,
            cav_scores=self.ics.scores if self.ics else None,
            rows=rows,
            regions=RegionsByConcept(concept.regions for concept in checked),
            no_ics=no_ics,
            unsupported=list(summary.index[~support.overall]),
        )

    def _why_no_ics(self, name: str, concept: ConceptDefinition) -> str | None:
        if self.layer == NO_LAYER:
            return NO_LAYER_CAUSE
        if self.ics and name in self.ics.summary.index:
            return self.ics.no_ics.get(name)
        return concept.why_no_cav

    def _tables(self, rows: Sequence[EffectRow]) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """Make the tables by concept, by example and concept, and by example. With no CAVs, their columns are NaN."""
        examples = examples_table(self.experiment)
        concepts = pd.Index([row.name for row in rows], name="concept")
        cells = pd.MultiIndex.from_product([examples.index, concepts])
        if self.ics:
            summary = self.ics.summary.reindex(concepts)
            local = self.ics.local.reindex(cells)
            examples[BASELINE_COLUMNS] = self.ics.baseline_columns
        else:
            summary, local = untested_tables(list(concepts), len(examples))
            examples[BASELINE_COLUMNS] = np.nan
        for table in (summary, local):
            table["verdict"] = np.where(table["verdict"].isna(), Verdict.NOT_TESTED.value, table["verdict"])
        effects = [row.effect for row in rows]
        summary = summary.assign(**effect_columns(effects), evidence=[effect.evidence.value for effect in effects])
        local["effect"] = by_example(effect.local for effect in effects)
        if self.labels:
            examples["label"] = self.labels.array
        return summary, local, examples

    def _about_data(self, concept_data: Sequence[Dataset]) -> list[str]:
        examples = self.experiment.examples
        model = self.experiment.model
        notes = [*examples.notes, *examples.modality.notes(examples, model.preprocessor)]
        if self.labels:
            notes += self.labels.notes
        for items in concept_data:
            notes += items.notes
            if isinstance(items.modality, Text):
                with suppress(
                    ChangedError
                ):  # items may have changed since they were fitted, at no fault of this result
                    notes += items.modality.notes(items, model.preprocessor)
        return [*notes, *model.adapter.notes]

    def _settings(self, rows: Sequence[EffectRow]) -> ConceptSettings:
        model = self.experiment.model
        target = self.experiment.target
        other = target.other if isinstance(target, Versus) else None
        return {
            "target": int(target),
            "target_name": model.class_names[target],
            "versus": other,
            "versus_name": None if other is None else model.class_names[other],
            "quantity": quantity_name(model.adapter.kind) if other is None else "two-class probability",
            "layer": self.layer,
            "baseline": self.baseline,
            "steps": self.options.steps,
            "alpha": self.options.alpha,
            "correction": self.options.correction,
            "output": model.adapter.kind,
            "output_note": model.adapter.statement,
            "model": model.kind,
            **self.fitting.settings,
            **with_precision(model.runtime, (row.effect.precision for row in rows)),
            "versions": versions("captum"),
        }


def _about_missing_ics(rows: Sequence[EffectRow], no_ics: Sequence[str | None]) -> list[Note]:
    by_cause: defaultdict[str, list[str]] = defaultdict(list)
    for row, cause in zip(rows, no_ics, strict=True):
        if cause:
            by_cause[cause].append(row.name)
    return [CavCaveat.NO_ICS.of(concepts=names, cause=cause) for cause, names in by_cause.items()]


def ranked(results: ClassResults, checked: Sequence[Checked]) -> list[Checked]:
    """Sort the found concepts among themselves, and leave the others in their places."""
    effects = {concept.row.name: concept.row.effect for concept in results.judged(checked) if concept.regions}
    by_name = {concept.row.name: concept for concept in checked}
    order = iter(by_importance(effects))
    return [by_name[next(order)] if concept.regions else concept for concept in checked]
