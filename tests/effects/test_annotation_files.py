"""Annotations as people and public data sets save them give the effect that the model shows when run by hand."""

import numpy as np
import pandas as pd
import pytest
from torch.utils.data import DataLoader, Subset

import icswidget as ics
from tests import swatches
from tests.swatches import Folders, to_tensor

N, RNG = 160, np.random.default_rng(1)
LABELS, MARKED = RNG.integers(0, 2, N), RNG.random(N) < 0.5
IMAGES, PLAIN = swatches.pictures(LABELS, 0, MARKED), swatches.pictures(LABELS, 0)
NET = swatches.model(2, corner=2.0, sure=4.0)
FILES = [f"{swatches.FRUIT[label]}/café {place:03}.png" for place, label in enumerate(LABELS)]
CHOSEN = np.flatnonzero(MARKED & (LABELS == 0))
EXAMPLES = [IMAGES[index] for index in CHOSEN]
TRUTH = (swatches.probabilities(NET, IMAGES) - swatches.probabilities(NET, PLAIN))[CHOSEN, 0].mean()
TABLE = pd.DataFrame({"file": FILES, "fruit": LABELS, "sticker": MARKED.astype(int)}).sample(frac=1, random_state=0)
CSV = TABLE.assign(région=np.where(TABLE.index % 2, "Côte d\u2019Azur", "Zürich")).to_csv(index=False)
pytestmark = pytest.mark.filterwarnings("ignore:(Some columns of|In) the annotations")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return swatches.save(tmp_path_factory.mktemp("fruit"), IMAGES, FILES)


def explained(annotations):
    options = {"bootstraps": 4, "permutations": 5, "progress": False, "class_names": swatches.FRUIT[:2]}
    return ics.ConceptExplainer(NET, annotations, preprocess=to_tensor, **options).explain(EXAMPLES, target=0)


def assert_true_effect(annotations, concept="sticker"):
    result = explained(annotations)
    assert TRUTH > 0.15 and result.summary.at[concept, "effect"] == pytest.approx(TRUTH, abs=0.04)
    return result


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode("cp1252"),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace(",", ";").encode("utf-8-sig"),
        ("sep=;\r\n" + CSV.replace(",", ";")).encode("cp1252"),
        ("Stickers on fruit, second round\n\n" + CSV).encode(),
        ("Stickers on fruit,,,\n,,,\n" + CSV + ",,,\n").encode(),
        CSV.replace("\n", ",,\r").encode(),
        ("Picture,Annotated,in,March\n" + CSV).encode(),
    ],
    ids=["cp1252", "utf-16", "semicolons", "sep", "title", "padded title", "empty columns", "group names"],
)
def test_a_file_as_a_spreadsheet_saves_it_reads_as_a_clean_one(root, tmp_path, content):
    (tmp_path / "saved.csv").write_bytes(content)
    annotations = ics.Annotations(root, tmp_path / "saved.csv", labels="fruit")
    assert list(annotations) == ["sticker", "région=Côte d\u2019Azur", "région=Zürich"]
    assert_true_effect(annotations)


@pytest.mark.parametrize("name", ["\u20ac5", "\u732b", "Dane \U0001f469 \u2705"])
def test_utf_8_is_never_taken_for_a_code_page(root, tmp_path, name):
    TABLE.assign(tag=np.where(TABLE["sticker"], name, "other")).to_csv(tmp_path / "saved.csv", index=False)
    assert f"tag={name}" in ics.Annotations(root, tmp_path / "saved.csv")


def test_a_count_above_rows_that_are_split_by_spaces_and_cover_more_files(tmp_path):
    names = [f"{place:04}.png" for place in range(3 * N)]
    signs = 2 * np.resize(np.column_stack([LABELS, MARKED]), (3 * N, 2)) - 1
    rows = [f"{name} {fruit:2} {sticker:2}" for name, (fruit, sticker) in zip(names, signs, strict=True)]
    (tmp_path / "list.txt").write_text("\n".join([str(3 * N), "fruit sticker ", *rows]))
    folder = swatches.save(tmp_path / "some", IMAGES, names[:N])
    result = assert_true_effect(ics.Annotations(folder, tmp_path / "list.txt", labels="fruit"))
    assert any("320 rows for files that are not among" in note for note in result.notes)


