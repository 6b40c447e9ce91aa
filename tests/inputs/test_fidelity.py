"""The model gets what the user's own evaluation gives it. Where that cannot be told, the input is refused."""

import io
import os
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import icswidget as ics
from tests import kit, nets, swatches
from tests.swatches import GREY, Folders, to_tensor

LABELS = [0, 1, 2] * 4
IMAGES, NET = swatches.pictures(LABELS), swatches.model(sure=3.0)
RAW = torch.stack([to_tensor(image) for image in IMAGES])


def centred(picture):
    return ((picture if isinstance(picture, torch.Tensor) else to_tensor(picture)) - 0.5) / 0.25


def probabilities(net, examples, edits=GREY, **options):
    return ics.intervene(net, examples, edits, 0, progress=False, **options).examples["probability"].to_numpy()


def by_hand(net, inputs):
    return net(inputs).softmax(1)[:, 0].detach().numpy()


@pytest.mark.parametrize(
    ("examples", "preprocess"),
    [
        (RAW, centred),
        (RAW.numpy(), lambda x: (x - 0.5) / 0.25),
        (255 * RAW, lambda x: x / 255),
        (255 * RAW, to_tensor),
        (DataLoader(TensorDataset(RAW), 4), centred),
        ((255 * RAW).long(), lambda x: x / 255),
        (RAW, lambda x: x.flip(0)),
        (2 * RAW - 1, lambda picture: (to_tensor(picture) - 0.5) / 0.25),
    ],
)
def test_raw_values_that_preprocess_would_miss_are_refused(examples, preprocess):
    for call in (ics.intervene, ics.explore):
        with pytest.raises(ValueError, match="preprocess would not be applied to examples"):
            call(NET, examples, GREY, preprocess=preprocess, progress=False)


def test_the_remedies_for_raw_values_give_the_models_own_answer():
    found = probabilities(NET, RAW, preprocess=centred, modality="scan")
    np.testing.assert_allclose(found, by_hand(NET, centred(RAW)), atol=1e-6)
    net, rows = kit.seeded(lambda: nn.Linear(3, 2)), 100 * np.random.default_rng(0).random((6, 3))
    options = {"edits": {"first": ics.edits.SetColumn(0, 1.0)}, "preprocess": lambda row: np.asarray(row) / 100}
    with pytest.raises(ValueError, match="pass rows as a DataFrame"):
        probabilities(net, rows, **options)
    found = probabilities(net, pd.DataFrame(rows), **options)
    np.testing.assert_allclose(found, by_hand(net, torch.tensor(rows / 100).float()), atol=1e-6)


def test_what_has_been_through_preprocess_is_not_put_through_it_again(tmp_path):
    data = Folders(swatches.in_folders(tmp_path, IMAGES, ["all"] * 12), centred)
    for examples in (centred(RAW), data, DataLoader(data, 5)):
        found = probabilities(NET, examples, preprocess=centred, labels=0)
        np.testing.assert_allclose(found, by_hand(NET, centred(RAW)), atol=1e-6)


def test_a_dataset_whose_transform_leaves_out_what_preprocess_does_is_refused(tmp_path):
    data = Folders(swatches.in_folders(tmp_path, IMAGES, ["all"] * 12), to_tensor)
    with pytest.raises(ValueError, match="values from 0 to 1, and preprocess normalises them"):
        probabilities(NET, data, preprocess=centred, labels=0)


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()])
def test_rows_are_scaled_exactly_once(scaler):
    net, rows = kit.seeded(lambda: nn.Linear(3, 2)), np.random.default_rng(0).normal(50, 5, (40, 3))
    scaled, edits = scaler.fit_transform(rows), {"first": ics.edits.SetColumn(0, 1.0)}
    for examples in (rows, torch.tensor(scaled)):
        found = probabilities(net, examples, edits, preprocess=scaler)
        np.testing.assert_allclose(found, by_hand(net, torch.tensor(scaled).float()), atol=1e-6)
    with pytest.raises(ValueError, match="look as if they had been through preprocess already"):
        probabilities(net, scaled, edits, preprocess=scaler)


