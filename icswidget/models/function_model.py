"""A plain function or a scikit-learn classifier, seen from outside."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.data.cells import bad_cell, numeric_table
from icswidget.data.dataset import Dataset
from icswidget.data.masking import Inputs
from icswidget.data.samples import Sample, call, chunks, main_input, stack
from icswidget.data.tokenizers import with_private_tokenizers
from icswidget.models.batches import BatchRunner, ModelError
from icswidget.models.configs import declared_output
from icswidget.models.deciding import Evidence, FirstPass, Request, amplified, decide, first_pass, spread_over
from icswidget.models.devices import CPU, is_out_of_memory, rounding_on
from icswidget.models.estimators import coded_columns, expected_columns
from icswidget.models.fingerprint import function_fingerprint
from icswidget.models.model import Model, guess_cost
from icswidget.models.named import NamedScores
from icswidget.models.network import close
from icswidget.models.outputs import OutputAdapter
from icswidget.models.private import holds_script
from icswidget.models.steps import Ending
from icswidget.models.torch_model import ModelSetup
from icswidget.models.uses import InputTracer
from icswidget.models.version import ModelVersion, Rerun, preprocess_rerun
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators
from icswidget.support.references import models_behind


def _has_independent_labels(estimator: Any) -> bool:
    """Whether a one-against-the-rest classifier or a perceptron was fitted to multi-hot labels."""
    while (inner := getattr(estimator, "_final_estimator", getattr(estimator, "best_estimator_", None))) is not None:
        estimator = inner
    sigmoids = getattr(estimator, "out_activation_", None) == "logistic" and estimator.n_outputs_ > 1
    return sigmoids or bool(getattr(estimator, "multilabel_", False))


class FunctionModel(Model):
    """Called with data of the type that the user gave, or failing that with arrays, or with tensors."""

    def __init__(self, model: Any, setup: ModelSetup, dataset: Dataset) -> None:
        preprocessor = setup.preprocessor
        super().__init__(preprocessor, dataset.modality)
        self.model, self._estimator = model, hasattr(model, "predict_proba")
        self._named = NamedScores(preprocessor.arguments.class_names if setup.class_names is not None else ())
        self.coded |= coded_columns(model)
        item = dataset.load(0)
        self._columns = expected_columns(model, item.columns if isinstance(item, pd.DataFrame) else ())
        if self._columns is not None and preprocessor.preprocess is None:
            preprocessor.columns, preprocessor.order_known = self._columns, True
        self._raw = preprocessor.preprocess is None and dataset.modality.functions_take_raw
        if isinstance(item, pd.DataFrame):
            item = preprocessor.align(item, dataset.describe(0))
        arrays = self._estimator or dataset.holds_numpy
        forms = ["array", "given"] if arrays and not self._raw else ["given", "array"]
        if self._estimator and isinstance(item, pd.DataFrame) and self._columns is None:
            forms = ["array", "given"]
        self._method, self._running, failures = "predict_proba", dataset.describe(0), list[Exception]()
        ways = dataset.modality.ways_to_feed(dataset, preprocessor, []) if preprocessor.preprocess is not None else []
        for (preprocessor.grey, preprocessor.form), self._form in itertools.product(
            ways or [(False, "pillow")], [*forms, "tensor"]
        ):
            try:
                if not self._raw and self._form == forms[0]:
                    preprocessor.require_repeatable(dataset)
                if self._raw:
                    first = item if isinstance(item, pd.DataFrame) else [item]
                else:
                    first = stack([preprocessor.sample(dataset, 0)])
            except (ValueError, TypeError) as error:
                if "is random" in str(error):
                    raise
                failures.append(error)
                continue
            self._whole = (
                {key for key, x in first.items() if not x.is_floating_point()} if isinstance(first, dict) else ()
            )
            self._devices = dataset.devices if dataset.modality.model_ready else preprocessor.devices
            device = next(iter(self._devices.values()), CPU)
            self.batches = BatchRunner(device, setup.batch_size or None)
            try:
                logits = self._learn(first, dataset, setup.request)
                break
            except ModelError as error:
                if "feature names" in str(error):  # a bare array would get past that check, with the wrong columns
                    raise
                failures.append(error)
        else:
            raise failures[0]
        self._rounding = max(rounding_on(device), self.adapter.rounding)
        self.multiply_adds = guess_cost(main_input(first).numel() if isinstance(first, dict) else 0)
        self.classes, self.output_names = logits.shape[1], self._named.names(logits.shape[1])
        self._first, self._first_logits = first, logits
        if self._estimator and self.adapter.exclusive:
            with borrowed_generators(1):
                self._prefer_logarithms(first, logits)

    def _learn(self, first: Inputs, dataset: Dataset, request: Request) -> torch.Tensor:
        """How the output is read, and what the model does to its inputs. Gives the first item's logits."""
        models = models_behind(self.model)
        seen = self._first_pass(first, request, scripted=any(map(holds_script, [self.model, *models])))
        if self._estimator:  # which says that it gives probabilities, and is given no made-up rows
            independent = request.output == "multilabel" or _has_independent_labels(self.model)
            request = replace(request, output="multilabel" if independent else "auto")
            seen = replace(seen, ending=Ending.SIGMOID if independent else Ending.MIXED)
        made_up = () if self._estimator else amplified(first)
        evidence = Evidence(seen, self._read, lambda: self._examples(dataset), made_up)
        self.adapter = decide(seen, evidence, request, declared_output(models))
        if self._estimator:
            self.adapter.reason, self.adapter.remarkable = "since it is that of predict_proba", False
        if self._named.has_open_order:
            evidence.run_examples()
            if self._named.settle_order():
                return self._run(first)
        return self.adapter.read(seen.returned, seen.history.squash.input if self.adapter.squashed else None).cpu()

    def _first_pass(self, first: Inputs, request: Request, scripted: bool) -> FirstPass:
        inputs = InputTracer()
        try:
            with borrowed_generators(0):
                seen = first_pass(lambda: self._call(first, inputs), 1, request, inputs, scripted)
        except ModelError:
            if not scripted:
                raise
            return self._first_pass(first, request, scripted=False)
        self.preprocessor.learn(inputs.uses)
        return seen

    def _examples(self, dataset: Dataset) -> Iterator[Inputs]:
        """Batches of examples from all over the source."""
        positions = spread_over(len(dataset))
        for part in chunks(len(positions), self.batch_size(dataset)):
            for _, inputs in self._inputs_of(dataset.part(positions[part.start : part.stop])):
                yield inputs

    def check_repeatable(self, dataset: Dataset, batch_size: int | None) -> None:
        tolerance = max(1e-4, self._rounding)
        with borrowed_generators(1):
            pair = self._alone_and_together(dataset) if len(dataset) > 1 and self.batch_size(dataset) > 1 else None
            if pair and self._agree(*pair, tolerance):
                return
            self.deterministic = self._agree(self._run(self._first), self._first_logits, tolerance)
        if self.deterministic and pair:
            self._run_alone(*pair, batch_size)

    def _alone_and_together(self, dataset: Dataset) -> tuple[torch.Tensor, torch.Tensor] | None:
        """The logits of the first item and the last. One that cannot be run is refused when its turn comes."""

        def logits(positions: list[int]) -> torch.Tensor:
            return torch.cat([self._run(inputs) for _, inputs in self._inputs_of(dataset.part(positions))])

        last = len(dataset) - 1
        with suppress(ValueError, TypeError), muted():
            return torch.cat([self._first_logits, logits([last])]), logits([0, last])
        return None

    def predictions_of(self, dataset: Dataset) -> Any:
        """An estimator's `predict` need not give its likeliest class, as with a tuned threshold."""
        if not (self._estimator and self.adapter.exclusive and hasattr(self.model, "predict")):
            return None
        classes = np.asarray(getattr(self.model, "classes_", range(self.classes))).tolist()
        positions = {label: position for position, label in enumerate(classes)}
        predicted = np.empty(len(dataset), dtype=np.int64)
        for rows, inputs in self._inputs_of(dataset):
            batches = [(list(range(len(rows))), inputs)] if self._raw else self._batches(inputs)
            for places, batch in batches:
                labels = np.ravel(self._call_method("predict", batch)).tolist()
                if len(labels) != len(places) or not all(label in positions for label in labels):
                    return None  # its predict gives something else than classes
                predicted[np.array(rows)[places]] = [positions[label] for label in labels]
        return predicted

    def version(self, dataset: Dataset) -> ModelVersion:
        reruns, first = preprocess_rerun(self.preprocessor, dataset), self._first
        if self.deterministic:
            reruns.append(Rerun(lambda: self._run(first), unasked=False, made_up=False, rounding=self._rounding))
        return ModelVersion(function_fingerprint(self.model), lambda: function_fingerprint(self.model), reruns)

    def _prefer_logarithms(self, first: Inputs, logits: torch.Tensor) -> None:
        """An estimator's own logits keep the digits that its probabilities round away. The two must agree."""
        linear = type(getattr(self.model, "_final_estimator", self.model)).__name__.startswith("LogisticRegression")
        usual = self.adapter
        for self._method in ["decision_function"] * linear + ["predict_log_proba"]:
            kind = "logits" if self._method == "decision_function" else "probabilities"
            self.adapter = OutputAdapter(kind, reason=f"from its {self._method}, which agrees with predict_proba")
            with suppress(ValueError, AttributeError):
                if close((own := self._run(first)).softmax(1), logits.softmax(1), 1e-5):
                    self._first_logits = own
                    return
        self.adapter, self._method = usual, "predict_proba"

    def size(self, one: Inputs) -> float:
        return main_input(one).numel() if isinstance(one, dict) else 10_000 if isinstance(one, list) else 1

    def rows(self, size: float, plenty: bool = False) -> int:
        return self.batches.limited(min(4096, int(600_000 // size)))

    def _call(self, inputs: Any, following: InputTracer | None = None) -> Any:
        return self._named.table(self._call_method(self._method, inputs, following))

    def _call_method(self, method: str, inputs: Any, following: InputTracer | None = None) -> Any:
        function = getattr(self.model, method) if self._estimator else with_private_tokenizers(self.model)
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
        return self._read(inputs, self.adapter)

    def _read(self, inputs: Inputs, adapter: OutputAdapter) -> torch.Tensor:
        if self._raw:
            return adapter(lambda: self._call(inputs), len(inputs)).cpu()
        return self._through(inputs, lambda batch: adapter(lambda: self._call(batch), len(main_input(batch))).cpu())
