"""A model made safe to run: private, fed in its own device and type, and read as logits."""

import itertools
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn

from icswidget.data.dataset import Dataset
from icswidget.data.identity import digest
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.samples import Sample, call, chunks, grouped, main_input, own_sample, signature, stack
from icswidget.models.batches import BatchRunner, ModelError
from icswidget.models.configs import declared_output, token_limit
from icswidget.models.deciding import Evidence, Request, amplified, decide, first_pass, spread_over
from icswidget.models.devices import (
    CPU,
    HALF_ROUNDING,
    fitting_in_memory,
    is_out_of_memory,
    rounding_on,
    statistics_device,
)
from icswidget.models.outputs import OutputAdapter, Returned
from icswidget.models.private import HALF, OriginalModelError, guarding, holds_script, is_script, named, private_copy
from icswidget.models.trace import Trace, Tracer
from icswidget.models.uses import InputTracer
from icswidget.support.limits import require_memory
from icswidget.support.randomness import borrowed_generators


def distinct_modules(root: nn.Module) -> dict[str, nn.Module]:
    """Each module that can be a layer, under its first name."""
    first: dict[int, tuple[str, nn.Module]] = {}
    for name, module in named(root):
        if name and not is_script(module):
            first.setdefault(id(module), (name, module))
    return dict(first.values())


def close(actual: torch.Tensor, expected: torch.Tensor, tolerance: float = 1e-4) -> bool:
    """Equal but for rounding, on the scale of the largest value."""
    if actual.shape != expected.shape:
        return False
    if expected.dtype in HALF:
        tolerance = max(tolerance, HALF_ROUNDING)
    actual, expected = actual.detach().cpu(), expected.detach().cpu()
    if (certain := expected.isinf() & (actual == expected)).any():  # the logarithm of a probability of 0, in both
        actual, expected = actual.masked_fill(certain, 0), expected.masked_fill(certain, 0)
    scale = expected.abs().max()
    return bool(scale.isfinite() and (actual - expected).abs().max() <= tolerance * scale + 1e-7)