def test_a_concepts_table_never_overrides_the_order_of_the_examples_columns():
    net = kit.seeded(lambda: nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2)))
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["age", "debt", "years"])
    other = table[["years", "age", "debt"]]
    options = {"negatives": other[other.age < 0], "target": 0, **kit.FEW}
    with pytest.raises(ValueError, match="columns of item '0' of examples are in another order"):
        ics.explore(net, table[:5], {"old": other[other.age > 0]}, **options)

    def by_name(row):
        return torch.tensor(row[["age", "debt", "years"]].to_numpy()).float()

    result = ics.explore(net, table[:5], {"old": other[other.age > 0]}, preprocess=by_name, **options).result
    expected = by_hand(net, torch.tensor(table[:5].to_numpy()).float())
    np.testing.assert_allclose(result.examples["probability"], expected, atol=1e-6)


NEWS = ["rockets reach orbit", "the team wins again", "chips get smaller", "a late goal wins"]
TOPICS = ["Sci/Tech", "Sports", "Sci/Tech", "Sports"]
WINS = {"wins": ics.edits.DropWords("wins")}


def test_sentences_need_no_marking_and_their_labels_stay_labels():
    fitted = make_pipeline(CountVectorizer(), LogisticRegression()).fit(NEWS, TOPICS)
    for examples in (NEWS, pd.Series(NEWS), list(zip(NEWS, TOPICS, strict=True))):
        np.testing.assert_allclose(probabilities(fitted, examples, WINS), fitted.predict_proba(NEWS)[:, 0])


@pytest.mark.parametrize("seconds", [TOPICS, ["food", "service"] * 2, ["very good", "very bad"] * 2])
def test_a_second_string_that_may_be_a_label_or_a_text_is_refused(seconds):
    def judge(pairs):
        return np.array([[len(first), len(second)] for first, second in pairs], float) / 10

    pairs = list(zip(NEWS, seconds, strict=True))
    with pytest.raises(ValueError, match=f"such as '{seconds[0]}', could be a label or a text"):
        probabilities(judge, pairs, WINS)
    found = probabilities(judge, ics.Texts(pairs), WINS, output="logits")
    np.testing.assert_allclose(found, torch.tensor(judge(pairs)).softmax(1)[:, 0])


def test_a_label_before_its_text_is_never_given_to_the_model():
    with pytest.raises(ValueError, match="starts with a string such as 'Sci/Tech'"):
        probabilities(nets.transformer(), list(zip(TOPICS, NEWS, strict=True)), WINS, preprocess=nets.tokenizer())


def scans(root):
    values = np.random.default_rng(0).integers(2000, 4096, (3, 8, 8)).astype(np.uint16)
    swatches.save(root, map(Image.fromarray, values), ["a.png", "b.png", "c.png"])
    return kit.seeded(lambda: nn.Sequential(nn.Conv2d(1, 2, 8), nn.Flatten())), values


def test_a_scan_of_twelve_bits_reaches_a_preprocess_that_is_written_for_it(tmp_path):
    net, values = scans(tmp_path)
    edits = {"edge": ics.edits.Border()}
    found = probabilities(net, tmp_path, edits, preprocess=lambda scan: torch.tensor(np.array(scan) / 4095)[None])
    np.testing.assert_allclose(found, by_hand(net, torch.tensor(values / 4095).float()[:, None]), atol=1e-6)
    with pytest.raises(ValueError, match=r'(?s)a\.png: it is a 16-bit picture .*modality="scan".*c\.png'):
        probabilities(net, tmp_path, edits, preprocess=lambda scan: np.array(scan.convert("L"))[None] / 255)
    with pytest.raises(ValueError, match="stored values or 0 to 255 cannot be told"):
        probabilities(net, tmp_path, edits, preprocess=lambda scan: np.array(scan)[None] / 256)


