import pytest
import torch
from torch import nn

import icswidget as ics
from icswidget.models.classes import find_class
from tests import kit

X = kit.EXAMPLES


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen, self.unused = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Tanh()), nn.Linear(1, 1)
        self.side, self.fc = nn.Conv2d(4, 4, 1), nn.Linear(4, 2)

    def forward(self, x):
        with torch.no_grad():
            x = self.frozen(x)
        self.side(x)
        return self.fc(x.mean((2, 3)))


def test_list_layers():
    table = ics.list_layers(kit.skip(), X).set_index("name")
    assert table.loc["late", "shape"] == (10, 3, 3)
    assert table.index[table["default"]].tolist() == ["pool"]
    assert table.index[table["bypassed"]].tolist() == ["conv", "norm"]
    assert {"relu#1", "relu#2"} <= set(table.index[table["usable"]])
    reasons = ics.list_layers(kit.seeded(Awkward), X).set_index("name")["reason"]
    assert (reasons["unused"], reasons["frozen"]) == ("never runs", "")
    assert "no gradient" in reasons["side"]
    assert "no gradient" in reasons["frozen.0"]


def test_the_default_is_what_enters_the_classifier():
    assert kit.explainer(kit.seeded(Awkward)).layers == ["frozen"]
    model = kit.seeded(
        lambda: nn.Sequential(kit.Then(nn.Conv2d(3, 4, 3), lambda y: y), kit.Then(nn.Identity(), lambda y: y))
    )
    model[1] = type("Head", (nn.Module,), {"forward": lambda self, y: self.fc(y.amax((2, 3)))})()
    model[1].fc = kit.seeded(lambda: nn.Linear(4, 2))
    assert kit.explainer(model).layers == ["1.fc:input"]


def test_a_layer_may_be_a_module():
    model = kit.skip()
    assert kit.explainer(model, layers=[model.late, "pool"]).layers == ["late", "pool"]


def noisy():
    return kit.Then(kit.skip(), lambda z: nn.functional.dropout(z, 0.5))


def scripted():
    if not hasattr(torch.jit, "script"):
        pytest.skip("this torch no longer makes TorchScript")
    return torch.jit.script(kit.skip())


class LastState(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.fc = nn.LSTM(64, 5, batch_first=True), nn.Linear(5, 3)

    def forward(self, x):
        return self.fc(self.lstm(x.flatten(2))[1][0][-1])


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
@pytest.mark.parametrize(
    ("build", "layer", "message"),
    [
        (kit.skip, "lat", "no layer 'lat'.*'late'"),
        (kit.skip, "relu", "runs 2 times.*'relu#2'"),
        (kit.skip, "relu#3", "runs 2 times"),
        (kit.skip, nn.ReLU(), "not a part of the model"),
        (lambda: kit.seeded(Awkward), "unused", "'unused' never runs"),
        (lambda: kit.seeded(Awkward), "side", "'side' has no gradient"),
        (lambda: kit.seeded(Awkward), "frozen.0", "'frozen.0' has no gradient"),
        (scripted, "late", "TorchScript"),
        (lambda: nn.Sequential(scripted()), "0.late", "TorchScript"),
        (lambda: kit.seeded(LastState), "lstm", "'lstm' returns several tensors.*'fc:input'"),
        (noisy, None, "changes from call to call"),
        (lambda: len, "late", "needs a torch.nn.Module"),
    ],
)
def test_what_cannot_be_supported_is_refused_by_name(build, layer, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kit.explainer(build(), layers=layer)


def test_the_user_names_a_channel_axis_that_cannot_be_known():
    model = kit.seeded(lambda: nn.Sequential(nn.Tanh(), nn.Flatten(), nn.Linear(20, 2)))
    concepts, negatives, _ = kit.sources((4, 5))
    with pytest.raises(ValueError, match="channel_axis=1"):
        kit.explainer(model, concepts, negatives=negatives, layers="0")
    for axis, size in ((1, 4), (-1, 5)):
        assert kit.explainer(model, concepts, negatives=negatives, layers="0", channel_axis=axis).cav("red").shape == (
            size,
        )


def test_finding_a_class():
    names = ["tabby, tabby cat", "crane", "crane", "Zebra", *map("class {}".format, range(9))]
    assert [find_class(target, names) for target in ("tabby", "tabby cat", "zebra", torch.tensor(2))] == [0, 0, 3, 2]
    for target, message in (
        ("zebr", "nearest are: 'Zebra'"),
        ("crane", r"1 \(crane\), 2 \(crane\)"),
        (13, "0 to 12"),
        (-1, "0 to 12"),
    ):
        with pytest.raises(ValueError, match=message):
            find_class(target, names)
