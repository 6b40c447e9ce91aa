"""`repair`, against the new model itself on fresh examples whose flaw is truly reversed."""

import copy
import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import icswidget as ics
from tests import kit, nets
from tests.audit import crops, letters

pytestmark = pytest.mark.filterwarnings("ignore:The repair does not help")


def points(n=200, seed=0, way=1, classes=2):
    """The first numbers each hint at a class. The last goes with class 1, or against it."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(n) % classes
    x = torch.randn(n, classes + 2, generator=generator)
    x[:, :classes] += 2.5 * nn.functional.one_hot(labels)
    x[:, -1] = way * (2.0 * (labels == 1) - 1) + 0.1 * x[:, -1]
    return x, labels


def cheat(classes=2, bias=True):
    layer = kit.seeded(lambda: nn.Linear(classes + 2, classes, bias))
    layer.weight.data = torch.eye(classes, classes + 2)
    layer.weight.data[1, -1] = 8
    return layer


def turned(point):
    return torch.cat([point[:-1], -point[-1:]])


def repair(model, examples=None, shortcuts=None, **options):
    x, labels = examples or points()
    return ics.repair(model, x, shortcuts or {"last": turned}, labels, **{"progress": False} | options)


@torch.no_grad()
def accuracy(model, x, labels):
    outputs = model(x).reshape(len(x), -1)
    answers = outputs.argmax(1) if outputs.shape[1] > 1 else outputs[:, 0] > (0.5 if outputs.min() >= 0 else 0)
    return (answers == labels).float().mean().item()


def one_logit():
    layer = nn.Linear(4, 1)
    layer.load_state_dict({"weight": torch.tensor([[-1.0, 1, 0, 8]]), "bias": torch.zeros(1)})
    return layer


def pointwise():
    layer = nn.Conv1d(4, 2, 1)
    layer.load_state_dict({"weight": cheat().weight[..., None], "bias": cheat().bias})
    return nn.Sequential(kit.Then(nn.Identity(), lambda x: torch.stack([x + 1, x - 1], 2)), layer, nn.AvgPool1d(2))


MODELS = {
    "a bare layer": cheat,
    "no bias": lambda: nn.Sequential(nn.Dropout(), cheat(bias=False)).eval(),
    "softmax": lambda: nn.Sequential(cheat(), nn.Softmax(1)),
    "log-softmax": lambda: nn.Sequential(cheat(), nn.LogSoftmax(1)),
    "a temperature": lambda: kit.Then(cheat(), lambda logits: logits / 2.5 + torch.tensor([0.2, 0])),
    "one logit": one_logit,
    "one sigmoid": lambda: nn.Sequential(one_logit(), nn.Sigmoid()),
    "a pointwise convolution": pointwise,
    "data parallel": lambda: nn.DataParallel(nn.Sequential(cheat())),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_new_model_does_without_the_shortcut(name):
    model = kit.seeded(MODELS[name])
    mended = repair(model)
    reverse = points(2000, seed=1, way=-1)
    assert accuracy(model, *reverse) < 0.05 and type(mended.model) is type(model) and mended.helped
    assert accuracy(mended.model, *reverse) > 0.93  # the best possible is 0.961
    for row, examples in (("as given", points(2000, seed=1)), ("cues swapped", reverse)):
        truth = [accuracy(one, *examples) for one in (model, mended.model)]
        assert mended.summary.loc[row, ["before", "after"]].tolist() == pytest.approx(truth, abs=0.04)
    patched = copy.deepcopy(model)
    assert not patched.load_state_dict(mended.weights, strict=False).unexpected_keys
    torch.testing.assert_close(patched.state_dict(), mended.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_the_new_model_keeps_the_type_of_its_weights(dtype):
    x, labels = points(2000, seed=1, way=-1)
    assert accuracy(repair(cheat().to(dtype)).model, x.to(dtype), labels) > 0.93


def test_the_summary_is_of_examples_that_were_not_fitted():
    """With more features than examples, a fit gets its own examples right by their noise alone."""
    x, labels = points(60)
    x = torch.cat([torch.randn(60, 3000, generator=torch.Generator().manual_seed(2)), 10 * x[:, -1:]], 1)
    model = nn.Linear(3001, 2)
    model.load_state_dict({"weight": torch.zeros(2, 3001), "bias": torch.zeros(2)})
    model.weight.data[1, -1] = 1
    with pytest.warns(UserWarning, match="does not help: without the cues.*not shown to tell the classes apart"):
        mended = repair(model, (x, labels))
    swapped = torch.stack([turned(point) for point in x])
    assert accuracy(mended.model, swapped, labels) > 0.9 and mended.summary.after["cues swapped"] < 0.7
    assert not mended.helped and repr(mended).startswith("The repair does not help")


def test_a_model_that_has_nothing_to_gain_is_told_so():
    model = cheat()
    model.weight.data[1, -1] = 0
    with pytest.warns(UserWarning, match="does not help.*little to gain"):
        assert not repair(model).helped


def test_a_faint_subject_beside_a_strong_cue_is_found():
    """Fine-tuning leaves such features. The layer gives the subject no weight at all."""

    def faint(x, labels):
        return x * torch.tensor([0.005, 0.005, 0.005, 1]), labels

    model = cheat()
    model.weight.data[:, :-1] = 0
    assert accuracy(repair(model, faint(*points())).model, *faint(*points(2000, seed=1, way=-1))) > 0.9


def test_each_class_has_its_cost():
    x, labels = points(600, classes=3)
    model = cheat(3)
    mended = repair(model, (x, labels), class_names=["a", "b", "c"])
    fresh, classes = points(3000, seed=1, classes=3)
    for target, name in enumerate("abc"):
        row = mended.summary.loc[f"class: {name}"]
        assert row.before == pytest.approx(accuracy(model, x[labels == target], target)) and row.examples == 200
        assert row.after == pytest.approx(accuracy(mended.model, fresh[classes == target], target), abs=0.05)
        assert row.change_low < row.change < row.change_high
    assert "flattered" in repr(mended) and "The cost falls most on b" in repr(mended)


def test_classes_that_have_no_example_keep_their_weights():
    x, labels = points(400, classes=4)
    mended = repair(cheat(4), (x[labels < 2], labels[labels < 2])).model
    assert mended.weight[2:].equal(cheat(4).weight[2:]) and mended.bias[2:].equal(cheat(4).bias[2:])
    assert accuracy(mended, *points(2000, seed=1, way=-1, classes=4)) > 0.85


def test_each_label_of_a_multilabel_model_is_repaired():
    def labelled(seed, way):
        x, labels = points(600, seed, way, classes=3)
        return x, torch.stack([labels == 0, labels == 1, x[:, 3] > 0], 1).int()

    model = cheat(3)
    model.weight.data[2] = torch.eye(5)[3]
    model.bias.data = torch.tensor([-1.5, -1.5, 0])
    mended = repair(model, labelled(0, 1))
    x, truth = labelled(1, -1)
    before, after = (((one(x) > 0) == truth).float().mean(0) for one in (model, mended.model))
    assert before[1] < 0.05 and after.min() > 0.88 and mended.helped
    assert {"class: 1", "class: not class 1"} < set(mended.summary.index)


@pytest.mark.parametrize("family", ["Bert", "GPT2"])
def test_a_transformer_stops_responding_to_an_edit(family):
    model, tokenizer = nets.transformer(family).eval(), nets.tokenizer(bare=family == "GPT2")
    model.get_submodule("score" if family == "GPT2" else "classifier").weight.data *= 20  # as sure as a trained one
    texts = nets.sentences(90, 0, length=5)

    def edit(text):
        return f"{nets.WORDS[0]} {nets.WORDS[0]} {text}"

    def shift(module):
        change = torch.cat(
            [nets.on_texts(module, tokenizer, edit(t)) - nets.on_texts(module, tokenizer, t) for t in texts]
        )
        return (change - change.mean(1, keepdim=True)).mean(0).norm()

    mended = ics.repair(model, texts, {"word": edit}, np.arange(90) % 3, preprocess=tokenizer, progress=False)
    assert type(mended.model) is type(model) and shift(mended.model) < 0.1 * shift(model)
    changed = [key for key, value in model.state_dict().items() if not value.equal(mended.model.state_dict()[key])]
    assert changed == list(mended.weights)


def test_a_pipeline_comes_back_as_one():
    from transformers import pipeline

    model = nets.transformer().eval()
    pipe = pipeline("text-classification", model=model, tokenizer=nets.tokenizer(), device="cpu")
    texts, labels = nets.sentences(60, 0, length=5), np.arange(60) % 3
    edits = {"word": lambda text: f"{nets.WORDS[0]} {text}"}
    new = ics.repair(pipe, texts, edits, labels, progress=False).model
    assert type(new) is type(pipe) and pipe.model is model and new(texts[0]) != pipe(texts[0])
    answers = [new.model.config.label2id[answer["label"]] for answer in new(texts)]
    assert f"accuracy is {np.mean(answers == labels):.0%}" in repr(ics.check(new, texts, edits, labels, progress=False))


def test_a_cast_that_the_audit_found_is_repaired_and_stays_so():
    flaw = crops.FLAWS["a green colour cast"]
    model = crops.both_ways(flaw)
    shortcuts = crops.audit(model, *crops.pictures(flaw)).result.shortcuts
    examples, labels = crops.pictures(flaw, n=40, first=500)
    passes = kit.count_rows(model[0])
    mended = ics.repair(model, examples, shortcuts, labels, **crops.OPTIONS)
    assert sum(passes) <= 3 * len(shortcuts) * len(examples)
    reverse, truth = crops.pictures(flaw, first=3000, flawed=1)
    before, after = (np.mean(crops.answers(one, reverse) == truth) for one in (model, mended.model))
    assert before < 0.3 and after > 0.85
    cleaned, truth = crops.pictures(None, first=4000)
    assert [ics.check(one, cleaned, shortcuts, truth, **crops.OPTIONS).passed for one in (model, mended.model)] == [
        False,
        True,
    ]


def test_the_new_model_is_an_ordinary_module():
    model = nn.Sequential(nn.BatchNorm1d(4), cheat()).train()
    mended = repair(model).model
    file = io.BytesIO()
    torch.save(mended, file)
    assert b"icswidget" not in file.getvalue()
    assert mended.training and all(weight.requires_grad and weight.grad is None for weight in mended.parameters())
    shared = {value.data_ptr() for value in model.state_dict().values()}
    assert not shared & {value.data_ptr() for value in mended.state_dict().values()}


@pytest.mark.parametrize("error", [None, KeyboardInterrupt(), MemoryError()], ids=repr)
def test_the_model_and_the_random_state_are_untouched(error):
    def edit(point):
        if error and point[0] > 4:
            raise error
        return turned(point)

    def state():
        tensors = {key: value.numpy().tobytes() for key, value in model.state_dict().items()}
        hooks = [(module.training, len(module._forward_pre_hooks)) for module in model.modules()]
        return tensors, hooks, torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), cheat()).train()
    before = state()
    if error:
        with pytest.raises((KeyboardInterrupt, ValueError)):
            repair(model, shortcuts={"last": edit})
    else:
        repair(model, shortcuts={"last": edit})
    assert state() == before


def test_the_order_and_the_workers_change_nothing():
    x, labels = points()
    with ThreadPoolExecutor(2) as pool, torch.inference_mode():
        other = repair(cheat(), (x.flip(0), labels.flip(0)), executor=pool)
    pd.testing.assert_frame_equal(other.summary, repair(cheat()).summary)


def test_a_result_prints_and_opens_again(tmp_path):
    mended = repair(cheat(), class_names=["<b>", "other"])
    mended.save(tmp_path / "repair.ics")
    loaded = ics.load(tmp_path / "repair.ics")
    assert repr(loaded) == repr(mended) and "<b>" not in loaded._repr_html_() and loaded.helped
    torch.testing.assert_close(loaded.weights, mended.weights, rtol=0, atol=0)
    with pytest.raises(AttributeError, match="load_state_dict"):
        _ = loaded.model


def tied():
    first, last = nn.Linear(4, 2), cheat()
    first.weight = last.weight
    return nn.Sequential(first, nn.Linear(2, 4), last)


def locked():
    model = nn.Sequential(cheat())
    model.lock = threading.Lock()
    return model


def reaching_back():
    """A copy of it still runs the old layer."""
    model = nn.Sequential(cheat()).eval()
    forward = model.forward
    model.forward = lambda x: forward(x)
    return model


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: lambda x: np.asarray(x)[:, :2], "this is a function.*train again"),
        (lambda: kit.Then(nn.Identity(), lambda x: x[:, :2]), "does not end in an nn.Linear.*train again"),
        (lambda: kit.Then(cheat(), lambda logits: 5 * (logits / 5).tanh()), "straight line.*train again"),
        (lambda: kit.Then(nn.Linear(4, 6), lambda logits: logits[:, :2]), "not those of the layer 'net'"),
        (lambda: nn.Sequential(nn.utils.parametrizations.weight_norm(cheat())), "quantised or computed"),
        (tied, "shares its weights"),
        (locked, "deepcopy failed.*freshly built"),
        (reaching_back, "does not answer as its new weights"),
    ],
)
def test_a_model_with_no_such_layer_is_refused(build, cause):
    with pytest.raises(ValueError, match=cause), torch.random.fork_rng([]):
        torch.manual_seed(0)
        repair(build(), output="logits")


def test_what_cannot_be_swapped_is_named():
    x, labels = points()
    with pytest.raises(ValueError, match=r"'idle' cannot be swapped.*changes only 0"):
        repair(cheat(), shortcuts={"last": turned, "idle": lambda point: point})
    with pytest.raises(ValueError, match="all of one class"):
        repair(cheat(), (x[::2], labels[::2]))
    with pytest.raises(ValueError, match="true class is needed"):
        repair(cheat(), (x, None))
    texts, labels = letters.reviews(lambda text: f"{text} Bye for now")
    of_texts = letters.audit(letters.reader(lambda text: "Bye" in text, 3), texts, labels).result.shortcuts
    with pytest.raises(ValueError, match=r"'Bye for now' cannot be swapped.*no text"):
        repair(cheat(), shortcuts=of_texts)
