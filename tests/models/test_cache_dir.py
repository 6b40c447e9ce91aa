"""Activations kept in a folder save passes, and never change a result."""

import importlib
import json
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import icswidget as ics
from icswidget.models.activations import ActivationExtractor
from icswidget.models.cache_key import settings_key
from icswidget.support.cache import DiskCache
from tests import kit
from tests.test_package import ROOT, python

X, ITEMS = kit.EXAMPLES, 16 + 16 + 30 + 5
CONFIRMED = 4 * 4 + 2  # at most: the four extremes of each source, and the baseline's items
SHIFT = {"by": 0.0}


@pytest.fixture
def passes(monkeypatch):
    """The sizes of the batches of items that are encoded."""
    rows, run = [], ActivationExtractor._run
    monkeypatch.setattr(
        ActivationExtractor, "_run", lambda self, given, name: rows.append(len(given)) or run(self, given, name)
    )
    return rows


def analysis(model=None, **options):
    return kit.explainer(model, **{"layers": "late", **options}).explain(X, target=1)


@pytest.mark.parametrize("layer", ["conv", "late", "fc:input"])  # at "conv", a skip connection is kept too
def test_a_second_analysis_runs_a_few_items_to_confirm_the_rest(tmp_path, passes, layer):
    first = analysis(layers=layer, cache_dir=tmp_path / "new" / "folder")
    assert sum(passes) >= ITEMS
    passes.clear()
    kit.assert_same(analysis(layers=layer, cache_dir=tmp_path / "new" / "folder"), first, 1e-5)
    assert 1 < sum(passes) <= CONFIRMED
    kit.assert_same(first, analysis(layers=layer), 1e-5)


def test_the_folder_keeps_the_passes_of_edited_examples_too(tmp_path, passes):
    def measured():
        edits = {"dimmer": ics.Edit(lambda x: x / 2)}
        explainer = ics.ConceptExplainer(kit.skip(), edits, cache_dir=tmp_path, progress=False)
        return explainer.explain(kit.noise(60, 1), target=1)

    first = measured()
    assert sum(passes) >= 120
    passes.clear()
    kit.assert_near(measured().local.effect, first.local.effect, 1e-6)
    assert sum(passes) < 60


@pytest.mark.slow
def test_another_process_finds_them(tmp_path, passes):
    code = f"from {__name__} import *; print(analysis(cache_dir={str(tmp_path)!r}).summary.ics.tolist())"
    there = json.loads(python("-c", code, cwd=ROOT, env={**os.environ, "PYTHONHASHSEED": "7"}))
    kit.assert_near(analysis(cache_dir=tmp_path).summary.ics, there, 1e-5)
    assert 1 < sum(passes) <= CONFIRMED


def test_a_loaded_explainer_and_a_widget_use_the_folder(tmp_path, passes):
    fitted = kit.explainer(cache_dir=tmp_path)
    expected = fitted.explain(X, target=1)
    fitted.save(tmp_path / "explainer.ics")
    passes.clear()
    loaded = ics.ConceptExplainer.load(tmp_path / "explainer.ics", kit.skip(), cache_dir=tmp_path)
    kit.assert_same(loaded.explain(X, target=1), expected, 1e-5)
    options = {"negatives": kit.NEGATIVES, "target": 1, "cache_dir": tmp_path, **kit.FEW}
    kit.assert_same(ics.explore(kit.skip(), X, kit.CONCEPTS, **options).result, expected, 1e-5)
    assert 2 < sum(passes) <= CONFIRMED + 4  # the examples are read twice


def test_texts_of_many_lengths(tmp_path, passes):
    def build():
        layers = [torch.nn.Embedding(9, 5), kit.Then(torch.nn.Linear(5, 5), lambda y: y.tanh().mean(1))]
        return torch.nn.Sequential(*layers, torch.nn.Linear(5, 2))

    def texts(n, word):
        return ics.Texts([word + str(7**i)[: 2 + i % 3].replace("9", "1") + str(i % 9) for i in range(n)])

    def result(**options):
        options |= {"negatives": texts(30, "1"), "preprocess": lambda text: list(map(int, text)), "layers": "0"}
        return kit.explainer(kit.seeded(build), {"eights": texts(16, "88")}, **options).explain(texts(4, "8"))

    result(cache_dir=tmp_path)
    passes.clear()
    again = result(cache_dir=tmp_path)
    assert sum(passes) <= CONFIRMED
    kit.assert_same(again, result(), 1e-5)


