"""The model or the data changes after it was first read, or some work fails halfway."""

import functools
import random
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn

import icswidget as ics
from icswidget import revel
from icswidget.data import dataset as sources
from icswidget.models.steps import watching
from icswidget.support.spool import Spool
from tests import kit, released
from tests.models.test_model import opened
from tests.test_ownership import beside_seeded_draws
from tests.widgets import front

X = kit.EXAMPLES
SHARED = {"gain": 1.0}


class Adjustable(kit.Skip):
    """Its settings change the features, so CAVs and cached activations must follow them."""

    power = 1

    def __init__(self):
        super().__init__()
        self.table, self.listed, self.array = {"gain": [1.0]}, [1.0], np.ones(3, np.float32)
        self.scalar, self.squash, self.config = np.float32(1), torch.tanh, SimpleNamespace(gain=1.0, crop=70)

    def forward(self, x):
        x = x[..., : self.config.crop]
        gain = self.table["gain"][0] * self.listed[0] * float(self.scalar) * self.config.gain * SHARED["gain"]
        return super().forward(self.squash(gain * self.power * x * torch.from_numpy(self.array)[:, None, None]))


def moved_and_put_back(model):
    """The weights end up as they were, but in other memory than the private copy shares."""
    kept = model.late.weight.data.clone()
    model.late.weight.data.neg_()
    model.late.weight.data = kept


CHANGES = {
    "dict": lambda m, _: m.table["gain"].__setitem__(0, 3.0),
    "list": lambda m, _: m.listed.__setitem__(0, 3.0),
    "array": lambda m, _: m.array.__setitem__(0, -2),
    "numpy scalar": lambda m, _: setattr(m, "scalar", np.float32(3)),
    "function": lambda m, _: setattr(m, "squash", torch.cos),
    "module": lambda m, _: m.stem.__setitem__(2, nn.GELU()),
    "object": lambda m, _: setattr(m.config, "gain", 3.0),
    "size": lambda m, _: setattr(m.config, "crop", 40),
    "global": lambda _, patch: patch.setitem(SHARED, "gain", 3.0),
    "class attribute": lambda _, patch: patch.setattr(Adjustable, "power", 3),
    "hook": lambda m, _: m.stem.register_forward_hook(lambda _, __, y: y.flip(1)),
    "batch norm": lambda m, _: m.norm.running_var.mul_(0.1),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model's")
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_any_change_to_the_model_is_followed(change, monkeypatch):
    model, (concepts, negatives, x) = kit.seeded(Adjustable), kit.sources((3, 8, 70))
    fitted = kit.explainer(model, concepts, negatives=negatives)
    before = fitted.explain(x, target=0)
    change(model, monkeypatch)
    after = fitted.explain(x, target=0)
    kit.assert_same(after, kit.explainer(model, concepts, negatives=negatives).explain(x, target=0), 1e-5)
    assert not np.allclose(after.local.ics, before.local.ics, rtol=1e-3, atol=0)


def large_model(*extra):
    """Of torch's own layers, with 330 million multiply-adds for an input of 64 pixels a side."""
    layers = [nn.Conv2d(3, 96, 1), *extra, nn.Conv2d(96, 96, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(96, 2))


class Scaling(nn.Module):
    def forward(self, x):
        return x * SHARED["gain"]


def large_version(*extra):
    model, _ = opened(kit.seeded(lambda: large_model(*extra)), kit.noise(2, 0, shape=(3, 64, 64)))
    return model.version


def test_a_large_model_of_a_librarys_layers_is_checked_without_a_pass():
    version = large_version()
    steps = []
    with watching(lambda name, _, run: steps.append(name) or run(), scripted=False):
        assert version.change() is None
    assert steps and "conv2d" not in steps


@pytest.mark.parametrize("unasked", [False, True])
@pytest.mark.parametrize(
    "patch", [(nn.ReLU, "forward", lambda _, x: x.abs()), (nn.functional, "relu", lambda x, inplace: x.abs())]
)
def test_a_patch_to_a_large_models_library_is_noticed(patch, unasked, monkeypatch):
    version = large_version()
    monkeypatch.setattr(*patch)
    assert version.change(unasked) == "settings"


@pytest.mark.parametrize("unasked", [False, True])
@pytest.mark.parametrize("place", ["layer", "patch"])
def test_a_global_that_a_large_model_reads_is_noticed(place, unasked, monkeypatch):
    if place == "patch":
        monkeypatch.setattr(
            nn.Identity, "forward", functools.wraps(nn.Identity.forward)(lambda _, x: x * SHARED["gain"])
        )
    version = large_version(Scaling() if place == "layer" else nn.Identity())
    assert version.change(unasked) is None
    monkeypatch.setitem(SHARED, "gain", 3.0)
    assert version.change(unasked) == "settings"


def test_weights_that_are_put_back_elsewhere_are_followed():
    fitted = kit.explainer(model := kit.skip())
    moved_and_put_back(model)
    kit.assert_same(fitted.explain(X), kit.explainer().explain(X), 1e-5)


class Recorder:
    """As Grad-CAM libraries write it: it holds the model, and its hook keeps what passes."""

    def __init__(self, model):
        self.model, self.seen = model, []
        model.late.register_forward_hook(self.note)

    def note(self, module, inputs, output):
        self.seen.append(output.detach())
        self.last = output.detach()

    def __call__(self, x):
        return self.model(x)


class Logged:
    def __init__(self, forward):
        self.forward, self.sizes = forward, []

    def run(self, x):
        self.sizes.append(len(x))
        return self.forward(x)


class Stashing(kit.Skip):
    def forward(self, x):
        self.calls, self.last = getattr(self, "calls", 0) + 1, super().forward(x).detach()
        return super().forward(x)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda model: None,
        Recorder,
        lambda model: setattr(model, "forward", Logged(model.forward).run),
        lambda model: setattr(model, "__class__", Stashing),
        lambda model: nn.utils.spectral_norm(model.conv),
    ],
)
def test_using_the_model_is_no_change(prepare):
    prepare(model := kit.skip())
    fitted = kit.explainer(model)
    before = kit.engine(fitted)
    model(X).sum().backward()
    model.train()
    fitted.explain(X)
    fitted.explain(X)
    assert kit.engine(fitted) is before


