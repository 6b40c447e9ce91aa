"""Every part of an item goes to the model, or is its label, or is reported."""

import warnings
from collections import namedtuple
from dataclasses import make_dataclass

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, default_collate

import icswidget as ics
from tests import kit, nets

NOTHING = {"nothing": lambda item: item}


def seen(model, examples, **options):
    return ics.intervene(model, examples, NOTHING, target=1, progress=False, **options)


def _logits(self, x, side, count):
    return (
        self.fc(x)
        + (0 if side is None else side[:, :3])
        + (0 if count is None else count[:, None] * torch.arange(3) / 3)
    )


FORWARDS = {
    "required": lambda self, x, side, count: _logits(self, x, side, count),
    "optional": lambda self, x, side=None, count=None: _logits(self, x, side, count),
    "one optional": lambda self, x, side, count=None: _logits(self, x, side, count),
    "by name only": lambda self, x, *, side=None, count=None: _logits(self, x, side, count),
    "any name": lambda self, x, **more: _logits(self, x, more.get("side"), more.get("count")),
    "takes labels": lambda self, x, side=None, count=None, labels=None: _logits(self, x, side, count),
}


class Items:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


CONTAINERS = {
    "list": lambda items: items,
    "generator": iter,
    "dataset": Items,
    "loader": lambda items: DataLoader(items, 3),
    "loader of lists": lambda items: DataLoader(items, 3, collate_fn=list),
    "loader of its own": lambda items: DataLoader(items, 3, collate_fn=lambda some: default_collate(some)),
    "columns": lambda items: batch if isinstance(batch := default_collate(items), dict) else tuple(batch),
}


@pytest.mark.slow
@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.data())
def test_any_packing_gives_the_models_own_probability_or_a_refusal_by_name(data):
    def draw(options):
        return data.draw(st.sampled_from(list(options)))

    kind, container, form = draw(FORWARDS), draw(CONTAINERS), draw(["dict", "shuffled dict", "tuple", "dict, label"])
    model = type("Model", (nn.Module,), {"forward": FORWARDS[kind]})()
    model.fc = kit.seeded(lambda: nn.Linear(4, 3))
    least = {"required": 3, "one optional": 2}.get(kind, 1)
    counts = torch.tensor(draw([[1, 2, 1, 0, 2], [4, 7, 5, 9, 4], [0.5, 1.5, 2.5, 3.5, 1.0]]))
    inputs = {"x": kit.noise(5, 0, shape=(4,)), "side": kit.noise(5, 1, shape=(draw([3, 4]),)), "count": counts}
    inputs = dict(list(inputs.items())[: draw(range(least, 4))])
    labels, labelled, indexed = [2, 1, 0, 1, 2], draw([True, False]) or form == "dict, label", draw([False, True])
    convert = draw([lambda value: value, torch.Tensor.numpy, lambda value: value if value.ndim else value.item()])

    def item(i):
        parts = {name: convert(column[i]) for name, column in inputs.items()}
        if form == "tuple":
            return (*parts.values(), *[labels[i]] * labelled)
        parts |= {"index": i} if indexed else {}
        if form == "dict, label":
            return parts, labels[i]
        parts |= {"label": labels[i]} if labelled else {}
        return dict(list(parts.items())[:: -1 if form == "shuffled dict" else 1])

    items = [item(i) for i in range(5)]
    if container == "columns" and (form == "dict, label" or (form == "tuple" and len(items[0]) == 1)):
        return
    try:
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            result = seen(model, CONTAINERS[container](items))
    except TypeError as error:
        # Only a tuple can be unclear, and only to a model with optional arguments.
        assert form == "tuple" and kind != "required" and "dict" in str(error), error
        assert "'side'" in str(error) or "'count'" in str(error)
        return
    expected = model(**inputs).softmax(1)[:, 1].detach()
    if form == "tuple" and kind in ("by name only", "any name") and len(inputs) > 1:
        # These have no place for a tuple's further parts, which must then be its label or be reported.
        assert said or ("label" in result.examples and len(items[0]) == 2)
        return
    kit.assert_near(result.examples.probability, expected, 1e-5)
    assert not labelled or result.examples.label.tolist() == labels
    assert not (indexed and form != "tuple" and kind != "any name") or any("'index'" in note for note in result.notes)


