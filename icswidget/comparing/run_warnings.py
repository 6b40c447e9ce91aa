"""The warnings that belong to the runs on an example, and so in a sweep to one setting."""

from collections.abc import Iterable, Mapping, Sequence

from icswidget.comparing.explanations import MethodRun

_SINGLE_FEATURE = "There is a single feature, so nothing to rank, and conciseness is undefined. Use more features."


def warnings_of_runs(runs: Sequence[MethodRun]) -> list[str]:
    warnings = [_SINGLE_FEATURE] if any(run.feature_count == 1 for run in runs) else []
    for run in runs:
        warnings += [warning for warning in run.warnings if warning]
    return list(dict.fromkeys(warnings))


def with_examples(by_example: Mapping[int, Iterable[str]], several: bool) -> list[str]:
    """Give each warning once. If there are `several` examples, it names those that it is about."""
    examples_by_warning: dict[str, list[int]] = {}
    for example, warnings in by_example.items():
        for warning in warnings:
            examples_by_warning.setdefault(warning, []).append(example)
    if not several:
        return list(examples_by_warning)
    named = []
    for warning, (first, *others) in examples_by_warning.items():
        more = f" and {len(others)} more" if others else ""
        named.append(f"Example {first}{more}: {warning}")
    return named
