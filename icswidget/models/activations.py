"""Items to records at the chosen layers: one pass for each item, in batches, behind a bounded cache."""

import copy
from collections.abc import Generator, Hashable, Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import torch

from icswidget.data.copies import edge_signs
from icswidget.data.dataset import Dataset
from icswidget.data.identity import digest, sketch
from icswidget.data.prefetch import ahead
from icswidget.data.samples import Sample, chunks, grouped, signature, stack
from icswidget.models.activation_store import Absent, ActivationStore, Extremes
from icswidget.models.backends import BackendChain
from icswidget.models.backends.base import Backend, ForwardPass
from icswidget.models.devices import fitting_in_memory
from icswidget.models.head import Head, ReplayPlan, skipped_calls
from icswidget.models.layers import Site, quantized, require_gradients_after
from icswidget.models.network import Network
from icswidget.models.recording import LayerRecord, Recording, joined_logits, record_pass
from icswidget.support.cache import Cache
from icswidget.support.limits import return_freed_memory
from icswidget.support.progress import checkpoint
from icswidget.support.randomness import borrowed_generators

CACHE_BYTES = 128 * 2**20  # for each layer asked for
MAP_CACHE_BYTES = 40 * 2**20  # for a layer that is kept only to draw maps
_ITEMS_AT_ONCE = 8  # are read ahead while the model runs
_ITEMS_OF_MANY_LENGTHS = 64  # enough for some of one length to meet, and share a batch
LayerRecords = dict[str, LayerRecord]


class _NamedSample(NamedTuple):
    sample: Sample
    name: str  # what messages call it


_Samples = dict[Hashable, _NamedSample]  # by their keys in the caches


