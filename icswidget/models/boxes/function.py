"""A plain function or a scikit-learn classifier, seen from outside."""

import itertools
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.inputs.cells import bad_cell, numeric_table
from icswidget.inputs.feeder import Feeder
from icswidget.inputs.masking import Inputs
from icswidget.inputs.samples import Sample, call, main_input, stack
from icswidget.inputs.sources import Source
from icswidget.models.batches import BatchRunner, ModelError
from icswidget.models.boxes.base import BlackBox, guess_cost
from icswidget.models.configs import Declared, declared_output
from icswidget.models.devices import CPU, is_out_of_memory, rounding_on
from icswidget.models.estimators import coded_columns, expected_columns
from icswidget.models.fingerprint import function_fingerprint
from icswidget.models.network import close
from icswidget.models.outputs import Reader, learn_reader
from icswidget.models.references import models_behind
from icswidget.models.uses import Following
from icswidget.models.version import ModelVersion, Rerun, preprocess_rerun
from icswidget.support.randomness import borrowed_generators


class FunctionBox(BlackBox):
    """Called with data of the type that the user gave, or failing that with arrays, or with tensors."""

    def __init__(self, model: Any, feeder: Feeder, source: Source, output: str, batch_size: int | None) -> None:
        super().__init__(feeder, source.modality)
        self.model, self._estimator = model, hasattr(model, "predict_proba")
        self.coded |= coded_columns(model)
        item = source.load(0)
        self._columns = expected_columns(model, item.columns if isinstance(item, pd.DataFrame) else ())
        if self._columns is not None and feeder.preprocess is None:
            feeder.columns, feeder.order_known = self._columns, True
        self._raw = feeder.preprocess is None and source.modality.functions_take_raw
        if isinstance(item, pd.DataFrame):
            item = feeder.align(item, source.describe(0))
        arrays = self._estimator or source.holds_numpy
        forms = ["array", "given"] if arrays and not self._raw else ["given", "array"]
        if self._estimator and isinstance(item, pd.DataFrame) and self._columns is None:
            forms = ["array", "given"]
        self._method, self._running, failures = "predict_proba", source.describe(0), list[Exception]()
        ways = source.modality.ways_to_feed(source, feeder, []) if feeder.preprocess is not None else []
        for (feeder.grey, feeder.form), self._form in itertools.product(
            ways or [(False, "pillow")], [*forms, "tensor"]
        ):
            try:
                if not self._raw and self._form == forms[0]:
                    feeder.require_repeatable(source)
                if self._raw:
                    first = item if isinstance(item, pd.DataFrame) else [item]
                else:
                    first = stack([feeder.sample(source, 0)])
            except (ValueError, TypeError) as error:
                if "is random" in str(error):
                    raise
                failures.append(error)
                continue
            self._whole = (
                {key for key, x in first.items() if not x.is_floating_point()} if isinstance(first, dict) else ()
            )
            self._devices = source.devices if source.modality.model_ready else feeder.devices
            try:
                logits = self._learn(first, output)
                break
            except ModelError as error:
                if "feature names" in str(error):  # a bare array would get past that check, with the wrong columns
                    raise
                failures.append(error)
        else:
            raise failures[0]
        device = next(iter(self._devices.values()), CPU)
        self.batches, self._rounding = BatchRunner(device, batch_size or None), rounding_on(device)
        self.multiply_adds = guess_cost(main_input(first).numel() if isinstance(first, dict) else 0)
        self.classes, self._first = logits.shape[1], first
        with borrowed_generators(1):
            self.deterministic = close(self._run(first), logits, max(1e-4, self._rounding))
            if self._estimator and self.reader.exclusive:
                self._prefer_logarithms(first, logits)

    def _learn(self, first: Inputs, output: str) -> torch.Tensor:
        """How the output is read, and what the model does to its inputs."""
        declared, inputs = declared_output(models_behind(self.model)), Following()
        if self._estimator:
            several = output == "multilabel" or getattr(self.model, "multilabel_", False)
            declared, output = (
                Declared("multilabel" if several else "probabilities", None, "it is that of predict_proba"),
                "auto",
            )
        with borrowed_generators(0), inputs:
            self.reader, logits = learn_reader(lambda: self._call(first, inputs), 1, output, declared)
        self.reader.declared &= not self._estimator  # there is nothing to remark on
        self.feeder.learn(inputs.uses)
        return logits

    def version(self, source: Source) -> ModelVersion:
        reruns, first = preprocess_rerun(self.feeder, source), self._first
        if self.deterministic:
            reruns.append(Rerun(lambda: self._run(first), unasked=False, made_up=False, rounding=self._rounding))
        return ModelVersion(function_fingerprint(self.model), lambda: function_fingerprint(self.model), reruns)

    def _prefer_logarithms(self, first: Inputs, logits: torch.Tensor) -> None:
        """An estimator's own logits keep the digits that its probabilities round away. The two must agree."""
        linear = type(getattr(self.model, "_final_estimator", self.model)).__name__.startswith("LogisticRegression")
        usual = self.reader
        for self._method in ["decision_function"] * linear + ["predict_log_proba"]:
            kind = "logits" if self._method == "decision_function" else "probabilities"
            self.reader = Reader(kind, reason=f"from its {self._method}, which agrees with predict_proba")
            with suppress(ValueError, AttributeError):
                if close(self._run(first).softmax(1), logits.softmax(1), 1e-5):
                    return
        self.reader, self._method = usual, "predict_proba"

    def size(self, one: Inputs) -> float:
        return main_input(one).numel() if isinstance(one, dict) else 10_000 if isinstance(one, list) else 1

    def rows(self, size: float, plenty: bool = False) -> int:
        return self.batches.limited(min(4096, int(600_000 // size)))

    def _call(self, inputs: Any, following: Following | None = None) -> Any:
        function = getattr(self.model, self._method) if self._estimator else self.model
        try:
            with np.errstate(divide="ignore"):  # a tree's predict_log_proba takes the logarithm of 0
                if isinstance(inputs, dict):
                    batch = self._in_form(inputs)
                    if following:
                        following.start(batch)
                    return call(function, batch)
                if isinstance(inputs, list) or self._form == "given":
                    return function(inputs.copy())
                return function(
                    inputs.to_numpy(copy=True) if self._form == "array" else numeric_table(inputs, "a row").float()
                )
        except Exception as error:
            if is_out_of_memory(error):
                raise
            remedy = "" if self._estimator else " It must take a batch of inputs and return (batch, classes)."
            raise ModelError(
                f"The model failed on {self._running}: {type(error).__name__}: {str(error).rstrip('.')}"
                f"{bad_cell(inputs, error)}.{remedy}"
            ) from error

    def _in_form(self, inputs: Sample) -> dict[str, Any]:
        """A copy of a batch, as arrays, or as tensors on the device that the user's own were on."""
        batch = {key: value.clone(memory_format=torch.contiguous_format) for key, value in inputs.items()}
        if self._form == "array" and self._columns is not None:
            return {"": pd.DataFrame(main_input(batch).numpy(), columns=self._columns)}
        if self._form == "array":
            return {key: value.numpy() for key, value in batch.items()}
        for key, value in batch.items():  # the mean of whole numbers is in float64, which the model has never had
            if value.is_floating_point() and (self._form == "tensor" or key in self._whole):
                batch[key] = value.float()
        return {key: value.to(self._devices.get(key, CPU)) for key, value in batch.items()}

    def _run(self, inputs: Inputs) -> torch.Tensor:
        if self._raw:
            return self.reader(lambda: self._call(inputs), len(inputs)).cpu()
        return self._through(inputs, lambda batch: self.reader(lambda: self._call(batch), len(main_input(batch))).cpu())
