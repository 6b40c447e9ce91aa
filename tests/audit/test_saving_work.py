"""An audit decodes each file once, and stops a test when its answer is clear."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image
from torch import nn

import icswidget as ics
from icswidget.data import pictures
from tests import kit
from tests.audit import ponds

LARGE = 512  # pixels along a side


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ponds")
    examples, labels, _ = ponds.pictures(40)
    for number, picture in enumerate(examples):
        picture.resize((LARGE, LARGE), Image.Resampling.NEAREST).save(folder / f"{number:02}.png", compress_level=1)
    return sorted(folder.iterdir()), labels


def audit_files(files, preprocess, monkeypatch, model=None):
    """Give the result, how often each file was decoded, and how many pictures of each width were preprocessed."""
    decoded, widths, read = Counter(), Counter(), pictures.read_picture
    monkeypatch.setattr(pictures, "read_picture", lambda file: decoded.update([file.name]) or read(file))

    def counted(picture):
        widths[picture.width] += 1
        return ics.datasets.to_tensor(preprocess(picture))

    options = ponds.OPTIONS | {"preprocess": counted, "n": 2}
    result = ics.audit(model or ponds.old(), files[0], labels=files[1], **options).result
    return result, [decoded[str(file)] for file in files[0]], widths


def shrunk(picture):
    return picture.resize((16, 16), Image.Resampling.BOX)


def test_large_files_are_decoded_once_and_changed_in_small_copies(files, monkeypatch):
    result, decoded, widths = audit_files(files, shrunk, monkeypatch)
    assert set(decoded[6:]) == {1} and max(decoded) <= 3  # the first six also serve to check the model
    assert widths[LARGE] < 2 * len(decoded) < widths[256]
    assert result.findings.shortcut[0] and result.findings.kind[0] == "mark"
    by_hand = ics.intervene(
        ponds.old(),
        files[0][:40],
        {"colour": ics.edits.Greyscale()},
        target=0,
        **ponds.OPTIONS | {"preprocess": lambda picture: ics.datasets.to_tensor(shrunk(picture))},
    )
    assert result.overview.effect["model", 0, "colour"] == pytest.approx(by_hand.summary.effect["colour"], abs=0.005)


def test_a_preprocess_that_crops_first_gets_the_changes_at_full_size(files, monkeypatch):
    few = files[0][::5], files[1][::5]
    *_, widths = audit_files(few, lambda picture: shrunk(picture.crop((0, 0, 384, 384))), monkeypatch)
    assert widths[256] <= len(few[0])  # each copy is tried, and not used


def test_a_model_with_no_layers_decodes_each_file_once_too(files, monkeypatch):
    net = ponds.old()
    _, decoded, _ = audit_files((files[0][::5], files[1][::5]), shrunk, monkeypatch, lambda batch: net(batch))
    assert np.median(decoded) == 1


def test_what_is_kept_ends_with_the_call(files):
    gain = [1.0]
    options = ponds.OPTIONS | {"preprocess": lambda picture: gain[0] * ics.datasets.to_tensor(shrunk(picture))}
    explainer = ics.ConceptExplainer(ponds.old(), {"colour": ics.edits.Greyscale()}, **options)
    first = explainer.explain(files[0][:4], target=0).examples.probability
    gain[0] = 0.0
    assert (explainer.explain(files[0][:4], target=0).examples.probability != first).all()


def test_a_costly_model_spends_few_passes_on_what_is_idle_and_on_what_is_plain():
    """Colour decides the class, and the tiles' order nothing."""
    model = nn.Sequential(kit.Costly(2e9, 2000), *ponds.old())
    result = ponds.audit(model, n=160).result
    local = result.of_class("frog").local.effect
    counts = local.notna().groupby("concept").sum()
    assert counts["overall shape"] <= 12 and counts["colour"] <= 40  # of 80
    assert counts["concept 1"] <= 40 and "concept 1" in result.findings.concept[result.findings.target == 0].values
    assert result.findings.shortcut[0]