class ActivationExtractor:
    """Runs the one pass that serves all of a model's heads. With no heads, that pass gives the logits alone."""

    def __init__(self, network: Network, store: ActivationStore | None = None) -> None:
        self.network = network
        self.heads: dict[str, Head] = {}
        self.caches: dict[str, Cache[LayerRecord]] = {}
        self.backends = BackendChain.of(ForwardPass(network))
        self._store = store
        self._coming = 0  # items that have been announced
        self._passes = 0
        self._seconds = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_store": None}  # a worker may not see the folder

    def with_heads(self, sites: Sequence[Site], for_maps: Sequence[Site]) -> "ActivationExtractor":
        """An extractor that also serves these layers. One `for_maps` that cannot be used is passed over."""
        extractor = copy.copy(self)
        extractor._store = self._store  # a copy leaves it out, as for a worker
        extractor.heads = dict(self.heads)
        extractor.caches = dict(self.caches)
        new = {site.name: site for site in (*sites, *for_maps) if site.name not in self.heads}
        if new:
            extractor._add_heads(list(new.values()), required=sites)
        for site in sites:
            extractor.caches[site.name].capacity = CACHE_BYTES
        return extractor

    def running_on(self, backend: Backend) -> "ActivationExtractor":
        """An extractor for `logits` alone, which prepares items as this one does."""
        extractor = copy.copy(self)
        extractor.backends = BackendChain([backend])
        return extractor

    def _add_heads(self, sites: Sequence[Site], required: Sequence[Site]) -> None:
        for site in required:
            require_gradients_after(self.network, site)
        probe = _record_probes(self.network, sites)
        for site in sites:
            try:
                with fitting_in_memory("The model's gradient", self.network.device):
                    self.heads[site.name] = Head(self.network, site, probe)
            except ValueError:
                if site in required:
                    raise
            else:
                self.caches[site.name] = Cache(MAP_CACHE_BYTES)
        self._renew_backends()

    def use_plan(self, layer: str, plan: ReplayPlan) -> None:
        """Run this layer's head another way, which needs other records."""
        self.heads[layer].use(plan)
        self.caches[layer].clear()
        self._renew_backends()

    def _renew_backends(self) -> None:
        self.backends = self.backends.successor(ForwardPass(self.network, tuple(self.heads.values())))

    @property
    def seconds_per_item(self) -> float:
        """The time of a pass, as measured so far. It feeds estimates of time, never a result."""
        return self._seconds / max(1, self._passes)

    def expect(self, items: int, gradients: float = 0) -> None:
        """Say how many items are coming, and how many passes' worth of gradients, to prepare what that repays."""
        self._coming = items
        self.backends.expect_gradients(gradients)
        if not (self._store and self.heads):  # otherwise they may all be in its folder
            self.prepare()

    def prepare(self) -> None:
        """Set up the backends for the items that are still to come."""
        self.backends.expect(self._coming)

    def stream(self, dataset: Dataset, layers: Sequence[str]) -> Generator[tuple[range, list[LayerRecords]]]:
        """Yield each item's records at `layers`, a part of the dataset at a time."""
        self.backends.prepare_heads()
        rows = self.network.rows(self.network.probes[0])
        at_once = _ITEMS_OF_MANY_LENGTHS if dataset.modality.varies_in_length else _ITEMS_AT_ONCE
        parts = chunks(len(dataset), rows * max(1, at_once // rows))
        extremes = Extremes()

        def load(part: range) -> list[tuple[bytes, LayerRecords | None, Sample | None]]:
            loaded = []
            for index in part:
                key = dataset.key(index)
                cached = self._cached(key, layers)
                loaded.append((key, cached, None if cached else self.network.preprocessor.sample(dataset, index)))
            return loaded

        for part, loaded in zip(parts, ahead(load, parts, dataset.modality.slow_to_decode), strict=True):
            records: dict[Hashable, LayerRecords] = {}
            missing: _Samples = {}
            for index, (key, cached, sample) in zip(part, loaded, strict=True):
                # The part before this one may have cached it since it was read.
                records[key] = cached or self._cached(key, layers) or {}
                if sample and not records[key]:
                    missing[key] = _NamedSample(sample, dataset.describe(index))
            records.update(self._fetch(missing, layers, extremes))
            if missing and dataset.modality.slow_to_decode:
                return_freed_memory(part.start, len(part))
            yield part, [records[key] for key, _, _ in loaded]

    def one(self, sample: Sample, name: str, layer: str) -> LayerRecord:
        """The record of a single model-ready sample."""
        key = digest(sample)
        records = self._cached(key, [layer]) or self._fetch({key: _NamedSample(sample, name)}, [layer], Extremes())[key]
        return records[layer]

    def logits(self, dataset: Dataset) -> torch.Tensor:
        """Run a few items that will not come again, and so would only push others out of the caches."""
        network = self.network
        samples = [network.preprocessor.sample(dataset, index) for index in range(len(dataset))]

        def run(group: list[int]) -> Iterator[torch.Tensor]:
            def work(part: slice) -> torch.Tensor:
                indices = group[part]
                recordings = self._run([samples[index] for index in indices], dataset.describe(indices[0]))
                return joined_logits(recordings, len(indices))

            for logits in network.batches.run(len(group), lambda: network.rows(samples[group[0]]), work):
                yield from logits.cpu()

        by_index: dict[int, torch.Tensor] = {}
        for group in grouped(map(signature, samples)):
            by_index.update(zip(group, run(group), strict=True))
        return torch.stack([by_index[index] for index in range(len(dataset))])

    def _cached(self, key: Hashable, layers: Sequence[str]) -> LayerRecords | None:
        records = {}
        for layer in layers:
            if record := self.caches[layer].get(key):
                records[layer] = record
        return records if len(records) == len(layers) else None

    def _fetch(self, items: _Samples, layers: Sequence[str], extremes: Extremes) -> dict[Hashable, LayerRecords]:
        """Get records from the store, or else from the model. The `extremes` are always run, to check the store."""
        store = self._store
        if store is None:
            return self._encode(items)
        heads = [self.heads[layer] for layer in layers]
        extreme = extremes.among({key: item.sample for key, item in items.items()})
        checks = {key: item for key, item in items.items() if key in extreme and store.holds(heads, item.sample)}
        done = self._encode(checks)
        for key, item in items.items():
            if key in done:
                continue
            checkpoint()
            identity = digest(item.sample)
            entries = {head.name: store.find(head, identity) for head in heads}
            records = {layer: entry for layer, entry in entries.items() if isinstance(entry, LayerRecord)}
            if len(records) == len(entries):
                self._cache(key, item.sample, records)
                done[key] = records
            elif Absent.UNCONFIRMED in entries.values():
                done |= self._encode({key: item})
        rest = {key: item for key, item in items.items() if key not in done}
        if len(rest) > len(done):
            self.prepare()
        self._coming -= len(items)
        return done | self._encode(rest)

    def _cache(self, key: Hashable, sample: Sample, records: LayerRecords) -> None:
        outline = sketch(sample)
        edges = edge_signs(sample)
        for layer, record in records.items():
            record.sketch = outline
            record.edges = edges
            self.caches[layer].put(key, record, record.size)

    def _encode(self, items: _Samples) -> dict[Hashable, LayerRecords]:
        """Run the model on these items, and keep their records."""
        keys = list(items)
        done: dict[Hashable, LayerRecords] = {}
        for group in grouped(signature(item.sample) for item in items.values()):
            done |= self._encode_one_shape([keys[index] for index in group], items)
        return done

    def _encode_one_shape(self, keys: list[Hashable], items: _Samples) -> dict[Hashable, LayerRecords]:
        def work(part: slice) -> dict[Hashable, LayerRecords]:
            batch = [items[key] for key in keys[part]]
            by_key = dict(zip(keys[part], self._record_batch(batch), strict=True))
            for key, records in by_key.items():
                self._keep(key, items[key], records)
            return by_key

        done: dict[Hashable, LayerRecords] = {}
        for by_key in self.network.batches.run(len(keys), lambda: self.network.rows(items[keys[0]].sample), work):
            done |= by_key
        return done

    def _record_batch(self, batch: Sequence[_NamedSample]) -> list[LayerRecords]:
        samples = [item.sample for item in batch]
        began = perf_counter()
        recordings = self._run(samples, batch[0].name)
        identities = [digest(sample) for sample in samples]
        self._seconds += perf_counter() - began
        self._passes += len(samples)
        by_layer: dict[str, list[LayerRecord]] = {layer: [] for layer in self.heads}
        for recording, rows in zip(recordings, chunks(len(samples), recordings[0].rows), strict=True):
            for layer, head in self.heads.items():
                by_layer[layer] += head.split(recording, identities[rows.start : rows.stop], signature(samples[0]))
        return [{layer: records[row] for layer, records in by_layer.items()} for row in range(len(samples))]

    def _keep(self, key: Hashable, item: _NamedSample, records: LayerRecords) -> None:
        for layer, record in records.items():
            if not (record.logits.isfinite().all() and record.activation.isfinite().all()):
                raise ValueError(f"The model gives NaN or infinity for {item.name}. Check that item and the weights.")
            if self._store:
                self._store.keep(self.heads[layer], record)
        self._cache(key, item.sample, records)

    def _run(self, samples: Sequence[Sample], name: str) -> list[Recording]:
        return self.backends.run(stack(samples), name)


def _record_probes(network: Network, sites: Sequence[Site]) -> Recording:
    """Run the three probes, and keep every value that a head at one of these sites could need."""
    outputs_of = {call for site in sites for call in skipped_calls(network, site)}
    inputs_of = {site.call.id for site in sites if site.before}
    with borrowed_generators(1), fitting_in_memory("A pass over three inputs", network.device):
        batch = stack(network.probes)
        raw = record_pass(network, network.module, batch, "an item", outputs_of, inputs_of, keep=lambda _: True)
        probe = Recording.of(network, raw)
    if not network.close(probe.logits[:2], network.probe_logits):
        message = (
            "In eval mode the model's output for one input changes from call to call, or with the rest of the "
            "batch, so no score would mean anything. Look for dropout that ignores self.training, noise, or "
            "batch norm with track_running_stats=False."
        )
        if quantized(network):
            message += " Dynamic quantization does that too: pass the model from before it."
        raise ValueError(message)
    return probe