@pytest.mark.parametrize("form", ["dict", "tuple", "dataset"])
@pytest.mark.filterwarnings("ignore:In .* is no label")
def test_lengths_reach_the_model_and_ics_equals_captum(form):
    model, x, base = kit.seeded(nets.Padded), nets.padded(3, 3, 1), nets.padded(1, 4)

    def pack(inputs):
        return (
            inputs if form == "dict" else tuple(inputs.values()) if form == "tuple" else TensorDataset(*inputs.values())
        )

    fitted = kit.explainer(
        model, {"high": pack(nets.padded(16, 1, 1))}, negatives=pack(nets.padded(30, 2)), layers="state"
    )
    inputs = tuple(x.values()), tuple(base.values())
    kit.assert_equals_captum(fitted, model.state, lambda *v: model(*v).softmax(1), *inputs, pack(x), pack(base))
    blank = model(torch.zeros(1, 12, 3), x["lengths"][:1]).softmax(1)[0, 1].item()
    kit.assert_near(fitted.explain(pack(x), baseline="black", target=1).examples.baseline_probability, [blank] * 3)


def test_a_label_is_not_taken_for_an_optional_argument_that_cannot_be_one():
    class Stateful(nets.Padded):
        def forward(self, x, hidden=None):
            return self.fc(self.rnn(x, hidden)[1][-1])

    model, x, labels = kit.seeded(Stateful), nets.padded(4, 0)["x"], torch.tensor([1, 2, 1, 0])
    for source in (TensorDataset(x, labels), (x, labels)):
        result = seen(model, source)
        assert result.examples.label.tolist() == labels.tolist() and not result.notes
        kit.assert_near(result.examples.probability, model(x).softmax(1)[:, 1].detach(), 1e-5)


X, Y = nets.padded(4, 0)["x"], torch.tensor([1, 2, 1, 2])


def test_a_label_is_not_taken_for_a_switch_that_changes_what_the_model_returns():
    class Switched(nets.Padded):
        def forward(self, x, return_features=None):
            return super().forward(x) if return_features is None else self.rnn(x)[1][-1]

    result = seen(model := kit.seeded(Switched), TensorDataset(X, Y))
    assert result.examples.label.tolist() == Y.tolist()
    kit.assert_near(result.examples.probability, model(X).softmax(1)[:, 1].detach(), 1e-5)


@pytest.mark.parametrize("container", ["list", "dataset", "loader of lists", "loader", "one batch"])
@pytest.mark.parametrize("kind", [namedtuple, make_dataclass])
def test_named_fields_go_by_their_names_whatever_their_order(kind, container):
    record = kind("Record", ["side", "label", "x"])
    model = type("Model", (nn.Module,), {"forward": FORWARDS["one optional"]})()
    model.fc, x, side = kit.seeded(lambda: nn.Linear(4, 3)), kit.noise(4, 0, shape=(4,)), kit.noise(4, 1, shape=(4,))
    examples = list(map(record, side, Y, x))
    if container == "loader":
        examples = DataLoader(range(4), 3, collate_fn=lambda i: record(side[i], Y[i], x[i]))
    else:
        examples = record(side, Y, x) if container == "one batch" else CONTAINERS[container](examples)
    result = seen(model, examples)
    kit.assert_near(result.examples.probability, model(x, side).softmax(1)[:, 1].detach(), 1e-5)
    assert result.examples.label.tolist() == Y.tolist()


def test_a_model_may_want_its_lengths_in_order():
    class Ordered(nets.Padded):
        def forward(self, x, lengths):
            return super().forward(nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True))

    x = {**nets.padded(6, 0), "lengths": torch.tensor([4, 9, 4, 12, 7, 9])}
    expected = kit.seeded(nets.Padded)(**x).softmax(1)[:, 1].detach()
    kit.assert_near(seen(kit.seeded(Ordered), x).examples.probability, expected, 1e-5)


def test_an_optional_input_may_be_in_the_examples_alone():
    def ageless(inputs):
        return {name: inputs[name] for name in ("codes", "amounts")}

    model, x, base = kit.seeded(nets.Ledger), nets.ledger(3, 3), nets.ledger(1, 4)
    fitted = kit.explainer(model, {"c": ageless(nets.ledger(16, 1, 0))}, negatives=ageless(nets.ledger(30, 2)))
    inputs = tuple(x.values()), tuple(base.values())
    kit.assert_equals_captum(fitted, model.hidden, lambda *v: model(*v).softmax(1), *inputs, x, base)


