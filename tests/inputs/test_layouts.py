"""Signals, audio, volumes and video."""

import numpy as np
import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget import edits, revel
from icswidget.data.display import decode_picture
from tests import kit, nets
from tests.widgets.front import ask


def spectrum(x):
    return torch.stft(x, 8, 4, window=torch.hann_window(8), return_complex=True).abs()


def frame_by_frame():
    net = nets.convolving(2, 3)
    return kit.Then(nets.First(lambda x: x.flatten(0, 1), net), lambda y: y.reshape(-1, 6, 3).amax(1))


def eeg():
    layers = nn.Conv2d(1, 3, (1, 5)), nn.Conv2d(3, 4, (6, 1)), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(4, 3))


def attending():
    layers = nn.Linear(20, 8), nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), nn.Flatten(), nn.Linear(96, 3)
    return nn.Sequential(*layers)


# The model, one input's shape, and the axes that are split.
CASES = {
    "one lead": (lambda: nets.convolving(1, 1), (1, 40), (1,)),
    "twelve leads": (lambda: nets.convolving(1, 12), (12, 40), (1,)),
    "more leads than points": (lambda: nets.convolving(1, 30), (30, 12), (1,)),
    "as many leads as points": (lambda: nets.convolving(1, 12), (12, 12), (1,)),
    "leads last": (lambda: nets.First(lambda x: x.mT, nets.convolving(1, 12)), (40, 12), (0,)),
    "recurrent": (nets.Padded, (12, 3), (0,)),
    "attention": (attending, (12, 20), (0,)),
    "eeg": (eeg, (1, 6, 40), (2,)),
    "audio": (lambda: nets.First(lambda x: x[:, None], nets.convolving(1, 1)), (200,), (0,)),
    "audio by its spectrum": (lambda: nets.First(spectrum, nets.convolving(1, 5)), (200,), (0,)),
    "volume": (lambda: nets.convolving(3, 1), (1, 6, 8, 10), (1, 2, 3)),
    "volume with no channels": (lambda: nets.First(lambda x: x[:, None], nets.convolving(3, 1)), (6, 8, 10), (0, 1, 2)),
    "video": (lambda: nets.First(lambda x: x.transpose(1, 2), nets.convolving(3, 3)), (6, 3, 8, 10), (0, 2, 3)),
    "video frame by frame": (frame_by_frame, (6, 3, 8, 10), (0, 2, 3)),
    "grey picture": (lambda: nets.First(lambda x: x[:, None], nets.convolving(2, 1)), (12, 40), (0, 1)),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_model_shows_which_axes_to_split(name):
    build, shape, axes = CASES[name]
    model, x, n = kit.seeded(build), kit.noise(1, 0, shape=shape), 4 if len(axes) == 1 else 2

    def value(mask):
        kept = mask.reshape([n if axis in axes else 1 for axis in range(len(shape))])
        for axis in axes:
            kept = kept.repeat_interleave(shape[axis] // n, axis)
        return model(torch.where(kept, x, x.mean([axis + 1 for axis in axes], keepdim=True)))

    kit.assert_shapley(kit.exact_shap(model, x, features=revel.Grid(n), fill="mean"), value, n ** len(axes))
    if name in ("twelve leads", "volume"):  # a function's steps are followed too, even from an array
        on_arrays = kit.exact_shap(
            lambda a: model(torch.from_numpy(a)).numpy(), x.numpy(), features=revel.Grid(n), fill="mean"
        )
        kit.assert_shapley(on_arrays, value, n ** len(axes))


def test_what_the_model_does_not_show_is_reported_and_the_user_can_say(tmp_path):
    model, x = (
        kit.seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(80, 6), nn.Tanh(), nn.Linear(6, 3))),
        kit.noise(20, 0, shape=(2, 40)),
    )
    with pytest.warns(UserWarning, match=r'shape \(2, 40\).*as a picture.*modality="signal"'):
        assert len(kit.exact_shap(model, x[:1]).explanation(0, "SHAP").weights) == 4
    said = kit.exact_shap(model, x[:1], features=revel.Grid(5), fill=0, modality="signal")
    kit.assert_shapley(said, lambda mask: model(x[:1] * mask.repeat_interleave(8)), 5)
    flat = kit.exact_shap(model[1:], x[:1].flatten(1), features=revel.Grid(4), fill=0)
    kit.assert_shapley(flat, lambda mask: model[1:](x[:1].flatten(1) * mask.repeat_interleave(20)), 4)
    assert any("modality=" in note for note in kit.explainer(model, {"c": x + 1}, negatives=x).explain(x).notes)
    kit.explainer(model, {"c": x + 1}, negatives=x, modality="signal").save(tmp_path / "e")
    widget = ics.ConceptWidget(ics.ConceptExplainer.load(tmp_path / "e", model), x[:1])
    kit.assert_near(widget._state["items"][0]["preview"]["trace"]["lines"], x[0])
    for modality, message in (("volume", r"does not fit the input, of shape \(2, 40\)"), ("sound", "not known")):
        with pytest.raises(ValueError, match=message):
            kit.exact_shap(model, x[:1], modality=modality)


