"""The cues of pictures, against the model run on the same pictures with the flaw truly reversed."""

import msgspec
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import nn

import icswidget as ics
from benchmarks.validity.flawed import runs, suite
from icswidget.datasets import to_tensor
from tests import kit
from tests.audit import crops
from tests.audit.crops import FLAWS, audit
from tests.widgets.front import follows_the_protocol, state_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STICKER = "the mark on level"


def states(widget):
    return {line["title"]: line["state"] for line in state_of(widget)["checklist"]}


def first_flag(result):
    first = result.findings.iloc[0]
    assert first.shortcut
    return first


@pytest.mark.parametrize("name", FLAWS)
def test_a_flaw_is_the_first_flag_with_its_true_cost(name):
    first = first_flag(crops.cheating_on(name).result)
    reversed_, labels = crops.pictures(FLAWS[name], flawed=1)
    truth = np.mean(crops.answers(crops.cheat(FLAWS[name]), reversed_) == labels)
    assert (first.target, first.concept, first.kind) == (0, name, "mark" if name.startswith("the ") else "style")
    assert truth < 0.3 and first.accuracy_without == pytest.approx(truth, abs=0.15)
    assert first.flipped > 0.6 and first.effect_low > 0


@pytest.mark.parametrize("name", [STICKER, "a green colour cast", "noise"])
def test_a_cue_that_the_model_ignores_gets_a_line_and_no_flag(name):
    reversed_, labels = crops.pictures(FLAWS[name], flawed=1)
    assert np.mean(crops.answers(crops.honest(), reversed_) == labels) > 0.9
    result = audit(crops.honest(), *crops.pictures(FLAWS[name])).result
    assert not result.findings.shortcut.any() and not result.shortcuts
    assert any(name in line and "swapping them turns few answers" in line for line in repr(result).splitlines())
    assert name in result.overview.loc["model", 0].index


def test_pictures_with_no_flaw_get_no_flag():
    widget = audit(crops.honest(), *crops.pictures(None))
    assert not widget.result.findings.shortcut.any()
    assert states(widget)["Marks"] == "clear" and [bar["given"] for bar in state_of(widget)["accuracies"]] == [None]


def test_surroundings_are_swapped_around_the_subject():
    model = crops.fitted(*crops.grounds(1000))
    reversed_, labels = crops.grounds(swapped=True)
    findings = audit(model, *crops.grounds()).result.findings.query("kind == 'surroundings'")
    assert findings.shortcut.tolist() == [True, True]
    truth = np.mean(crops.answers(model, reversed_) == labels)
    assert truth < 0.1 and findings.accuracy_without.tolist() == pytest.approx([truth] * 2, abs=0.15)


def test_an_example_on_the_other_classs_ground_is_not_said_to_have_its_own():
    examples, labels = crops.grounds()
    examples[:12] = crops.grounds(swapped=True)[0][:12]
    mistakes = audit(crops.fitted(*crops.grounds(1000)), examples, labels).result.mistakes
    row = mistakes.loc["model", 0, 1, "the surroundings of level"]
    assert (row.mistaken, row.mistaken_with) == (6, 0) and row.right_with == row.right


def test_scenes_with_no_subject_are_not_tested_for_their_surroundings():
    widget = audit(crops.fitted(*crops.grounds(1000, with_ball=False)), *crops.grounds(with_ball=False))
    assert "surroundings" not in set(widget.result.findings.kind) and states(widget)["Surroundings"] == "not tested"
    assert any("no subject" in sentence for sentence in widget.result.not_tested)


def test_a_digit_is_the_subject_and_no_mark():
    def digit(index):
        rng = np.random.default_rng(index)
        picture = Image.fromarray(rng.integers(0, 20, (64, 64, 3), np.uint8))
        ImageDraw.Draw(picture).text(
            rng.integers(29, 36, 2), "70"[index % 2], "white", ImageFont.load_default(24), "mm"
        )
        return picture

    examples, labels = [digit(index) for index in range(64)], np.arange(64) % 2
    model = crops.fitted(examples, labels)
    assert (crops.answers(model, examples) == labels).all()
    assert "mark" not in set(audit(model, examples, labels).result.findings.kind)


def normalised(picture):
    return (to_tensor(picture) - torch.tensor([0.5, 0.4, 0.3])[:, None, None]) * 4


class Undoing(nn.Module):
    def forward(self, x):
        return x / 4 + torch.tensor([0.5, 0.4, 0.3])[:, None, None]


@pytest.mark.parametrize("form", ["tensors", "files of other sizes", "grey"])
def test_cues_are_found_in_every_form_of_picture(form, tmp_path):
    name = "softness" if form == "grey" else STICKER
    model, (examples, labels) = crops.cheat(FLAWS[name]), crops.pictures(FLAWS[name])
    preprocess = None
    if form == "tensors":
        model, examples = nn.Sequential(Undoing(), *model), torch.stack([normalised(one) for one in examples])
    elif form == "grey":
        model = nn.Sequential(kit.Then(nn.Identity(), lambda x: x.expand(-1, 3, -1, -1)), *model)
        examples = torch.stack([to_tensor(one).mean(0, keepdim=True) for one in examples])
    else:
        kit.save_folder(tmp_path / "val", [one.resize((90 + i % 7, 80 + i % 5)) for i, one in enumerate(examples)])
        examples, preprocess = tmp_path / "val", lambda picture: to_tensor(picture.resize((64, 64)))
    first = first_flag(audit(model, examples, labels, preprocess=preprocess).result)
    assert first.concept == name and first.accuracy_without < 0.3


