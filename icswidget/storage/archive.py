"""The container: a zip of one JSON manifest and NumPy arrays. docs/saving.md describes it."""

import io
import json
import math
import zipfile
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any

import numpy as np
import pandas as pd
from msgspec import Struct, structs

from icswidget.support.limits import require_memory

# How far a file may grow when it is read. What icswidget writes stays well inside both, as its arrays are not packed.
_MOST_BYTES, _BYTES_PER_BYTE = 32 * 2**20, 250
_MOST_VALUES, _VALUES_PER_BYTE = 200_000, 10
_LONG = 256  # values


def write(file: IO[bytes], version: int, kind: str, content: Any, pack: Callable[[Any], Any]) -> None:
    """Write JSON data that may also hold records, arrays, tables and other iterables. `pack` sees each value first."""
    with zipfile.ZipFile(file, "w") as archive:

        def encode(value: Any) -> Any:
            value = value.item() if isinstance(value, np.generic) else pack(value)
            if isinstance(value, np.ndarray):
                name = f"arrays/{len(archive.filelist)}.npy"
                narrow = _narrowed(value)
                with archive.open(name, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, narrow, allow_pickle=False)
                return {"$array" if narrow is value else "$float64": name}
            if isinstance(value, pd.DataFrame):
                index = [name for name in value.index.names if name is not None]
                flat = value.reset_index() if index else value
                columns = {
                    name: column.to_numpy() if column.dtype.kind in "biuf" else column.tolist()
                    for name, column in flat.items()
                }
                return {"$table": encode(columns), "index": index}
            if isinstance(value, Struct):
                config = value.__struct_config__
                value = structs.asdict(value) | ({config.tag_field: config.tag} if config.tag_field else {})
            if isinstance(value, Mapping):
                # Pairs, since keys may be users' names: none can then be taken for a marker.
                return {"$map": [[encode(key), encode(item)] for key, item in value.items()]}
            if isinstance(value, float) and not math.isfinite(value):
                return {"$float": str(value)}
            if isinstance(value, Iterable) and not isinstance(value, str):
                return [encode(item) for item in value]
            return value

        manifest = {"format": version, "kind": kind, "content": encode(content)}
        archive.writestr("manifest.json", json.dumps(manifest, allow_nan=False), zipfile.ZIP_DEFLATED)


def read(file: IO[bytes], newest: int) -> tuple[int, str, Any]:
    """The format, kind and content. A format after `newest` has no content. Memory is bounded by the file's size."""
    size = file.seek(0, io.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        unread = {member.filename: member for member in archive.filelist}
        unpacked = sum(member.file_size for member in archive.filelist)
        if unpacked > _MOST_BYTES + _BYTES_PER_BYTE * size:
            raise ValueError(f"its {size:,} bytes would unpack to {unpacked:,}")
        require_memory(4 * unpacked, "This file", "Free some memory.")

        def take(name: str) -> bytes:
            if name not in unread:
                raise ValueError(f"{name!r} is missing, or is named twice")
            member = unread.pop(name)
            # Other methods of packing put no bound on what one read unpacks.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{name!r} is packed by an unknown method")
            with archive.open(member) as stream:
                return stream.read(member.file_size + 1)

        def decode(value: Any) -> Any:
            if isinstance(value, list):
                return [decode(item) for item in value]
            if not isinstance(value, dict):
                return value
            if "$array" in value:
                return _array(take(value["$array"]))
            if "$float64" in value:
                return _array(take(value["$float64"])).astype(np.float32, casting="no", copy=False).astype(np.float64)
            if "$table" in value:
                return _table(decode(value["$table"]), value["index"])
            if "$float" in value:
                return float(value["$float"])
            return {key: decode(item) for key, item in value["$map"]}

        text = take("manifest.json")
        if sum(map(text.count, (b",", b"[", b"{"))) > _MOST_VALUES + _VALUES_PER_BYTE * size:
            raise ValueError(f"its manifest holds more values than a file of {size:,} bytes can")
        manifest = json.loads(text)
        version = manifest["format"]
        if type(version) is not int or version < 1:
            raise ValueError(f"{version!r} is no format version")
        return version, str(manifest.get("kind")), decode(manifest["content"]) if version <= newest else None


def _narrowed(array: np.ndarray) -> np.ndarray:
    """In float32, if it is a long array of float64 and that loses nothing."""
    if array.dtype != np.float64 or array.size < _LONG:
        return array
    with np.errstate(over="ignore"):
        narrow = array.astype(np.float32)
    return narrow if np.array_equal(narrow, array, equal_nan=True) else array


def _array(data: bytes) -> np.ndarray:
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise ValueError(f"an array holds {dtype}, not numbers")
    if max((math.prod(shape) * dtype.itemsize, *shape)) > len(data):
        raise ValueError("an array is shorter than its header says")
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def _table(columns: dict[str, Any], index: list[str]) -> pd.DataFrame:
    for name, values in columns.items():
        listed = isinstance(values, list) and all(isinstance(value, str | int | float | None) for value in values)
        if not listed and not (isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind != "c"):
            raise ValueError(f"the column {name!r} is neither numbers nor text")
    if len(set(index)) < len(index):
        raise ValueError("a table's index names a column twice")
    table = pd.DataFrame(columns)
    return table.set_index(index) if index else table
