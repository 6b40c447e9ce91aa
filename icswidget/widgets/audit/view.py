"""An audit's result in the shapes that the front end draws."""

import uuid

from icswidget.api.audit_result import AuditResult, audit_record, findings_in_words
from icswidget.auditing.records import AuditRecord
from icswidget.report import audit_tables, captions
from icswidget.report.audit import audit_title, headlines, model_comparison, provenance
from icswidget.report.concepts import wording_of
from icswidget.report.cues import class_name
from icswidget.report.findings import SHORT_LIST, FindingWords, short_list
from icswidget.report.gist import gist
from icswidget.report.groups import group_headlines, group_sentences, group_tables
from icswidget.report.next_steps import lines_to_copy, remedy
from icswidget.report.verdicts import release_verdicts
from icswidget.report.word_table import WordTable
from icswidget.widgets.audit import decision, mistakes, overview, protocol
from icswidget.widgets.audit.pictures import columns_of, concept_picture, pictured, sample_of
from icswidget.widgets.wire import plain

_CARDS = 24


def _card(audit: AuditRecord, words: FindingWords) -> protocol.FindingCard:
    cell = words.cell
    steps: protocol.NextSteps | None = None
    if words.finding.shortcut:
        steps = {"remedy": remedy(audit, cell), "lines": lines_to_copy(audit, cell)}
    sentence, more = words.sentence, words.more
    if not (cell.test.swap or words.finding.shortcut):
        sentence, more = gist(cell.row, wording_of(cell.of_class.concepts)), words.reading
    return {
        "sheet": words.finding.of_class,
        "concept": cell.name,
        "title": words.title,
        "size": words.size,
        "sentence": sentence,
        "more": more,
        "shortcut": words.finding.shortcut,
        "columns": columns_of(cell),
        "pictures": [concept_picture(cell, index) for index in pictured(cell)],
        "swapped": decision.swapped_examples(audit, cell),
        "nextSteps": steps,
    }


def _text_table(table: WordTable) -> protocol.TextTable:
    samples = [sample_of(cell) for cell in table.about]
    return {"caption": table.caption, "head": table.head, "rows": table.rows, "concepts": samples}


def state(result: AuditResult, *, live: bool, partial: bool = False) -> protocol.AuditState:
    audit = audit_record(result)
    columns = overview.shared_columns(audit)
    findings = short_list(findings_in_words(result))
    changes = []
    if len(audit.models) > 1:
        changes.append(audit_tables.effect_changes(audit))
        changes.append(audit_tables.accuracy_changes(audit, result.accuracy_differences))
    shown: protocol.AuditState = {
        "kind": "audit",
        "key": uuid.uuid4().hex,
        "live": live,
        "partial": partial,
        "complete": result.settings["complete"],
        "count": audit.example_count,
        "classes": list(audit.class_names),
        "notes": list(result.notes),
        "title": audit_title(audit),
        "provenance": provenance(audit),
        "models": audit.models,
        "classWords": [class_name(audit, target) for target in range(len(audit.class_names))],
        "verdicts": [
            {"level": level, "headline": headline, "reason": reason}
            for level, headline, reason in release_verdicts(audit)
        ],
        "alerts": [*(model_comparison(audit) if len(audit.models) > 1 else ()), *group_headlines(audit)],
        "headlines": list(headlines(audit)),
        "accuracies": decision.accuracy_bars(audit),
        "checklist": decision.check_lines(audit),
        "findings": [_card(audit, words) for words in findings[: SHORT_LIST if partial else _CARDS]],
        "findingCount": len(findings),
        "shortList": SHORT_LIST,
        "mistakesOnAPage": mistakes.ON_A_PAGE,
        "columns": overview.headings(audit, columns),
        "sheets": overview.sheets(audit, columns),
        "confusions": [mistakes.confusion(result.confusion.loc[model, "examples"]) for model in audit.models],
        "groups": _text_table(audit_tables.worst_groups(audit, result.groups)),
        "gaps": group_sentences(audit),
        "byGroup": [_text_table(table) for table in group_tables(audit)],
        "changes": [_text_table(table) for table in changes],
        "howToRead": captions.HOW_TO_READ_AUDIT,
        "notTested": list(result.not_tested),
        "method": audit_tables.method_sentences(audit),
    }
    return plain(shown)
