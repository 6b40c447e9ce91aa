"""An audit's arguments, its passes, and stopping it."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import icswidget as ics
from tests import kit
from tests.audit import ponds
from tests.discovery import marks
from tests.widgets import front
from tests.widgets.front import state_of

EDITS = {"stamp": ponds.without_stamp}


def audit(examples, model=None, **options):
    return ics.audit(model or ponds.old(), examples, EDITS, **ponds.OPTIONS | options).result


@pytest.mark.parametrize(
    ("folder", "names", "index"),
    [
        ("Golf-Ball", ["tench", "golf ball"], 1),
        ("217_english_springer", ["English springer, English springer spaniel", "b"], 0),
        ("2_crane", ["crane", "x", "crane"], 2),
        ("crane", ["crane", "x", "crane"], None),
        ("01_anything", ["0", "1"], 1),
        ("2023", ["0", "1"], None),
        ("1", ["cat", "dog"], None),
        (">50K", ["<=50K", ">50K"], 1),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_folder_names_one_class_or_none(folder, names, index, tmp_path):
    kit.save_folder(tmp_path / folder, kit.pictures(2, 0))
    options = {"class_names": names, "preprocess": kit.to_tensor, "progress": False}
    examples = ics.intervene(kit.skip(len(names)), tmp_path, {"colour": ics.edits.Greyscale()}, 0, **options).examples
    assert list(examples.get("label", [-1, -1])) == [-1 if index is None else index] * 2


def test_subfolders_are_labels_in_audit_and_explore(tmp_path):
    ponds.save(tmp_path, ["Frog", "whale"])
    expected = [0] * 10 + [1] * 10
    assert audit(tmp_path).examples.label.tolist() == expected
    assert ics.explore(ponds.old(), tmp_path, EDITS, **ponds.OPTIONS).result.examples.label.tolist() == expected
    unnamed = ponds.OPTIONS | {"class_names": None}
    assert "label" not in ics.explore(ponds.old(), tmp_path, EDITS, **unnamed).result.examples
    with pytest.raises(ValueError, match=r"'Frog', 'whale' cannot be matched .* have no names. Pass class_names="):
        audit(tmp_path, class_names=None)
    assert audit(tmp_path, class_names=None, labels={"Frog": 0, "whale": 1}).examples.label.tolist() == expected


def test_a_dataset_that_numbers_its_classes_otherwise_is_matched_by_name():
    class Folder(torch.utils.data.Dataset):
        classes, (examples, labels, _) = ["whale", "frog"], ponds.pictures(10)

        def __len__(self):
            return 20

        def __getitem__(self, index):
            return self.examples[index], 1 - int(self.labels[index])

    assert audit(Folder()).examples.label.tolist() == Folder.labels.tolist()
    with pytest.raises(ValueError, match=r"matched to the model's 2 in order, but .* 'whale' as 'class 1'"):
        audit(Folder(), class_names=None)


def test_a_folder_that_names_no_class(tmp_path):
    ponds.save(tmp_path, ["frog", "wahle"])
    with pytest.raises(ValueError, match=r"'wahle' cannot be matched to one class .*'whale'.* Rename it"):
        audit(tmp_path)
    with pytest.warns(UserWarning, match=r"'wahle' cannot be matched .* have no label"):
        assert ics.explore(ponds.old(), tmp_path, EDITS, **ponds.OPTIONS).result.examples.label.iloc[-1] == -1
    with pytest.warns(UserWarning, match="no label are left out: 'wahle/"):
        result = audit(tmp_path, labels={"wahle": None})
    assert len(result.examples) == 10 and "'wahle/" in result.not_tested[0]


def test_classes_with_too_few_examples():
    examples, labels, _ = ponds.pictures(10)
    with pytest.warns(UserWarning, match=r"too few examples to audit whale \(2 examples\)"):
        result = audit(examples[:12], labels=labels[:12])
    assert result.accuracy.examples.tolist() == [10, 2] and result.overview.index.unique("target").tolist() == [0]
    with pytest.raises(ValueError, match="'whale' was not audited"):
        result.of_class("whale")
    with pytest.warns(UserWarning, match=r"too few examples to find concepts in whale \(5 examples\)"):
        result = ics.audit(ponds.old(), examples[:15], labels=labels[:15], n=2, **ponds.OPTIONS).result
    assert "concept 1" not in result.of_class(1).summary.index and "colour" in result.of_class(1).summary.index
    with pytest.raises(ValueError, match="No class has as many as 3 examples"):
        audit(examples[8:12], labels=labels[8:12])


def named(model, names):
    model.classes_ = names
    return model


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": None}, "Each example's true class is needed"),
        ({"labels": [0, 1]}, "2 labels for 20 examples"),
        ({"labels": ["toad"] * 20}, "'toad' is not a class"),
        ({"target": 0}, "takes no target="),
        ({"n": 3}, "Leave out either n or the concepts"),
        ({"output": "raw"}, "needs a classifier"),
        ({"model": [ponds.old(), ponds.new()]}, "name them"),
        ({"model": dict.fromkeys("abc", ponds.old())}, "audit them in pairs"),
        ({"model": {"a": ponds.old(), "b": ponds.new()}, "preprocess": {"a": None, "c": None}}, "'c' is none of"),
        ({"model": {"a": ponds.old(), "b": kit.skip()}, "class_names": None}, "'a' has 2 classes and 'b' has 3"),
        (
            {
                "model": {"a": named(ponds.old(), ponds.NAMES), "b": named(ponds.new(), ponds.NAMES[::-1])},
                "class_names": None,
            },
            "Class 0 is 'frog' in the model 'a' and 'whale' in 'b'",
        ),
    ],
)
def test_bad_arguments_get_a_clear_message(options, message):
    examples, labels, _ = ponds.pictures(10)
    with pytest.raises((TypeError, ValueError), match=message):
        audit(examples, **{"labels": labels} | options)


@pytest.mark.parametrize(
    ("n", "most"), [(10, {"old": 202}), (40, {"old": 880}), (20, {"old": 530, "new": 570})], ids=["few", "more", "two"]
)
def test_with_no_concepts_each_example_runs_once_in_each_model_and_never_backwards(n, most):
    """`most` bounds all of a model's passes, with those over covered, edited and swapped examples."""
    models = {name: getattr(ponds, name)() for name in most}
    counts = {name: marks.Passes(model) for name, model in models.items()}
    ponds.audit(models, n=n)
    for name, passes in counts.items():
        passes.assert_frugal(ponds.pictures(n)[0], most[name])


