"""The saved format: a zip of one JSON manifest and NumPy arrays. docs/saving.md describes it."""

import io
import json
import math
import os
import platform
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import torch

from icswidget.support.limits import TooLargeError, require_memory

FORMAT = 1
PathLike = str | os.PathLike[str]


def versions(*packages: str) -> dict[str, str]:
    found = {"python": platform.python_version(), "torch": str(torch.__version__)}  # with its build, such as +cpu
    return found | {package: _version(package) for package in ("icswidget", "numpy", *packages)}


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    target = Path(path).expanduser()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {target}: the folder {target.parent} does not exist. Create it first.")
    if target.is_dir():
        raise ValueError(f"Cannot save {target}: it is a folder. Give the name of a file.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write(file: IO[bytes], kind: str, content: Mapping[str, Any]) -> None:
    """`content` is JSON data that may also hold arrays, tensors, tables, and iterators (written as lists)."""
    with zipfile.ZipFile(file, "w") as archive:

        def encode(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                value = value.detach().cpu().numpy()
            if isinstance(value, np.ndarray):
                name = f"arrays/{len(archive.filelist)}.npy"
                with archive.open(name, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, value, allow_pickle=False)
                return {"$array": name}
            if isinstance(value, pd.DataFrame):
                index = [name for name in value.index.names if name is not None]
                flat = value.reset_index() if index else value
                columns = {
                    name: column.to_numpy() if column.dtype.kind in "biuf" else column.tolist()
                    for name, column in flat.items()
                }
                return {"$table": encode(columns), "index": index}
            if isinstance(value, Mapping):
                # Pairs, since keys may be users' names: none can then be taken for a marker.
                return {"$map": [[encode(key), encode(item)] for key, item in value.items()]}
            if isinstance(value, list | tuple | Iterator):
                return [encode(item) for item in value]
            return value.item() if isinstance(value, np.generic) else value

        manifest = {"format": FORMAT, "kind": kind, "content": encode(content)}
        archive.writestr("manifest.json", json.dumps(manifest, allow_nan=False), zipfile.ZIP_DEFLATED)


def save(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        write(file, kind, content)


def read(file: IO[bytes]) -> tuple[int, str, Any]:
    """The format, kind and content. A format that is not known has no content."""
    with zipfile.ZipFile(file) as archive:
        require_memory(2 * sum(member.file_size for member in archive.filelist), "This file", "Free some memory.")

        def decode(value: Any) -> Any:
            if isinstance(value, list):
                return [decode(item) for item in value]
            if not isinstance(value, dict):
                return value
            if "$array" in value:
                return _read_array(archive.read(value["$array"]))
            if "$table" in value:
                table = pd.DataFrame(decode(value["$table"]))
                return table.set_index(value["index"]) if value["index"] else table
            return {key: decode(item) for key, item in value["$map"]}

        manifest = json.loads(archive.read("manifest.json"))
        version = int(manifest["format"])
        return version, str(manifest.get("kind")), decode(manifest["content"]) if version == FORMAT else None


def _read_array(data: bytes) -> Any:
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if math.prod(shape) * dtype.itemsize > len(data):
        raise ValueError("an array is shorter than its header says")
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def load(path: PathLike, builders: Mapping[str, Callable[[Any], Any]], otherwise: str) -> Any:
    """Build what `path` holds. `otherwise` is the mend for a file of a kind that is not among `builders`."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise FileNotFoundError(f"There is no saved file at {source.absolute()}. Check the path.")
    try:
        with open(source, "rb") as file:
            version, kind, content = read(file)
        if version == FORMAT and kind in builders:
            return builders[kind](content)
    except (TooLargeError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(
            f"{source} is cut off, damaged or was not saved by icswidget ({type(error).__name__}: {error}). "
            "Copy or save it again."
        ) from error
    if version != FORMAT:
        raise ValueError(
            f"{source} has format version {version}, and this icswidget reads version {FORMAT}. "
            "Upgrade icswidget to open a newer file."
        )
    raise ValueError(f"{source} holds a saved {kind}. {otherwise}")
