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
from icswidget.cav.result import ConceptResult, details_of, dump_result, restore_result
from icswidget.models.classes import class_at
from icswidget.report.printing import Printed, Printout
from icswidget.storage.audit import AUDIT, SavedAudit, SavedAuditSettings, SavedClassAudit, SavedTrial
from icswidget.storage.files import PathLike
from icswidget.support.checks import choice, integer, nearest
from icswidget.support.docstrings import with_shared_docs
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
    notes: Sequence[str]  # the warnings that the audit gave
    differences: Mapping[tuple[int, str], Difference]
    leads: Sequence[Lead]


@with_shared_docs
class AuditResult(Printed):
    """What an audit found, as tables. It is the `result` of the widget that `ics.audit` returns.

    {about_effects}

    In every table, `target`, `label` and `predicted` are indices of classes. `model` is the name that you gave the
    model, or "model" if you gave none. A column that ends in `_low` or `_high` is an end of a 95% interval.

    Attributes:
        findings: The effects that are clear and at least 0.05, and possible shortcuts of any size. Shortcuts come
            first, then the largest effects, and last any rough estimates. Its columns are these:

            - `model`, `target` and `concept` say what the finding is about, and `reading` tells it in words.
            - `effect` is the mean effect, and `evidence` says whether it was "measured", or estimated from annotations
              ("adjusted") or from items and negatives ("unadjusted").
            - `shortcut` flags a small part of the input that is enough to turn other classes into this one.
            - `accuracy_with` and `accuracy_without` are the accuracy before and after the concept is taken out. For an
              estimated effect, they are of the examples that are annotated as having it and as lacking it, and
              missing if there are none.
        overview: Every concept that was tested, by (model, target, concept). It has the columns of a `ConceptResult`'s
            `summary`, with the p-values corrected over the whole table.
        accuracy: By (model, target), the number of `examples`, how many of them the model gets `right`, and their share
            as `accuracy`.
        confusion: By (model, target, predicted), the cells of the confusion matrix that are not empty. `examples` is
            their number, and `share` is their share of the true class.
        mistakes: By (model, target, predicted, concept), whether a concept goes with a confusion. Of the `mistaken`
            examples, `mistaken_with` have the concept, and of the class's `right` ones, `right_with` have it.
            `p_adjusted` is from Fisher's exact test, corrected within the confusion.
        groups: Groups of five or more examples, with the worst accuracy first. Each holds the examples of one `target`
            in which a `concept` is `present`, or those in which it is not, for one `model`. `examples` is their number,
            `accuracy` is theirs, and `accuracy_rest` is that of the examples on the other side.
        differences: For two models, by (target, concept), the effect in the `first` and in the `second`. `difference`
            is the second less the first, and `p_adjusted` tests it. `change` names it in a few words, such as "gone",
            "weaker" or "new", and `reading` tells it in sentences. It is empty for one model.
        accuracy_differences: For two models, by target, the number of `examples` and the accuracy of the `first` and
            the `second`. `difference` is the second less the first, and `p_adjusted` is from McNemar's exact test. It
            is empty for one model.
        examples: By model and the example's position, its `name`, its true `label`, its `predicted` class, and the
            `probability` of the true one.
        class_names: The names of the classes, by index.
        not_tested: Sentences on what the audit left out, and why.
        notes: Sentences on anything else to keep in mind when reading the numbers.
        settings: A mapping of what the audit was run with, such as "models", "n" and "alpha". "complete" is false if it
            was interrupted, or if an error stopped a class.

    Example:
        >>> edits = {"colour": ics.edits.Greyscale()}
        >>> result = ics.audit({"old": model, "new": other_model}, "val/", edits, preprocess=processor).result
        >>> result.findings
        >>> result.differences["reading"]
    """

    def __init__(
        self,
        _audits: Sequence[ClassAudit],
        _crossings: Sequence[Crossing],
        _examples: pd.DataFrame,
        _names: Sequence[str],
        _limits: Sequence[str],
        _notes: Sequence[str],
        _settings: Mapping[str, Any],
    ) -> None:
        alpha, correction, compared = _settings["alpha"], _settings["correction"], len(_settings["models"]) > 1
        audits = corrected_over_all(_audits, alpha, correction)
        differences = effect_differences(audits, _settings["seed"], alpha, correction) if compared else {}
        self._details = AuditDetails(
            audits, _crossings, _names, _examples, _limits, _notes, differences, leads(audits, differences)
        )
        self.settings = _settings
        self.class_names = list(_names)
        self.examples = _examples.copy()
        self.not_tested = (*_limits, *remarks.about_tests(audits, _names, alpha, correction))
        self.notes = tuple(
            note
            for note in dict.fromkeys([*_notes, *remarks.about_labels(_examples, _names), *remarks.notes(audits)])
            if note not in _limits
        )

    @cached_property
    def overview(self) -> pd.DataFrame:
        """A DataFrame by model, class and concept, with the columns of a `ConceptResult`'s `summary`.

        Its p-values are corrected over the whole table.
        """
        summaries = {(audit.model, audit.target): audit.result.summary for audit in self._details.audits}
        return pd.concat(summaries, names=["model", "target", "concept"])

    @cached_property
    def findings(self) -> pd.DataFrame:
        """A DataFrame of the effects that are clear and at least 0.05. Possible shortcuts of any size come first."""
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
        """A DataFrame of the accuracy by model and class, with 95% intervals."""
        return mistakes.accuracy_table(self._details.examples)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """A DataFrame of the confusion matrix's cells that are not empty, by model, true class and predicted class."""
        return mistakes.confusion_table(self._details.examples)

    @cached_property
    def mistakes(self) -> pd.DataFrame:
        """A DataFrame of how common each concept is in each confusion, and among the class's right answers."""
        details = self._details
        return mistakes.apart_table(details.audits, details.crossings, details.class_names, self.settings["correction"])

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A DataFrame of the groups of a class's examples that have a concept, or lack it, worst accuracy first."""
        return mistakes.group_table(self._details.audits, self._details.crossings, self._details.class_names)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """A DataFrame of the second model's effect less the first's, by class and concept; empty for one model."""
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
        """A DataFrame of the second model's accuracy less the first's, by class. It is empty for one model."""
        first, *second = (self._details.examples.loc[model] for model in self.settings["models"])
        parts = first.groupby("label") if second else ()
        rows = {target: accuracy_difference(part, second[0].loc[part.index]) for target, part in parts}
        table = pd.DataFrame(rows.values(), pd.Index(rows, name="target"), ["examples", *_DIFFERENCE])
        return table.assign(p_adjusted=adjust(table["p_adjusted"].to_numpy(), self.settings["correction"]))

    def of_class(self, target: int | str, model: str | None = None) -> ConceptResult:
        """Get one class's own result, which has each example's effects.

        Args:
            target: The class, as an index or a name. It must be one that was audited.
            model: The model's name. It is needed only if two were audited.

        Returns:
            A `ConceptResult` for that class's examples, which `ics.ConceptWidget` can show.

        Example:
            >>> result.of_class("zebra", model="new").local["effect"]
        """
        models, index = list(self.settings["models"]), class_at(target, self._details.class_names)
        name = models[0] if model is None and len(models) == 1 else choice("model", model, models)
        found = {audit.target: audit.result for audit in self._details.audits if audit.model == name}
        if index not in found:
            audited = [self._details.class_names[other] for other in found]
            raise ValueError(f"The class {target!r} was not audited. {nearest(str(target), audited)}")
        return found[index]

    def plot(self, *, top: int = 12) -> "Figure":
        """Draw the first findings with their 95% intervals, beside each class's accuracy.

        Args:
            top: The largest number of findings to draw.

        Returns:
            The matplotlib figure.

        Example:
            >>> figure = result.plot(top=5)
        """
        from icswidget.report.plots.audit import audit_figure

        return audit_figure(
            self.findings.head(integer("top", top, 1)), self.accuracy, self._details.class_names, self._title
        )

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the result to one file, which `ics.load` opens. It holds a small copy of each example.

        Args:
            {path}

        Example:
            >>> result.save("audit.ics")
        """
        details = self._details
        content: SavedAudit = {
            "classes": [_dump_class(audit) for audit in details.audits],
            "crossings": details.crossings,
            "examples": details.examples,
            "class_names": details.class_names,
            "limits": details.limits,
            "notes": details.notes,
            "settings": cast(SavedAuditSettings, self.settings),
        }
        AUDIT.save(path, content)

    @property
    def _title(self) -> str:
        first = self._details.examples.loc[next(iter(self.settings["models"]))]
        classes = first["label"].nunique()
        return f"An audit of {classes:,} class{'es' * (classes != 1)}, on {plural(len(first), 'example')}"

    def _printed(self) -> Printout:
        shown, cells = short_list(self._details.leads)[:SHORT_LIST], [id(lead.cell) for lead in self._details.leads]
        table = self.findings.loc[[cells.index(id(lead.cell)) for lead in shown]].drop(
            columns=["reading", "accuracy_with", "accuracy_without"]
        )
        title = " ".join([f"{self._title}.", *headlines(self._details, self.settings)])
        return title, table, [*self.not_tested, *self.notes], [lead.reading for lead in shown]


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
    return AuditResult(
        audits, crossings, saved["examples"], saved["class_names"], saved["limits"], saved["notes"], saved["settings"]
    )
