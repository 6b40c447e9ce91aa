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
from icswidget.models.devices import (
    CPU,
    FLOAT32_ROUNDING,
    HALF,
    BatchRunner,
    ModelError,
    close,
    fitting_in_memory,
    is_out_of_memory,
    rounding_on,
    statistics_device,
)
from icswidget.models.huggingface import declared_output, token_limit
from icswidget.models.module_copy import OriginalModelError, guarding, holds_script, is_script, named, private_copy
from icswidget.models.output_detection import (
    OutputRequest,
    OutputSamples,
    amplified,
    detect_output,
    first_pass,
    spread_over,
)
from icswidget.models.outputs import OutputAdapter, Returned
from icswidget.models.steps import InputTracer
from icswidget.models.trace import CallTrace, Tracer
from icswidget.support.limits import require_memory
from icswidget.support.randomness import borrowed_generators

_PROBES = 3  # the trace runs two, and a batch of another size shows which axis is the batch's
_ITEMS_TRIED = 6  # to find different items of one shape
_BYTES_PER_INPUT_VALUE = 1000  # that a traced pass of a large convolutional model takes


def distinct_modules(root: nn.Module) -> dict[str, nn.Module]:
    """Each module that can be a layer, under its first name."""
    first: dict[int, tuple[str, nn.Module]] = {}
    for name, module in named(root):
        if name and not is_script(module):
            first.setdefault(id(module), (name, module))
    return dict(first.values())


