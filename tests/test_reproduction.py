"""Small versions of the experiments in docs/reproduction.md."""

import pytest

import icswidget as ics
from benchmarks.reproduce import bars, calibration, revel_findings, scenes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def small_bars():
    return bars.Experiment(size=30, items=150, examples=30, bootstraps=20)


@pytest.mark.parametrize("baseline", ["black", "max_entropy"])
@pytest.mark.parametrize("layer", bars.LAYERS)
def test_bars_model_contrast(small_bars, layer, baseline):
    for contrast in small_bars.contrasts(layer, baseline).values():
        assert contrast.mcs["ics"] >= 0.25
        assert contrast.low["ics"] > 0


def test_colour_is_encoded_but_unused_in_the_orientation_model(small_bars):
    result = small_bars.results("orientation", layer="relu1", baseline="black")[1]
    assert result.summary.verdict.to_dict() == {"orientation": "raises", "colour": "within_null"}
    assert ((result.tcav_draws.loc["colour"] - 0.5).abs() > 0.4).mean() > 0.5
    assert small_bars.effect("colour") < 0.01 < 0.9 < small_bars.effect("orientation")


def test_objects_in_scenes_model_contrast(scene_models):
    run = scenes.Experiment(scene_models, examples=8)
    contrasts = run.contrasts(run.explainers(items=50, bootstraps=20), baseline="black")
    assert len(contrasts) == 6
    assert min(contrast.low["ics"] for contrast in contrasts.values()) > 0


def test_an_objects_maps_peak_on_the_object(scene_models):
    assert min(scenes.peaks(scene_models["object"], pasted=False).values()) >= 0.8


def test_made_up_concepts_are_rarely_significant(scene_models):
    data, few = calibration.of_scenes(scene_models["object"]), {"bootstraps": 10, "permutations": 10}
    counts = calibration.false_alarms(data, 200, **few)
    assert max(count for (_, test), count in counts.items() if "t-test" not in test) <= 18
    assert calibration.found(data, "zero", 25, 5, **few) == (5, 5)


def test_more_evaluations_make_explanations_more_robust():
    model, examples, _ = revel_findings.digits(8)
    swept = ics.revel.sweep(model, examples, [ics.revel.RevelLime()], evaluations=[100, 400], repeats=3, progress=False)
    low, high = (rows for _, rows in swept.scores.groupby("evaluations"))
    assert revel_findings.judge("", "robustness", "rises", low, high)["reproduced"] == "yes"
    assert revel_findings.judge("", "robustness", "falls", low, high)["reproduced"] == "**no**"
