"""What was not tested has no number, copies are no new evidence, and multi-hot labels show a multi-label model."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset

import icswidget as ics
from tests import kit, swatches
from tests.swatches import GREY, to_tensor

LABELS = [0, 1, 2] * 6
IMAGES, NET = swatches.pictures(LABELS), swatches.model(sure=3.0)
OPTIONS = {"preprocess": to_tensor, "progress": False}


def test_an_edit_that_changes_nothing_has_no_effect_and_not_an_effect_of_zero(tmp_path):
    edits = {"nothing": ics.Edit(lambda picture: picture), **GREY}
    audit = ics.audit(NET, IMAGES, edits, LABELS, **OPTIONS)
    widget = ics.explore(NET, IMAGES, edits, target=0, **OPTIONS)
    measured = ics.intervene(NET, IMAGES, edits, 0, **OPTIONS)
    for table in (measured.summary, widget.result.summary, audit.result.overview.loc["model", 0]):
        assert table.loc["nothing", ["effect", "effect_low", "effect_high"]].isna().all()
        assert "changes none of the examples" in table.at["nothing", "reading"]
        assert np.isfinite(table.at["colour", "effect"])
    assert measured.summary.loc["nothing", ["p_adjusted", "changed"]].isna().all()
    for result in (measured, widget.result, audit.result):
        result.save(tmp_path / "result")
        assert repr(ics.load(tmp_path / "result")) == repr(result) and result.plot()
    for shown in (audit, widget):
        shown.save_html(tmp_path / "page.html")


def test_copies_of_the_examples_do_not_narrow_an_interval():
    once, often = (ics.intervene(NET, IMAGES[:4] * times, GREY, 0, **OPTIONS).summary for times in (1, 10))
    columns = ["effect", "effect_low", "effect_high", "p_adjusted"]
    np.testing.assert_allclose(often[columns].to_numpy(float), once[columns].to_numpy(float), atol=1e-6)


def scenes(count, seed):
    rng = np.random.default_rng(seed)
    return [Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8)).resize((44, 44)) for _ in range(count)]


def test_frames_that_move_by_a_pixel_count_as_one_item():
    net, encoded = kit.skip(), 0
    for trial in range(6):
        frames = [scene.crop((step, 0, step + 32, 32)) for scene in scenes(5, trial) for step in range(9)]
        others = [scene.crop((0, 0, 32, 32)) for scene in scenes(50, 100 + trial)]
        with pytest.warns(UserWarning, match="fitted on only 5 items"):
            explainer = ics.ConceptExplainer(net, {"c": frames}, negatives=others, preprocess=to_tensor, **kit.FEW)
        encoded += explainer.explain(others[:1]).summary.at["c", "verdict"] != "not_encoded"
    assert encoded <= 1


def test_multi_hot_labels_show_that_each_output_is_a_label_of_its_own(tmp_path):
    hot, inputs = np.eye(3, dtype=int)[LABELS], torch.stack([to_tensor(image) for image in IMAGES])
    hot[::4, 0] = 1
    expected, data = NET(inputs).sigmoid()[:, 0].detach(), TensorDataset(inputs, torch.tensor(hot))
    explainer = ics.ConceptExplainer(NET, {"red": inputs[::3]}, negatives=inputs[1::3], **kit.FEW)
    results = [
        ics.intervene(NET, IMAGES, GREY, 0, hot, **OPTIONS),
        ics.explore(NET, data, GREY, target=0, progress=False).result,
        explainer.explain(inputs, target=0, labels=hot),
    ]
    explainer.save(tmp_path / "e")
    results.append(ics.ConceptExplainer.load(tmp_path / "e", NET).explain(inputs, target=0))
    for result in results:
        kit.assert_near(result.examples["probability"], expected, 1e-5)
    with pytest.raises(ValueError, match="add up to 1"):
        ics.intervene(kit.Then(NET, lambda logits: logits.softmax(1)), data, GREY, 0, progress=False)
