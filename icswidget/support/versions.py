"""The packages that a result was computed with."""

import platform
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from typing import TypedDict

import torch


class Runtime(TypedDict):
    """What ran the model, as entries of a result's settings."""

    runtime: str
    runtime_note: str
    precision: str


def with_precision(runtime: Runtime, precisions: Iterable[str | None]) -> Runtime:
    """Add what a result's parts say of their own precision. One that is None ran as the model itself does."""
    low = next(filter(None, precisions), None)
    if low is None:
        return runtime
    note = f"{runtime['runtime_note']} Changed inputs ran in torch in {low}, which was checked against float32."
    return {**runtime, "runtime_note": note, "precision": low}


def versions(*packages: str) -> dict[str, str]:
    basics = {"python": platform.python_version(), "torch": str(torch.__version__)}  # with its build, such as +cpu
    return basics | {package: _version(package) for package in ("icswidget", "numpy", *packages)}


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"
