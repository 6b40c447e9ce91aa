"""Labels are matched to the model's classes by name wherever there are names, at every entry point."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    Dataset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)
from torch.utils.data import Subset as Part

import icswidget as ics
from tests import swatches
from tests.swatches import FRUIT, GREY, Folders, audit, audited_accuracy, to_tensor

LABELS = [0, 1, 2] * 16
IMAGES, NET, NAMES = swatches.pictures(LABELS), swatches.model(), FRUIT[:3]
RIGHT = swatches.accuracy(NET, IMAGES, LABELS)
FILES = [f"{number}.png" for number in range(48)]


def intervened(net, examples, **options):
    return ics.intervene(net, examples, GREY, 0, progress=False, **options).summary["accuracy"].iloc[0]


def explored(net, examples, **options):
    table = ics.explore(net, examples, GREY, target=0, progress=False, **options).result.examples
    return np.mean(table["label"] == table["predicted"])


ENTRY_POINTS = [intervened, explored, lambda *given, **options: audited_accuracy(audit(*given, **options))]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return swatches.in_folders(tmp_path_factory.mktemp("fruit"), IMAGES, [FRUIT[label] for label in LABELS])


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    return swatches.save(tmp_path_factory.mktemp("flat"), IMAGES, FILES)


class Flipped(Dataset):
    """A wrapper that transforms the items, as people write to give each split its own transform."""

    def __init__(self, inner, relabel=int):
        self.inner, self.relabel = inner, relabel

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        picture, label = self.inner[index]
        return picture.flip(1).flip(1), self.relabel(label)


class Chosen(Dataset):
    def __init__(self, inner, wanted):
        self.inner, self.wanted = inner, wanted

    def __len__(self):
        return len(self.wanted)

    def __getitem__(self, index):
        return self.inner[self.wanted[index]]


class Reversed(Flipped):
    """Nothing shows from outside which item it reads."""

    def __getitem__(self, index):
        return self.inner[len(self) - 1 - index]


def wrapped(rng, roots, names):
    """A random nest of wrappers, with the files that it holds and whether it may be refused."""

    def leaf(root):
        data = Folders(root)
        if set(data.classes) <= set(names) and rng.random() < 0.3:
            data.target_transform = lambda number: names.index(data.classes[number])
        return data, [Path(file) for file, _ in data.samples]

    (data, files), unclear = leaf(roots[0]), False
    for step in rng.permutation(["subset", "join", "transform", "chosen", "reversed"])[: rng.integers(4)]:
        order = rng.permutation(len(files))[: int(0.8 * len(files))].tolist()
        if step in ("subset", "chosen"):
            data, files = (Part if step == "subset" else Chosen)(data, order), [files[index] for index in order]
        elif step == "join":
            other, more = leaf(roots[1])
            data, files = ConcatDataset([data, other]), files + more
        elif step == "transform":
            data = Flipped(data)
        else:
            data, files, unclear = Reversed(data), files[::-1], True
    match rng.choice(["none", "plain", "shuffled", "some", "weighted"]):
        case "plain":
            data = DataLoader(data, 7)
        case "shuffled":
            data = DataLoader(data, 7, shuffle=True)
        case "some":
            data, files = DataLoader(data, 7, sampler=SubsetRandomSampler(range(4, len(files)))), files[4:]
        case "weighted":
            data, unclear = DataLoader(data, 7, sampler=WeightedRandomSampler([1] * len(files), len(files))), True
    return data, files, unclear


@pytest.mark.slow
def test_any_nest_of_wrappers_gives_the_accuracy_by_hand_or_a_refusal_by_name(tmp_path):
    labels = [[0, 1, 2, 3] * 8, [0, 2, 3] * 8]  # the second folder lacks a class, so it numbers the rest otherwise
    images = [swatches.pictures(part, seed) for seed, part in enumerate(labels)]
    roots = [
        swatches.in_folders(tmp_path / str(place), images[place], [FRUIT[label] for label in labels[place]])
        for place in range(2)
    ]
    answered = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        order = rng.permutation(rng.integers(4, 6)).tolist()
        net, names = swatches.model(order=order), [FRUIT[colour] for colour in order]
        data, files, unclear = wrapped(rng, roots, names)
        shown = [images[int(file.parts[-3])][int(file.stem)] for file in files]
        expected = swatches.accuracy(net, shown, [names.index(file.parent.name) for file in files])
        try:
            found = ENTRY_POINTS[2 * (seed % 6 == 0)](net, data, class_names=names)
        except ValueError as error:
            assert unclear and ("sampler" in str(error) or any(name in str(error) for name in names)), (seed, error)
        else:
            assert found == pytest.approx(expected), seed
            answered += 1
    assert answered >= 20  # and every nest that is not unclear was answered


class Timm(Dataset):
    def __init__(self, root):
        self.reader = Folders(root, transform=None)
        del self.reader.classes

    def __len__(self):
        return len(self.reader)

    def __getitem__(self, index):
        picture, label = self.reader[index]
        return to_tensor(picture), label


class HuggingFace:
    def __init__(self, _root):
        self.features = {"image": object(), "label": SimpleNamespace(names=sorted(NAMES))}

    def __len__(self):
        return len(IMAGES)

    def __iter__(self):
        for image, label in zip(IMAGES, LABELS, strict=True):
            yield {"image": to_tensor(image), "label": sorted(NAMES).index(NAMES[label])}


class WithMapping(Dataset):
    def __init__(self, _root):
        self.label2id = {name: number for number, name in enumerate(sorted(NAMES))}

    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, index):
        return to_tensor(IMAGES[index]), self.label2id[NAMES[LABELS[index]]]


def renumbered_in_place(root):
    data = Folders(root)
    data.samples = [(file, NAMES.index(Path(file).parent.name)) for file, _ in data.samples]
    return data


@pytest.mark.slow
@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize(
    "make",
    [
        Timm,
        HuggingFace,
        WithMapping,
        renumbered_in_place,
        lambda root: DataLoader(Part(Folders(root), range(48)), 5, collate_fn=lambda items: items),
        lambda root: Flipped(Folders(root), lambda number: NAMES.index(sorted(NAMES)[number])),
        lambda root: Folders(root, target_transform=lambda number: torch.eye(3)[number]),
    ],
)
def test_a_datasets_own_names_reach_every_entry_point(root, make, entry_point):
    assert entry_point(NET, make(root), class_names=NAMES) == pytest.approx(RIGHT)


def by_file():
    return pd.Series([NAMES[label] for label in LABELS], index=FILES).sample(frac=1, random_state=0)


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize(
    "labels",
    [
        by_file(),
        by_file().to_dict(),
        by_file().rename_axis("file").reset_index(name="fruit"),
        pd.get_dummies(by_file(), prefix="label"),
        by_file().rename(lambda file: int(file[:-4])).rename_axis("id"),
    ],
    ids=["series", "dict", "table", "one-hot", "ids"],
)
def test_labels_find_their_files(flat, labels, entry_point):
    assert entry_point(NET, flat, labels=labels, class_names=NAMES, preprocess=to_tensor) == pytest.approx(RIGHT)


def test_file_names_beside_a_dataset_that_shows_no_files_are_refused():
    data = TensorDataset(torch.stack([to_tensor(image) for image in IMAGES]))
    with pytest.raises(ValueError, match=r"name files, such as '\d+\.png'.* cannot be told"):
        audit(NET, data, labels=by_file(), class_names=NAMES)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (pd.get_dummies(pd.Series([NAMES[label] for label in LABELS])), NAMES),
        (np.array(LABELS) + 1, [1, 2, 3]),
        (np.array(LABELS) + 1, NAMES),
        (np.array([10, 30, 20])[LABELS], [10, 30, 20]),
        ([NAMES[label].upper() for label in LABELS], NAMES),
    ],
)
def test_ways_to_write_a_label(labels, names):
    assert intervened(NET, IMAGES, labels=labels, class_names=names, preprocess=to_tensor) == pytest.approx(RIGHT)


@pytest.mark.parametrize("none", [-1, None, np.nan])
def test_examples_with_no_label_are_left_out_of_the_accuracy(none):
    found = intervened(NET, IMAGES, labels=[none] * 9 + LABELS[9:], preprocess=to_tensor)
    assert found == pytest.approx(swatches.accuracy(NET, IMAGES[9:], LABELS[9:]))


def test_minus_one_beside_one_is_a_class_only_if_it_is_named():
    labels, net = [0, 1] * 12, swatches.model(2)
    images, signs = swatches.pictures(labels), 2 * np.array(labels) - 1
    with pytest.raises(ValueError, match="-1 could be the first class or no label"):
        intervened(net, images, labels=signs, preprocess=to_tensor)
    found = intervened(net, images, labels=signs, class_names=[-1, 1], preprocess=to_tensor)
    assert found == pytest.approx(swatches.accuracy(net, images, labels))


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_a_table_of_paths_and_labels(flat, entry_point):
    table = pd.DataFrame({"label": [NAMES[label] for label in LABELS], "path": [str(flat / file) for file in FILES]})
    assert entry_point(NET, table[::-1], class_names=NAMES, preprocess=to_tensor) == pytest.approx(RIGHT)


def customers():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["debt", "years"])
    labels = 1 + (table["debt"] + table["years"] / 2 > 0.2).to_numpy()
    return LogisticRegression().fit(table[["debt"]].assign(years=0.0), labels), table, labels


def test_classes_that_are_numbers_are_never_taken_for_positions():
    fitted, table, labels = customers()
    edits = {"debt": ics.Edit({"debt": 0.0})}
    for examples, given in ((table, labels), ((table, labels), None)):
        found = ics.intervene(fitted, examples, edits, 2, given, progress=False)
        assert found.summary["accuracy"].iloc[0] == pytest.approx(fitted.score(table, labels))
        np.testing.assert_allclose(found.examples["probability"], fitted.predict_proba(table)[:, 1])
    compared = ics.revel.evaluate(fitted, table[:1], background=table, repeats=1, progress=False)
    assert compared.attributions("SHAP", target=2).equals(compared.attributions("SHAP", target="2"))
    with pytest.raises(ValueError, match="target=1 could be a position, or one of the model's classes 1, 2"):
        compared.attributions("SHAP", target=1)


def test_a_polars_table_reads_as_a_pandas_one():
    polars = pytest.importorskip("polars")
    fitted, table, labels = customers()
    frame = polars.DataFrame(table.to_dict("list"))
    found = ics.intervene(fitted, frame, {"debt": ics.Edit({"debt": 0.0})}, "2", polars.Series(labels), progress=False)
    assert found.summary["accuracy"].iloc[0] == pytest.approx(fitted.score(table, labels))


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_a_matching_of_ours_that_another_beats_is_refused(root, entry_point):
    swapped = [NAMES[1], NAMES[0], NAMES[2]]
    with pytest.raises(ValueError, match=r"matched to the classes by name, but .* 'apple' as 'plum'"):
        entry_point(NET, root, class_names=swapped, preprocess=to_tensor)
    with pytest.raises(ValueError, match="3 classes were matched to the model's 3 in order, but"):
        entry_point(NET, Folders(root))
    with pytest.raises(ValueError, match="3 classes were matched to the model's 5 in order, but"):
        entry_point(swatches.model(5), Folders(root))


def test_labels_that_the_user_gave_are_believed_with_a_note(root):
    shifted = [(label + 1) % 3 for label in LABELS]
    expected = swatches.accuracy(NET, IMAGES, shifted)
    mapping = {name: (index + 1) % 3 for index, name in enumerate(NAMES)}
    for examples, labels in ((IMAGES, shifted), (root, mapping)):
        result = audit(NET, examples, labels=labels, preprocess=to_tensor)
        assert audited_accuracy(result) == pytest.approx(expected)
        assert any("taken as they were given" in note for note in result.notes)


def test_a_weak_model_is_no_reason_to_doubt_the_labels(root):
    net = swatches.model()
    net[3].bias.data[0] += 1000  # it gives every picture the first class
    assert intervened(net, root, class_names=NAMES, preprocess=to_tensor) == pytest.approx(1 / 3)


def test_a_datasets_classes_that_the_model_does_not_have_are_named(root):
    names = ["quince", "pear", "date", "kiwi", "melon"]
    with pytest.raises(ValueError, match="'apple', 'lime', 'plum' cannot be matched"):
        audit(swatches.model(5), Folders(root), class_names=names)
    mapping = dict(zip(NAMES, names, strict=False))
    result = audit(swatches.model(5), DataLoader(Folders(root), 9), class_names=names, labels=mapping)
    assert audited_accuracy(result) == pytest.approx(swatches.accuracy(swatches.model(5), IMAGES, LABELS))


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_copies_from_a_sampler_or_a_subset_are_not_counted_as_examples(root, entry_point):
    data = Folders(root)
    for examples in (DataLoader(data, 8, sampler=[*range(48), 3, 3]), ConcatDataset([data, Part(data, [3, 3])])):
        with pytest.raises(ValueError, match=r"50 items of examples are only 48 different ones.*item 48"):
            entry_point(NET, examples, class_names=NAMES)


def test_a_label_for_each_of_many_folders_is_found_without_a_search(tmp_path):
    comparisons = 0

    class CountingName(str):
        __hash__ = str.__hash__

        def __str__(self):
            return self

        def __eq__(self, other):
            nonlocal comparisons
            comparisons += 1
            return super().__eq__(other)

    classes = [0, 1, 2] * 40
    folders = [f"case_{number:03}" for number in range(len(classes))]
    swatches.in_folders(tmp_path, swatches.pictures(classes), folders)
    labels = dict(zip(map(CountingName, folders), classes, strict=True))
    result = ics.intervene(swatches.model(), tmp_path, GREY, labels=labels, preprocess=to_tensor, progress=False)
    assert result.examples["label"].tolist() == classes
    assert comparisons < 10 * len(folders)