def test_columns_that_cannot_be_concepts_are_passed_over_and_named(root):
    remarks = np.where(np.arange(N) % 40, "", [f"check row {place}" for place in range(N)])
    table = TABLE.assign(id=range(N), split=np.arange(N) % 3, empty=np.nan, site="north", remarks=remarks)
    with pytest.warns(UserWarning, match="passed over"):
        annotations = ics.Annotations(root, table, labels="fruit")
    notes = " ".join(assert_true_effect(annotations).notes)
    assert list(annotations) == ["sticker"]
    assert all(repr(name) in notes for name in ("id", "split", "empty", "site", "remarks"))


def test_every_unclear_column_is_named_in_one_refusal(root):
    hedged = np.where(TABLE["sticker"], RNG.choice([1, -1], N), np.nan)
    with pytest.raises(ValueError, match=r"(?s)'hedged' has both '-1' .* and blanks.*'slip' holds yes or no"):
        ics.Annotations(root, TABLE.assign(hedged=hedged, slip=["yes", "no"] * (N // 2 - 1) + ["yes", "on"]))


@pytest.mark.parametrize("form", ["declared", "text", "file"])
def test_na_among_other_codes_is_a_category(root, tmp_path, form):
    table = TABLE.assign(region=np.where(TABLE["sticker"], "NA", RNG.choice(["EU", "APAC"], N))).drop(columns="sticker")
    table.to_csv(tmp_path / "regions.csv", index=False)
    given = {"declared": table.astype({"region": "category"}), "text": table, "file": tmp_path / "regions.csv"}[form]
    assert_true_effect(ics.Annotations(root, given, labels="fruit"), "region=NA")


def test_declared_categories_keep_their_spelling(root):
    genes = pd.Categorical(np.where(TABLE["sticker"], "aa", RNG.choice(["AA", "Aa"], N)))
    annotations = ics.Annotations(root, TABLE.drop(columns="sticker").assign(gene=genes), labels="fruit")
    assert list(annotations) == ["gene=AA", "gene=Aa", "gene=aa"]
    assert_true_effect(annotations, "gene=aa")


@pytest.mark.parametrize("separator", ["|", "; "])
def test_a_cell_that_lists_several_things_gives_a_concept_for_each(root, separator):
    held = np.column_stack([RNG.random(N) < 0.4, TABLE["sticker"] == 1, RNG.random(N) < 0.4])
    cells = [separator.join(np.array(["bruise", "sticker", "stalk"])[row]) or "nothing" for row in held]
    table = TABLE.drop(columns="sticker").assign(seen=cells)
    assert_true_effect(ics.Annotations(root, table, labels="fruit"), "seen=sticker")


def test_rows_find_their_files_through_a_loader(root):
    loader = DataLoader(Subset(Folders(root), range(N - 1, -1, -1)), 16, shuffle=True)
    assert_true_effect(ics.Annotations(loader, TABLE.drop(columns="fruit").set_index("file")))


@pytest.mark.parametrize("named", [True, False])
def test_a_folders_classes_are_its_annotations_labels(tmp_path, named):
    """The stalk goes with the first class nine times in ten, and is in no picture."""
    folders = [swatches.FRUIT[label] if named else f"n0{label}" for label in LABELS]
    folder = swatches.in_folders(tmp_path, PLAIN, folders)
    stalk = (LABELS == 0) ^ (np.arange(N) % 10 == 0)
    table = pd.DataFrame({"file": [f"{place:03}.png" for place in range(N)], "stalk": stalk})
    options = {"class_names": swatches.FRUIT[:2], "labels": None if named else {"n00": 0, "n01": 1}}
    result = swatches.audit(NET, folder, ics.Annotations(folder, table), preprocess=to_tensor, bootstraps=4, **options)
    assert abs(result.overview.at[("model", 0, "stalk"), "effect"]) < 0.1
    assert not result.findings.query("kind != 'style'")["shortcut"].any()  # these classes are their colours


def test_an_audit_gives_its_labels_to_the_pictures_that_it_shares_with_the_annotations():
    stalk = pd.DataFrame({"stalk": (LABELS == 0) ^ (np.arange(N) % 10 == 0)})
    result = swatches.audit(
        NET, PLAIN, ics.Annotations(PLAIN, stalk), labels=LABELS, preprocess=to_tensor, bootstraps=4
    )
    assert abs(result.overview.at[("model", 0, "stalk"), "effect"]) < 0.1


def test_lists_that_pandas_wrote_to_a_file_are_lists(root, tmp_path):
    cells = [["sticker"] * has + ["stalk"] * (place % 2) for place, has in enumerate(TABLE["sticker"])]
    TABLE.drop(columns="sticker").assign(seen=cells).to_csv(tmp_path / "lists.csv", index=False)
    assert_true_effect(ics.Annotations(root, tmp_path / "lists.csv", labels="fruit"), "seen=sticker")