def test_a_changed_limit_on_the_length_of_texts_is_followed():
    case, limit = released.text(), {"words": 50}

    def explainer():
        return released.explainer_of({**case, "preprocess": lambda text: released.token_ids(text)[: limit["words"]]})

    fitted, long = explainer(), ics.Texts(["a film " * 10 + "good good good"])
    before = fitted.explain(long, target=0)
    limit["words"] = 20
    kit.assert_same(after := fitted.explain(long, target=0), explainer().explain(long, target=0), 1e-5)
    assert not after.local.ics.equals(before.local.ics)


def test_a_refitted_preprocess_is_followed():
    table = pd.DataFrame(10 * kit.noise(60, 0, shape=(3,)).numpy(), columns=list("abc"))
    scaler, model = StandardScaler().fit(table), kit.seeded(lambda: nn.Sequential(nn.Linear(3, 6), nn.Linear(6, 2)))
    arguments = {"concepts": {"high": table[table.a > 1]}, "negatives": table[table.a < 1], "preprocess": scaler}
    fitted = kit.explainer(model, **arguments)
    fitted.explain(table[:4])
    scaler.fit(3 * table + 5)
    kit.assert_same(fitted.explain(table[:4], target=0), kit.explainer(model, **arguments).explain(table[:4], target=0))


@pytest.mark.parametrize("cell", [np.asarray, torch.tensor, list, pd.Series, lambda v: {"values": v}])
def test_rows_that_differ_deep_inside_a_cell_are_told_apart(cell):
    def rows(n, seed, shift=0):
        values = np.zeros((n, 1500))
        values[:, 700:704] = kit.noise(n, seed, shape=(4,)).numpy() + shift
        return pd.DataFrame({"signal": pd.Series([cell(row) for row in values], dtype=object), "site": "a"})

    def preprocess(row):
        signal = row.signal["values"] if isinstance(row.signal, dict) else row.signal
        return torch.tensor(np.asarray(signal)[700:704], dtype=torch.float32)

    model, examples = kit.seeded(lambda: nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 2))), rows(6, 3)
    fitted = kit.explainer(model, {"high": rows(12, 1, 1)}, negatives=rows(20, 2), preprocess=preprocess)
    expected = model(torch.stack([preprocess(row) for _, row in examples.iterrows()])).softmax(1)[:, 0]
    kit.assert_near(fitted.explain(examples, target=0).examples.probability, expected.detach(), 1e-6)