@pytest.mark.parametrize(("shape", "label", "count"), [((2, 96), "16 windows", 16), ((1, 8, 8, 8), "4 × 4 × 4", 64)])  # noqa: RUF001
def test_defaults_are_drawn_saved_and_plotted(shape, label, count, tmp_path):
    widget = ics.compare(
        nets.convolving(len(shape) - 1, shape[0]), kit.noise(1, 0, shape=shape), repeats=2, progress=False
    )
    assert widget._state["described"].startswith(label)
    widget.result.save(tmp_path / "r")
    loaded = ics.RevelWidget(ics.load(tmp_path / "r"))
    assert loaded._state["explained"] == widget._state["explained"]
    assert loaded._state["explained"]["inputs"][0]["count"] == count
    axes, heat = loaded.result.plot().axes[1], np.abs(widget._state["explained"]["maps"]["heat"][0])
    if count == 16:
        corners = [patch.get_patch_transform().transform(patch.get_path().vertices) for patch in axes.patches]
        assert [xy[:, 0].min() for xy in corners] == list(range(0, 96, 6))
        kit.assert_near([patch.get_alpha() for patch in axes.patches], 0.7 * heat, 2e-3)
    else:
        kit.assert_near(
            [image.get_alpha()[::2, ::2].ravel() for image in axes.images[1::2]], 0.7 * heat.reshape(4, 16), 2e-3
        )


@pytest.mark.parametrize("shape", [(2, 60), (1, 300), (1, 30, 8, 8)])
def test_concepts_equal_captum_and_their_maps_lie_where_the_concept_is(shape):
    model = nets.convolving(len(shape) - 1, shape[0])
    x, base, negatives = (kit.noise(n, seed, shape=shape) / 20 for n, seed in ((2, 0), (1, 1), (30, 2)))
    x[:, :, 20:24] += 3
    fitted = kit.explainer(model, {"high": kit.noise(14, 3, shape=shape) / 20 + 1}, negatives=negatives, layers="1")
    result = kit.assert_equals_captum(fitted, model[1], lambda v: model(v).softmax(1), (x,), (base,), x, base)
    found = fitted.concept_map(x[0], "high", target=1, baseline=base, steps=12)
    assert found.shape == shape[1:] and found.sum() == pytest.approx(kit.local(result, "high")[0], rel=1e-3)
    widget = ics.ConceptWidget(fitted, x, target=1)
    maps, preview = ask(widget, "maps", of=0)["value"], widget._state["items"][0]["preview"]
    along = np.abs(np.reshape(maps["values"][0], (maps["shape"][0], -1))).sum(1)
    at = preview["slices"]["at"] if "slices" in preview else np.linspace(0, shape[1], min(shape[1], 240), False)
    assert len(along) == len(at) and 20 <= at[along.argmax()] < 24
    if "slices" in preview:
        bright = [np.asarray(decode_picture({"image": image})).mean() > 128 for image in preview["slices"]["images"]]
        assert bright == [20 <= place < 24 for place in at]


def test_a_long_signals_preview_keeps_its_spikes():
    x = torch.zeros(1, 1, 50_000)
    x[0, 0, 12_345], x[0, 0, 40_001] = 7, -3
    widget = ics.explore(nets.convolving(1, 1), x, {"start": edits.DropStretch(0, 20_000)}, progress=False)
    (line,) = widget._state["items"][0]["preview"]["trace"]["lines"]
    assert len(line) == 600 and (max(line), min(line)) == (7, -3) and abs(np.argmax(line) / 600 - 0.2469) < 0.005


def test_a_guess_at_the_axis_of_time_is_reported():
    model = kit.seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(20 * 40, 3)))
    with pytest.warns(UserWarning, match="does not show which axis .* is time, so the one of 40 points"):
        kit.exact_shap(model, kit.noise(1, 0, shape=(20, 40)), modality="signal", features=revel.Grid(4))


def test_the_default_windows_fit_the_shortest_signal_and_follow_a_picture_beside_it():
    class Both(nn.Module):
        def __init__(self):
            super().__init__()
            self.ears, self.eyes = nets.convolving(1, 1), nets.convolving(2, 3)

        def forward(self, sound, image):
            return self.ears(sound) + self.eyes(image)

    def default(model, examples):
        return kit.exact_shap(model, examples).settings["features"]

    model, long, short = Both(), kit.noise(1, 0, shape=(1, 90)), kit.noise(1, 1, shape=(1, 10))
    assert default(model.ears, [*long, *short]) == default(model.ears, short) != default(model.ears, long)
    assert default(model, {"sound": long, "image": kit.EXAMPLES[:1]}) == default(model.eyes, kit.EXAMPLES[:1])


def test_a_list_of_frames_is_one_video():
    def preprocess(frames):
        return torch.as_tensor(np.array(frames)).permute(3, 0, 1, 2) / 64

    model, frames = nets.convolving(3, 3), kit.pictures(4, 0, 0)
    result = kit.exact_shap(model, [frames], preprocess=preprocess, features=revel.Grid(2))
    kit.assert_near(result.examples.probability, [model(preprocess(frames)[None]).softmax(1).max().item()], 1e-5)
    assert len(result.explanation(0, "SHAP").weights) == 8


def test_edits_follow_the_axes_that_the_model_shows():
    def after(model, x, edit):
        return ics.intervene(model, x, {"it": edit}, target=1, progress=False).local.probability_edited

    model, x = kit.seeded(nets.Padded), nets.padded(3, 0)
    flat = x["x"].clone()
    flat[:, :2] = flat[:, 2:].mean(1, keepdim=True)
    kit.assert_near(after(model, x, edits.DropStretch(0, 2)), model(flat, x["lengths"]).softmax(1)[:, 1].detach(), 1e-5)
    model, x = kit.seeded(CASES["video"][0]), kit.noise(2, 0, shape=(6, 3, 8, 10))
    covered = x.clone()
    covered[..., :4, :5] = 2
    kit.assert_near(after(model, x, edits.Cover((0, 0, 5, 4), 2)), model(covered).softmax(1)[:, 1].detach(), 1e-5)
    with pytest.raises(TypeError, match=r"is for pictures.*read as a signal"):
        after(nets.convolving(1, 12), kit.noise(2, 0, shape=(12, 40)), edits.Blur())
