"""The result of `audit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from icswidget.auditing import mistakes, remarks
from icswidget.auditing.differences import Difference, accuracy_difference, effect_differences
from icswidget.auditing.findings import Lead, leads, short_list
from icswidget.auditing.headlines import headlines
from icswidget.auditing.records import ClassAudit, Crossing, Trial, corrected_over_all
from icswidget.concepts.result import ConceptResult, details_of, dump_result, restore_result
from icswidget.models.classes import find_class
from icswidget.plots.tables import as_html, as_text
from icswidget.storage.audit import AUDIT, SavedAudit, SavedAuditSettings, SavedClassAudit, SavedTrial
from icswidget.storage.files import PathLike
from icswidget.support.checks import choice, integer, nearest
from icswidget.support.statistics import adjust
from icswidget.support.wording import plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHORT_LIST = 6  # findings
EDITED_KEPT = 8  # examples of each class, as each edit leaves them, in a saved result


@dataclass(frozen=True)
class AuditDetails:
    """What a result holds for the widget beyond its public tables."""

    audits: Sequence[ClassAudit]
    crossings: Sequence[Crossing]
    class_names: Sequence[str]
    examples: pd.DataFrame
    limits: Sequence[str]
    differences: Mapping[tuple[int, str], Difference]
    leads: Sequence[Lead]


class AuditResult:
    """What an audit found, as tidy tables in which `target` is a class's index. docs/audit.md describes each column.

    `findings` has the most important first, and `overview` is by model, class and concept. `accuracy`, `confusion`,
    `mistakes` and `groups` say where the model is wrong. With two models, `differences` and `accuracy_differences`
    compare them. `not_tested` and `notes` are sentences.
    """

    def __init__(
        self,
        _audits: Sequence[ClassAudit],
        _crossings: Sequence[Crossing],
        _examples: pd.DataFrame,
        _names: Sequence[str],
        _limits: Sequence[str],
        _settings: Mapping[str, Any],
    ) -> None:
        alpha, correction, compared = _settings["alpha"], _settings["correction"], len(_settings["models"]) > 1
        audits = corrected_over_all(_audits, alpha, correction)
        differences = effect_differences(audits, _settings["seed"], alpha, correction) if compared else {}
        self._details = AuditDetails(
            audits, _crossings, _names, _examples, _limits, differences, leads(audits, differences)
        )
        self.settings = _settings
        self.class_names = list(_names)
        self.examples = _examples.copy()
        self.not_tested = (*_limits, *remarks.about_tests(audits, _names, alpha, correction))
        self.notes = tuple(remarks.notes(audits, self.accuracy))

    @cached_property
    def overview(self) -> pd.DataFrame:
        """By model, class and concept: the columns of a concept result's `summary`, corrected over the whole table."""
        summaries = {(audit.model, audit.target): audit.result.summary for audit in self._details.audits}
        return pd.concat(summaries, names=["model", "target", "concept"])

    @cached_property
    def findings(self) -> pd.DataFrame:
        """The effects that are clear and at least 0.05. Possible shortcuts are first, and then the largest."""
        columns = ["model", "target", "concept", "effect", "effect_low", "effect_high", "evidence", "reading"]
        rows = [
            (
                cell.audit.model,
                cell.audit.target,
                cell.name,
                cell.effect.value,
                cell.effect.low,
                cell.effect.high,
                cell.effect.evidence,
                reading,
                shortcut,
                *accuracy[:2],
            )
            for cell, shortcut, _, reading, accuracy in self._details.leads
        ]
        table = pd.DataFrame(rows, columns=[*columns, "shortcut", "accuracy_with", "accuracy_without"])
        return table.astype({"target": int, "shortcut": bool, **dict.fromkeys(columns[3:6], float)})

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """By model and class, with 95% intervals."""
        return mistakes.accuracy_table(self._details.examples)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """By model, true class and predicted class: the cells of the confusion matrix that are not empty."""
        return mistakes.confusion_table(self._details.examples)

    @cached_property
    def mistakes(self) -> pd.DataFrame:
        """For each confusion and concept: how many of the mistaken examples have it, and of the class's right ones."""
        details = self._details
        return mistakes.apart_table(details.audits, details.crossings, details.class_names, self.settings["correction"])

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The examples of a class that have a concept, or lack it, with the worst accuracy first."""
        return mistakes.group_table(self._details.audits, self._details.crossings, self._details.class_names)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """By class and concept: the second model's effect less the first's. It is empty for one model."""
        rows = [
            (
                *key,
                one.first.effect.value,
                one.second.effect.value,
                one.value,
                one.low,
                one.high,
                one.p,
                one.change,
                one.reading,
            )
            for key, one in self._details.differences.items()
        ]
        columns = ["target", "concept", *_DIFFERENCE, "change", "reading"]
        return pd.DataFrame(rows, columns=columns).set_index(columns[:2])

    @cached_property
    def accuracy_differences(self) -> pd.DataFrame:
        """By class: the second model's accuracy less the first's. It is empty for one model."""
        first, *second = (self._details.examples.loc[model] for model in self.settings["models"])
        parts = first.groupby("label") if second else ()
        rows = {target: accuracy_difference(part, second[0].loc[part.index]) for target, part in parts}
        table = pd.DataFrame(rows.values(), pd.Index(rows, name="target"), ["examples", *_DIFFERENCE])
        return table.assign(p_adjusted=adjust(table["p_adjusted"].to_numpy(), self.settings["correction"]))

    def of_class(self, target: int | str, model: str | None = None) -> ConceptResult:
        """One class's own result, with each example's effects. `model` is needed only if there are two."""
        models, index = list(self.settings["models"]), find_class(target, self._details.class_names)
        name = models[0] if model is None and len(models) == 1 else choice("model", model, models)
        found = {audit.target: audit.result for audit in self._details.audits if audit.model == name}
        if index not in found:
            audited = [self._details.class_names[other] for other in found]
            raise ValueError(f"The class {target!r} was not audited. {nearest(str(target), audited)}")
        return found[index]

    def plot(self, *, top: int = 12) -> "Figure":
        """The `top` findings with their 95% intervals, beside each class's accuracy. Returns the figure."""
        from icswidget.plots.audit import audit_figure

        return audit_figure(
            self.findings.head(integer("top", top, 1)), self.accuracy, self._details.class_names, self._title
        )

    def save(self, path: PathLike) -> None:
        """Write one file that `ics.load` opens. It holds a small copy of each example."""
        details = self._details
        content: SavedAudit = {
            "classes": [_dump_class(audit) for audit in details.audits],
            "crossings": details.crossings,
            "examples": details.examples,
            "class_names": details.class_names,
            "limits": details.limits,
            "settings": cast(SavedAuditSettings, self.settings),
        }
        AUDIT.save(path, content)

    @property
    def _title(self) -> str:
        first = self._details.examples.loc[next(iter(self.settings["models"]))]
        classes = first["label"].nunique()
        return f"An audit of {classes:,} class{'es' * (classes != 1)}, on {plural(len(first), 'example')}"

    def _printed(self) -> tuple[str, pd.DataFrame, Sequence[str], Sequence[str]]:
        shown, cells = short_list(self._details.leads)[:SHORT_LIST], [id(lead.cell) for lead in self._details.leads]
        table = self.findings.loc[[cells.index(id(lead.cell)) for lead in shown]].drop(
            columns=["reading", "accuracy_with", "accuracy_without"]
        )
        title = " ".join([f"{self._title}.", *headlines(self._details, self.settings["alpha"])])
        return title, table, [*self.not_tested, *self.notes], [lead.reading for lead in shown]

    def __repr__(self) -> str:
        return as_text(*self._printed())

    def _repr_html_(self) -> str:
        return as_html(*self._printed())


