"""The result of `audit`."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icswidget.api.concept_result import ConceptResult
from icswidget.api.shortcuts import Shortcuts
from icswidget.auditing.differences import accuracy_difference
from icswidget.auditing.groups import by_group_table
from icswidget.auditing.mistakes import accuracy_table, confusion_table, group_table, mistakes_table
from icswidget.auditing.records import AuditRecord
from icswidget.cues.cue import Kind
from icswidget.effects.effect import Evidence, effect_columns
from icswidget.models.classes import class_at
from icswidget.repairing.shortcuts import Shortcut
from icswidget.report.audit import AUDIT_CAVEATS, audit_title, headlines, not_tested, provenance
from icswidget.report.checklist import check_title, checklist
from icswidget.report.cues import class_name, default_reading
from icswidget.report.findings import (
    SHORT_LIST,
    FindingWords,
    cell_label,
    class_with_readings,
    difference_reading,
    finding_words,
    short_list,
)
from icswidget.report.groups import group_sentences
from icswidget.report.next_steps import lines_to_copy, remedy
from icswidget.report.notes import note_sentences
from icswidget.report.printing import Code, Printed, Printout
from icswidget.report.verdicts import release_verdicts
from icswidget.storage.audit import AUDIT, audit_for_saving
from icswidget.storage.files import PathLike
from icswidget.support.checks import choice, integer, nearest
from icswidget.support.docstrings import with_shared_docs
from icswidget.support.statistics import adjust

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DIFFERENCE = ["first", "second", "difference", "difference_low", "difference_high", "p_adjusted"]
_FINDINGS = ["model", "target", "concept", "effect", "effect_low", "effect_high", "evidence", "reading", "shortcut"]
_FINDINGS += ["accuracy_with", "accuracy_without", "kind", "flipped"]


@with_shared_docs
class AuditResult(Printed):
    """What an audit found, as tables. It is the `result` of the widget that `ics.audit` returns.

    {about_effects}

    In every table, `target`, `label` and `predicted` are indices of classes. `model` is the name that you gave the
    model, or "model" if you gave none. A column that ends in `_low` or `_high` is an end of a 95% interval.

    A multi-label model is audited label by label. Each label's absence is then a class too, such as "not cat". These
    follow the labels in `class_names`, and have rows in `accuracy`, `confusion`, `by_group` and `examples`.

    A cue's `effect` is the fall in the class's own examples after the swap. If the cue cannot be taken away, it is the
    rise in the other classes' examples with it. In `mistakes` and `groups`, to have a column is to have the values that
    go with a class.

    Attributes:
        findings: Possible shortcuts come first. The other phrases, formats and columns follow, by the answers that they
            flip. Then come the effects that are clear and at least 0.05, any that are only bounded, and last a
            default class. Its columns are these:

            - `model`, `target` and `concept` say what the finding is about, and `reading` tells it in words.
            - `effect` is the mean effect, and `evidence` says whether it was "measured", or estimated from annotations
              ("adjusted") or bounded from items and negatives ("unadjusted").
            - `kind` is "surroundings", "mark", "style", "phrase", "format" or "column" for a cue, which is something
              that goes with the class in these examples. It is "default" for a class that is given to inputs that show
              nothing, whose `effect` is its mean probability for them. Otherwise it is "concept", "edit" or
              "annotation".
            - `shortcut` flags what is enough to turn one class into another, and does not seem to be the subject.
            - `flipped` is the share of the right answers that go wrong when a cue is swapped between the class and
              others, less the share under its control.
            - `accuracy_with` and `accuracy_without` are the accuracy before and after the concept is taken out, or the
              cue is swapped. For an estimated effect, they are of the examples that are annotated as having it and as
              lacking it, and missing if there are none.
        shortcuts: The flagged cues, as `Shortcuts`. A name that several classes share is followed by the class.
        overview: Every concept that was tested, by (model, target, concept). It has the columns of a `ConceptResult`'s
            `summary`, with the p-values corrected over the whole table.
        accuracy: By (model, target), the number of `examples`, how many of them the model gets `right`, and their share
            as `accuracy`.
        by_group: By (model, column, value, target), the `examples`, those that are `right`, and the `accuracy`, in each
            of the `groups` that you gave. Examples with no value in a column are its group "(missing)".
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

    def __init__(self, _record: AuditRecord) -> None:
        self._record = _record
        self._findings = finding_words(_record)
        self._classes = [ConceptResult(class_with_readings(of_class)) for of_class in _record.classes]
        self.settings: Mapping[str, Any] = _record.settings
        self.class_names = list(_record.class_names)
        self.examples = _record.examples.copy()
        self.not_tested = not_tested(_record)
        notes = note_sentences(_record.notes, AUDIT_CAVEATS)
        self.notes = tuple(note for note in notes if note not in self.not_tested)

    @cached_property
    def overview(self) -> pd.DataFrame:
        """A DataFrame by model, class and concept, with the columns of a `ConceptResult`'s `summary`.

        Its p-values are corrected over the whole table.
        """
        keys = [(of_class.model, of_class.target) for of_class in self._record.classes]
        table = pd.concat([result.summary for result in self._classes], keys=keys, names=["model", "target", "concept"])
        return table.assign(**effect_columns([cell.effect for cell in self._record.cells]))

    @cached_property
    def findings(self) -> pd.DataFrame:
        """A DataFrame of the flagged shortcuts, then whatever else the answers clearly rest on."""
        rows = [_finding_row(words) for words in self._findings]
        rows += [_default_row(self._record, model) for model, test in self._record.defaults.items() if test.is_default]
        table = pd.DataFrame(rows, columns=_FINDINGS)
        numbers = dict.fromkeys(["effect", "effect_low", "effect_high", "flipped"], float)
        return table.astype({"target": int, "shortcut": bool, **numbers})

    @cached_property
    def shortcuts(self) -> Shortcuts:
        """The flagged cues by name, with the most important first, for `ics.repair` and `ics.check`."""
        swaps = filter(None, (words.cell.test.swap for words in self._findings if words.finding.shortcut))
        cues = {(swap.cue.name, swap.cue.target): swap.cue for swap in swaps}  # two models share theirs
        classes = Counter(name for name, _ in cues)
        shortcuts = Shortcuts()
        for (name, target), cue in cues.items():
            key = name if classes[name] == 1 else f"{name} in {self.class_names[target]}"
            shortcuts[key] = Shortcut.of(cue, self.class_names, self._record.outputs)
        return shortcuts

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """A DataFrame of the accuracy by model and class, with 95% intervals."""
        return accuracy_table(self._record.examples)

    @cached_property
    def by_group(self) -> pd.DataFrame:
        """A DataFrame of the accuracy by model, group and class, with 95% intervals. It is empty with no `groups`."""
        return by_group_table(self._record.group_counts)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """A DataFrame of the confusion matrix's cells that are not empty, by model, true class and predicted class."""
        return confusion_table(self._record.examples)

    @cached_property
    def mistakes(self) -> pd.DataFrame:
        """A DataFrame of how common each concept is in each confusion, and among the class's right answers."""
        return mistakes_table(self._record)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A DataFrame of the groups of a class's examples that have a concept, or lack it, worst accuracy first."""
        return group_table(self._record)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """A DataFrame of the second model's effect less the first's, by class and concept; empty for one model."""
        rows = []
        for difference in self._record.differences:
            first, second = self._record.pair(difference)
            effects = first.effect.value, second.effect.value
            test = difference.value, difference.low, difference.high, difference.p_adjusted
            words = difference.change.value, difference_reading(self._record, difference)
            rows.append((first.of_class.target, first.name, *effects, *test, *words))
        table = pd.DataFrame(rows, columns=["target", "concept", *_DIFFERENCE, "change", "reading"])
        return table.set_index(["target", "concept"])

    @cached_property
    def accuracy_differences(self) -> pd.DataFrame:
        """A DataFrame of the second model's accuracy less the first's, by class. It is empty for one model."""
        rows = {}
        if len(self._record.models) > 1:
            first, second = (self._record.examples.loc[model] for model in self._record.models)
            pairs = zip(first.groupby("label"), second.groupby("label"), strict=True)
            rows = {target: accuracy_difference(old, new) for (target, old), (_, new) in pairs}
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
        record = self._record
        index = class_at(target, record.class_names)
        name = record.models[0] if model is None and len(record.models) == 1 else choice("model", model, record.models)
        of_class = record.of_class(name, index)
        if of_class is None:
            audited = [record.class_names[other.target] for other in record.classes if other.model == name]
            raise ValueError(f"The class {target!r} was not audited. {nearest(str(target), audited)}")
        return self._classes[record.classes.index(of_class)]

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

        findings = self.findings.query("kind != 'default'").head(integer("top", top, 1))
        findings = findings.assign(concept=[cell_label(words.cell) for words in self._findings[: len(findings)]])
        return audit_figure(findings, self.accuracy, self._record.class_names, audit_title(self._record))

    @with_shared_docs
    def save(self, path: PathLike) -> None:
        """Write the result to one file, which `ics.load` opens. It holds a small copy of each example.

        It also has four examples of each cue before and after its swap, up to 12 cut-outs of each mark, each phrase,
        the values of a column that go with a class, the `shortcuts`, and the counts of your groups.

        Args:
            {path}

        Example:
            >>> result.save("audit.ics")
        """
        AUDIT.save(path, audit_for_saving(self._record))

    def _printed(self) -> Printout:
        shown = short_list(self._findings)[:SHORT_LIST]
        ranks = [self._record.findings.index(words.finding) for words in shown]
        table = self.findings.loc[ranks].drop(columns=["reading", "accuracy_with", "accuracy_without"])
        table = table.assign(target=[class_name(self._record, target) for target in table["target"]])
        verdicts = [f"{verdict.headline}." for verdict in release_verdicts(self._record)]
        title = " ".join([f"{audit_title(self._record)}.", *verdicts, *headlines(self._record)])
        checks = [
            " ".join([f"{check_title(self._record, check)}: {check.state}.", *check.findings])
            for check in checklist(self._record)
        ]
        readings = [
            f"{words.reading} {remedy(self._record, words.cell)}" if words.finding.shortcut else words.reading
            for words in shown
        ]
        readings += [*checks, *group_sentences(self._record)]
        readings += [Code(lines_to_copy(self._record, words.cell)) for words in shown[:1] if words.finding.shortcut]
        return title, table, [*self.not_tested, *self.notes, provenance(self._record)], readings


def _finding_row(words: FindingWords) -> tuple[Any, ...]:
    finding, cell = words.finding, words.cell
    effect = cell.effect
    where = cell.of_class.model, cell.of_class.target, cell.name
    size = effect.value, effect.low, effect.high, effect.evidence.value
    accuracy = finding.accuracy.having, finding.accuracy.lacking
    flipped = cell.test.swap.flipped if cell.test.swap else np.nan
    return *where, *size, words.reading, finding.shortcut, *accuracy, cell.kind.value, flipped


def _default_row(audit: AuditRecord, model: str) -> tuple[Any, ...]:
    test = audit.defaults[model]
    where = model, test.leader, "the default class"
    size = *test.probability, Evidence.MEASURED.value
    return *where, *size, default_reading(audit, model), False, np.nan, np.nan, Kind.DEFAULT.value, np.nan


def audit_record(result: AuditResult) -> AuditRecord:
    """For the widgets. It is no attribute, so that it is no part of the public interface."""
    return result._record


def findings_in_words(result: AuditResult) -> list[FindingWords]:
    """For the widgets, like `audit_record`."""
    return result._findings
