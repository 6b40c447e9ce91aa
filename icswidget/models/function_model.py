"""A plain function or a scikit-learn classifier, as a `Model`."""

import itertools
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from icswidget.data.cells import bad_cell, numeric_table
from icswidget.data.dataset import Dataset
from icswidget.data.preprocessor import with_private_tokenizers
from icswidget.data.samples import Inputs, Sample, call, chunks, main_input, stack
from icswidget.models.classes import names_for
from icswidget.models.devices import (
    CPU,
    FLOAT32_ROUNDING,
    BatchRunner,
    ModelError,
    close,
    is_out_of_memory,
    rounding_on,
)
from icswidget.models.estimators import coded_columns, expected_columns, has_independent_labels, joined_outputs
from icswidget.models.fingerprint import fingerprint
from icswidget.models.huggingface import declared_output
from icswidget.models.model import Model, guess_cost
from icswidget.models.module_copy import holds_script
from icswidget.models.output_detection import (
    FirstPass,
    OutputRequest,
    OutputSamples,
    amplified,
    detect_output,
    first_pass,
    spread_over,
)
from icswidget.models.outputs import NamedScores, OutputAdapter
from icswidget.models.steps import Ending, InputTracer
from icswidget.models.torch_model import ModelSetup
from icswidget.models.version import CanaryPass, ModelVersion, preprocess_canaries
from icswidget.support.progress import muted
from icswidget.support.randomness import borrowed_generators
from icswidget.support.references import models_behind
from icswidget.support.versions import Runtime

_BATCH_VALUES = 600_000  # nothing is known of the memory that a function needs, so this is four pictures' worth
_MOST_ROWS = 4096
_RAW_ITEM_VALUES = 10_000  # what a text or another raw item counts as, which makes batches of 60
_SAME_PROBABILITIES = 1e-5  # between an estimator's two methods


