"""Sizes past which work is refused at once, so that the kernel is never killed."""

from contextlib import suppress
from pathlib import Path

import psutil

PIXELS = 120_000_000
CONCEPT_ITEMS = 50_000
CATEGORIES = 1_000
CAVS = 200_000
STEPS = 4_096
FEATURES = 4_096
EVALUATIONS = 100_000
UPLOAD_BYTES = 8_000_000


class TooLargeError(ValueError, MemoryError):
    """The work would need more memory than there is."""


def free_memory() -> int:
    """Bytes that this process may still take: the machine's, or less inside a container."""
    free = int(psutil.virtual_memory().available)
    for most, used in (("max", "current"), ("limit_in_bytes", "usage_in_bytes")):
        folder = Path("/sys/fs/cgroup" if most == "max" else "/sys/fs/cgroup/memory")
        with suppress(OSError, ValueError):
            stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            # Cached files count as used, but are given up on demand.
            held = int((folder / f"memory.{used}").read_text()) - int(stat.get("file", stat.get("cache", 0)))
            free = min(free, int((folder / f"memory.{most}").read_text()) - held)
    return free


def require_memory(needed: float, what: str, remedy: str) -> None:
    if needed > 2**26 and needed > 0.8 * (free := free_memory()):
        raise TooLargeError(
            f"{what} would need about {needed / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free. {remedy}"
        )
