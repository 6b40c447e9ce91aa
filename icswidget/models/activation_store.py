"""Records kept in a folder from one process to the next.

An entry is found by the model's weights, settings and code, the layer, and the item as the model gets it, which
covers whatever preprocessing was done. A model can depend on more than that, such as a file. So each entry names the
store that wrote it, and a store's entries are believed only as long as real passes confirm them: one for each kind
of record, and those for the extreme items of each dataset, which a change that touches only some items is likeliest to
reach. The first pass also supplies the part of a record that is no numbers, so an entry holds nothing but bytes.
"""

import math
import uuid
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from enum import Enum

import torch

from icswidget.data.identity import digest, tensor_bytes
from icswidget.data.samples import Sample, main_input
from icswidget.models.cache_key import settings_key
from icswidget.models.head import Head, ReplayPlan
from icswidget.models.network import Network
from icswidget.models.recording import LayerRecord
from icswidget.support.cache import DiskCache

_LAYOUT = 2  # of an entry; those of another layout are never found
_NAME = 16  # bytes at the start of an entry, which say who wrote it
_HEADER = 32  # bytes, with the kind of record after that name


class Absent(Enum):
    """Why the store gives no record."""

    MISSING = "missing"
    UNCONFIRMED = "unconfirmed"  # once this item has been run and kept, others like it may be found


class StaleError(ValueError):
    """Entries that had been used turned out to be of another model."""


class Extremes:
    """Finds the items of a dataset that go further than any before them, in their least, greatest or mean value."""

    def __init__(self) -> None:
        self._furthest = [-math.inf] * 4

    def among(self, samples: Mapping[Hashable, Sample]) -> set[Hashable]:
        """The keys of those samples that go the furthest so far."""
        if not samples:
            return set()
        reaches = {key: _reaches(main_input(sample).float()) for key, sample in samples.items()}
        extreme = set()
        for measure, furthest in enumerate(self._furthest):
            key = max(reaches, key=lambda key: reaches[key][measure])
            if reaches[key][measure] > furthest:
                self._furthest[measure] = reaches[key][measure]
                extreme.add(key)
        return extreme


def _reaches(x: torch.Tensor) -> list[float]:
    mean = float(x.mean())
    return [-float(x.min()), float(x.max()), -mean, mean]


class ActivationStore:
    """Reads and writes one model's records in a `DiskCache`."""

    def __init__(self, folder: DiskCache, network: Network, weights: str) -> None:
        self._folder = folder
        self._network = network
        self._name = uuid.uuid4().bytes
        reading = network.adapter.kind, network.adapter.part, network.adapter.bounded
        self._model = digest([_LAYOUT, weights, settings_key(network.module), *reading])
        # By layer, plan and header: a real record of that kind, which has confirmed an entry.
        self._patterns: dict[tuple[str, ReplayPlan, bytes], LayerRecord] = {}
        self._refuted: set[bytes] = set()
        self._believed: set[bytes] = set()  # the stores whose entries have stood in for a pass

    def _key(self, head: Head, identity: bytes) -> bytes:
        plan = head.plan
        return digest([self._model, head.name, sorted(plan.kept), plan.whole_model, identity])

    def holds(self, heads: Sequence[Head], sample: Sample) -> bool:
        """Whether another store wrote an entry for this sample at one of the heads, which may still be used."""
        identity = digest(sample)
        for head in heads:
            entry = self._folder.get(self._key(head, identity))
            if entry is not None and _writer(entry) != self._name and not self._is_refuted(_writer(entry)):
                return True
        return False

    def find(self, head: Head, identity: bytes) -> LayerRecord | Absent:
        entry = self._folder.get(self._key(head, identity))
        if entry is None:
            return Absent.MISSING
        pattern = self._patterns.get((head.name, head.plan, bytes(entry[:_HEADER])))
        if pattern is None:
            return Absent.MISSING if self._is_refuted(_writer(entry)) else Absent.UNCONFIRMED
        record = _read_like(pattern, entry, identity)
        if record is None:
            return Absent.MISSING
        self._believed.add(_writer(entry))
        return record

    def _is_refuted(self, writer: bytes) -> bool:
        return writer in self._refuted or self._folder.get(digest(["refuted", writer])) is not None

    def _refute(self, writer: bytes) -> None:
        """None of that store's entries is used again, here or in a later process."""
        self._refuted.add(writer)
        self._folder.put(digest(["refuted", writer]), b"")
        self._patterns = {kind: record for kind, record in self._patterns.items() if kind[2][:_NAME] != writer}
        if writer == self._name:
            self._name = uuid.uuid4().bytes
        if writer in self._believed:
            raise StaleError(
                f"The activations in {self._folder.path} are of an earlier state of the model: something that it "
                "reads, such as a file, has changed for some inputs. They are now discarded, so run this again."
            )

    def keep(self, head: Head, record: LayerRecord) -> None:
        """Write a record from a real pass, unless it confirms the entry that is there."""
        key = self._key(head, record.identity)
        kind = digest(repr((record.group, [tensor.dtype for tensor in record.tensors])))
        entry = self._folder.get(key)
        if entry is not None and not self._is_refuted(_writer(entry)):
            if entry[_NAME:_HEADER] == kind and self._confirms(record, entry):
                self._patterns.setdefault((head.name, head.plan, bytes(entry[:_HEADER])), record)
                return
            self._refute(_writer(entry))
        self._patterns.setdefault((head.name, head.plan, self._name + kind), record)
        numbers = [tensor_bytes(tensor).tobytes() for tensor in record.tensors]
        self._folder.put(key, b"".join([self._name, kind, *numbers]))

    def _confirms(self, record: LayerRecord, entry: memoryview) -> bool:
        stored = _read_like(record, entry, record.identity)
        return stored is not None and all(map(self._network.same, stored.tensors, record.tensors))


def _writer(entry: memoryview) -> bytes:
    return bytes(entry[:_NAME])


def _read_like(pattern: LayerRecord, entry: memoryview, identity: bytes) -> LayerRecord | None:
    """The pattern, with the entry's numbers."""
    tensors = []
    start = _HEADER
    if len(entry) != start + sum(tensor.nbytes for tensor in pattern.tensors):
        return None
    for like in pattern.tensors:
        tensor = torch.empty(like.shape, dtype=like.dtype, device="cpu")
        tensor.view(-1).view(torch.uint8).numpy()[:] = entry[start : start + like.nbytes]
        tensors.append(tensor)
        start += like.nbytes
    return replace(pattern, activation=tensors[0], logits=tensors[1], context=tuple(tensors[2:]), identity=identity)
