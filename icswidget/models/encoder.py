"""Items to records at the chosen layers: one pass for each item, in batches, behind a bounded cache."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from time import perf_counter
from typing import Any

from torch import nn

from icswidget.inputs.identity import digest, sketch
from icswidget.inputs.prefetch import ahead
from icswidget.inputs.samples import Sample, chunks, grouped, signature, stack
from icswidget.inputs.sources import Source
from icswidget.models import tuning
from icswidget.models.batches import LoneRows
from icswidget.models.devices import fitting_in_memory
from icswidget.models.head import Head, Plan, skipped_calls
from icswidget.models.layers import Site, quantized, require_gradients_after
from icswidget.models.network import Network, distinct_modules
from icswidget.models.recording import Record, Recording, record
from icswidget.support.cache import Cache
from icswidget.support.randomness import borrowed_generators

CACHE_BYTES = 128 * 2**20  # for each layer asked for
MAP_CACHE_BYTES = 40 * 2**20  # for a layer that is kept only to draw maps
Records = dict[str, Record]


class Encoder:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.heads: dict[str, Head] = {}
        self.caches: dict[str, Cache[Record]] = {}
        self.worth_tuning = False
        self._twin: tuning.Twin | None = None
        self._lone = LoneRows()
        self._passes, self._seconds = 0, 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_twin": None}

    def with_heads(self, sites: Sequence[Site], for_maps: Sequence[Site]) -> "Encoder":
        """An encoder that also serves these layers. One `for_maps` that cannot be used is passed over."""
        encoder = copy.copy(self)
        encoder.heads, encoder.caches, encoder._twin = dict(self.heads), dict(self.caches), self._twin
        encoder._add(sites, for_maps)
        return encoder

    def _add(self, sites: Sequence[Site], for_maps: Sequence[Site]) -> None:
        new = {site.name: site for site in (*sites, *for_maps) if site.name not in self.heads}
        if new:
            network = self.network
            calls = {call for site in new.values() for call in skipped_calls(network, site)}
            inputs = {site.call.id for site in new.values() if site.before}
            for site in sites:
                require_gradients_after(network, site)
            with borrowed_generators(1), fitting_in_memory("A pass over three inputs", network.device):
                batch = stack(network.probes)
                probe = record(
                    network, network.module, network.modules, batch, "an item", calls, inputs, lambda _: True
                )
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
            self._twin = None
        for site in sites:
            self.caches[site.name].capacity = CACHE_BYTES

    @property
    def seconds_per_item(self) -> float:
        """As measured so far. It feeds estimates of time, never a result."""
        return self._seconds / max(1, self._passes)

    def use_plan(self, layer: str, plan: Plan) -> None:
        self.heads[layer].use(plan)
        self.caches[layer].clear()

    def expect(self, items: int) -> None:
        """Say how many passes are coming, so that the model is tuned if that repays."""
        self.worth_tuning = self.worth_tuning or tuning.repays(self.network, items)

    def stream(self, source: Source, layers: Sequence[str]) -> Iterator[tuple[range, list[Records]]]:
        """Each item's records at `layers`, a part of the source at a time."""
        if self.worth_tuning and self._twin is None:
            self._twin = self._tune()
            for head in self.heads.values():
                head.adopt(self._twin)
        rows = self.network.rows(self.network.probes[0])
        size = rows * max(1, (64 if source.modality.varies_in_length else 8) // rows)

        def load(part: range) -> list[tuple[bytes, Records | None, Sample | None]]:
            loaded = []
            for index in part:
                key = source.key(index)
                cached = self._cached(key, layers)
                loaded.append((key, cached, None if cached else self.network.feeder.sample(source, index)))
            return loaded

        parts = chunks(len(source), size)
        for part, loaded in zip(parts, ahead(load, parts, source.modality.slow_to_decode), strict=True):
            found: dict[Hashable, Records | None] = {
                key: cached or self._cached(key, layers) for key, cached, _ in loaded
            }
            missing: dict[Hashable, tuple[Sample, str]] = {
                key: (sample, source.describe(index))
                for index, (key, _, sample) in zip(part, loaded, strict=True)
                if sample and not found[key]
            }
            found.update(self._encode(missing))
            yield part, [found[key] or {} for key, _, _ in loaded]

    def one(self, sample: Sample, name: str, layer: str) -> Record:
        key = digest(sample)
        return (self._cached(key, [layer]) or self._encode({key: (sample, name)})[key])[layer]

    def _cached(self, key: Hashable, layers: Sequence[str]) -> Records | None:
        found = {layer: record for layer in layers if (record := self.caches[layer].get(key))}
        return found if len(found) == len(layers) else None

    def _encode(self, items: dict[Hashable, tuple[Sample, str]]) -> dict[Hashable, Records]:
        keys = list(items)
        done: dict[Hashable, Records] = {}
        for group in grouped(signature(sample) for sample, _ in items.values()):
            done.update(self._encode_alike({keys[i]: items[keys[i]] for i in group}))
        return done

    def _encode_alike(self, items: dict[Hashable, tuple[Sample, str]]) -> Iterator[tuple[Hashable, Records]]:
        keys, (samples, names) = list(items), zip(*items.values(), strict=True)

        def work(part: slice) -> list[tuple[Hashable, Records]]:
            began = perf_counter()
            recording = self._run(samples[part], names[part][0])
            self._passes, self._seconds = self._passes + recording.rows, self._seconds + perf_counter() - began
            identities = [digest(sample) for sample in samples[part]]
            split = {
                name: head.split(recording, identities, signature(samples[0])) for name, head in self.heads.items()
            }
            done = []
            for row, (key, name) in enumerate(zip(keys[part], names[part], strict=True)):
                records = {layer: rows[row] for layer, rows in split.items()}
                outline = sketch(samples[part][row])
                for layer, one in records.items():
                    one.sketch = outline
                    if not (one.logits.isfinite().all() and one.activation.isfinite().all()):
                        raise ValueError(
                            f"The model gives NaN or infinity for {name}. Check that item and the weights."
                        )
                    self.caches[layer].put(key, one, one.size)
                done.append((key, records))
            return done

        for done in self.network.batches.run(len(keys), lambda: self.network.rows(samples[0]), work):
            yield from done

    def _run(self, samples: Sequence[Sample], name: str) -> Recording:
        module, modules = self._twin or (self.network.module, self.network.modules)
        return self._lone.run(
            len(samples),
            lambda copies: self._record(module, modules, [*samples] * copies, name),
            lambda recording: all(head.fits(recording) for head in self.heads.values()),
        )

    def _record(
        self, module: nn.Module, modules: dict[str, nn.Module], samples: Sequence[Sample], name: str
    ) -> Recording:
        heads = self.heads.values()
        calls = {call for head in heads for call in head.calls}
        inputs = {head.site.call.id for head in heads if head.site.before}
        return record(
            self.network,
            module,
            modules,
            stack(samples),
            name,
            calls,
            inputs,
            lambda leaf: any(h.keeps(leaf) for h in heads),
        )

    def _tune(self) -> tuning.Twin:
        network = self.network
        rows = max(2, network.rows(network.probes[0]))
        samples = [network.probes[i % 2] for i in range(rows)]

        def agrees(twin: nn.Module) -> bool:
            recording = self._record(twin, distinct_modules(twin), samples, "an item")
            return all(head.matches_probe(recording) for head in self.heads.values())

        keep = {
            call[0] for head in self.heads.values() for call in (head.site.call.id, *(c for c, _ in head.plan.kept))
        }
        twin = tuning.tuned(network, keep, agrees) or network.module
        return twin, distinct_modules(twin)