def test_the_size_of_the_files_is_a_cue():
    def shrunk(picture, rng):
        return picture.resize((20, 20))

    model = crops.cheat(lambda picture, rng: shrunk(picture, rng).resize((64, 64)))
    result = audit(model, *crops.pictures(shrunk), preprocess=lambda one: to_tensor(one.resize((64, 64)))).result
    assert "small pictures" in result.shortcuts


@pytest.mark.parametrize(
    ("case", "untested", "reason"),
    [
        ("few", {"Surroundings", "Marks", "Style"}, "too few examples"),
        ("one class", {"Surroundings", "Marks", "Style"}, "only one class"),
        ("mixed sizes", {"Surroundings"}, "mixed sizes"),
        ("four channels", {"Surroundings", "Marks", "Style", "Default class"}, "4 channels"),
    ],
)
def test_what_cannot_be_tested_is_said_with_its_reason(case, untested, reason):
    model, options = crops.honest(), {}
    examples, labels = crops.pictures(None, 8 if case == "few" else 16)
    if case == "one class":
        examples, labels = examples[::2], labels[::2]
    elif case == "mixed sizes":
        examples = [one.crop((0, 0, 64 - 8 * (i % 3), 64)) for i, one in enumerate(examples)]
    elif case == "four channels":
        model = nn.Sequential(kit.Then(nn.Identity(), lambda x: x[:, :3]), *model)
        examples, options = torch.stack([to_tensor(one)[[0, 1, 2, 0]] for one in examples]), {"preprocess": None}
    widget = audit(model, examples, labels, **options)
    assert {title for title, state in states(widget).items() if state == "not tested"} == untested
    said = [sentence for sentence in widget.result.not_tested if "Not tested" in sentence and reason in sentence]
    assert {sentence.partition(".")[0] for sentence in said} == untested


def test_the_default_class_is_a_finding_and_no_flag():
    """The first model leans to "upright" when it sees no wave. The second gives black and white different classes."""
    model = crops.honest()
    model[-1] = nn.Linear(8, 2)
    model[-1].weight.data, model[-1].bias.data = crops.honest()[-1].weight.data, torch.tensor([0.0, 1.0])
    blank = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "grey")]
    assert crops.answers(model, blank).tolist() == [1, 1, 1]
    result = audit(model, *crops.pictures(None), concepts=None, n=2).result
    default = result.findings.query("kind == 'default'")
    assert default[["target", "shortcut"]].to_numpy().tolist() == [[1, False]] and not result.shortcuts
    assert default.effect.item() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.1)
    assert "default" not in set(audit(crops.cheat(FLAWS["darkness"]), *crops.pictures(None)).result.findings.kind)


def test_a_retrained_model_loses_the_flag():
    result = audit({"old": crops.cheat(FLAWS[STICKER]), "new": crops.honest()}, *crops.pictures(FLAWS[STICKER])).result
    assert set(result.findings.query("shortcut").model) == {"old"}
    assert result.differences.change[0, STICKER] == "gone"


def test_the_order_of_the_examples_changes_nothing():
    examples, labels = crops.pictures(FLAWS[STICKER])
    backwards = audit(crops.cheat(FLAWS[STICKER]), examples[::-1], labels[::-1]).result
    pd.testing.assert_frame_equal(backwards.findings, crops.cheating_on(STICKER).result.findings, atol=1e-5)


def plain(value):
    """Turn cues into dicts and lists."""
    if isinstance(value, msgspec.Struct):
        return {"type": type(value), **plain(msgspec.structs.asdict(value))}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("name", [STICKER, "the overlay on level", "softness"])
def test_shortcuts_survive_saving(name, tmp_path):
    live = crops.cheating_on(name)
    live.result.save(tmp_path / "audit.ics")
    loaded = ics.AuditWidget(ics.load(tmp_path / "audit.ics"))
    assert next(iter(loaded.result.shortcuts)) == name
    np.testing.assert_equal(*(plain(widget.result.shortcuts) for widget in (loaded, live)))
    assert len(repr(live.result.shortcuts[name])) < 80
    assert {**state_of(loaded), "key": "", "live": True} == {**state_of(live), "key": ""}
    assert follows_the_protocol(live)


@pytest.mark.slow
def test_passes_grow_with_the_classes_and_not_with_their_pairs():
    """Every class has a cast of its own, so that each has a cue to swap."""

    def passes(classes):
        labels = np.arange(16 * classes) % classes
        casts = 40 * np.cos(2 * np.pi * (labels[:, None] / classes + np.arange(3) / 3))
        examples = np.uint8(np.random.default_rng(0).normal(128, 10, (len(labels), 8, 8, 3)) + casts[:, None, None])
        model = nn.Sequential(nn.Conv2d(3, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, classes))
        nn.init.dirac_(model[0].weight), nn.init.zeros_(model[0].bias), nn.init.zeros_(model[3].bias)
        model[3].weight.data = torch.tensor(casts[:classes]).float()
        counts = kit.count_inputs(model[0])
        assert len(audit(model, examples, labels, class_names=None).result.overview) >= 2 * classes
        return counts.total()

    assert passes(16) <= 4.5 * passes(4)


@pytest.mark.slow
def test_butterflies_are_told_by_the_forest_behind_them(shared_data):
    outcome = runs.outcome(suite.placed(("forest", "sea")))
    assert outcome["reversed"] < 0.3 and outcome["flag_kind"] == "surroundings"
    assert outcome["swapped"] == pytest.approx(outcome["reversed"], abs=0.15)
