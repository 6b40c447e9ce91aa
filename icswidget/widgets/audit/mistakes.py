"""An audit's confusion matrices, and the examples in each of their cells."""

from itertools import chain

import pandas as pd

from icswidget.api.audit_result import AuditResult, audit_record
from icswidget.report import audit_tables, captions
from icswidget.report.cues import class_name
from icswidget.widgets.audit import protocol
from icswidget.widgets.audit.pictures import columns_of, plain_picture, sample_of

ON_A_PAGE = 8  # mistakes
_MATRIX = 15  # the most true classes in a confusion matrix
_FURTHER_COLUMNS = 3  # that even a full matrix has, for answers that are none of its true classes


def confusion(counts: pd.Series) -> protocol.Confusion:
    """Make the matrix of the classes that are confused most. `counts` is by true and predicted class."""
    is_wrong = counts.index.get_level_values(0) != counts.index.get_level_values(1)
    mistakes = list(counts[is_wrong].sort_values(ascending=False, kind="stable").index)
    totals = counts.groupby(level=0).sum()
    most_confused_first = dict.fromkeys(chain(*mistakes, totals.index))
    rows = sorted([target for target in most_confused_first if target in totals.index][:_MATRIX])
    further = dict.fromkeys(predicted for target, predicted in mistakes if target in rows and predicted not in rows)
    columns = rows + list(further)[: max(_FURTHER_COLUMNS, _MATRIX - len(rows))]
    matrix = counts.unstack(fill_value=0).reindex(index=rows, columns=columns, fill_value=0)
    return {
        "rows": rows,
        "columns": columns,
        "counts": matrix.assign(rest=totals[rows] - matrix.sum(axis=1)).to_numpy().tolist(),
        "totals": totals[rows].tolist(),
        "caption": captions.confusion_caption(len(rows), len(totals)),
        "largest": mistakes[0] if mistakes else None,
    }


def mistake(result: AuditResult, model: int, target: int, predicted: int, page: int) -> protocol.MistakeDetail:
    """Describe a cell of the confusion matrix. Its examples start with those that the model is most wrong about."""
    audit = audit_record(result)
    name = audit.models[model]
    count = result.confusion.at[(name, target, predicted), "examples"]
    total = result.accuracy.at[(name, target), "examples"]
    detail: protocol.MistakeDetail = {
        "sheet": None,
        "title": captions.mistake_title(count, total, class_name(audit, target), class_name(audit, predicted)),
        "sentences": [captions.NOT_AUDITED],
        "concepts": [None],
        "count": 0,
        "columns": [],
        "pictures": [],
    }
    of_class = audit.of_class(name, target)
    if of_class is None:
        return detail
    differences = audit_tables.set_apart(audit, result.mistakes, of_class, predicted)
    blamed = [cell for _, cell in differences if cell]
    flagged = [cell for cell in audit.cells if cell in audit.flagged and cell.of_class.model == name]
    examples = of_class.concepts.examples
    worst = examples["probability"][examples["predicted"] == predicted].sort_values(kind="stable").index.tolist()
    return {
        **detail,
        "sheet": audit.classes.index(of_class),
        "sentences": [sentence for sentence, _ in differences],
        "concepts": [sample_of(cell) for _, cell in differences],
        "count": len(worst),
        "columns": list(dict.fromkeys(chain.from_iterable(map(columns_of, [*blamed, *flagged])))),
        "pictures": [plain_picture(of_class, index) for index in worst[page * ON_A_PAGE : (page + 1) * ON_A_PAGE]],
    }
