"""Items to records at the chosen layers: one pass for each item, in batches, behind a bounded cache."""

import copy
from collections.abc import Generator, Hashable, Iterator, Sequence
from time import perf_counter
from typing import Any

import torch
from torch import nn

from icswidget.data.dataset import Dataset
from icswidget.data.edges import edge_signs
from icswidget.data.identity import digest, sketch
from icswidget.data.prefetch import ahead
from icswidget.data.samples import Sample, chunks, grouped, signature, stack
from icswidget.models import tuning
from icswidget.models.accelerator import Accelerator
from icswidget.models.batches import LoneRows
from icswidget.models.devices import fitting_in_memory
from icswidget.models.head import Head, Plan, skipped_calls
from icswidget.models.keeping import Absent, Extremes, Keeper
from icswidget.models.layers import Site, quantized, require_gradients_after
from icswidget.models.network import Network, distinct_modules
from icswidget.models.recording import LayerRecord, Noted, Recording, noted_pass
from icswidget.support.cache import Cache
from icswidget.support.progress import checkpoint
from icswidget.support.randomness import borrowed_generators

CACHE_BYTES = 128 * 2**20  # for each layer asked for
MAP_CACHE_BYTES = 40 * 2**20  # for a layer that is kept only to draw maps
LayerRecords = dict[str, LayerRecord]