class Shifted(kit.Skip):
    gain = 1.0

    def forward(self, x):
        return super().forward(self.gain * x + SHIFT["by"] + float(os.getenv("SHIFT_BY", "0")))


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda model, _: kit.train(model),
        lambda model, _: model.norm.running_mean.add_(0.3),
        lambda model, _: setattr(model, "gain", 2.0),
        lambda model, _: setattr(model.norm, "eps", 0.5),
        lambda _, patch: patch.setitem(SHIFT, "by", 0.4),
        lambda _, patch: patch.setenv("SHIFT_BY", "0.4"),
        lambda _, patch: patch.setattr(Shifted, "gain", 2.0),
        lambda model, _: model.conv.register_forward_hook(lambda _, __, output: 3 * output),
    ],
)
def test_a_changed_model_is_not_given_old_activations(tmp_path, monkeypatch, change):
    model = kit.seeded(Shifted)
    before = analysis(model, cache_dir=tmp_path)
    change(model, monkeypatch)
    for _ in range(2):
        kit.assert_same(after := analysis(model, cache_dir=tmp_path), analysis(model), 1e-5)
    assert abs(after.examples.probability - before.examples.probability).max() > 1e-4


LIMITS = {"most": 99}


def capped(x):
    return x.clamp(max=LIMITS["most"])


class Capped(kit.Skip):
    most = 99

    def __init__(self):
        super().__init__()
        self.options, self.config = {"caps": {"most": 99}}, SimpleNamespace(most=99)
        self.array, self.tensor, self.function = np.array([99]), torch.tensor(99), lambda x: x.clamp(max=99)
        self.register_buffer("whole", torch.tensor(99))

    def helper(self, x):
        return x.clamp(max=99)

    def forward(self, x):
        caps = self.most, self.options["caps"]["most"], self.config.most, self.array[0], self.tensor, self.whole
        return super().forward(capped(self.helper(self.function(x))).clamp(max=min(map(int, caps))))


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda model, _: model.options["caps"].update(most=9),
        lambda model, _: setattr(model.config, "most", 9),
        lambda model, _: model.array.fill(9),
        lambda model, _: model.tensor.fill_(9),
        lambda model, _: model.whole.fill_(9),
        lambda model, _: setattr(model, "function", lambda x: x.clamp(max=9)),
        lambda model, _: model.register_forward_pre_hook(lambda _, given: given[0].clamp(max=9)),
        lambda _, patch: patch.setattr(Capped, "most", 9),
        lambda _, patch: patch.setattr(Capped, "helper", lambda _, x: x.clamp(max=9)),
        lambda _, patch: patch.setitem(LIMITS, "most", 9),
    ],
)
def test_a_change_that_the_confirming_pass_would_miss_is_in_the_key(tmp_path, monkeypatch, passes, change):
    model, examples = kit.seeded(Capped), torch.cat([X, 30 * X])

    def probabilities(model):
        return kit.explainer(model, layers="late", cache_dir=tmp_path).explain(examples, target=1).examples.probability

    before = probabilities(model)
    passes.clear()
    probabilities(kit.seeded(Capped))
    assert 1 < sum(passes) <= CONFIRMED
    change(model, monkeypatch)
    kit.assert_near(after := probabilities(model), model(examples).softmax(1)[:, 1].detach(), 1e-5)
    assert abs(after - before).max() > 1e-3


MODEL_FILE = """
import helpers_of_a_user
from helpers_of_a_user import Cap, cap
from tests import kit

class Model(kit.Skip):
    def forward(self, x):
        return super().forward({call})
"""
HELPERS_FILE = """
def cap(x):
    return x * (1 - {share} * (x[:, :1, :1, :1] == 0.125))

class Cap:
    def apply(self, x):
        return cap(x)
"""


@pytest.mark.parametrize("call", ["cap(x)", "helpers_of_a_user.cap(x)", "Cap().apply(x)"])
def test_a_function_in_another_file_that_changes_one_ordinary_item(tmp_path, monkeypatch, call):
    examples = kit.noise(40, 7)
    examples[17] = examples[:8].mean(0) * 2
    examples[17, 0, 0, 0] = 0.125
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "model_of_a_user.py").write_text(MODEL_FILE.format(call=call))
    found = []
    for share in (0, 9):
        (tmp_path / "helpers_of_a_user.py").write_text(HELPERS_FILE.format(share=share))
        importlib.invalidate_caches()
        model = kit.seeded(importlib.import_module("model_of_a_user").Model)
        result = kit.explainer(model, layers="late", cache_dir=tmp_path / "kept").explain(examples, target=1)
        kit.assert_near(result.examples.probability, model(examples).softmax(1)[:, 1].detach(), 1e-5)
        found.append(result.examples.probability[17])
        del sys.modules["model_of_a_user"], sys.modules["helpers_of_a_user"]
    assert abs(found[0] - found[1]) > 1e-2


class CappedByFile(kit.Skip):
    def forward(self, x):
        return super().forward(x.clamp(max=float(self.file.read_text())))


