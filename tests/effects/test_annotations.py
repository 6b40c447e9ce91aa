"""Reading tables of attributes as data sets ship them."""

import sys

import numpy as np
import pandas as pd
import pytest

import icswidget as ics
from icswidget.cav.definitions.annotated import annotated_items, read_annotations
from icswidget.data.preprocessor import Preprocessor
from tests import kit, swatches

HAS, X = [1, 0, 0, 1, 1, 0], kit.noise(6, 0)
NAMES = ["cats/a.png", "cats/b.png", "cats/é.png", "dogs/d.png", "dogs/e.png", "dogs/f.png"]


def read(items, table, labels=None):
    annotations = ics.Annotations(items, table, labels)
    concepts = read_annotations(annotations, annotated_items(annotations, Preprocessor())).concepts
    assert list(concepts) == list(annotations)
    return {name: [None if np.isnan(has) else has for has in concept.has] for name, concept in concepts.items()}


@pytest.fixture
def folder(tmp_path):
    for name, picture in zip(NAMES, kit.pictures(6, 0), strict=True):
        (tmp_path / "p" / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(tmp_path / "p" / name)
    return tmp_path / "p"


@pytest.mark.parametrize(
    ("no", "yes", "blank"),
    [
        (0, 1, None),
        (0.0, 1.0, np.nan),
        (False, True, pd.NA),
        ("no", " Yes", ""),
        ("FALSE", "true", "n/a"),
        ("N", "y", "?"),
    ],
)
def test_the_ways_to_write_yes_and_no(no, yes, blank, tmp_path):
    table = pd.DataFrame({"smile": [yes, no, no, yes, blank, no], "hat": [no, yes] * 3})
    expected = {"smile": [1, 0, 0, 1, None, 0], "hat": [0, 1] * 3}
    table.to_csv(tmp_path / "t.csv")
    assert read(X, table) == read(X, tmp_path / "t.csv") == expected


def test_a_column_of_categories():
    table = pd.DataFrame({"sex": ["F", "M", "f.", "\uff2d", None, "F"], "glasses": ["None", "sun", "None"] * 2})
    assert read(X, table) == {
        "sex=F": [1, 0, 1, 0, None, 1],
        "sex=M": [0, 1, 0, 1, None, 0],
        "glasses=None": [1, 0, 1] * 2,
        "glasses=sun": [0, 1, 0] * 2,
    }
    assert list(read(X, pd.DataFrame({"grade": pd.Categorical([-1, 0, 1] * 2)}))) == ["grade=-1", "grade=0", "grade=1"]


@pytest.mark.parametrize(
    "written",
    [
        lambda name: name,
        lambda name: name[5:],
        lambda name: name[5:-4],
        lambda name: f"C:\\data\\{name}".replace("/", "\\"),
        lambda name: f"./images/{name.upper()} ".replace("É", "e\u0301"),
    ],
)
def test_rows_find_their_files_in_any_order(folder, written, tmp_path):
    table = pd.DataFrame({"hat": HAS, "file": list(map(written, NAMES)), "kind": list("cccddd")})[::-1]
    table.to_csv(tmp_path / "t.csv", index=False, sep=";", encoding="utf-8-sig")
    for given in (table, table.set_index("file"), tmp_path / "t.csv"):
        assert read(folder, given, "kind") == {"hat": HAS}
    assert read([folder / name for name in NAMES[::-1]], table, "kind") == {"hat": HAS[::-1]}


def test_empty_lines_and_cells_around_the_table(folder, tmp_path):
    rows = [f"{name},{has},," for name, has in zip(NAMES, HAS, strict=True)]
    (tmp_path / "t.csv").write_text("\r\n".join(["", " file , hat,,", *rows[:3], "", ",,,", *rows[3:], ",,,", ""]))
    assert read(folder, tmp_path / "t.csv") == {"hat": HAS}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (lambda rows: [*rows[:3], "a remark", *rows[3:]], "Line 4 .* has 1 cells, and line 1 names 2 columns"),
        (lambda rows: [*rows, "cats/a.png,0"], "line 8 names the file 'cats/a.png', as line 2 does"),
        (lambda rows: [*rows, "a.png,0"], "line 8 names the file 'a.png', as line 2 does"),
        (lambda rows: rows[:-1], "no row for 'dogs/f.png'"),
        (lambda rows: [*rows[:-1], "f.png,maybe"], "'hat' holds yes or no, but also 'maybe' in line 7"),
        (lambda rows: [*rows[:-1], "f.png,2"], "but also '2' in line 7"),
        (lambda rows: [*rows[:-1], "f.png,-1"], "both '-1' in line 7 and '0' in line 3"),
        (lambda rows: [row.replace(",0", ",") for row in rows], "'hat' has only the value '1'.*blanks mean no"),
        (lambda rows: [row.split(",")[1] for row in rows], "No column .* names a file .* such as 'cats/a.png'"),
        (lambda rows: [f"{row},{row.split(',')[1]}" for row in rows], "name 'hat' twice"),
        (lambda rows: [row.replace(",0", ",(1)") for row in rows], r"but also '\(1\)' in line 3"),
        (lambda rows: rows[:1], "has no rows"),
    ],
)
def test_a_file_that_does_not_fit_names_the_row_and_the_cause(folder, tmp_path, lines, message):
    rows = ["file,hat", *(f"{name},{has}" for name, has in zip(NAMES, HAS, strict=True))]
    (tmp_path / "t.csv").write_text("\n".join(lines(rows)), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        ics.Annotations(folder, tmp_path / "t.csv")


def test_a_name_that_fits_two_files_is_refused(folder):
    (folder / "dogs/d.png").rename(folder / "dogs/a.png")
    with pytest.raises(ValueError, match=r"row 0 .* fits both 'cats/a.png' and 'dogs/a.png'"):
        ics.Annotations(folder, pd.DataFrame({"file": [name[5:] for name in NAMES], "hat": HAS}))


def test_a_curly_apostrophe_makes_no_second_category():
    table = pd.DataFrame({"coast": ["d'Azur", "d'Or", "d\u2019Azur", "d'Or", "d'Azur", "d'Or"]})
    assert read(X, table) == {"coast=d'Azur": [1, 0] * 3, "coast=d'Or": [0, 1] * 3}


def work_of(function):
    """Count the calls that it makes, and the entries of the lists that they return."""
    work = 0

    def count(frame, event, returned):
        nonlocal work
        work += 1
        if event == "return" and isinstance(returned, list):
            work += len(returned)

    earlier = sys.getprofile()
    sys.setprofile(count)
    try:
        function()
    finally:
        sys.setprofile(earlier)
    return work


@pytest.mark.parametrize("index", [None, "file"])
def test_the_work_grows_with_the_files_and_no_faster_when_they_share_a_name(tmp_path, index):
    def work_for(count):
        names = [f"case_{number}/image.png" for number in range(count)]
        folder = swatches.save(tmp_path / str(count), kit.pictures(1, 0) * count, names)
        table = pd.DataFrame({"file": names, "hat": np.arange(count) % 2})
        return work_of(lambda: ics.Annotations(folder, table.set_index(index) if index else table))

    assert work_for(600) < 6.5 * work_for(100)


def test_a_label_may_be_missing_in_a_column_of_any_type():
    table = pd.DataFrame({"hat": HAS, "kind": pd.array([0, 1, None, 0, 1, 1], "Int64")})
    assert read(X, table, "kind") == {"hat": HAS}


@pytest.mark.parametrize(
    ("items", "table", "labels", "message"),
    [
        (X, {"hat": HAS[:5]}, None, "5 rows for 6 items, so item '5' of the annotated items has no row"),
        (X, {"age": [3.5, 1, 2, 7, 9, 4]}, None, "'age' has 6 different values"),
        (X, {"hat": [1] * 6}, None, "'hat' has only the value '1'"),
        (X, {"hat": HAS}, "class", "labels='class' is no column"),
        (X, {"hat": HAS}, [0, 1], "2 labels for the table's 6 rows"),
        (pd.DataFrame({"x": HAS})[::-1], {"hat": HAS}, None, "row 0 in the place of item '5'"),
    ],
)
def test_a_table_that_does_not_fit_its_items(items, table, labels, message):
    with pytest.raises(ValueError, match=message):
        ics.Annotations(items, pd.DataFrame(table), labels)
