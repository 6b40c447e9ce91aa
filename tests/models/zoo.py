"""Checking a real architecture against Captum, at its default layer and at an earlier one."""

import numpy as np
import torch

import icswidget as ics
from tests import kit


def check(model, concept, negatives, examples, baseline, earlier, channel, **options):
    """`earlier` names a layer with its channels on the axis `channel`. Returns a row for the table in the docs."""
    fitted = ics.ConceptExplainer(model, {"c": concept}, negatives=negatives, **kit.FEW, **options)
    (default,), errors = fitted.layers, []
    feed = kit.engine(fitted).setup.preprocessor
    x, start = (next(iter(feed.sample(fitted._examples(source), 0).values()))[None] for source in (examples, baseline))
    with torch.no_grad():
        target = int(kit.first(model(x)).argmax())
    for layer, axis in ((default, 1), (earlier, channel)):
        result = fitted.explain(examples, target=target, layer=layer, baseline=baseline, steps=6)
        assert not any("whole model" in note for note in result.notes)
        module = model.get_submodule(layer.removesuffix(":input"))
        if layer.endswith(":input"):  # Captum is shown that input as the output of a layer that does nothing
            entry = torch.nn.Identity()
            hook = module.register_forward_pre_hook(lambda _, args, entry=entry: entry(args[0]))
            parts = kit.captum_parts(model, entry, x, start, target, 6)
            hook.remove()
        else:
            parts = kit.captum_parts(model, module, x, start, target, 6)
        expected = kit.two_projections(fitted, "c", layer, *parts, axis)[0]
        kit.assert_near(result.draws.loc["c"], expected)
        errors.append(np.abs(result.draws.loc["c"] - expected).max() / np.abs(expected).max())
    found = fitted.concept_map(examples, "c", target=target, layer=earlier, baseline=baseline, steps=6)
    kit.assert_near(found.sum(), expected.mean())
    return {
        "default layer": f"`{default}`",
        "earlier layer": f"`{earlier}`",
        "its map": " x ".join(map(str, found.shape)),
        "relative difference from Captum": ", ".join(f"{error:.0e}" for error in errors),
    }


def on_the_cat(model, preprocess, earlier, channel):
    cat = ics.datasets.cat()
    white = [cat.picture.point(lambda _: 255)]
    return check(
        model,
        cat.concepts["eyes"][:4],
        cat.negatives[::9],
        cat.examples[:1],
        white,
        earlier,
        channel,
        preprocess=preprocess,
    )