@pytest.mark.parametrize(
    ("model", "examples", "message"),
    [
        (nets.Padded, TensorDataset(X, Y), "part 2, which could be its label or the argument 'lengths'.*dict"),
        (
            nets.Padded,
            DataLoader(TensorDataset(torch.arange(4), X, Y), 2),
            "starts with a single number, such as an index",
        ),
        (nets.Padded, [{"a": X[0], "b": X[1]}], r"\['a', 'b'\].*forward names its arguments: x, lengths"),
        (nets.Padded, {"x": X, "lengths": Y[:3]}, "different lengths: 'x' has 4, 'lengths' has 3"),
        (
            nets.Padded,
            [{"x": X[0]}, {"x": X[1], "lengths": 5}],
            r"Item 1 .* a dict of \['lengths', 'x'\], and the first",
        ),
        (nets.Padded, DataLoader(TensorDataset(X, Y), 4, collate_fn=lambda _: (X.transpose(0, 1), Y)), "batch first"),
        (nets.Ledger, nets.ledger(4, 0)["codes"], "The model also takes amounts"),
    ],
)
def test_what_cannot_be_told_is_refused_by_its_cause(model, examples, message):
    with pytest.raises((TypeError, ValueError), match=message):
        seen(kit.seeded(model), examples)


def test_parts_that_the_model_has_no_place_for_are_reported_in_both_halves():
    items = [{"picture": x, "weight": 2.0, "label": 1} for x in kit.EXAMPLES]
    with pytest.warns(UserWarning, match="not given the entry 'weight'"):
        results = kit.explainer().explain(items), kit.exact_shap(kit.skip(), items[:1], features=ics.revel.Grid(2))
    assert all(any("'weight'" in note for note in result.notes) for result in results)
    with pytest.warns(UserWarning, match="not used, as it is no class"):
        seen(kit.skip(), TensorDataset(kit.EXAMPLES, torch.randn(5, 2, generator=torch.Generator().manual_seed(0))))


@pytest.mark.parametrize("pack", [lambda item: item, lambda item: (item, 1)])
def test_entries_that_only_some_items_have_are_reported_unless_the_model_takes_them(pack):
    model, asides = kit.seeded(nets.Padded), [{"note": None, "site": 2}, {"note": "odd"}, {"lengths": None}, {}]
    items = [{"x": x, **more} for x, more in zip(X, asides, strict=True)]
    with pytest.warns(UserWarning) as said:
        result = seen(model, list(map(pack, items)))
    kit.assert_near(result.examples.probability, model(X).softmax(1)[:, 1].detach(), 1e-5)
    assert all(any(f"the entry {key!r}" in str(warning.message) for warning in said) for key in ("note", "site"))
    assert all(any(f"the entry {key!r}" in note for note in result.notes) for key in ("note", "site"))
    with pytest.raises(TypeError, match=r"Item 3 .*'lengths'.*same parts"):
        seen(model, list(map(pack, [*items[:3], {"x": X[3], "lengths": 5}])))


def test_an_array_written_as_lists_is_whole():
    model, x = nets.convolving(1, 2), kit.noise(3, 0, shape=(2, 9))
    kit.assert_near(seen(model, x.tolist()).examples.probability, model(x).softmax(1)[:, 1].detach(), 1e-5)


def test_a_stream_that_refills_one_buffer_is_copied():
    def stream(buffer):
        for x in kit.EXAMPLES.numpy():
            buffer[:] = x
            yield buffer

    found = seen(model := kit.skip(), stream(np.empty((3, 8, 8), np.float32))).examples.probability
    kit.assert_near(found, model(kit.EXAMPLES).softmax(1)[:, 1].detach(), 1e-5)


def test_a_concepts_folder_of_positives_and_negatives(tmp_path):
    having, lacking = kit.pictures(14, 1, 0), kit.pictures(14, 2)
    for name, images in (("red/positives", having), ("red/Negatives", lacking), ("blue", kit.pictures(14, 5, 2))):
        kit.save_folder(tmp_path / name, images)
    (tmp_path / "blue/up").symlink_to(tmp_path)
    options, x = {"negatives": kit.pictures(20, 3), "preprocess": kit.to_tensor}, kit.pictures(3, 4, 0)
    by_hand = {"blue": kit.pictures(14, 5, 2), "red": ics.Concept(having, lacking)}
    with pytest.warns(UserWarning, match="up leads to a folder that holds"):
        found = kit.explainer(None, tmp_path, **options).explain(x)
    kit.assert_same(found, kit.explainer(None, by_hand, **options).explain(x), 1e-6)