class FunctionModel(Model):
    """Called with data of the type that the user gave, or failing that with arrays, or with tensors."""

    def __init__(self, model: Any, setup: ModelSetup, dataset: Dataset) -> None:
        super().__init__(setup.preprocessor, dataset.modality)
        self.model = model
        self.setup = setup
        self.kind = type(getattr(model, "wrapped", model)).__name__
        self.coded |= coded_columns(model)
        self.is_estimator = hasattr(model, "predict_proba")
        self._method = "predict_proba"  # of an estimator
        self._named = NamedScores(self.preprocessor.arguments.class_names if setup.class_names is not None else ())
        self._takes_raw = self.preprocessor.preprocess is None and dataset.modality.functions_take_raw
        self._running = dataset.describe(0)
        item = self._learn_columns(dataset)
        self._first, self._first_logits = self._find_input_form(item, dataset, setup)
        self.multiply_adds = guess_cost(main_input(self._first).numel() if isinstance(self._first, dict) else 0)
        self.classes = self._first_logits.shape[1]
        if self.is_estimator and self.adapter.exclusive:
            with borrowed_generators(1):
                self._prefer_logarithms()
        names = self._named.names(self.classes) if setup.class_names is None else setup.class_names
        self.class_names = names_for(model, names, self.classes)
        self.first_item = dataset.take([0]).portable()

    def _learn_columns(self, dataset: Dataset) -> Any:
        """Note the columns that the model was fitted to. Return the first item, with its columns in that order."""
        item = dataset.load(0)
        self._columns = expected_columns(self.model, item.columns if isinstance(item, pd.DataFrame) else ())
        if self._columns is not None and self.preprocessor.preprocess is None:
            self.preprocessor.columns = self._columns
            self.preprocessor.order_known = True
        return self.preprocessor.align(item, dataset.describe(0)) if isinstance(item, pd.DataFrame) else item

    def _forms_to_try(self, item: Any, dataset: Dataset) -> list[str]:
        """The types in which a batch may be handed over, the likeliest first."""
        wants_arrays = (self.is_estimator or dataset.holds_numpy) and not self._takes_raw
        fitted_to_array = self.is_estimator and isinstance(item, pd.DataFrame) and self._columns is None
        return ["array", "given", "tensor"] if wants_arrays or fitted_to_array else ["given", "array", "tensor"]

    def _find_input_form(self, item: Any, dataset: Dataset, setup: ModelSetup) -> tuple[Inputs, torch.Tensor]:
        """Try each way to feed the model until one works. Return the first item as a batch, and its logits."""
        preprocessor = self.preprocessor
        forms = self._forms_to_try(item, dataset)
        ways = dataset.modality.ways_to_feed(dataset, preprocessor, []) if preprocessor.preprocess is not None else []
        failures: list[Exception] = []
        for (grey, item_form), batch_form in itertools.product(ways or [(False, "pillow")], forms):
            preprocessor.grey = grey
            preprocessor.form = item_form
            self._form = batch_form
            try:
                if not self._takes_raw and batch_form == forms[0]:
                    preprocessor.require_repeatable(dataset)
                first = self._first_batch(item, dataset)
            except (ValueError, TypeError) as error:
                if "is random" in str(error):
                    raise
                failures.append(error)
                continue
            self._note_types(first, dataset, setup.batch_size)
            try:
                return first, self._learn_output(first, dataset, setup.request)
            except ModelError as error:
                if "feature names" in str(error):  # a bare array would get past that check, with the wrong columns
                    raise
                failures.append(error)
        raise failures[0]

    def _first_batch(self, item: Any, dataset: Dataset) -> Inputs:
        if not self._takes_raw:
            return stack([self.preprocessor.sample(dataset, 0)])
        return item if isinstance(item, pd.DataFrame) else [item]

    def _note_types(self, first: Inputs, dataset: Dataset, batch_size: int | None) -> None:
        """Note which inputs hold whole numbers, and the devices that the user's own tensors are on."""
        self._integer_keys: Collection[str] = ()
        if isinstance(first, dict):
            self._integer_keys = {key for key, x in first.items() if not x.is_floating_point()}
        self._devices = dataset.devices if dataset.modality.model_ready else self.preprocessor.devices
        self.batches = BatchRunner(next(iter(self._devices.values()), CPU), batch_size or None)

    def _learn_output(self, first: Inputs, dataset: Dataset, request: OutputRequest) -> torch.Tensor:
        """Learn how the output is read, and what the model does to its inputs. Return the first item's logits."""
        models = models_behind(self.model)
        watched = self._first_pass(first, request, scripted=any(map(holds_script, [self.model, *models])))
        if self.is_estimator:  # which says that it gives probabilities, and is given no made-up rows
            independent = request.output == "multilabel" or has_independent_labels(self.model)
            request = replace(request, output="multilabel" if independent else "auto")
            watched = replace(watched, ending=Ending.SIGMOID if independent else Ending.MIXED)
        made_up = () if self.is_estimator else amplified(first)
        samples = OutputSamples(watched, self._read, lambda: self._examples(dataset), made_up)
        self.adapter = detect_output(watched, samples, request, declared_output(models))
        if self.is_estimator:
            self.adapter.reason = "since it is that of predict_proba"
            self.adapter.remarkable = False
        if self._named.has_open_order:
            samples.run_examples()
            if self._named.settle_order():
                return self._run(first)
        return watched.logits(self.adapter).cpu()

    def _first_pass(self, first: Inputs, request: OutputRequest, scripted: bool) -> FirstPass:
        tracer = InputTracer()
        try:
            with borrowed_generators(0):
                watched = first_pass(lambda: self._call(first, tracer), 1, request, tracer, scripted)
        except ModelError:
            if not scripted:
                raise
            return self._first_pass(first, request, scripted=False)
        self.preprocessor.learn(tracer.uses)
        return watched

    def _examples(self, dataset: Dataset) -> Iterator[Inputs]:
        """Batches of examples from all over the dataset."""
        positions = spread_over(len(dataset))
        for part in chunks(len(positions), self.batch_size(dataset)):
            for _, inputs in self._inputs_of(dataset.part(positions[part.start : part.stop])):
                yield inputs

    def _prefer_logarithms(self) -> None:
        """An estimator's own logits keep the digits that its probabilities round away. The two must agree."""
        kinds = {"predict_log_proba": "probabilities"}
        if type(getattr(self.model, "_final_estimator", self.model)).__name__.startswith("LogisticRegression"):
            kinds = {"decision_function": "logits"} | kinds
        usual = self.adapter
        for method, kind in kinds.items():
            self._method = method
            self.adapter = OutputAdapter(kind, reason=f"from its {method}, which agrees with predict_proba")
            with suppress(ValueError, AttributeError):
                logits = self._run(self._first)
                if close(logits.softmax(1), self._first_logits.softmax(1), _SAME_PROBABILITIES):
                    self._first_logits = logits
                    return
        self._method = "predict_proba"
        self.adapter = usual

    def check_repeatable(self, dataset: Dataset) -> None:
        tolerance = max(FLOAT32_ROUNDING, self.rounding)
        with borrowed_generators(1):
            pair = self._alone_and_together(dataset) if len(dataset) > 1 and self.batch_size(dataset) > 1 else None
            if pair and self._agree(*pair, tolerance):
                return
            self._is_random = not self._agree(self._run(self._first), self._first_logits, tolerance)
        if self.deterministic and pair:
            self._use_batches_of_one(*pair)

    def _alone_and_together(self, dataset: Dataset) -> tuple[torch.Tensor, torch.Tensor] | None:
        """The logits of the first item and the last. One that cannot be run is refused when its turn comes."""

        def logits(positions: list[int]) -> torch.Tensor:
            return torch.cat([self._run(inputs) for _, inputs in self._inputs_of(dataset.part(positions))])

        last = len(dataset) - 1
        with suppress(ValueError, TypeError), muted():
            return torch.cat([self._first_logits, logits([last])]), logits([0, last])
        return None

    def _record_version(self) -> ModelVersion:
        canaries = preprocess_canaries(self.preprocessor, self.first_item)
        if self.deterministic:
            canaries.append(CanaryPass(lambda: self._run(self._first), harmless=False, rounding=self.rounding))
        return ModelVersion(fingerprint(self.model), lambda: fingerprint(self.model), canaries)

    @property
    def rounding(self) -> float:
        return max(rounding_on(self.batches.device), self.adapter.rounding)

    @property
    def runtime(self) -> Runtime:
        return {"runtime": "function", "runtime_note": "The model was called as it was given.", "precision": "its own"}

    def expect(self, passes: int) -> None:
        """There is nothing to set up."""

    def size(self, inputs: Inputs) -> float:
        if isinstance(inputs, dict):
            return main_input(inputs).numel()
        return _RAW_ITEM_VALUES if isinstance(inputs, list) else 1

    def rows(self, size: float, plenty: bool = False) -> int:
        return self.batches.limited(min(_MOST_ROWS, int(_BATCH_VALUES // size)))

    def predictions_of(self, dataset: Dataset) -> Any:
        """An estimator's `predict` need not give its likeliest class, as with a tuned threshold."""
        if not (self.is_estimator and self.adapter.exclusive and hasattr(self.model, "predict")):
            return None
        classes = np.asarray(getattr(self.model, "classes_", range(self.classes))).tolist()
        positions = {label: position for position, label in enumerate(classes)}
        predicted = np.empty(len(dataset), dtype=np.int64)
        for rows, inputs in self._inputs_of(dataset):
            batches = [(list(range(len(rows))), inputs)] if self._takes_raw else self._ready_batches(inputs)
            for places, batch in batches:
                labels = np.ravel(self._call_method("predict", batch)).tolist()
                if len(labels) != len(places) or not all(label in positions for label in labels):
                    return None  # its predict gives something else than classes
                predicted[np.array(rows)[places]] = [positions[label] for label in labels]
        return predicted

    def _run(self, inputs: Inputs) -> torch.Tensor:
        return self._read(inputs, self.adapter)

    def _read(self, inputs: Inputs, adapter: OutputAdapter) -> torch.Tensor:
        if self._takes_raw:
            return adapter(lambda: self._call(inputs), len(inputs)).cpu()
        return self._run_ready(inputs, lambda batch: adapter(lambda: self._call(batch), len(main_input(batch))).cpu())

    def _call(self, inputs: Any, tracer: InputTracer | None = None) -> Any:
        return self._named.table(joined_outputs(self.model, self._call_method(self._method, inputs, tracer)))

    def _call_method(self, method: str, inputs: Any, tracer: InputTracer | None = None) -> Any:
        function = getattr(self.model, method) if self.is_estimator else with_private_tokenizers(self.model)
        try:
            with np.errstate(divide="ignore"):  # a tree's predict_log_proba takes the logarithm of 0
                if not isinstance(inputs, dict):
                    return function(self._raw_in_form(inputs))
                batch = self._batch_in_form(inputs)
                if tracer:
                    tracer.start(batch)
                return call(function, batch)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            has_worked = hasattr(self, "classes")
            remedy = (
                ""
                if self.is_estimator or has_worked
                else " It must take a batch of inputs and return (batch, classes)."
            )
            cause = f"{type(error).__name__}: {str(error).rstrip('.')}{bad_cell(inputs, error)}"
            if any(self.preprocessor.unread.values()):  # the message may quote a column that no page may show
                cause = type(error).__name__
            raise ModelError(f"The model failed on {self._running}: {cause}.{remedy}") from error

    def _raw_in_form(self, inputs: list[Any] | pd.DataFrame) -> Any:
        """A copy of a list of items, or of a table."""
        if isinstance(inputs, list) or self._form == "given":
            return inputs.copy()
        return inputs.to_numpy(copy=True) if self._form == "array" else numeric_table(inputs, "a row").float()

    def _batch_in_form(self, inputs: Sample) -> dict[str, Any]:
        """A copy of a batch, as arrays, or as tensors on the device that the user's own were on."""
        batch = {key: value.clone(memory_format=torch.contiguous_format) for key, value in inputs.items()}
        if self._form == "array" and self._columns is not None:
            return {"": pd.DataFrame(main_input(batch).numpy(), columns=self._columns)}
        if self._form == "array":
            return {key: value.numpy() for key, value in batch.items()}
        for key, value in batch.items():  # the mean of whole numbers is in float64, which the model has never had
            if value.is_floating_point() and (self._form == "tensor" or key in self._integer_keys):
                batch[key] = value.float()
        return {key: value.to(self._devices.get(key, CPU)) for key, value in batch.items()}