class Network:
    adapter: OutputAdapter
    trace: Trace

    def __init__(
        self, model: nn.Module, preprocessor: Preprocessor, dataset: Dataset, request: Request, batch_size: int | None
    ) -> None:
        """Runs two items of `source`, to learn how the model is fed, built and read."""
        self.preprocessor = preprocessor
        self.copied: list[Any] = []
        self._originals = [module for _, module in named(model)]
        self._reached: list[nn.Module] = []
        self._on_cpu: set[str] = set()  # the inputs that the model wants there, wherever it is itself
        self._ready = dataset.modality.model_ready
        preprocessor.require_preprocess(dataset.modality, dataset.title)
        halved = any(parameter.dtype in HALF for parameter in model.parameters())
        failures = []
        # A half-precision model that casts inside its forward pass runs only as it is.
        for widen in (True, False) if halved else (True,):
            self._adopt(private_copy(model, widen, self.copied), dataset)
            self.batches = BatchRunner(self.device, batch_size)
            ways = dataset.modality.ways_to_feed(dataset, preprocessor, list(self.modules.values()))
            for preprocessor.grey, preprocessor.form in ways:
                try:
                    preprocessor.require_repeatable(dataset)
                    self.probes, self.one_shape = _probe_samples(preprocessor, dataset)
                except (ValueError, TypeError) as error:
                    failures.append(error)
                    continue
                try:
                    with fitting_in_memory("A pass over two inputs", self.device):
                        self._survey(dataset, request)
                    if not self._reached:  # nearly always: later passes then need no guard
                        self._originals = []
                    return
                except ModelError as error:
                    failures.append(error)
        raise failures[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "copied": []}  # these lead to the user's model, which a worker does not need

    def _adopt(self, module: nn.Module, dataset: Dataset) -> None:
        self.module = module
        self.modules = distinct_modules(module)
        tensors = [t for t in itertools.chain(module.parameters(), module.buffers()) if t.is_floating_point()]
        self.device = tensors[0].device if tensors else next(iter(dataset.devices.values()), CPU)
        self._entrance = self.device  # where the inputs go
        self.devices = list(dict.fromkeys([self.device, *(tensor.device for tensor in tensors)]))
        self.home = statistics_device(self.device)  # where activations and logits are worked with
        # A model with no weights has no type of its own, and takes tensors as they are.
        self.dtype = tensors[0].dtype if tensors else None if dataset.modality.model_ready else torch.float32
        self.preprocessor.max_tokens = token_limit(module)

    def _survey(self, dataset: Dataset, request: Request) -> None:
        size = main_input(self.probes[0]).numel()
        require_memory(1000 * size, f"Running the model on {dataset.describe(0)}", "Make preprocess resize it.")
        # `pack_padded_sequence` takes its lengths on the CPU, and not every model moves them there itself.
        counts = {key for key, x in self.probes[0].items() if not x.ndim and not x.is_floating_point()}
        ways = [set(), *([{key} for key in counts] + [counts] if counts and self.devices != [CPU] else [])]
        # The first weight may not belong to the first layer that runs. And .numpy() runs only without gradients.
        modes = list(itertools.product((True, False) if holds_script(self.module) else (False,), (True, False)))
        failures = []
        for entrance, on_cpu, (scripted, gradients) in itertools.product(self.devices, ways, modes):
            self._entrance, self._on_cpu = entrance, on_cpu
            try:
                if any(self._trace(dataset, request, scripted, gradients, following) for following in (True, False)):
                    return
            except ModelError as error:
                failures.append(error)
        raise failures[len(modes) - 1]  # that of the plainest pass

    def _trace(self, dataset: Dataset, request: Request, scripted: bool, gradients: bool, following: bool) -> bool:
        """False if the inputs could not be followed to the output, as through TorchScript."""
        inputs, name = InputTracer(), dataset.describe(0)
        tracer = Tracer(self.modules, 2, gradients, inputs.origins if following else None)
        with borrowed_generators(0), tracer.watching():
            batch = self.place(stack(self.probes[:2]))
            if gradients:
                batch = {k: v.requires_grad_().clone() if v.is_floating_point() else v for k, v in batch.items()}
            inputs.start(batch)
            first = first_pass(lambda: self._call(self.module, batch, name), 2, request, inputs, scripted)
        if following and gradients and not (first.returned.requires_grad or inputs.origins(first.returned)):
            return False
        evidence = Evidence(first, self._outputs, lambda: self._examples(dataset), amplified(stack(self.probes[:2])))
        self.adapter = decide(first, evidence, request, declared_output([self.module]))
        with torch.set_grad_enabled(gradients):
            logits = self.adapter.read(first.returned, first.history.squash.input if self.adapter.squashed else None)
        self.trace, self.probe_logits = tracer.finish(logits), logits.detach().to(self.home)
        self.preprocessor.learn(inputs.uses)
        return True

    def _examples(self, dataset: Dataset) -> Iterator[Sample]:
        """Some examples from all over the source, in pairs, since not every model takes a batch of one."""
        samples = [self.preprocessor.sample(dataset, index) for index in spread_over(len(dataset))]
        for group in grouped(map(signature, samples)):
            for pair in chunks(len(group), 2):
                yield stack([samples[group[pair[0]]], samples[group[pair[-1]]]])

    def _outputs(self, batch: Sample, adapter: OutputAdapter) -> torch.Tensor:
        return adapter(lambda: self._call(self.module, self.place(batch), "an input"), len(main_input(batch)))

    def place(self, batch: Sample, solid: bool = True) -> Sample:
        """The type is changed first, since the device may have no float64. `view()` needs a tensor that is `solid`."""
        # The first argument goes by the name that the probes have for it, whether or not this batch names it.
        aliases = {"", self.preprocessor.arguments.first}
        if len(batch) == len(self.probes[0]) == 1 and {*batch, *self.probes[0]} <= aliases:
            batch = dict(zip(self.probes[0], batch.values(), strict=True))
        typed = {key: x.to(self.dtype or x.dtype) if x.is_floating_point() else x for key, x in batch.items()}
        typed = {key: x.contiguous() if solid and 0 in x.stride() else x for key, x in typed.items()}
        return {key: x.to(CPU if key in self._on_cpu else self._entrance) for key, x in typed.items()}

    def close(self, actual: torch.Tensor, expected: torch.Tensor, tolerance: float = 1e-4) -> bool:
        """For values that this model computed, wherever they are now."""
        return close(actual, expected, max(tolerance, self.rounding))

    @property
    def rounding(self) -> float:
        """How far two runs may differ beyond float32's rounding."""
        return max(self.adapter.rounding, *map(rounding_on, self.devices))

    def same(self, actual: torch.Tensor, expected: torch.Tensor, tolerance: float = 1e-4) -> bool:
        """`close` for floats, and equality for the rest."""
        if actual.dtype != expected.dtype:
            return False
        floats = actual.is_floating_point() and actual.numel()
        return self.close(actual, expected, tolerance) if floats else actual.equal(expected)

    def _call(self, module: nn.Module, batch: Sample, name: str) -> Any:
        try:
            self._reached.clear()
            with guarding(self._originals, self._reached) if self._originals else nullcontext():
                return call(module, batch)
        except Exception as error:
            if isinstance(error, MemoryError | OriginalModelError) or is_out_of_memory(error):
                raise
            given = ", ".join(f"{key} {tuple(value.shape)} {value.dtype}".strip() for key, value in batch.items())
            raise ModelError(
                f"The model failed on {name}, given {given}: {type(error).__name__}: {str(error).rstrip('.')}. "
                + self._remedy(batch, error)
            ) from error

    def _remedy(self, batch: Sample, error: Exception) -> str:
        arguments = self.preprocessor.arguments
        if "enforce_sorted" in str(error):
            return "Items of one length are batched together if forward calls that argument lengths."
        if missing := [name for name in arguments.required if name not in {key or arguments.first for key in batch}]:
            return f"The model also takes {', '.join(missing)}. Make each item a dict that names all of its inputs."
        if self._ready:
            return "Check that inputs have the batch first (x[None] for one), and the shape and type that it takes."
        subject = "the rows have" if self.preprocessor.preprocess is None else "preprocess gives"
        return f"Check that {subject} the shape and type that it takes."

    def logits(self, batch: Sample, name: str = "an input", module: nn.Module | None = None) -> torch.Tensor:
        """(n, C) for a batch that the model is free to overwrite."""
        return self.read(self.returned(batch, name, module))

    def replayed_logits(self, batch: Sample, module: nn.Module) -> torch.Tensor:
        """For a pass whose earlier layers are answered from a record."""
        returned = self.returned(batch, "an input", module, solid=False)
        return self.adapter.read(*returned, replayed=True).to(self.home)

    def returned(self, batch: Sample, name: str, module: nn.Module | None, solid: bool = True) -> Returned:
        placed = self.place(batch, solid)
        run = self.module if module is None else module
        return self.adapter.returned(lambda: self._call(run, placed, name), len(main_input(batch)))

    def read(self, returned: Returned) -> torch.Tensor:
        return self.adapter.read(*returned).to(self.home)

    @property
    def guarded(self) -> bool:
        """Whether passes reach modules of the user's model itself."""
        return bool(self._originals)

    @property
    def convolved(self) -> float:
        """The multiply-adds of one input's 2-D convolutions."""
        calls = self.trace.calls.values()
        return sum(c.multiply_adds for c in calls if isinstance(self.modules[c.id[0]], nn.Conv2d)) / self.trace.rows

    @property
    def convolutional(self) -> bool:
        return 2 * self.convolved > self.trace.multiply_adds

    def size(self, sample: Sample) -> float:
        """The values in this sample's largest activation, judged from those that were traced."""
        values = main_input(sample).numel()
        return max(values, self.trace.largest * (values / main_input(self.probes[0]).numel()))

    def rows(self, sample: Sample) -> int:
        """How many inputs like this one to run at once."""
        return self.batches.rows(self.size(sample))


def _probe_samples(preprocessor: Preprocessor, dataset: Dataset) -> tuple[list[Sample], bool]:
    """Three samples of one shape, different where the source allows, and whether all that were tried have it."""
    samples, one_shape = [preprocessor.sample(dataset, 0)], True
    for index in range(1, min(len(dataset), 6)):
        sample = preprocessor.sample(dataset, index)
        if signature(sample) != signature(samples[0]):
            one_shape = False
        elif len(samples) < 3 and digest(sample) != digest(samples[-1]):
            samples.append(sample)
    if len(samples) < 2:
        samples.append(dataset.modality.another(samples[0]))
    return [own_sample(sample) for sample in [*samples, samples[0]][:3]], one_shape