def test_a_scan_of_floats_reaches_preprocess_as_stored_and_an_unclear_one_is_refused(tmp_path):
    (net, values), edits = scans(tmp_path / "whole"), {"edge": ics.edits.Border()}
    floats = (values / 4095).astype(np.float32)
    swatches.save(tmp_path / "floats", map(Image.fromarray, floats), ["a.tif", "b.tif", "c.tif"])
    found = probabilities(net, tmp_path / "floats", edits, preprocess=lambda scan: 4 * np.array(scan)[None] - 2)
    np.testing.assert_allclose(found, by_hand(net, torch.tensor(4 * floats - 2)[:, None]), atol=1e-6)
    with pytest.raises(ValueError, match="stored values or 0 to 255 cannot be told"):
        probabilities(net, tmp_path / "whole", edits, preprocess=lambda scan: np.arcsinh(np.array(scan, float))[None])


def test_every_bad_file_is_named_at_once(tmp_path):
    for folder in ("red", "other"):
        swatches.save(tmp_path / folder, IMAGES, [f"{place}.png" for place in range(12)])
        (tmp_path / folder / f"cut {folder}.png").write_bytes((tmp_path / folder / "0.png").read_bytes()[:60])
    first, *pages = swatches.pictures([0, 1, 2])
    first.save(tmp_path / "red/stack.tif", save_all=True, append_images=pages)
    with pytest.raises(ValueError, match=r"(?s)cut other\.png.*cut red\.png.*stack\.tif: it has 3 pages"):
        ics.ConceptExplainer(NET, {"red": tmp_path / "red"}, negatives=tmp_path / "other", preprocess=to_tensor)
    with pytest.raises(FileNotFoundError, match=r"(?s)gone\.png.*lost\.png"):
        probabilities(
            NET, [tmp_path / "red" / name for name in ("0.png", "gone.png", "lost.png")], preprocess=to_tensor
        )
    with pytest.raises(ValueError, match=r"(?s)cut other\.png.*cut red\.png"):
        swatches.audit(NET, Folders(tmp_path))


def test_a_result_and_its_page_say_where_pixels_differ_from_image_folders(tmp_path):
    folder, turned = swatches.in_folders(tmp_path / "in", IMAGES, LABELS), Image.Exif()
    turned[274] = 6
    IMAGES[0].save(folder / "0/000.png", exif=turned)
    IMAGES[1].convert("RGBA").save(folder / "1/001.png")  # opaque, so it reads the same
    Image.fromarray(np.dstack([IMAGES[2], np.full((8, 8), 100, np.uint8)])).save(folder / "2/002.png")
    options = {"preprocess": to_tensor, "progress": False}
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        widget = ics.explore(NET, folder, GREY, target=0, **options)
    said = [warning for warning in said if warning.category is UserWarning]
    assert len(said) == 2
    widget.target = 1
    widget.save_html(tmp_path / "page.html")
    with pytest.warns(UserWarning):
        results = ics.intervene(NET, folder, GREY, **options), ics.audit(NET, folder, GREY, **options).result
        compared = ics.revel.evaluate(NET, folder, features=ics.revel.Grid(2), repeats=1, **options)
    for text in [(tmp_path / "page.html").read_text(), *(" ".join(r.notes) for r in (*results, compared))]:
        assert "turned upright" in text and "laid over white" in text
    assert [note[-13:] for note in widget.result.notes[:2]] == [" '0/000.png'.", " '2/002.png'."]


def test_a_result_prints_into_a_pipe_that_has_no_minus_sign(monkeypatch):
    widget = ics.explore(NET, IMAGES, GREY, target=0, preprocess=to_tensor, progress=False)
    assert "\N{MINUS SIGN}" in repr(widget.result)
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print(widget, widget.result, flush=True)
    assert pipe.buffer.getvalue().decode("cp1252").count(repr(widget.result).replace("\N{MINUS SIGN}", "-")) == 2


def test_a_write_protected_file_is_not_replaced(tmp_path):
    widget = ics.explore(NET, IMAGES, GREY, preprocess=to_tensor, progress=False)
    (file := tmp_path / "signed").write_text("the release's report")
    os.chmod(file, 0o444)
    for save in (widget.result.save, widget.save_html):
        with pytest.raises(PermissionError, match="write-protected"):
            save(file)
    assert file.read_text() == "the release's report"