class Network:
    """A private copy of a module, with what has been learned of how it is fed, built and read."""

    adapter: OutputAdapter
    trace: CallTrace

    def __init__(
        self,
        model: nn.Module,
        preprocessor: Preprocessor,
        dataset: Dataset,
        request: OutputRequest,
        batch_size: int | None,
    ) -> None:
        """Runs two items of the dataset."""
        self.preprocessor = preprocessor
        self.copied: list[Any] = []  # the user's objects that the private copy has its own versions of
        self._originals = [module for _, module in named(model)]
        self._reached: list[nn.Module] = []  # those of them that the last pass called
        self._on_cpu: set[str] = set()  # the inputs that the model wants there, wherever it is itself
        self._model_ready = dataset.modality.model_ready
        preprocessor.require_preprocess(dataset.modality, dataset.title)
        halved = any(parameter.dtype in HALF for parameter in model.parameters())
        failures: list[Exception] = []
        # A half-precision model that casts inside its forward pass runs only as it is.
        for widen in (True, False) if halved else (True,):
            self._adopt(private_copy(model, widen, self.copied), dataset)
            self.batches = BatchRunner(self.device, batch_size)
            if self._find_input_form(dataset, request, failures):
                if not self._reached:  # nearly always: later passes then need no guard
                    self._originals = []
                return
        raise failures[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "copied": []}  # these lead to the user's model, which a worker does not need

    def _adopt(self, module: nn.Module, dataset: Dataset) -> None:
        self.module = module
        self.modules = distinct_modules(module)
        weights = [t for t in itertools.chain(module.parameters(), module.buffers()) if t.is_floating_point()]
        self.dtype: torch.dtype | None
        if weights:
            self.device = weights[0].device
            self.dtype = weights[0].dtype
        else:  # such a model has no type of its own, and takes tensors as they are
            self.device = next(iter(dataset.devices.values()), CPU)
            self.dtype = None if dataset.modality.model_ready else torch.float32
        self._entrance = self.device  # where the inputs go
        self.devices = list(dict.fromkeys([self.device, *(weight.device for weight in weights)]))
        self.home = statistics_device(self.device)  # where activations and logits are worked with
        self.preprocessor.max_tokens = token_limit(module)

    def _find_input_form(self, dataset: Dataset, request: OutputRequest, failures: list[Exception]) -> bool:
        """Try each way to feed the model until one works. The errors of the others join `failures`."""
        preprocessor = self.preprocessor
        for grey, form in dataset.modality.ways_to_feed(dataset, preprocessor, list(self.modules.values())):
            preprocessor.grey = grey
            preprocessor.form = form
            try:
                preprocessor.require_repeatable(dataset)
                self.probes, self.one_shape = _probe_samples(preprocessor, dataset)
            except (ValueError, TypeError) as error:
                failures.append(error)
                continue
            try:
                with fitting_in_memory("A pass over two inputs", self.device):
                    self._find_placement(dataset, request)
                return True
            except ModelError as error:
                failures.append(error)
        return False

    def _find_placement(self, dataset: Dataset, request: OutputRequest) -> None:
        """Try each place for the inputs, and each way to watch a pass, until one can be traced."""
        needed = _BYTES_PER_INPUT_VALUE * main_input(self.probes[0]).numel()
        require_memory(needed, f"Running the model on {dataset.describe(0)}", "Make preprocess resize it.")
        # The first weight may not belong to the first layer that runs.
        placements = itertools.product(self.devices, self._choices_for_cpu())
        # Whether the pass is watched as TorchScript, and has gradients: .numpy() runs only without them.
        modes = [(False, True), (False, False)]
        if holds_script(self.module):
            modes = [(True, True), (True, False), *modes]
        failures = []
        for (entrance, on_cpu), (scripted, gradients) in itertools.product(placements, modes):
            self._entrance = entrance
            self._on_cpu = on_cpu
            try:
                if not self._trace(dataset, request, scripted, gradients, following=True):
                    self._trace(dataset, request, scripted, gradients, following=False)
                return
            except ModelError as error:
                failures.append(error)
        raise failures[len(modes) - 1]  # that of the plainest pass

    def _choices_for_cpu(self) -> list[set[str]]:
        """`pack_padded_sequence` takes its lengths on the CPU, and not every model moves them there itself."""
        counts = {key for key, x in self.probes[0].items() if not x.ndim and not x.is_floating_point()}
        if not counts or self.devices == [CPU]:
            return [set()]
        return [set(), *({key} for key in counts), counts]

    def _trace(
        self, dataset: Dataset, request: OutputRequest, scripted: bool, gradients: bool, following: bool
    ) -> bool:
        """Learn from one pass. False means that its inputs could not be followed, as through TorchScript."""
        inputs = InputTracer()
        tracer = Tracer(self.modules, 2, gradients, inputs.origins if following else None)
        with borrowed_generators(0), tracer.watching():
            batch = self.place(stack(self.probes[:2]))
            if gradients:
                batch = {key: x.requires_grad_().clone() if x.is_floating_point() else x for key, x in batch.items()}
            inputs.start(batch)
            name = dataset.describe(0)
            first = first_pass(lambda: self._call(self.module, batch, name), 2, request, inputs, scripted)
        if following and gradients and not (first.returned.requires_grad or inputs.origins(first.returned)):
            return False
        made_up = amplified(stack(self.probes[:2]))
        samples = OutputSamples(first, self._outputs, lambda: self._examples(dataset), made_up)
        self.adapter = detect_output(first, samples, request, declared_output([self.module]))
        with torch.set_grad_enabled(gradients):
            logits = first.logits(self.adapter)
        self.trace = tracer.finish(logits)
        self.probe_logits = logits.detach().to(self.home)
        self.preprocessor.learn(inputs.uses)
        return True

    def _examples(self, dataset: Dataset) -> Iterator[Sample]:
        """Some examples from all over the dataset, in pairs, since not every model takes a batch of one."""
        samples = [self.preprocessor.sample(dataset, index) for index in spread_over(len(dataset))]
        for group in grouped(map(signature, samples)):
            for pair in chunks(len(group), 2):
                yield stack([samples[group[pair[0]]], samples[group[pair[-1]]]])

    def _outputs(self, batch: Sample, adapter: OutputAdapter) -> torch.Tensor:
        return adapter(lambda: self._call(self.module, self.place(batch), "an input"), len(main_input(batch)))

    def place(self, batch: Sample, solid: bool = True) -> Sample:
        """Give a batch the model's type and device. `view()` needs a tensor that is `solid`."""
        # The first argument goes by the name that the probes have for it, whether or not this batch names it.
        aliases = {"", self.preprocessor.arguments.first}
        if len(batch) == len(self.probes[0]) == 1 and {*batch, *self.probes[0]} <= aliases:
            batch = dict(zip(self.probes[0], batch.values(), strict=True))
        # The type is changed first, since the device may have no float64.
        typed = {key: x.to(self.dtype or x.dtype) if x.is_floating_point() else x for key, x in batch.items()}
        typed = {key: x.contiguous() if solid and 0 in x.stride() else x for key, x in typed.items()}
        return {key: x.to(CPU if key in self._on_cpu else self._entrance) for key, x in typed.items()}

    def close(self, actual: torch.Tensor, expected: torch.Tensor, tolerance: float = FLOAT32_ROUNDING) -> bool:
        """Whether values that this model computed are equal but for its rounding, wherever they are now."""
        return close(actual, expected, max(tolerance, self.rounding))

    @property
    def rounding(self) -> float:
        """How far two runs may differ beyond float32's rounding."""
        return max(self.adapter.rounding, *map(rounding_on, self.devices))

    def same(self, actual: torch.Tensor, expected: torch.Tensor, tolerance: float = FLOAT32_ROUNDING) -> bool:
        """Whether floats are `close`, and any other values equal."""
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
            shapes = ", ".join(f"{key} {tuple(value.shape)} {value.dtype}".strip() for key, value in batch.items())
            raise ModelError(
                f"The model failed on {name}, given {shapes}: {type(error).__name__}: {str(error).rstrip('.')}. "
                + self._remedy(batch, error)
            ) from error

    def _remedy(self, batch: Sample, error: Exception) -> str:
        arguments = self.preprocessor.arguments
        if "enforce_sorted" in str(error):
            return "Items of one length are batched together if forward calls that argument lengths."
        passed = {key or arguments.first for key in batch}
        if missing := [name for name in arguments.required if name not in passed]:
            return f"The model also takes {', '.join(missing)}. Make each item a dict that names all of its inputs."
        if self._model_ready:
            return "Check that inputs have the batch first (x[None] for one), and the shape and type that it takes."
        subject = "the rows have" if self.preprocessor.preprocess is None else "preprocess gives"
        return f"Check that {subject} the shape and type that it takes."

    def logits(self, batch: Sample, name: str = "an input", module: nn.Module | None = None) -> torch.Tensor:
        """Run a batch, which the model is free to overwrite, in plain torch."""
        return self.read(self.returned(batch, name, module))

    def replayed_logits(self, batch: Sample, module: nn.Module) -> torch.Tensor:
        """Run a pass whose earlier layers are answered from a record."""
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
    """Three samples of one shape, different where the dataset allows, and whether all that were tried have it."""
    samples = [preprocessor.sample(dataset, 0)]
    one_shape = True
    for index in range(1, min(len(dataset), _ITEMS_TRIED)):
        sample = preprocessor.sample(dataset, index)
        if signature(sample) != signature(samples[0]):
            one_shape = False
        elif len(samples) < _PROBES and digest(sample) != digest(samples[-1]):
            samples.append(sample)
    if len(samples) == 1:
        samples.append(dataset.modality.another(samples[0]))
    if len(samples) < _PROBES:
        samples.append(samples[0])
    return [own_sample(sample) for sample in samples], one_shape
