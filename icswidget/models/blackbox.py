"""Any classifier, seen from outside: inputs in, logits out."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from icswidget.inputs.feeder import Feeder, numeric_table
from icswidget.inputs.modalities.base import Inputs, Modality
from icswidget.inputs.modalities.tables import TABLES, as_table
from icswidget.inputs.samples import Sample, call, grouped, main_input, signature, stack
from icswidget.inputs.sources import Source
from icswidget.models import tuning
from icswidget.models.batches import BatchRunner, LoneRows, ModelError
from icswidget.models.classes import names_for
from icswidget.models.estimators import coded_columns
from icswidget.models.fingerprint import fingerprint, function_fingerprint
from icswidget.models.network import Network, close
from icswidget.models.outputs import OUTPUTS, Reader, learn_reader
from icswidget.models.private import is_script
from icswidget.models.version import ModelVersion, Rerun, preprocess_rerun, version_of
from icswidget.support.checks import choice
from icswidget.support.randomness import borrowed_generators, seeded_draws


class BlackBox:
    """What a torch module and a plain function have in common."""

    reader: Reader
    batches: BatchRunner
    names: list[str]
    classes: int
    multiply_adds: float
    deterministic = True
    device = torch.device("cpu")

    def __init__(self, feeder: Feeder, modality: Modality) -> None:
        self.feeder, self.modality = feeder, modality
        self.coded = coded_columns(feeder.preprocess)  # the columns known to hold categories
        self._calls, self._running = 0, "an example"

    def _run(self, inputs: Inputs) -> torch.Tensor:
        raise NotImplementedError

    def size(self, one: Inputs) -> float:
        """How many values the model holds in memory for one such input."""
        raise NotImplementedError

    def rows(self, size: float) -> int:
        """How many inputs of this size to run at once."""
        return self.batches.rows(size)

    def rows_of(self, source: Source) -> int:
        """How many whole items of this source to run at once."""
        if source.modality.functions_take_raw:
            return self.rows(self.size(source.load(0) if source.modality is TABLES else [source.load(0)]))
        return self.rows(self.size(stack([self.feeder.sample(source, 0)])))

    def expect(self, passes: int) -> None:
        """Say how many inputs are coming."""

    def version(self, source: Source) -> ModelVersion:
        """To notice when the user's model is no longer the one in this box."""
        raise NotImplementedError

    def logits(self, inputs: Inputs, name: str = "a masked example") -> Any:
        """(n, C) in float64. `name` says in messages what the inputs are."""
        self._calls, self._running = self._calls + 1, name
        # In inference mode dropout is one operation, which cannot be given a generator.
        with torch.inference_mode() if self.deterministic else seeded_draws(self._calls):
            return self._run(inputs).detach().cpu().double().numpy()

    def logits_of(self, source: Source) -> Any:
        """(n, C) for a few whole items."""
        items, name = range(len(source)), source.describe(0)
        if source.modality is TABLES:
            return self.logits(self.feeder.align(as_table(source), name), name)
        if source.modality.functions_take_raw:
            return self.logits([source.load(index) for index in items], name)
        samples, logits = [self.feeder.sample(source, index) for index in items], np.empty((len(source), self.classes))
        for group in grouped(map(signature, samples)):
            logits[group] = self.logits(stack([samples[index] for index in group]), name)
        return logits

    def _batches(self, inputs: Inputs) -> list[tuple[list[int], Sample]]:
        """Model-ready batches of one shape each, with the positions of their rows."""
        feeder, name = self.feeder, self._running
        if isinstance(inputs, dict):
            return [(list(range(len(main_input(inputs)))), inputs)]
        if isinstance(inputs, pd.DataFrame) and not callable(feeder.preprocess):
            rows = feeder.numbers(inputs, name) if feeder.preprocess is None else feeder.transformed(inputs)
            return [(list(range(len(rows))), {"": rows})]
        items = inputs if isinstance(inputs, list) else [inputs.iloc[i : i + 1] for i in range(len(inputs))]
        samples = [feeder.prepare(self.modality, item, name) for item in items]
        return [(group, stack([samples[i] for i in group])) for group in grouped(map(signature, samples))]

    def _through(self, inputs: Inputs, run: Callable[[Sample], torch.Tensor]) -> torch.Tensor:
        batches = self._batches(inputs)
        order = np.argsort(np.concatenate([rows for rows, _ in batches]))
        return torch.cat([run(batch) for _, batch in batches])[order]


