"""From the arguments of `audit` to the models, ready to run, and the labelled examples that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from icswidget.api.explainer import TO_BE_FOUND, ConceptExplainer, cell_of
from icswidget.cav.engine import Engine
from icswidget.data.dataset import Dataset
from icswidget.discovery.dictionary import FoundConcept
from icswidget.discovery.places import choose_place, place_at
from icswidget.explaining.estimator import edited_examples
from icswidget.interventions.edited import Edited
from icswidget.models.classes import are_nameless
from icswidget.models.labels import are_multi_hot, read_labels
from icswidget.models.labels.values import Labels
from icswidget.support.progress import track
from icswidget.support.wording import first_few

ONE_MODEL = "model"
PER_MODEL = ("preprocess", "class_names", "output", "modality", "batch_size", "layer")
_KEPT_BYTES = 512 * 2**20  # of activations, since those of one class are looked at again for another's concepts


@dataclass(frozen=True, eq=False)
class Subject:
    """One model under audit."""

    name: str
    engine: Engine
    layer: str | None  # where its concepts are found
    obstacle: str | None  # why none can be
    edited: Mapping[str, Edited]  # all the examples, after each of the user's edits

    @classmethod
    def of(cls, name: str, model: Any, examples: Dataset, concepts: Any, options: Mapping[str, Any]) -> "Subject":
        """With no `concepts`, they are to be found. `options` are those of the explainer, and `layer`."""
        fitting, obstacle = dict(options), None
        layer = fitting.pop("layer")
        fitting["layers"] = None if concepts is None else layer
        explainer = ConceptExplainer(model, concepts or TO_BE_FOUND, **fitting)
        engine = cell_of(explainer).state.up_to_date(examples)
        engine.setup.preprocessor.require_preprocess(examples.modality, examples.title)
        engine.setup.preprocessor.require_order_of(examples)
        if not engine.model.network.adapter.exclusive:
            raise ValueError(
                "An audit needs classes that exclude one another, and this model has independent labels or plain "
                "numbers. Call ics.explore with each target instead."
            )
        if concepts is not None:
            layer = None
        elif layer is not None:
            layer = place_at(engine.model, examples, layer).site.name
        else:
            try:
                layer = choose_place(engine.model, examples).site.name
            except ValueError as error:
                obstacle = str(error).partition(". ")[0]
        return cls(
            name, engine.reading_at([layer] if layer else []), layer, obstacle, edited_examples(engine, examples)
        )

    def reading_for(self, concepts: Sequence[FoundConcept]) -> "Subject":
        """Ready to place those of these concepts that were found in it."""
        layers = {one.dictionary.layer: None for one in concepts if one.dictionary.weights == self.engine.model.weights}
        return replace(self, engine=self.engine.reading_at(layers))

    def with_class_names(self, names: Sequence[str]) -> "Subject":
        return replace(self, engine=replace(self.engine, model=self.engine.model.with_class_names(names)))

    def prepare(self, passes: int) -> None:
        activations = self.engine.model.activations
        for layer in filter(None, (self.layer, self.engine.layers[-1])):
            activations.caches[layer].capacity = _KEPT_BYTES
        activations.expect(passes)

    def logits(self, examples: Dataset) -> torch.Tensor:
        layer, rows = self.engine.layers[-1], list[torch.Tensor]()
        with track("Running the model", len(examples), self.engine.progress) as advance:
            for part, records in self.engine.model.activations.stream(examples, [layer]):
                rows += [record[layer].logits.cpu() for record in records]
                advance(len(part))
        return torch.stack(rows).double()

    def release(self) -> None:
        for cache in (*self.engine.model.activations.caches.values(), self.engine.model.cache):
            cache.clear()


def named_models(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping) or isinstance(given, nn.Module):
        if isinstance(given, list | tuple):
            raise TypeError('To compare two models, name them: ics.audit({"old": a, "new": b}, examples).')
        return {ONE_MODEL: given}
    if not 1 <= len(given) <= 2 or not all(isinstance(name, str) and name.strip() for name in given):
        raise ValueError(
            f'An audit takes one model, or two by name, as in {{"old": a, "new": b}}, and this dict has the keys '
            f"[{first_few([*map(repr, given)])}]. For more, audit them in pairs."
        )
    return dict(given)


def options_of(name: str, models: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Some options may be a dict by the models' names."""
    own = dict(options)
    for key in PER_MODEL:
        if isinstance(value := options[key], Mapping) and any(model in value for model in models):
            if odd := [other for other in value if other not in models]:
                raise ValueError(f"{key} is given by model, and {odd[0]!r} is none of {list(models)}. Correct it.")
            own[key] = value.get(name, "auto" if key == "output" else None)
    return own


def shared_classes(names: Mapping[str, Sequence[str]]) -> list[str]:
    """A model whose classes have no names takes those of the other."""
    (first, ours), (second, theirs) = (list(names.items()) * 2)[:2]
    remedy = "Two models are compared class by class, so they need the same classes in the same order."
    if len(ours) != len(theirs):
        raise ValueError(
            f"The model {first!r} has {len(ours):,} classes and {second!r} has {len(theirs):,}. {remedy} Audit each "
            "alone, or wrap one so that it returns the other's classes."
        )
    named = [list(own) for own in (ours, theirs) if not are_nameless(own)]
    if named and named[0] != named[-1]:
        at = next(index for index, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b)
        raise ValueError(
            f"Class {at} is {ours[at]!r} in the model {first!r} and {theirs[at]!r} in {second!r}. {remedy} If only "
            "the names differ, pass one list as class_names=. Otherwise wrap one model to reorder its outputs."
        )
    return named[0] if named else list(ours)


def require_labelled(examples: Dataset, labels: Any) -> None:
    if labels is None and not examples.labels and not examples.folders:
        raise ValueError(
            "An audit needs each example's true class. Pass labels=, or a folder with a subfolder for each class. "
            "To look at examples with no labels, call ics.explore."
        )
    if are_multi_hot(labels, examples):
        raise ValueError(
            "Some example has several labels, and an audit needs classes that exclude one another. Call ics.explore "
            "with each target instead."
        )


def true_classes(examples: Dataset, labels: Any, names: Sequence[str]) -> Labels:
    found = read_labels(labels, examples, names, needed=True)
    if found is None or (found.array < 0).all():
        raise ValueError("None of the examples has one label. An audit needs each example's true class.")
    return found