@pytest.mark.parametrize("most", [1.5, 9])  # which reaches a few of the concept's items, or only one example
def test_a_file_that_the_model_reads_changes_some_items(tmp_path, most):
    model, examples = kit.seeded(CappedByFile), torch.cat([X, 30 * X[:1], X / 2])
    model.file = tmp_path / "cap.txt"
    model.file.write_text("999")
    kit.explainer(model, layers="late", cache_dir=tmp_path / "kept").explain(examples, target=1)
    model.file.write_text(str(most))
    fitted = kit.explainer(model, layers="late", cache_dir=tmp_path / "kept")
    if most == 9:  # the concepts' entries have been used by now
        with pytest.raises(ValueError, match=r"earlier state of the model.*run this again"):
            fitted.explain(examples, target=1)
    result = fitted.explain(examples, target=1)
    kit.assert_near(result.examples.probability, model(examples).softmax(1)[:, 1].detach(), 1e-5)
    kit.assert_same(result, kit.explainer(model, layers="late").explain(examples, target=1), 1e-5)


@pytest.mark.slow
def test_a_real_models_settings_are_the_same_in_another_process(resnet):
    code = "from tests.models.test_cache_dir import *; from benchmarks.zebra_data import pretrained; "
    there = python("-c", f"{code}print(settings_key(pretrained()[0]).hex())", cwd=ROOT)
    assert there.strip() == settings_key(resnet[0]).hex()


def test_changed_preprocessing_and_changed_files_are_followed(tmp_path):
    folder = kit.save_folder(tmp_path / "red", kit.pictures(14, 1, 0))

    def result(preprocess, **options):
        options |= {"negatives": kit.pictures(30, 0), "preprocess": preprocess}
        return kit.explainer(concepts={"red": folder}, **options).explain(kit.pictures(3, 2, 0), target=1)

    def flipped(picture):
        return kit.to_tensor(picture).flip(0)

    result(kit.to_tensor, cache_dir=tmp_path / "kept")
    kit.assert_same(result(flipped, cache_dir=tmp_path / "kept"), result(flipped), 1e-5)
    for file, picture in zip(sorted(folder.iterdir()), kit.pictures(14, 3, 2), strict=True):
        picture.save(file)
    kit.assert_same(result(flipped, cache_dir=tmp_path / "kept"), result(flipped), 1e-5)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:-4] + bytes([1, 2, 3, 64])]
)
def test_a_file_that_was_cut_off_or_damaged_is_made_again(tmp_path, passes, damage):
    expected = analysis(cache_dir=tmp_path)
    for file in sorted(tmp_path.iterdir())[::2]:
        file.write_bytes(damage(file.read_bytes()))
    kit.assert_same(analysis(cache_dir=tmp_path), expected, 1e-5)
    passes.clear()
    analysis(cache_dir=tmp_path)
    assert 1 < sum(passes) <= CONFIRMED


def test_the_folder_stays_within_its_bound_and_other_files_are_left_alone(tmp_path):
    (tmp_path / "notes.activations").write_bytes(bytes(10**6))
    kit.assert_same(analysis(cache_dir=tmp_path, cache_gb=1e-4), analysis(), 1e-5)
    sizes = sorted(file.stat().st_size for file in tmp_path.iterdir())
    assert sizes.pop() == 10**6
    assert 10 < len(sizes) <= 1e5 / 4096


def test_what_was_used_least_recently_is_removed(tmp_path):
    folder, keys = DiskCache(tmp_path, 10.5 * 4096 / 1e9), [bytes([i] * 16) for i in range(11)]
    for age, key in enumerate(keys[:10]):
        folder.put(key, b"value")
        os.utime(tmp_path / f"{key.hex()}.activations", (age, age))
    folder.get(keys[0])
    folder.put(keys[10], b"value")
    assert [i for i, key in enumerate(keys) if folder.get(key) != b"value"] == [1, 2]


def test_a_bound_below_one_entry_costs_one_warning(tmp_path):
    with pytest.warns(UserWarning, match="Raise cache_gb") as caught:
        analysis(cache_dir=tmp_path, cache_gb=1e-7)
    assert len(caught) == 1


def test_a_folder_that_cannot_be_written_costs_one_warning(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="Activations cannot be kept in") as caught:
        result = analysis(cache_dir=tmp_path / "file" / "folder")
    assert len(caught) == 1
    kit.assert_same(result, analysis(), 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cache_dir": True}, "cache_dir must be the path of a folder"),
        ({"cache_dir": ""}, "cache_dir must be the path of a folder"),
        ({"cache_dir": __file__}, "is a file"),
        ({"cache_gb": -1}, "cache_gb"),
        ({"cache_gb": "2"}, "cache_gb"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        analysis(**{"cache_dir": tmp_path, **options})
