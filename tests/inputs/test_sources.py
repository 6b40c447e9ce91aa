"""Every form of source gives the same result, and a bad one is refused with its remedy."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import icswidget as ics
from icswidget.data.display import decode_picture
from icswidget.data.preprocessor import Preprocessor
from icswidget.data.previews import Previews
from icswidget.models.reading import as_dataset
from tests import kit

X, LABELS = kit.EXAMPLES, torch.tensor([0, 1, 2, 0, 1])
RAW = {"red": kit.pictures(12, 1, 0), "green": kit.pictures(12, 2, 1)}
RAW_OPTIONS = {"negatives": kit.pictures(20, 3), "preprocess": kit.to_tensor}


@pytest.fixture(scope="module")
def fitted():
    return kit.explainer()


@pytest.mark.parametrize(
    "source",
    [X.numpy(), X.double(), list(X), X.clone().requires_grad_(), TensorDataset(X), DataLoader(X, batch_size=2)],
)
def test_tensor_sources_agree(fitted, source):
    kit.assert_same(fitted.explain(source), fitted.explain(X), 1e-5)


@pytest.mark.parametrize("source", [TensorDataset(X, LABELS), DataLoader(TensorDataset(X, LABELS), batch_size=3)])
def test_labels_come_with_a_dataset(fitted, source):
    assert fitted.explain(source).examples["label"].tolist() == LABELS.tolist()


def test_picture_sources_agree(tmp_path):
    for name, images in {**RAW, "random": RAW_OPTIONS["negatives"]}.items():
        kit.save_folder(tmp_path / "concepts" / name, images)
    examples = kit.pictures(3, 4, 0)
    folder = kit.save_folder(tmp_path / "examples", examples)
    expected = kit.explainer(None, dict(sorted(RAW.items())), **RAW_OPTIONS).explain(examples)
    fitted = kit.explainer(
        None, tmp_path / "concepts", negatives=tmp_path / "concepts/random", preprocess=kit.to_tensor
    )
    arrays = np.stack(examples)
    for source in (folder, str(folder), sorted(folder.iterdir()), arrays, torch.tensor(arrays).permute(0, 3, 1, 2)):
        kit.assert_same(fitted.explain(source), expected, 1e-5)
    assert fitted.explain(folder / "01.png").examples["name"].tolist() == ["01.png"]


def test_mixed_sizes_equal_each_size_alone():
    fitted = kit.explainer(
        None, RAW, negatives=RAW_OPTIONS["negatives"], preprocess=ics.datasets.to_tensor, layers="late"
    )
    examples = [*kit.pictures(1, 5, 0, (11, 9)), *kit.pictures(1, 6, 0), *kit.pictures(1, 7, 0, (11, 9))]
    for baseline in ("average_activation", "white"):
        together = kit.local(fitted.explain(examples, target=0, baseline=baseline), "red")
        alone = [kit.local(fitted.explain([example], target=0, baseline=baseline), "red")[0] for example in examples]
        kit.assert_near(together, alone)


@pytest.mark.parametrize("first", [lambda: nn.Conv2d(1, 1, 1), nn.Identity])
def test_a_one_channel_model_gets_one_channel(first):
    model = kit.seeded(lambda: nn.Sequential(first(), nn.Flatten(), nn.Linear(64, 5), nn.Tanh(), nn.Linear(5, 2)))
    picture = RAW["red"][0]
    result = kit.explainer(model, RAW, **RAW_OPTIONS).explain([picture], target=0)
    expected = model(kit.to_tensor(picture.convert("L"))[None]).softmax(1)[0, 0].item()
    assert result.examples["probability"][0] == pytest.approx(expected, abs=1e-6)


def test_table_columns_are_matched_by_name():
    model = kit.seeded(lambda: nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 2)))
    table = pd.DataFrame(kit.noise(80, 0, shape=(4,)).numpy(), columns=list("abcd"))
    fitted = kit.explainer(model, {"high a": table[table.a > 0.2]}, negatives=table[table.a < 0.2][list("dcba")])
    result = fitted.explain(table[:4], target=1)
    assert result.examples["probability"].tolist() == pytest.approx(
        model(torch.tensor(table[:4].to_numpy())).softmax(1)[:, 1].tolist()
    )
    assert result.summary["auc"].iat[0] > 0.9
    with pytest.raises(ValueError, match=r"missing \['d'\], unexpected \['e'\]"):
        fitted.explain(table.rename(columns={"d": "e"}))
    with pytest.raises(TypeError, match=r"column 'a'.*not numeric"):
        fitted.explain(table.assign(a="x"))


def test_a_preview_is_the_crop_that_the_model_saw():
    def preprocess(picture):
        planes = ics.datasets.to_tensor(picture.crop((2, 1, 8, 7))).flip(0)
        return (planes - torch.tensor([0.4, 0.5, 0.6])[:, None, None]) / 0.2

    picture = kit.pictures(1, 0, 0, (12, 9))[0]
    shown = decode_picture(Previews(as_dataset([picture], "x"), Preprocessor(preprocess))[0])
    assert (np.asarray(shown) == np.asarray(picture.crop((2, 1, 8, 7)))).all()


@pytest.mark.parametrize(
    ("concepts", "options", "error", "message"),
    [
        ({"a": "no/such"}, {}, FileNotFoundError, "'a'.*no/such"),
        ("no/such", {}, FileNotFoundError, "no/such"),
        ({"a": []}, {}, ValueError, "'a' is empty"),
        ({"a": X[:1]}, {}, ValueError, "'a' has only 1 item"),
        ({"a": X[[0, 0, 0]]}, {}, ValueError, "1 distinct items"),
        ({}, {}, ValueError, "concepts is empty"),
        ({"a": torch.cat([X, X[:1] * torch.nan])}, {}, ValueError, "NaN.*item '5' of the concept 'a'"),
        (RAW, {}, ValueError, "never guessed.*preprocess="),
        ({"a": ["words", "more"]}, {}, FileNotFoundError, r"ics\.Texts"),
        ({"a": ["some words", "more"]}, {}, ValueError, "raw texts.*preprocess="),
        ({"a": [RAW["red"][0], X[0]]}, {}, TypeError, "Item 1"),
        (RAW, {"preprocess": lambda p: kit.to_tensor(p) + torch.rand(1)}, ValueError, "preprocess is random"),
        (
            RAW,
            {"preprocess": lambda p: 1 / 0, "negatives": kit.pictures(9, 3)},
            ValueError,
            "preprocess failed on item '0'",
        ),
        ({"a": X[:, :2]}, {}, ValueError, r"model failed.*\(2, 2, 8, 8\)"),
        (kit.CONCEPTS, {"negatives": None}, ValueError, "negatives="),
        (kit.CONCEPTS, {"augment": 2}, ValueError, "raw pictures"),
        (kit.CONCEPTS, {"permutations": 10**6}, ValueError, "over the limit"),
        ({"a": torch.zeros(1).expand(60_000, 3, 8, 8)}, {}, ValueError, "60,000 items, over the limit"),
    ],
)
def test_bad_input_names_the_item_and_the_remedy(concepts, options, error, message):
    with pytest.raises(error, match=message):
        kit.explainer(None, concepts, **options)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (kit.noise(5, 8), "only 5 items"),
        (torch.cat([kit.noise(12, 8), kit.NEGATIVES[:3]]), "3 of the same items as its negatives"),
        (kit.noise(12, 8).repeat(3, 1, 1, 1), "12 of its 36 items differ"),
    ],
)
def test_what_spoils_the_statistics_is_warned_of_and_noted(items, message):
    with pytest.warns(UserWarning, match=message):
        fitted = kit.explainer(None, {"a": items})
    assert any(message in note for note in fitted.explain(X).notes)


def test_work_past_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr("icswidget.support.limits.free_memory", lambda: 10**8)
    with pytest.raises(ValueError, match=r"GB of memory.*fewer"):
        kit.explainer(None, {"a": kit.noise(3000, 1)}, bootstraps=1000)


class Duck:
    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return X[index], torch.eye(3)[LABELS[index]]


def test_labels_in_other_forms(fitted):
    one_hot = np.eye(3)[LABELS]
    for labels in (one_hot, pd.DataFrame(one_hot), iter(LABELS), pd.Series(LABELS, index=list("edcba"))):
        assert fitted.explain(X, labels=labels).examples["label"].tolist() == LABELS.tolist()
    assert fitted.explain(Duck()).examples["label"].tolist() == LABELS.tolist()
    assert fitted.explain(X, labels=np.int64(1)).examples["label"].tolist() == [1] * 5
    with pytest.raises(ValueError, match=r"5 items and labels of shape \(2,\)"):
        fitted.explain((X, [0, 1]))


def test_a_lone_colour_array_is_one_picture():
    picture = np.array(kit.pictures(1, 0, 0, (12, 9))[0])
    source = as_dataset(picture, "examples")
    assert [np.asarray(source.load(i)).tolist() for i in range(len(source))] == [picture.tolist()]
    with pytest.raises(ValueError, match=r"3 grey pictures.*x\[None\]"):
        ics.revel.evaluate(kit.skip(), torch.tensor(picture).permute(2, 0, 1), preprocess=kit.to_tensor)


def test_a_transformer_reads_rows_and_leaves_tensors_alone():
    table = pd.DataFrame(10 * kit.noise(60, 0, shape=(3,)).double().numpy() + 50, columns=list("abc"))
    scaler, model = StandardScaler().fit(table), kit.seeded(lambda: nn.Sequential(nn.Linear(3, 6), nn.Linear(6, 2)))
    fitted = kit.explainer(model, {"high": table[table.a > 51]}, negatives=table[table.a < 51], preprocess=scaler)
    expected = fitted.explain(rows := table[:5], target=0)
    for source in (rows.to_numpy(), (rows.to_numpy(), np.ones(5)), (rows, rows.a > 50)):
        kit.assert_same(fitted.explain(source, target=0), expected)
    kit.assert_same(fitted.explain(torch.tensor(scaler.transform(rows)), target=0), expected)
    with pytest.raises(ValueError, match="preprocess would not be applied to examples"):
        fitted.explain(torch.tensor(rows.to_numpy()), target=0)
