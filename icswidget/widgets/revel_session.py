"""The work behind a REVEL widget: a study, and the settings that the view may change."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from icswidget.inputs.modalities.base import Features
from icswidget.inputs.modalities.pictures import Grid, Superpixels
from icswidget.inputs.previews import Previews
from icswidget.models.private import plain_torch
from icswidget.revel import evaluation
from icswidget.revel.game import Game
from icswidget.revel.methods import Lime, Method, RevelLime, RevelShap, Shap, labelled
from icswidget.revel.result import RevelResult, merged
from icswidget.revel.study import Study
from icswidget.support.checks import integer, share_options
from icswidget.support.progress import duration
from icswidget.support.statistics import Array
from icswidget.widgets.wire import Wire

_SPLITS: list[Features] = [*map(Grid, (2, 3, 4, 5, 6, 8, 10, 12, 16)), *map(Superpixels, (12, 25, 50, 100))]


class RevelSession:
    def __init__(self, model: Any, examples: Any, methods: Any, options: Mapping[str, Any]) -> None:
        options = share_options(options, evaluation.evaluate)[0]
        self._running = {name: options.pop(name) for name in ("executor", "progress")}
        features, evaluations = [options.pop("features")], [options.pop("evaluations")]
        self.first, self.source = evaluation.prepare(
            model, examples, labelled(methods), features, evaluations, **options
        )
        self.previews = Previews(self.source, self.first.box.feeder)
        given, split = self.first.methods, self.first.features[0]
        others = labelled([Lime(), Shap(), RevelLime(), RevelShap(), RevelShap(local=True)])
        has_sigma = any(isinstance(method, RevelLime) for method in given.values())
        others = {
            k: m for k, m in others.items() if m not in given.values() and not (has_sigma and isinstance(m, RevelLime))
        }
        self._methods: dict[str, Method] = {**given, **{k: m for k, m in others.items() if k not in given}}
        splits: list[Features] = [*_SPLITS, split] if isinstance(split, Grid | Superpixels) else [split]
        self._splits: dict[str, Features] = {repr(split): split for split in splits}
        self.settings = {
            "features": repr(split),
            "evaluations": evaluations[0],
            "methods": [
                {"label": k, "on": k in given, "sigma": getattr(m, "sigma", None) if isinstance(m, RevelLime) else None}
                for k, m in self._methods.items()
            ],
        }

    @property
    def splits(self) -> list[str]:
        return list(self._splits)

    def study(self, settings: Wire) -> Study:
        methods: dict[str, Method] = {}
        for choice in settings["methods"]:
            label, method = choice["label"], self._methods[choice["label"]]
            if isinstance(method, RevelLime) and choice["sigma"] != method.sigma:
                label = str(method := RevelLime(choice["sigma"]))
            methods |= {label: method} if choice["on"] else {}
        if not methods:
            raise ValueError("Choose at least one method.")
        budget = None if settings["evaluations"] is None else integer("evaluations", settings["evaluations"], 0)
        return replace(self.first, methods=methods, features=[self._splits[settings["features"]]], evaluations=[budget])

    def run(
        self,
        settings: Wire,
        indices: Sequence[int],
        known: RevelResult | None,
        partial: Callable[[Callable[[], RevelResult]], None] | None = None,
    ) -> RevelResult:
        """`known` is a result with these very settings, whose examples are kept and not run again."""
        todo = [index for index in indices if not known or index not in known._details]
        if known and not todo:
            return known
        result = evaluation.run(self.study(settings), self.source, todo, partial=partial, **self._running)
        return merged(known, result) if known else result

    def estimate(self, settings: Wire, indices: Sequence[int], last: RevelResult) -> str:
        study = self.study(settings)
        with plain_torch():
            distinct = study.draws(self.source.take(indices[:1]))[1]
        return duration(distinct * len(indices) * last.cost["seconds"].sum() / max(1, last.cost["masks"].sum()))

    def logits(self, settings: Wire, index: int, off: Sequence[int]) -> tuple[Array, Array]:
        """The mask without these features, and the model's logits there."""
        study, example = self.study(settings), self.source.take([index])
        with plain_torch():
            masked = study.masked(example, study.features[0])
            mask = ~np.isin(np.arange(masked.count), off)
            return mask, Game(study.box, masked, study.center, example.describe(0))(mask[None])[0]
