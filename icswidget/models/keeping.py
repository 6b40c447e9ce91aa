"""Records kept in a folder from one process to the next.

An entry is found by the model's weights, settings and code, the layer, and the item as the model gets it, which
covers whatever preprocessing was done. A model can depend on more than that, such as a file. So each entry names the
keeper that wrote it, and a keeper's entries are believed only after one of them has been confirmed by a real pass.
That pass also supplies the part of a record that is no numbers, so an entry holds nothing but bytes.
"""

import uuid
from collections.abc import Hashable
from dataclasses import replace
from enum import Enum

import torch

from icswidget.inputs.identity import digest, tensor_bytes
from icswidget.models.head import Head
from icswidget.models.lasting import lasting_settings
from icswidget.models.network import Network
from icswidget.models.recording import Record
from icswidget.support.folder import Folder

_LAYOUT = 1  # of an entry; those of another layout are never found
_HEADER = 32  # bytes: who wrote it, and the kind of record


class Absent(Enum):
    MISSING = "missing"
    UNCONFIRMED = "unconfirmed"  # once this item has been run and kept, others like it may be found


class Keeper:
    def __init__(self, folder: Folder, network: Network, weights: str) -> None:
        self._folder, self._network, self._name = folder, network, uuid.uuid4().bytes
        reader = network.reader
        self._model = digest([_LAYOUT, weights, lasting_settings(network.module), reader.kind, reader.part])
        # By layer, plan and header: a real record of that kind, or None if the entries were found to be wrong.
        self._patterns: dict[Hashable, Record | None] = {}

    def _key(self, head: Head, identity: bytes) -> bytes:
        plan = head.plan
        return digest([self._model, head.name, sorted(plan.kept), plan.whole_model, identity])

    def find(self, head: Head, identity: bytes) -> Record | Absent:
        if (entry := self._folder.get(self._key(head, identity))) is None:
            return Absent.MISSING
        if (kind := (head.name, head.plan, bytes(entry[:_HEADER]))) not in self._patterns:
            return Absent.UNCONFIRMED
        pattern = self._patterns[kind]
        return (pattern and _like(pattern, entry, identity)) or Absent.MISSING

    def keep(self, head: Head, record: Record) -> None:
        """`record` is from a real pass, so it confirms or refutes the entry that is there."""
        key, tensors = self._key(head, record.identity), _tensors(record)
        kind = digest(repr((record.group, [tensor.dtype for tensor in tensors])))
        if (entry := self._folder.get(key)) is not None:
            stored = _like(record, entry, record.identity) if entry[16:_HEADER] == kind else None
            right = stored is not None and all(map(self._network.same, _tensors(stored), tensors))
            writer = head.name, head.plan, bytes(entry[:_HEADER])
            if right and self._patterns.setdefault(writer, record):
                return
            self._patterns[writer] = None
        self._patterns.setdefault((head.name, head.plan, self._name + kind), record)
        self._folder.put(key, b"".join([self._name, kind, *(tensor_bytes(tensor).tobytes() for tensor in tensors)]))


def _tensors(record: Record) -> list[torch.Tensor]:
    return [record.activation, record.logits, *record.context]


def _like(pattern: Record, entry: memoryview, identity: bytes) -> Record | None:
    """The pattern, with the entry's numbers."""
    tensors, start = [], _HEADER
    if len(entry) != start + sum(tensor.nbytes for tensor in _tensors(pattern)):
        return None
    for like in _tensors(pattern):
        tensors.append(tensor := torch.empty(like.shape, dtype=like.dtype))
        tensor.view(-1).view(torch.uint8).numpy()[:] = entry[start : start + like.nbytes]
        start += like.nbytes
    return replace(pattern, activation=tensors[0], logits=tensors[1], context=tuple(tensors[2:]), identity=identity)