class Stopping:
    """As the first step of a model: it notes the class of each greyscale picture, and calls that class's action once.

    Only a class's own audit takes the colour out of its examples.
    """

    def __init__(self, n):
        examples, self.labels, _ = ponds.pictures(n)
        self.greys = torch.stack([ics.datasets.to_tensor(picture.convert("L").convert("RGB")) for picture in examples])
        self.begun, self.actions = set(), {}

    def __call__(self, batch):
        matches = (batch[:, None] - self.greys).abs().flatten(2).amax(2) < 0.01
        for label in set(self.labels[matches.any(0).numpy()].tolist()):
            self.begun.add(label)
            self.actions.pop(label, lambda: None)()
        return batch


def interrupt():
    raise KeyboardInterrupt


def test_an_interrupt_keeps_the_finished_classes_and_refresh_does_the_rest(tmp_path):
    stopping = Stopping(12)
    model = nn.Sequential(kit.Then(nn.Identity(), stopping), ponds.old())
    whole = ponds.audit(model, n=12).result
    stopping.actions[1] = interrupt
    with pytest.warns(UserWarning, match="stopped after 1 of 2 classes. Not audited yet: whale"):
        widget = ponds.audit(model, n=12)
    pd.testing.assert_series_equal(widget.result.overview.effect, whole.overview.effect.loc[:, :0])
    widget.result.save(tmp_path / "part.ics")
    assert not ics.load(tmp_path / "part.ics").settings["complete"]

    trap = kit.Trap()
    trap.set(0)
    stopping.begun.clear()
    stopping.actions[1] = lambda: trap(None)
    answer = front.send(widget, "refresh")
    assert front.until_held(widget, trap)
    front.ask(widget, "cancel")
    trap.release()
    assert answer()["cancelled"] and not state_of(widget)["complete"]

    widget.refresh()
    pd.testing.assert_frame_equal(widget.result.overview, whole.overview)
    assert stopping.begun == {1} and widget.result.not_tested == whole.not_tested
    stopping.actions[0] = interrupt
    with pytest.raises(KeyboardInterrupt):
        ponds.audit(model, n=12)


def test_a_changed_model_is_noticed_and_audited_again():
    model, state = ponds.old(), torch.get_rng_state()
    widget = ponds.audit(model, EDITS, n=10)
    assert front.outdated(widget) is None and torch.equal(state, torch.get_rng_state()) and model.training
    model.load_state_dict(ponds.new().state_dict())
    assert "model" in front.outdated(widget)
    widget.refresh()
    pd.testing.assert_frame_equal(widget.result.overview, ponds.audit(ponds.new(), EDITS, n=10).result.overview)


def test_a_model_with_no_positions_still_gets_the_edits():
    model = kit.seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(768, 4), nn.ReLU(), nn.Linear(4, 2)))
    result = ponds.audit({"cnn": ponds.old(), "mlp": model}, n=10).result
    assert "No concepts could be found in mlp" in " ".join(result.not_tested)
    assert np.isfinite(result.overview.effect["mlp", 0][["concept 1 of cnn", "colour"]]).all()


def test_a_saved_audit_gives_the_same_tables_and_views(tmp_path):
    live = ponds.compared()
    live.result.save(tmp_path / "audit.ics")
    loaded = ics.AuditWidget(ics.load(tmp_path / "audit.ics"))
    for table in ("overview", "findings", "accuracy", "confusion", "mistakes", "groups", "differences", "examples"):
        pd.testing.assert_frame_equal(getattr(loaded.result, table), getattr(live.result, table))
    assert repr(loaded.result) == repr(live.result) and len(loaded.result.plot().axes) == 2
    assert {**state_of(loaded), "key": "", "live": True} == {**state_of(live), "key": ""}
    assert front.follows_the_protocol(live)
    assert front.ask(loaded, "mistake", of=[0, 1, 0, 0])["value"]["title"] == "5 of 40 examples of whale taken for frog"
    assert "no model" in front.ask(loaded, "refresh")["error"]


@pytest.mark.slow
def test_a_page_holds_a_bounded_number_of_examples(tmp_path):
    widget = ponds.audit(n=230, on_whales=20)
    state, answers = state_of(widget), front.page_data(widget, tmp_path)["answers"]
    held = [set(answers[f"{state['key']}/open/{sheet}"]["states"][0]["held"]) for sheet in range(2)]
    assert [len(examples) for examples in held] == [200, 200] and state["findings"]
    for card in state["findings"]:
        assert {picture["index"] for picture in card["pictures"]} <= held[card["sheet"]]