_DIFFERENCE = ["first", "second", "difference", "difference_low", "difference_high", "p_adjusted"]


def audit_details(result: AuditResult) -> AuditDetails:
    """For the rest of the package. It is no attribute, so that it is no part of the public interface."""
    return result._details


def title_of(result: AuditResult) -> str:
    return result._title


def _dump_class(audit: ClassAudit) -> SavedClassAudit:
    details = details_of(audit.result)
    effects = [replace(effect, previews=list(islice(effect.previews, EDITED_KEPT))) for effect in details.effects]
    result = dump_result(replace(audit.result, _details=replace(details, effects=effects)))
    trials: list[SavedTrial] = [
        {
            "column": trial.column,
            "p": trial.p,
            "full": trial.full,
            "has": trial.has,
            "right_without": trial.right_without,
            "turned": trial.turned,
            "pasted": trial.pasted,
            "shortcut": trial.shortcut,
            "word": trial.word,
            "absence": trial.absence,
        }
        for trial in audit.trials
    ]
    return {"model": audit.model, "positions": audit.positions, "result": result, "trials": trials}


def restore_audit(saved: SavedAudit) -> AuditResult:
    audits = [
        ClassAudit(
            one["model"],
            one["result"]["settings"]["target"],
            one["positions"],
            restore_result(one["result"]),
            [Trial(**trial) for trial in one["trials"]],
        )
        for one in saved["classes"]
    ]
    crossings = [Crossing(*one) for one in saved["crossings"]]
    return AuditResult(audits, crossings, saved["examples"], saved["class_names"], saved["limits"], saved["settings"])
