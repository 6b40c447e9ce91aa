"""Sizes past which work is refused at once, so that the kernel is never killed."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

PIXELS = 120_000_000
CONCEPT_ITEMS = 50_000
DISCOVERED = 30
QUESTIONS = 500  # of a quiz
CATEGORIES = 1_000
CAVS = 200_000
STEPS = 4_096
FEATURES = 4_096
EVALUATIONS = 100_000
BACKGROUND_ITEMS = 1_000  # to average over
STREAM_ITEMS = 100_000
STREAM_BYTES = 800_000_000
UPLOAD_BYTES = 7_500_000  # in base64 they must fit the 10 MiB of one message to the kernel
_ALWAYS_FREE = 2**26  # bytes; a smaller need is not worth asking the system about
_USABLE_SHARE = 0.8  # of the free memory, since a need is only an estimate
_ROOT = Path("/")
_ITEMS_BETWEEN_TRIMS = 64


class TooLargeError(ValueError, MemoryError):
    """The work would need more memory than there is."""


def free_memory() -> int:
    """Bytes that this process may still take: the machine's, or less in a container, a cluster's job or a `ulimit`."""
    return max(0, min(int(psutil.virtual_memory().available), *_left_in_groups(), *_left_to_process(), sys.maxsize))


def _left_in_groups() -> Iterator[int]:
    """The bytes left in each control group that holds this process. SLURM sets its limit below the root."""
    groups: dict[str, str] = {}
    with suppress(OSError, ValueError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), path)
    for controller, most, used in (("", "max", "current"), ("memory", "limit_in_bytes", "usage_in_bytes")):
        group = Path(groups.get(controller, "").lstrip("/"))
        for folder in (_ROOT / "sys/fs/cgroup" / controller / place for place in (group, *group.parents)):
            with suppress(OSError, ValueError):
                limit = int((folder / f"memory.{most}").read_text())
                stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                # Cached files count as used, but are given up on demand.
                cached = int(stat.get("file", stat.get("total_cache", stat.get("cache", 0))))
                yield limit - int((folder / f"memory.{used}").read_text()) + cached


def _left_to_process() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        held = process.memory_info()
        for kind, used in ((psutil.RLIMIT_AS, held.vms), (psutil.RLIMIT_DATA, held.data)):
            limit = process.rlimit(kind)[0]
            if limit != psutil.RLIM_INFINITY:
                yield limit - used


def require_memory(needed: float, what: str, remedy: str) -> None:
    if needed <= _ALWAYS_FREE:
        return
    free = free_memory()
    if needed > _USABLE_SHARE * free:
        raise TooLargeError(
            f"{what} would need about {needed / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free. {remedy}"
        )


def return_freed_memory(done: int, more: int) -> None:
    """Call it after each batch of `more` items, of which `done` came before.

    glibc keeps the gaps that a long run of large arrays leaves behind, unless it is asked to give them back.
    """
    is_due = (done + more) // _ITEMS_BETWEEN_TRIMS > done // _ITEMS_BETWEEN_TRIMS
    if is_due and sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
