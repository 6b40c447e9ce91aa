"""The packages that a result was computed with."""

import platform
from functools import cache
from importlib import metadata
from typing import TypedDict

import torch


class Runtime(TypedDict):
    """What ran the model, as entries of a result's settings."""

    runtime: str
    runtime_note: str


def versions(*packages: str) -> dict[str, str]:
    basics = {"python": platform.python_version(), "torch": str(torch.__version__)}  # with its build, such as +cpu
    return basics | {package: _version(package) for package in ("icswidget", "numpy", *packages)}


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"
