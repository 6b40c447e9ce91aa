"""The migration from format 9 to the present one."""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]


def _audit_from_9(old: Content) -> Content:
    """Format 9 kept no warnings, and took a probe's word for which examples have a concept that is not measured."""
    effects = (effect for audit in old["classes"] for effect in audit["result"]["effects"])
    guessed = any(effect["evidence"] in ("adjusted", "unadjusted") for effect in effects)
    note = (
        "In this file, the groups, the mistakes and the accuracy with and without an estimated concept count the "
        "examples that a probe took to have it. Audit again to count only those that are known to."
    )
    return {**old, "notes": [note] if guessed else []}


STEPS: dict[str, Callable[[Content], Content]] = {"audit": _audit_from_9}
