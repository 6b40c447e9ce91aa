"""Records kept in a folder from one process to the next.

An entry is found by the model's weights, settings and code, the layer, and the item as the model gets it, which
covers whatever preprocessing was done. A model can depend on more than that, such as a file. So each entry names the
keeper that wrote it, and a keeper's entries are believed only as long as real passes confirm them: one for each kind
of record, and those for the extreme items of each source, which a change that touches only some items is likeliest to
reach. The first pass also supplies the part of a record that is no numbers, so an entry holds nothing but bytes.
"""

import math
import uuid
from collections.abc import Hashable, Mapping
from dataclasses import replace
from enum import Enum

import torch

from icswidget.data.identity import digest, tensor_bytes
from icswidget.data.samples import Sample, main_input
from icswidget.models.head import Head, Plan
from icswidget.models.lasting import lasting_settings
from icswidget.models.network import Network
from icswidget.models.recording import LayerRecord
from icswidget.support.folder import DiskCache

_LAYOUT = 2  # of an entry; those of another layout are never found
_NAME, _HEADER = 16, 32  # bytes: who wrote it, and with that the kind of record


class Absent(Enum):
    MISSING = "missing"
    UNCONFIRMED = "unconfirmed"  # once this item has been run and kept, others like it may be found


class StaleError(ValueError):
    """Entries that had been used turned out to be of another model."""


class Extremes:
    """Finds the items of a source that go further than any before them, in their least, greatest or mean value."""

    def __init__(self) -> None:
        self._furthest = [-math.inf] * 4

    def among(self, samples: Mapping[Hashable, Sample]) -> set[Hashable]:
        reaches = {key: _reaches(main_input(sample).float()) for key, sample in samples.items()}
        found = set()
        for measure, furthest in enumerate(self._furthest) if reaches else ():
            key = max(reaches, key=lambda key: reaches[key][measure])
            if reaches[key][measure] > furthest:
                self._furthest[measure] = reaches[key][measure]
                found.add(key)
        return found


def _reaches(x: torch.Tensor) -> list[float]:
    mean = float(x.mean())
    return [-float(x.min()), float(x.max()), -mean, mean]


class Keeper:
    def __init__(self, folder: DiskCache, network: Network, weights: str) -> None:
        self._folder, self._network, self._name = folder, network, uuid.uuid4().bytes
        reading = network.adapter.kind, network.adapter.part, network.adapter.bounded
        self._model = digest([_LAYOUT, weights, lasting_settings(network.module), *reading])
        # By layer, plan and header: a real record of that kind, which has confirmed an entry.
        self._patterns: dict[tuple[str, Plan, bytes], LayerRecord] = {}
        self._refuted: set[bytes] = set()
        self._believed: set[bytes] = set()  # the keepers whose entries have stood in for a pass

    def _key(self, head: Head, identity: bytes) -> bytes:
        plan = head.plan
        return digest([self._model, head.name, sorted(plan.kept), plan.whole_model, identity])

    def holds(self, head: Head, identity: bytes) -> bool:
        """Whether there is an entry that another keeper wrote, and that may be used."""
        if (entry := self._folder.get(self._key(head, identity))) is None:
            return False
        writer = bytes(entry[:_NAME])
        return writer != self._name and not self._is_refuted(writer)

    def find(self, head: Head, identity: bytes) -> LayerRecord | Absent:
        if (entry := self._folder.get(self._key(head, identity))) is None:
            return Absent.MISSING
        if (kind := (head.name, head.plan, bytes(entry[:_HEADER]))) not in self._patterns:
            return Absent.MISSING if self._is_refuted(bytes(entry[:_NAME])) else Absent.UNCONFIRMED
        if (record := _like(self._patterns[kind], entry, identity)) is None:
            return Absent.MISSING
        self._believed.add(bytes(entry[:_NAME]))
        return record

    def _is_refuted(self, writer: bytes) -> bool:
        return writer in self._refuted or self._folder.get(digest(["refuted", writer])) is not None

    def _refute(self, writer: bytes) -> None:
        """None of that keeper's entries is used again, here or in a later process."""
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
        """`record` is from a real pass, so it confirms or refutes the entry that is there."""
        key, tensors = self._key(head, record.identity), _tensors(record)
        kind = digest(repr((record.group, [tensor.dtype for tensor in tensors])))
        if (entry := self._folder.get(key)) is not None:
            stored = _like(record, entry, record.identity) if entry[_NAME:_HEADER] == kind else None
            right = stored is not None and all(map(self._network.same, _tensors(stored), tensors))
            writer = bytes(entry[:_NAME])
            if not self._is_refuted(writer):
                if right:
                    self._patterns.setdefault((head.name, head.plan, bytes(entry[:_HEADER])), record)
                    return
                self._refute(writer)
        self._patterns.setdefault((head.name, head.plan, self._name + kind), record)
        self._folder.put(key, b"".join([self._name, kind, *(tensor_bytes(tensor).tobytes() for tensor in tensors)]))


def _tensors(record: LayerRecord) -> list[torch.Tensor]:
    return [record.activation, record.logits, *record.context]


def _like(pattern: LayerRecord, entry: memoryview, identity: bytes) -> LayerRecord | None:
    """The pattern, with the entry's numbers."""
    tensors, start = [], _HEADER
    if len(entry) != start + sum(tensor.nbytes for tensor in _tensors(pattern)):
        return None
    for like in _tensors(pattern):
        tensors.append(tensor := torch.empty(like.shape, dtype=like.dtype, device="cpu"))
        tensor.view(-1).view(torch.uint8).numpy()[:] = entry[start : start + like.nbytes]
        start += like.nbytes
    return replace(pattern, activation=tensors[0], logits=tensors[1], context=tuple(tensors[2:]), identity=identity)