class _Module(BlackBox):
    def __init__(self, model: nn.Module, feeder: Feeder, source: Source, output: str, batch_size: int | None) -> None:
        super().__init__(feeder, source.modality)
        self._model, self._fingerprint = model, fingerprint(model)
        self.network = network = Network(model, feeder, source, output, batch_size)
        self.reader, self.device, self.classes = network.reader, network.device, network.probe_logits.shape[1]
        hidden = any(is_script(module) for module in model.modules())
        self.multiply_adds = (
            _guess_cost(main_input(network.probes[0]).numel()) if hidden else network.trace.multiply_adds
        )
        self.batches, self._lone = network.batches, LoneRows()
        self._worth_tuning = False
        self._twin: nn.Module | None = None
        with borrowed_generators(1):
            self.deterministic = close(self._forward(stack(network.probes[:1])), network.probe_logits[:1])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_twin": None, "_model": None, "_fingerprint": None}

    def version(self, source: Source) -> ModelVersion:
        return version_of(self._model, self._fingerprint, self.network, source, self.deterministic)

    def expect(self, passes: int) -> None:
        self._worth_tuning = self.deterministic and (self._worth_tuning or tuning.repays(self.network, passes))

    def size(self, one: Inputs) -> float:
        if isinstance(one, list):
            one = stack([self.feeder.prepare(self.modality, one[0], "an example")])
        return self.network.size(one if isinstance(one, dict) else self.network.probes[0])

    def _forward(self, batch: Sample) -> torch.Tensor:
        n = len(main_input(batch))

        def work(copies: int) -> torch.Tensor:
            if n > 1:
                return self.network.logits(batch, self._running, self._twin)
            fresh = {key: torch.cat([value] * copies) for key, value in batch.items()}  # the model may overwrite it
            return self.network.logits(fresh, "an example", self._twin)[:1]

        return self._lone.run(n, work)

    def _run(self, inputs: Inputs) -> torch.Tensor:
        network = self.network
        if self._worth_tuning and self._twin is None:
            samples = [network.probes[i % 2] for i in range(max(2, network.rows(network.probes[0])))]

            def agrees(twin: nn.Module) -> bool:
                return close(network.logits(stack(samples), "an example", twin)[:2], network.probe_logits)

            self._twin = tuning.tuned(network, (), agrees) or network.module
        return self._through(inputs, self._forward)