@pytest.fixture(params=["copied", "too large to copy"])
def copied(request, monkeypatch):
    if request.param != "copied":
        monkeypatch.setattr(sources, "COPIED_BYTES", 0)
    return request.param == "copied"


@pytest.fixture
def folders(tmp_path):
    given = {"red": kit.pictures(12, 1, 0), "random": kit.pictures(20, 3), "examples": kit.pictures(3, 4, 0)}
    return {name: kit.save_folder(tmp_path / name, pictures) for name, pictures in given.items()}


def on_folders(folders, model=None):
    return kit.explainer(model, {"red": folders["red"]}, negatives=folders["random"], preprocess=kit.to_tensor)


def test_an_overwritten_concept_is_never_passed_off_as_the_old(copied):
    red = kit.CONCEPTS["red"].clone()
    fitted, expected = kit.explainer(None, {"red": red}), kit.explainer(None, {"red": red.clone()})
    red.copy_(kit.CONCEPTS["green"])
    if copied:
        kit.assert_same(fitted.explain(X, layer="stem"), expected.explain(X, layer="stem"), 1e-6)
    else:
        with pytest.raises(ValueError, match=r"item '0' of the concept 'red' has changed.*Put it back"):
            fitted.explain(X, layer="stem")
    kit.assert_same(fitted.explain(X), expected.explain(X), 1e-6)


def test_an_overwritten_file_is_never_passed_off_as_the_old(copied, folders):
    fitted, expected = on_folders(folders), on_folders(folders).explain(folders["examples"], layer="stem")
    kit.pictures(1, 9, 1)[0].save(folders["red"] / "03.png")
    if copied:
        kit.assert_same(fitted.explain(folders["examples"], layer="stem"), expected, 1e-6)
    else:
        with pytest.raises(ValueError, match=r"'03\.png' of the concept 'red' has changed"):
            fitted.explain(folders["examples"], layer="stem")


def test_a_result_never_saves_new_pictures_beside_old_scores(copied, tmp_path):
    x = X.clone()
    result, expected = (kit.explainer().explain(given) for given in (x, X))
    x[1] = kit.NEGATIVES[0]
    previews = front.page_data(ics.ConceptWidget(expected), tmp_path)["previews"]
    if copied:
        result.save(tmp_path / "r")
    else:
        with pytest.warns(UserWarning, match="A notice stands in place of item '1' of examples"):
            result.save(tmp_path / "r")
        previews[1] = {"text": "1 has changed or is gone"}
    assert front.page_data(ics.ConceptWidget(ics.load(tmp_path / "r")), tmp_path)["previews"] == previews


@pytest.mark.filterwarnings("ignore:A notice stands", "ignore:The file will lack")
def test_deleted_pictures_do_not_block_saving(copied, folders, tmp_path):
    fitted = on_folders(folders)
    expected = fitted.explain(folders["examples"])
    for file in (*folders["red"].iterdir(), *folders["random"].iterdir()):
        file.unlink()
    fitted.save(tmp_path / "e")
    loaded = ics.ConceptExplainer.load(tmp_path / "e", kit.skip(), kit.to_tensor)
    kit.assert_same(loaded.explain(folders["examples"]), expected, 1e-6)
    with pytest.raises(ValueError, match="another preprocess"):
        ics.ConceptExplainer.load(tmp_path / "e", kit.skip(), ics.datasets.to_tensor)


