"""A model made safe to run: private, fed in its own device and type, and read as logits."""

import itertools
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn

from icswidget.inputs.feeder import Feeder
from icswidget.inputs.identity import digest
from icswidget.inputs.samples import Sample, call, main_input, own_sample, signature, stack
from icswidget.inputs.sources import Source
from icswidget.models.batches import BatchRunner, ModelError
from icswidget.models.outputs import OUTPUTS, Reader, learn_reader
from icswidget.models.private import HALF, OriginalModelError, guarding, is_script, named, private_copy
from icswidget.models.trace import Trace, Tracer
from icswidget.support.checks import choice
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
        tolerance = max(tolerance, 5e-2)
    elif actual.is_cuda:
        tolerance = max(tolerance, 5e-3)  # convolutions there run in TensorFloat-32 by default
    expected = expected.to(actual.device)
    return bool((actual.detach() - expected).abs().max() <= tolerance * expected.abs().max() + 1e-7)


class Network:
    reader: Reader
    trace: Trace

    def __init__(self, model: nn.Module, feeder: Feeder, source: Source, output: str, batch_size: int | None) -> None:
        """Runs two items of `source`, to learn how the model is fed, built and read."""
        choice("output", output, OUTPUTS)
        self.feeder = feeder
        self.copied: list[Any] = []
        self._originals = [module for _, module in named(model)]
        self._reached: list[nn.Module] = []
        feeder.require_preprocess(source.modality, source.title)
        halved = any(parameter.dtype in HALF for parameter in model.parameters())
        failures = []
        # A half-precision model that casts inside its forward pass runs only as it is.
        for widen in (True, False) if halved else (True,):
            self._adopt(private_copy(model, widen, self.copied), source)
            self.batches = BatchRunner(self.device, batch_size)
            for feeder.grey, feeder.form in source.modality.ways_to_feed(source, list(self.modules.values())):
                try:
                    feeder.require_repeatable(source)
                    self.probes = _probe_samples(feeder, source)
                except (ValueError, TypeError) as error:
                    failures.append(error)
                    continue
                try:
                    self._survey(source.describe(0), output)
                    if not self._reached:  # nearly always: later passes then need no guard
                        self._originals = []
                    return
                except ModelError as error:
                    failures.append(error)
        raise failures[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "copied": []}  # these lead to the user's model, which a worker does not need

    def _adopt(self, module: nn.Module, source: Source) -> None:
        self.module = module
        self.modules = distinct_modules(module)
        tensors = [t for t in itertools.chain(module.parameters(), module.buffers()) if t.is_floating_point()]
        self.device = tensors[0].device if tensors else torch.device("cpu")
        # A model with no weights has no type of its own, and takes tensors as they are.
        self.dtype = tensors[0].dtype if tensors else None if source.modality.model_ready else torch.float32
        self.feeder.max_tokens = getattr(getattr(module, "config", None), "max_position_embeddings", None)

    def _survey(self, name: str, output: str) -> None:
        size = main_input(self.probes[0]).numel()
        require_memory(1000 * size, f"Running the model on {name}", "Make preprocess resize it.")
        for gradients in (True, False):  # a forward pass that calls .numpy() runs only without them
            tracer = Tracer(self.modules, 2, gradients)
            try:
                with borrowed_generators(0), tracer.watching():
                    batch = self.place(stack(self.probes[:2]))
                    if gradients:
                        batch = {
                            k: v.requires_grad_().clone() if v.is_floating_point() else v for k, v in batch.items()
                        }
                    self.reader, logits = learn_reader(lambda: self._call(self.module, batch, name), 2, output)  # noqa: B023
            except ModelError:
                if not gradients:
                    raise
            else:
                self.trace, self.probe_logits = tracer.finish(logits), logits.detach()
                return

    def place(self, batch: Sample) -> Sample:
        return {
            key: value.to(self.device, self.dtype if value.is_floating_point() else None)
            for key, value in batch.items()
        }

    def _call(self, module: nn.Module, batch: Sample, name: str) -> Any:
        try:
            self._reached.clear()
            with guarding(self._originals, self._reached) if self._originals else nullcontext():
                return call(module, batch)
        except (torch.OutOfMemoryError, MemoryError, OriginalModelError):
            raise
        except Exception as error:
            given = ", ".join(f"{key} {tuple(value.shape)} {value.dtype}".strip() for key, value in batch.items())
            raise ModelError(
                f"The model failed on {name}, given {given}: {type(error).__name__}: {error}. Check that inputs "
                "have the batch first (x[None] for one) and the size, channels and type that the model takes, "
                "or correct preprocess."
            ) from error

    def logits(self, batch: Sample, name: str = "an input", module: nn.Module | None = None) -> torch.Tensor:
        """(n, C) for a batch that the model is free to overwrite."""
        placed = self.place(batch)
        run = self.module if module is None else module
        return self.reader(lambda: self._call(run, placed, name), len(main_input(batch)))

    def size(self, sample: Sample) -> float:
        """The values in this sample's largest activation, judged from those that were traced."""
        values = main_input(sample).numel()
        return max(values, self.trace.largest * (values / main_input(self.probes[0]).numel()))

    def rows(self, sample: Sample) -> int:
        """How many inputs like this one to run at once."""
        return self.batches.rows(self.size(sample))


def _probe_samples(feeder: Feeder, source: Source) -> list[Sample]:
    """Three samples of one shape, different where the source allows."""
    samples = [feeder.sample(source, 0)]
    for index in range(1, min(len(source), 6)):
        sample = feeder.sample(source, index)
        if len(samples) < 3 and signature(sample) == signature(samples[0]) and digest(sample) != digest(samples[-1]):
            samples.append(sample)
    if len(samples) < 2:
        samples.append(source.modality.another(samples[0]))
    return [own_sample(sample) for sample in [*samples, samples[0]][:3]]
