"""An audit's groups in words: the gaps in accuracy, and the columns through which a model tells the groups apart."""

from collections.abc import Iterator, Sequence

from icswidget.auditing.grouping import MISSING, GroupValue
from icswidget.auditing.records import AuditRecord, DirectUse, GroupCount, GroupUse
from icswidget.report.checklist import obstacle_words
from icswidget.report.cues import class_name, in_model
from icswidget.report.word_table import WordTable
from icswidget.support.statistics import share_interval
from icswidget.support.wording import first_few, fixed, listed, plural, signed

_MOST_GAPS = 8  # that get a sentence
_MOST_ROWS = 60  # of one column's table


def _group(column: str, value: GroupValue) -> str:
    return f"{column} is {'missing' if value == MISSING else value}"


def _gap(count: GroupCount) -> float:
    return count.rest_right / count.rest - count.right / count.examples


def clear_gaps(audit: AuditRecord) -> list[GroupCount]:
    return sorted((count for count in audit.group_counts if count.is_worse), key=_gap, reverse=True)


def _with_interval(count: GroupCount) -> str:
    low, high = share_interval(count.right, count.examples)
    return f"{count.right / count.examples:.0%} ({low:.0%} to {high:.0%})"


def _gap_sentence(audit: AuditRecord, count: GroupCount) -> str:
    sentence = (
        f"where {_group(count.column, count.value)}, accuracy on {class_name(audit, count.target)} is "
        f"{_with_interval(count)} of {plural(count.examples, 'example')}, against "
        f"{count.rest_right / count.rest:.0%} for the rest of that class."
    )
    return in_model(audit, count.model, sentence)


def _gap_headline(audit: AuditRecord) -> Iterator[str]:
    gaps = clear_gaps(audit)
    if gaps:
        more = f" That is the widest of {len(gaps):,} clear gaps between groups." if len(gaps) > 1 else ""
        yield _gap_sentence(audit, gaps[0]) + more
    elif audit.group_counts:
        columns = list(dict.fromkeys(count.column for count in audit.group_counts))
        yield f"No gap in a class's accuracy by {listed(columns, 'or')} is clear, though small groups can hide one."


def group_headlines(audit: AuditRecord) -> Iterator[str]:
    yield from _gap_headline(audit)
    for use in audit.group_uses:
        if use.direct and (share := use.direct.flips / use.direct.rows) >= audit.rules.least_listed:
            yield in_model(audit, use.model, f"changing {use.column} alone changes {share:.0%} of the answers.")


def _direct_use(column: str, direct: DirectUse | None) -> str:
    if direct is None:
        return f"no column of the table holds {column} itself, so the model can use it only through others."
    alone = f"with another group's values in {first_few(direct.columns)} alone, over {plural(direct.rows, 'row')},"
    size = fixed(direct.move, 3) if direct.move >= 0.0005 else "under 0.001"
    move = f"a probability moves by {size} on average"
    if direct.flips:
        change = f"{direct.flips:,} of its answers change ({direct.flips / direct.rows:.1%})"
        return f"the model uses {column} directly: {alone} {change}, and {move}."
    if direct.move:
        return f"the model reads {column}, but only a little: {alone} no answer changes, and {move}."
    return f"the model does not use {column} directly: {alone} none of its outputs changes."


def _proxies(audit: AuditRecord, use: GroupUse) -> str:
    if use.value is None:
        return "The groups are too small to look for columns that stand in for it."
    name = class_name(audit, use.target)
    if abs(use.gap) < audit.rules.least_group_gap:
        return f"The groups get much the same probabilities, so no column was tried as a stand-in for {use.column}."
    gap = (
        f"Where {_group(use.column, use.value)}, the mean probability of {name} is {fixed(abs(use.gap))} "
        f"{'higher' if use.gap > 0 else 'lower'} than in the other rows."
    )
    if not use.proxies:
        return f"{gap} No other column clearly accounts for that alone."
    proxies = [f"{proxy.column} ({signed(proxy.effect)})" for proxy in use.proxies]
    return f"{gap} These columns stand in for {use.column}, each with its part of that gap: {listed(proxies)}."


def _use_sentences(audit: AuditRecord, use: GroupUse) -> str:
    start = f"whether the model uses {use.column} directly was not tested."
    if use.column not in use.failures:
        start = _direct_use(use.column, use.direct)
    return f"{in_model(audit, use.model, start)} {_proxies(audit, use)}"


def group_sentences(audit: AuditRecord) -> list[str]:
    """Give the clear gaps, and then what each model of a table does with each of the groups' columns."""
    gaps = clear_gaps(audit)
    sentences = [_gap_sentence(audit, count) for count in gaps[:_MOST_GAPS]] or list(_gap_headline(audit))
    if len(gaps) > _MOST_GAPS:
        sentences.append(f"There are {len(gaps) - _MOST_GAPS:,} more clear gaps.")
    return sentences + [_use_sentences(audit, use) for use in audit.group_uses]


def untested_for_groups(audit: AuditRecord) -> Iterator[str]:
    for use in audit.group_uses:
        for cause in dict.fromkeys(map(obstacle_words, use.failures.values())):
            columns = [column for column, obstacle in use.failures.items() if obstacle_words(obstacle) == cause]
            yield f"For the groups by {use.column}, changing {first_few(columns)} was not tested: {cause}"


def _table(audit: AuditRecord, column: str, counts: Sequence[GroupCount]) -> WordTable:
    """If there are too many rows, those with a clear gap stay, and then the largest."""
    kept = set(sorted(counts, key=lambda count: (not count.is_worse, -count.examples))[:_MOST_ROWS])
    compared = len(audit.models) > 1
    rows = []
    for count in sorted(counts, key=lambda count: count.target):
        if count in kept:
            gap = f"{100 * _gap(count):.0f} points lower" if count.is_worse else "none"
            row = [class_name(audit, count.target), str(count.value), f"{count.examples:,}", _with_interval(count), gap]
            rows.append([count.model, *row] if compared else row)
    head = ["Class", column, "Examples", "Accuracy (95% interval)", "Clear shortfall from the rest of the class"]
    some = (
        f" These are {len(rows)} of {len(counts):,} rows, and result.by_group has all."
        if len(rows) < len(counts)
        else ""
    )
    return WordTable(f"Accuracy by {column}.{some}", ["Model", *head] if compared else head, rows)


def group_tables(audit: AuditRecord) -> list[WordTable]:
    columns = dict.fromkeys(count.column for count in audit.group_counts)
    return [_table(audit, name, [count for count in audit.group_counts if count.column == name]) for name in columns]