@pytest.mark.parametrize("jitter", [random.random, np.random.rand, lambda: torch.rand(1).item()])
def test_a_dataset_with_random_transforms_is_read_alike_in_the_background(jitter, monkeypatch):
    class Jittered(torch.utils.data.Dataset):
        def __len__(self):
            return 16

        def __getitem__(self, index):
            return kit.CONCEPTS["red"][index] + jitter()

    monkeypatch.setattr(sources, "COPIED_BYTES", 0)
    fitted, expected = (kit.explainer(None, {"red": Jittered()}) for _ in range(2))
    kit.assert_same(
        beside_seeded_draws(lambda: fitted.explain(X, layer="stem")), expected.explain(X, layer="stem"), 1e-6
    )


def test_a_dataset_with_a_generator_of_its_own_is_held_to_its_first_reading(monkeypatch):
    class Flipped(torch.utils.data.Dataset):
        rng = np.random.default_rng(0)

        def __len__(self):
            return 5

        def __getitem__(self, index):
            return X[index].flip(2) if self.rng.random() < 0.5 else X[index]

    monkeypatch.setattr(sources, "COPIED_BYTES", 0)
    widget = ics.ConceptWidget(kit.explainer(model := kit.skip()), Flipped(), target=0)
    first, widget.layer = widget.result.examples.probability, "stem"
    kit.assert_near(widget.result.examples.probability, first, 1e-6)
    assert len(revel.evaluate(model, Flipped(), features=revel.Grid(2), progress=False).examples) == 5


class Stuck(kit.Skip):
    """`flat` is the same for every input, so no probe can be fitted to it."""

    def __init__(self):
        super().__init__()
        self.flat = nn.Identity()

    def forward(self, x):
        return super().forward(x) + self.flat(0 * x.mean((2, 3)) + 1)


def test_a_refused_layer_leaves_no_trace(tmp_path):
    fitted = kit.explainer(kit.seeded(Stuck), layers="pool")
    for work in (lambda: fitted.explain(X, layer="flat"), lambda: fitted.cav("red", "flat")):
        with pytest.raises(ValueError, match="Cannot fit the concept 'red' at the layer 'flat'"):
            work()
    with pytest.raises(ValueError, match="use 0 to 2"):
        fitted.explain(X, layer="stem", target=9)
    assert fitted.layers == ["pool"]
    fitted.add_concept("blue", kit.noise(12, 7, 2))
    fitted.save(tmp_path / "e")
    assert ics.ConceptExplainer.load(tmp_path / "e", kit.seeded(Stuck)).concepts == ["red", "green", "blue"]


def test_a_refused_table_does_not_set_the_columns():
    model = kit.seeded(lambda: nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Linear(6, 2)))
    concepts, negatives, x = kit.sources((3,))
    fitted, table = kit.explainer(model, concepts, negatives=negatives), pd.DataFrame(x.numpy(), columns=list("abc"))
    with pytest.raises(ValueError, match="The model failed"):
        fitted.explain(table.assign(label=1))
    kit.assert_same(fitted.explain(table), fitted.explain(x))


def test_training_during_background_work_keeps_nothing():
    trap = kit.Trap()
    model = kit.Then(kit.skip(), trap)
    fitted, weights, errors = kit.explainer(model), model.net.late.weight.detach().clone(), []

    def work():
        with pytest.raises(ValueError, match="changed while this was being computed") as caught:
            fitted.explain(X)
        errors.append(caught)

    trap.set(1)
    (thread := threading.Thread(target=work)).start()
    assert trap.reached.wait(60)
    model.net.late.weight.data.neg_()
    trap.release()
    thread.join()
    model.net.late.weight.data.copy_(weights)
    assert errors
    kit.assert_same(fitted.explain(X), kit.explainer().explain(X), 1e-5)


def test_an_interrupt_while_an_example_is_stored_leaves_it_out_whole(monkeypatch, tmp_path):
    write = Spool.write

    def interrupted(spool, detail):
        if write(spool, detail):
            raise KeyboardInterrupt
        return 0

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="holds the 1 of 3"):
        patch.setattr(Spool, "write", interrupted)
        widget = ics.compare(kit.skip(), X[:3], features=revel.Grid(2), progress=False)
    assert list(widget.result.examples.index) == [0]
    widget.example = 1
    widget.example = 2
    expected = revel.evaluate(kit.skip(), X[:3], features=revel.Grid(2), progress=False)
    assert widget.result.scores.equals(expected.scores)
    assert widget.result.notes == expected.notes