class ActivationExtractor:
    def __init__(self, network: Network, keeper: Keeper | None = None) -> None:
        self.network, self._keeper = network, keeper
        self._coming = 0  # items that have been announced
        self.heads: dict[str, Head] = {}
        self.caches: dict[str, Cache[LayerRecord]] = {}
        self.accelerator = Accelerator(network)
        self._worth_tuning = self._tune_heads = False
        self._twin: tuning.Twin | None = None
        self._lone = LoneRows()
        self._passes, self._seconds = 0, 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_twin": None, "_keeper": None}  # a worker may not see the folder

    def with_heads(self, sites: Sequence[Site], for_maps: Sequence[Site]) -> "ActivationExtractor":
        """An encoder that also serves these layers. One `for_maps` that cannot be used is passed over."""
        activations = copy.copy(self)
        activations.heads, activations.caches = dict(self.heads), dict(self.caches)
        activations._twin, activations._keeper = self._twin, self._keeper  # a copy leaves them out, as for a worker
        activations._add(sites, for_maps)
        return activations

    def _add(self, sites: Sequence[Site], for_maps: Sequence[Site]) -> None:
        new = {site.name: site for site in (*sites, *for_maps) if site.name not in self.heads}
        if new:
            network = self.network
            calls = {call for site in new.values() for call in skipped_calls(network, site)}
            inputs = {site.call.id for site in new.values() if site.before}
            for site in sites:
                require_gradients_after(network, site)
            with borrowed_generators(1), fitting_in_memory("A pass over three inputs", network.device):
                noted = noted_pass(
                    network, network.module, stack(network.probes), "an item", calls, inputs, lambda _: True
                )
                probe = Recording.of(network, noted)
            if not network.close(probe.logits[:2], network.probe_logits):
                raise ValueError(
                    "In eval mode the model's output for one input changes from call to call, or with the rest of the "
                    "batch, so no score would mean anything. Look for dropout that ignores self.training, noise, or "
                    "batch norm with track_running_stats=False."
                    + " Dynamic quantization does that too: pass the model from before it."
                    * bool(quantized(network))
                )
            for name, site in new.items():
                try:
                    with fitting_in_memory("The model's gradient", network.device):
                        self.heads[name] = Head(network, site, probe)
                except ValueError:
                    if site in sites:
                        raise
                else:
                    self.caches[name] = Cache(MAP_CACHE_BYTES)
            self._twin, self.accelerator = None, Accelerator(network, self.accelerator.used)
        for site in sites:
            self.caches[site.name].capacity = CACHE_BYTES

    @property
    def seconds_per_item(self) -> float:
        """As measured so far. It feeds estimates of time, never a result."""
        return self._seconds / max(1, self._passes)

    def use_plan(self, layer: str, plan: Plan) -> None:
        self.heads[layer].use(plan)
        self.caches[layer].clear()
        self.accelerator = Accelerator(self.network, self.accelerator.used)

    def expect(self, items: int, gradients: float = 0) -> None:
        """Say how many items are coming, and how many passes' worth of gradients, to prepare what that repays."""
        self._coming = items
        self._tune_heads = self._tune_heads or tuning.repays(self.network, gradients)
        if not self._keeper:  # otherwise they may all be in its folder
            self.prepare()

    def prepare(self) -> None:
        """For the items that are still to come."""
        network = self.network
        self.accelerator.expect(
            self._coming, self._pass, lambda noted: self._matches_probe(Recording.of(network, noted))
        )
        self._worth_tuning = self._worth_tuning or self._tune_heads or tuning.repays(network, self._coming)

    def stream(self, dataset: Dataset, layers: Sequence[str]) -> Generator[tuple[range, list[LayerRecords]]]:
        """Each item's records at `layers`, a part of the source at a time."""
        if self._tune_heads:
            self._tuned()
        rows = self.network.rows(self.network.probes[0])
        size = rows * max(1, (64 if dataset.modality.varies_in_length else 8) // rows)

        def load(part: range) -> list[tuple[bytes, LayerRecords | None, Sample | None]]:
            loaded = []
            for index in part:
                key = dataset.key(index)
                cached = self._cached(key, layers)
                loaded.append((key, cached, None if cached else self.network.preprocessor.sample(dataset, index)))
            return loaded

        parts, extremes = chunks(len(dataset), size), Extremes()
        for part, loaded in zip(parts, ahead(load, parts, dataset.modality.slow_to_decode), strict=True):
            found: dict[Hashable, LayerRecords | None] = {
                key: cached or self._cached(key, layers) for key, cached, _ in loaded
            }
            missing: dict[Hashable, tuple[Sample, str]] = {
                key: (sample, dataset.describe(index))
                for index, (key, _, sample) in zip(part, loaded, strict=True)
                if sample and not found[key]
            }
            found.update(self._fetch(missing, layers, extremes))
            yield part, [found[key] or {} for key, _, _ in loaded]

    def logits(self, dataset: Dataset) -> torch.Tensor:
        """For a few items that will not come again, and so would only push others out of the caches."""
        network, found = self.network, dict[int, torch.Tensor]()
        samples = [network.preprocessor.sample(dataset, index) for index in range(len(dataset))]

        def run(group: list[int]) -> Iterator[torch.Tensor]:
            def work(part: slice) -> torch.Tensor:
                recordings = self._run([samples[i] for i in group[part]], dataset.describe(group[part][0]))
                return torch.cat([recording.logits for recording in recordings])[: len(group[part])]

            for logits in network.batches.run(len(group), lambda: network.rows(samples[group[0]]), work):
                yield from logits.cpu()

        for group in grouped(map(signature, samples)):
            found.update(zip(group, run(group), strict=True))
        return torch.stack([found[index] for index in range(len(dataset))])

    def one(self, sample: Sample, name: str, layer: str) -> LayerRecord:
        key = digest(sample)
        return (self._cached(key, [layer]) or self._fetch({key: (sample, name)}, [layer], Extremes())[key])[layer]

    def _cached(self, key: Hashable, layers: Sequence[str]) -> LayerRecords | None:
        found = {layer: record for layer in layers if (record := self.caches[layer].get(key))}
        return found if len(found) == len(layers) else None

    def _fetch(
        self, items: dict[Hashable, tuple[Sample, str]], layers: Sequence[str], extremes: Extremes
    ) -> dict[Hashable, LayerRecords]:
        """From the keeper's folder, or else from the model. The `extremes` are always run, to check the folder."""
        if not (keeper := self._keeper):
            return self._encode(items)
        checked = extremes.among({key: sample for key, (sample, _) in items.items()})
        done = self._encode(
            {key: item for key, item in items.items() if key in checked and self._is_kept(item[0], layers)}
        )
        for key, (sample, name) in items.items():
            if key in done:
                continue
            checkpoint()
            identity = digest(sample)
            found = {layer: keeper.find(self.heads[layer], identity) for layer in layers}
            records = {layer: record for layer, record in found.items() if isinstance(record, LayerRecord)}
            if len(records) == len(found):
                done[key] = self._remembered(key, sample, records)
            elif Absent.UNCONFIRMED in found.values():
                done |= self._encode({key: (sample, name)})
        rest = {key: item for key, item in items.items() if key not in done}
        if len(rest) > len(done):
            self.prepare()
        self._coming -= len(items)
        return done | self._encode(rest)

    def _is_kept(self, sample: Sample, layers: Sequence[str]) -> bool:
        keeper, identity = self._keeper, digest(sample)
        return keeper is not None and any(keeper.holds(self.heads[layer], identity) for layer in layers)

    def _remembered(self, key: Hashable, sample: Sample, records: LayerRecords) -> LayerRecords:
        outline, edges = sketch(sample), edge_signs(sample)
        for layer, record in records.items():
            record.sketch, record.edges = outline, edges
            self.caches[layer].put(key, record, record.size)
        return records

    def _encode(self, items: dict[Hashable, tuple[Sample, str]]) -> dict[Hashable, LayerRecords]:
        keys = list(items)
        done: dict[Hashable, LayerRecords] = {}
        for group in grouped(signature(sample) for sample, _ in items.values()):
            done.update(self._encode_alike({keys[i]: items[keys[i]] for i in group}))
        return done

    def _encode_alike(self, items: dict[Hashable, tuple[Sample, str]]) -> Iterator[tuple[Hashable, LayerRecords]]:
        keys, (samples, names) = list(items), zip(*items.values(), strict=True)

        def work(part: slice) -> list[tuple[Hashable, LayerRecords]]:
            began = perf_counter()
            recordings = self._run(samples[part], names[part][0])
            identities = [digest(sample) for sample in samples[part]]
            self._passes, self._seconds = self._passes + len(identities), self._seconds + perf_counter() - began
            split: dict[str, list[LayerRecord]] = {name: [] for name in self.heads}
            for recording, rows in zip(recordings, chunks(len(identities), recordings[0].rows), strict=True):
                for name, head in self.heads.items():
                    split[name] += head.split(recording, identities[rows.start : rows.stop], signature(samples[0]))
            done = []
            for row, (key, name) in enumerate(zip(keys[part], names[part], strict=True)):
                records = {layer: rows[row] for layer, rows in split.items()}
                for layer, one in records.items():
                    if not (one.logits.isfinite().all() and one.activation.isfinite().all()):
                        raise ValueError(
                            f"The model gives NaN or infinity for {name}. Check that item and the weights."
                        )
                    if self._keeper:
                        self._keeper.keep(self.heads[layer], one)
                done.append((key, self._remembered(key, samples[part][row], records)))
            return done

        for done in self.network.batches.run(len(keys), lambda: self.network.rows(samples[0]), work):
            yield from done

    def _run(self, samples: Sequence[Sample], name: str) -> list[Recording]:
        """Of consecutive parts of the samples. The last may have more rows than are left."""
        network = self.network
        if self.accelerator.ready and (parts := self.accelerator.run(stack(samples))):
            return [Recording.of(network, noted) for noted in parts]
        module = self._tuned() if self._worth_tuning else network.module
        recording = self._lone.run(
            len(samples),
            lambda copies: Recording.of(network, self._pass(module, stack([*samples] * copies), name)),
            lambda recording: all(head.fits(recording) for head in self.heads.values()),
        )
        return [recording]

    def _pass(self, module: nn.Module, batch: Sample, name: str = "an item") -> Noted:
        heads = self.heads.values()
        calls = {call for head in heads for call in head.calls}
        inputs = {head.site.call.id for head in heads if head.site.before}
        return noted_pass(
            self.network, module, batch, name, calls, inputs, lambda leaf: any(h.keeps(leaf) for h in heads)
        )

    def _matches_probe(self, recording: Recording) -> bool:
        return all(head.fits(recording) and head.matches_probe(recording) for head in self.heads.values())

    def _tuned(self) -> nn.Module:
        if self._twin is None:
            network, heads = self.network, self.heads.values()

            def agrees(twin: nn.Module) -> bool:
                return self._matches_probe(Recording.of(network, self._pass(twin, stack(network.probes[1::-1]))))

            keep = {call[0] for head in heads for call in (head.site.call.id, *(c for c, _ in head.plan.kept))}
            twin = tuning.tuned(network, keep, agrees) or network.module
            self._twin = twin, distinct_modules(twin)
            for head in heads:
                head.adopt(self._twin)
        return self._twin[0]
