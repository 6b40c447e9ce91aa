"""What an audit counts is counted, what it says is no more than it tested, and what it finishes is kept."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import icswidget as ics
from tests import kit, swatches
from tests.audit import crops
from tests.swatches import audit, to_tensor
from tests.widgets import front

QUICK = {"bootstraps": 4, "permutations": 10}


def people(n, seed):
    """Many rows are equal. `remote` is not among the columns, and goes with the first only loosely."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.integers(0, 3, (n, 3)).astype(float), columns=["a", "b", "c"])
    remote = rows["a"] + rng.normal(0, 1, n) > 1
    labels = (rows["a"] - rows["b"] + rng.normal(0, 1, n) > 0).astype(int)
    return rows, remote, labels


def scorer():
    net = nn.Sequential(nn.Identity(), nn.Linear(3, 2))
    net[1].weight.data, net[1].bias.data = torch.tensor([[0.0, 0, 0], [2, -2, 0.1]]), torch.tensor([0.0, -0.3])
    return net


def test_groups_count_each_rows_own_annotation_even_where_rows_are_equal():
    rows, remote, labels = people(500, 0)
    result = audit(scorer(), rows, ics.Annotations(rows, remote.to_frame("remote")), labels=labels, **QUICK)
    right = scorer()(torch.tensor(rows.to_numpy()).float()).argmax(1).numpy() == labels
    assert len(result.groups) == 4
    for group in result.groups.itertuples():
        inside = (labels == group.target) & (remote == group.present)
        assert (group.examples, group.accuracy) == (inside.sum(), pytest.approx(right[inside].mean()))
    counts = result.mistakes.loc[("model", 0, 1, "remote")]
    assert counts["mistaken_with"] == ((labels == 0) & ~right & remote).sum()
    for finding in result.findings.itertuples():
        assert finding.accuracy_with == pytest.approx(right[(labels == finding.target) & remote].mean())


@pytest.mark.parametrize("given_as", ["annotations", "items"])
def test_membership_that_a_probe_guessed_is_never_counted(given_as):
    (others, remote, _), (rows, _, labels) = people(300, 1), people(200, 2)
    concepts = {"remote": ics.Concept(others[remote], others[~remote])}
    if given_as == "annotations":
        concepts = ics.Annotations(others, remote.to_frame("remote"))
    result = audit(scorer(), rows, concepts, labels=labels, negatives=others, **QUICK)
    assert len(result.findings) or given_as == "items"
    assert result.findings[["accuracy_with", "accuracy_without"]].isna().all(axis=None)
    assert result.groups.empty and result.mistakes.empty
    readings = " ".join([*result.findings["reading"], *result.overview["reading"]])
    assert "Accuracy" not in readings and "that have it" not in readings
    assert any("'remote'" in sentence and "annotated" in sentence for sentence in result.not_tested)