class _Function(BlackBox):
    """Called with data of the type that the user gave, or failing that with arrays, or with tensors."""

    def __init__(self, model: Any, feeder: Feeder, source: Source, output: str, batch_size: int | None) -> None:
        super().__init__(feeder, source.modality)
        self.model, self.batches = model, BatchRunner(self.device, batch_size or None)
        self._estimator = hasattr(model, "predict_proba")
        self.coded |= coded_columns(model)
        self._columns = getattr(model, "feature_names_in_", None)
        if self._columns is not None and feeder.preprocess is None:
            feeder.columns, feeder.order_known = list(self._columns), True
        self._raw = feeder.preprocess is None and source.modality.functions_take_raw
        if not self._raw:
            feeder.require_repeatable(source)
        item = source.load(0)
        if isinstance(item, pd.DataFrame):
            item = feeder.align(item, source.describe(0))
        first = stack([feeder.sample(source, 0)]) if not self._raw else [item] if isinstance(item, str) else item
        self.multiply_adds = _guess_cost(main_input(first).numel() if isinstance(first, dict) else 0)
        arrays = self._estimator or source.holds_numpy
        forms = ["array", "given"] if arrays and not self._raw else ["given", "array"]
        if self._estimator and isinstance(item, pd.DataFrame) and self._columns is None:
            forms = ["array", "given"]
        self._method, failures = "predict_proba", []
        for self._form in (*forms, "tensor"):
            try:
                with borrowed_generators(0):
                    self.reader, logits = learn_reader(
                        lambda: self._call(first), 1, "probabilities" if self._estimator else output
                    )
                break
            except ModelError as error:
                if "feature names" in str(error):  # a bare array would get past that check, with the wrong columns
                    raise
                failures.append(error)
        else:
            raise failures[0]
        self.classes, self._first = logits.shape[1], first
        with borrowed_generators(1):
            self.deterministic = close(self._run(first), logits)
            if self._estimator and hasattr(model, "decision_function"):
                self._prefer_decision_function(first, logits)

    def version(self, source: Source) -> ModelVersion:
        reruns, first = preprocess_rerun(self.feeder, source), self._first
        if self.deterministic:
            reruns.append(Rerun(lambda: self._run(first), unasked=False, made_up=False))
        return ModelVersion(function_fingerprint(self.model), lambda: function_fingerprint(self.model), reruns)

    def _prefer_decision_function(self, first: Inputs, logits: torch.Tensor) -> None:
        """Where its softmax is the probabilities, it has the logits that they round away."""
        linear = type(getattr(self.model, "_final_estimator", self.model)).__name__.startswith("LogisticRegression")
        reader, self.reader, self._method = self.reader, Reader("logits"), "decision_function"
        if not linear or not close(self._run(first).softmax(1), logits.softmax(1), 1e-5):
            self.reader, self._method = reader, "predict_proba"

    def size(self, one: Inputs) -> float:
        return main_input(one).numel() if isinstance(one, dict) else 10_000 if isinstance(one, list) else 1

    def rows(self, size: float) -> int:
        return self.batches.limited(min(4096, int(600_000 // size)))

    def _call(self, inputs: Any) -> Any:
        function = getattr(self.model, self._method) if self._estimator else self.model
        try:
            if isinstance(inputs, dict):
                batch = {key: value.clone(memory_format=torch.contiguous_format) for key, value in inputs.items()}
                if self._form == "array" and self._columns is not None:
                    return function(pd.DataFrame(main_input(batch).numpy(), columns=self._columns))
                if self._form == "tensor":
                    batch = {key: value.float() if value.is_floating_point() else value for key, value in batch.items()}
                return call(
                    function, {k: v.cpu().numpy() for k, v in batch.items()} if self._form == "array" else batch
                )
            if isinstance(inputs, list) or self._form == "given":
                return function(inputs.copy())
            return function(
                inputs.to_numpy(copy=True) if self._form == "array" else numeric_table(inputs, "a row").float()
            )
        except Exception as error:
            raise ModelError(
                f"The model failed on a batch: {type(error).__name__}: {str(error).rstrip('.')}. "
                "It must take a batch of inputs and "
                "return (batch, classes). In a table, give columns of codes the dtype 'category'."
            ) from error

    def _run(self, inputs: Inputs) -> torch.Tensor:
        if self._raw:
            return self.reader(lambda: self._call(inputs), len(inputs))
        return self._through(inputs, lambda batch: self.reader(lambda: self._call(batch), len(main_input(batch))))


def _guess_cost(values: int) -> float:
    """The multiply-adds of a model whose layers cannot be seen: those of a ResNet on an input of this size."""
    return 25_000.0 * values if values >= 3 * 128 * 128 else 0.0


def open_box(
    model: Any, source: Source, preprocess: Any, class_names: Any, output: str, batch_size: int | None
) -> BlackBox:
    choice("output", output, OUTPUTS)
    if inspect.ismethod(model) and hasattr(model.__self__, "predict_proba") and hasattr(model.__self__, "fit"):
        if model.__name__ == "predict":
            raise ValueError("predict returns labels, and explanations need probabilities. Pass the classifier itself.")
        model = model.__self__ if model.__name__ == "predict_proba" else model  # it knows its columns and classes
    if not callable(model) and not hasattr(model, "predict_proba"):
        raise TypeError(
            "model must be a torch module, a function, or a classifier with predict_proba, "
            f"not {type(model).__name__}. "
            "CalibratedClassifierCV gives probabilities to one that has none. "
            'To intervene on a regression, pass model.predict with output="raw".'
        )
    box = (_Module if isinstance(model, nn.Module) else _Function)(
        model, Feeder(preprocess), source, output, batch_size
    )
    box.names = names_for(model, class_names, box.classes)
    return box