class Words(nn.Module):
    """The word 1 speaks for class 1, and so does the word 2, though less."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(12, 12), nn.Linear(12, 2)
        self.embed.weight.data, self.head.bias.data = torch.eye(12), torch.tensor([1.0, 0])
        self.head.weight.data = torch.zeros(2, 12).index_put((torch.tensor([1]), torch.tensor([1])), torch.tensor(6.0))

    def forward(self, ids):
        return self.head(self.embed(ids).amax(1))


@pytest.mark.slow
def test_mistakes_count_every_example_of_a_large_class():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [330, 30])
    has = rng.random(360) < np.where(labels, 0.95, 0.2)
    texts = [" ".join([*(f"w{word}" for word in rng.integers(2, 12, 5)), *["w1"] * int(one)]) for one in has]

    def tokens(text):
        return torch.tensor([int(word[1:]) for word in text.split()])

    result = audit(Words(), texts, None, labels=labels, preprocess=tokens, n=2)
    counts = result.mistakes.loc[("model", 0, 1, "w1")]
    wrong = int(has[:330].sum())
    assert counts[["mistaken", "mistaken_with", "right", "right_with"]].tolist() == [wrong, wrong, 330 - wrong, 0]


LABELS = [0, 1, 2] * 10
IMAGES = swatches.pictures(LABELS)


def failing_on_blue(failing):
    def edit(picture):
        if failing and np.asarray(picture)[4:, 4:].mean((0, 1)).argmax() == 2:
            raise failing[0]
        return picture.convert("L").convert("RGB")

    return {"colour": ics.Edit(edit)}


@pytest.mark.parametrize("error", [OSError("cannot open /home/someone/photos/lime/7.png"), RuntimeError("it died")])
def test_an_error_in_one_class_leaves_the_others(error, tmp_path):
    labels, failing = [0, 2] * 7, [error]
    images = [swatches.pictures([label], seed)[0] for seed, label in enumerate(labels)]
    options = {"labels": labels, "preprocess": to_tensor, "class_names": swatches.FRUIT[:3], "progress": False}
    with pytest.warns(UserWarning, match="stopped after 1 of 2 classes"):
        widget = ics.audit(swatches.model(), images, failing_on_blue(failing), **options)
    result = widget.result
    assert not result.settings["complete"] and result.overview.index.unique("target").tolist() == [0]
    assert "not complete" in repr(result) and any("audit of lime" in line for line in result.not_tested)
    widget.save_html(tmp_path / "page.html")
    assert "/home/someone" not in (tmp_path / "page.html").read_text()
    failing.clear()
    widget.refresh()
    whole = audit(swatches.model(), images, failing_on_blue([]), **options)
    assert widget.result.settings["complete"]
    pd.testing.assert_frame_equal(widget.result.overview, whole.overview)


def test_an_error_in_every_class_is_raised():
    with pytest.raises(ValueError, match="division by zero"):
        audit(swatches.model(), IMAGES, {"x": ics.Edit(lambda _: 1 / 0)}, labels=LABELS, preprocess=to_tensor)


def test_the_headline_says_what_was_looked_for_and_clears_no_model():
    found = repr(audit(swatches.model(), IMAGES, None, labels=LABELS, preprocess=to_tensor, n=2)).splitlines()[0]
    assert found.endswith("could not look for shortcuts in surroundings, marks or style.")
    enough = repr(crops.audit(crops.honest(), *crops.pictures(None)).result).splitlines()[0]
    assert enough.endswith("A model can have shortcuts of other kinds.")
    assert "in marks and style" in enough and "and flagged none. It could not test surroundings." in enough
    rows, _, labels = people(60, 0)
    given = repr(audit(scorer(), rows, {"a": ics.Edit({"a": 0})}, labels=labels)).splitlines()[0]
    assert "looked for shortcuts in columns" in given and given.endswith("A model can have shortcuts of other kinds.")


def test_cancel_after_continue_keeps_the_classes_that_it_finished():
    labels = [0, 1, 2] * 7
    images = [swatches.pictures([label], seed)[0] for seed, label in enumerate(labels)]
    trap, broken = kit.Trap(), [True]

    def edit(picture):
        label = np.asarray(picture)[4:, 4:].mean((0, 1)).argmax()
        if label and broken:
            raise OSError("the disk is gone")
        if label == 2:
            trap(None)
        return picture.convert("L").convert("RGB")

    with pytest.warns(UserWarning, match="stopped after 1 of 3 classes"):
        widget = ics.audit(
            swatches.model(), images, {"x": ics.Edit(edit)}, labels, preprocess=to_tensor, progress=False
        )
    broken.clear()
    trap.set(0)
    answer = front.send(widget, "refresh")
    assert front.until_held(widget, trap)
    front.ask(widget, "cancel")
    trap.release()
    answer()
    assert widget.result.overview.index.unique("target").tolist() == [0, 1]
    assert not widget.result.settings["complete"]


def test_equal_rows_all_count_towards_a_columns_effect():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame((rng.random((800, 3)) < [0.5, 0.1, 0.5]).astype(float), columns=["a", "b", "c"])
    net, labels = scorer(), rows["a"].astype(int)
    result = audit(net, rows, None, labels=labels, n=2)

    def of_class_1(table):
        return net(torch.tensor(table.to_numpy()).float()).softmax(1)[:, 1].mean().item()

    ones = rows[labels == 1]
    expected = of_class_1(ones) - of_class_1(ones.assign(a=0.0))
    assert result.overview.at[("model", 1, "a"), "effect"] == pytest.approx(expected, abs=0.04)
    assert "a" in result.findings["concept"].tolist()


def test_an_audit_of_oversampled_pictures_is_refused():
    with pytest.raises(ValueError, match="90 examples are copies of only 30 different ones"):
        audit(swatches.model(), IMAGES * 3, labels=LABELS * 3, preprocess=to_tensor)
