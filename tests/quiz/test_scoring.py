"""A quiz's statistics, against scikit-learn, SciPy and counting by hand."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

import icswidget as ics
from tests.quiz import people


@pytest.fixture(scope="module")
def study():
    return people.study(people.result())


@pytest.fixture
def files(study, tmp_path):
    paths = [tmp_path / f"answers-{i}.csv" for i in range(len(study[0]))]
    for table, path in zip(study[0], paths, strict=True):
        table.to_csv(path, index=False)
    return paths


def test_accuracy_kinds_kappa_and_tests(study, files):
    arrays, predicted = study[1], (people.result().examples.predicted == 0).to_numpy()
    scores = ics.score_quiz(files)
    yes = np.vstack([own for own, _ in arrays.values()]).sum(0)
    kinds = np.array(
        [
            "difficult" if 3 < n < 12 else "correct" if (n >= 12) == p else "wrong"
            for n, p in zip(yes, predicted, strict=True)
        ]
    )
    assert set(kinds) == {"correct", "difficult", "wrong"}
    assert scores.examples.kind.tolist() == kinds.tolist()
    assert scores.examples.predicted.tolist() == predicted.tolist()
    accuracy = {condition: (model == predicted).mean(1) for condition, (_, model) in arrays.items()}
    for condition, (own, model) in arrays.items():
        row = scores.summary.loc[condition]
        expected = {
            "participants": len(own),
            "accuracy": accuracy[condition].mean(),
            **dict(
                zip(
                    ["accuracy_low", "accuracy_high"],
                    np.clip(stats.ttest_1samp(accuracy[condition], 0).confidence_interval(), 0, 1),
                    strict=True,
                )
            ),
            **{kind: (model == predicted)[:, kinds == kind].mean() for kind in set(kinds)},
            "kappa_own": np.mean([cohen_kappa_score(*pair) for pair in combinations(own, 2)]),
            "kappa_model": np.mean([cohen_kappa_score(*pair) for pair in combinations(model, 2)]),
        }
        assert row.to_dict() == pytest.approx(expected)
    everyone = [cohen_kappa_score(*pair) for pair in combinations(np.vstack([own for own, _ in arrays.values()]), 2)]
    assert scores.agreement.loc["all", "own"].tolist() == pytest.approx(
        [np.mean(everyone), np.std(everyone, ddof=1), 105, 0]
    )
    assert len(scores.tests) == 3
    for (more, fewer), row in scores.tests.iterrows():
        welch = stats.ttest_ind(accuracy[more], accuracy[fewer], equal_var=False)
        assert row.tolist()[1:] == pytest.approx([*welch.confidence_interval(), welch.pvalue, min(1, 3 * welch.pvalue)])
    assert not scores.notes


def test_exactly_the_majority_is_enough():
    widget, votes = ics.quiz(people.result(), "none"), [[1, 0, 1], [1, 0, 1], [1, 0, 1], [1, 0, 0], [0, 1, 0]]
    tables = [people.answered(widget, f"p{i}", own * 4, [1] * 12) for i, own in enumerate(votes)]
    for majority, difficult in ((0.8, [False, False, True]), (1, [True] * 3), (0.6, [False] * 3)):
        kinds = ics.score_quiz(tables, majority=majority).examples.sort_values("question").kind
        assert (kinds == "difficult").tolist() == difficult * 4


def test_open_questions_are_told_and_never_counted_as_wrong():
    widget, result = ics.quiz(people.result(), "local"), people.result()
    right = (result.examples.predicted == 0).to_numpy()[people.order_of(widget, result)].astype(float)
    half, other = np.where(np.arange(12) < 6, right, np.nan), np.where(np.arange(12) % 4 == 0, 1 - right, right)
    tables = [people.answered(widget, "half", half, half), people.answered(widget, "cut", other, other)[:10]]
    scores = ics.score_quiz(tables)
    assert scores.participants.loc["local"][["answered", "accuracy"]].to_numpy().tolist() == [[6, 1], [10, 0.7]]
    assert scores.summary.kappa_model["local"] == pytest.approx(cohen_kappa_score(half[:6], other[:6]))
    assert "half (6 of 12), cut (10 of 12)" in scores.notes[0]
    assert "No one labelled 2 examples" in " ".join(scores.notes)


def test_too_little_data_gives_missing_numbers_and_says_why():
    none, local = (ics.quiz(people.result(), condition) for condition in ("none", "local"))
    tables = [
        people.answered(quiz, name, [1] * 12, [1] * 12) for quiz, name in ((none, "a"), (none, "b"), (local, "a"))
    ]
    scores = ics.score_quiz(tables)
    assert scores.summary[["accuracy_low", "kappa_own", "kappa_model"]].isna().all(axis=None)
    assert scores.tests.p_value.isna().all()
    for words in ("cannot be tested", "Kappa is undefined", "several conditions: a.", "only 3 participants"):
        assert words in repr(scores)
    figure = scores.plot()
    figure.draw_without_rendering()
    assert [axes.get_position().width > 0.2 for axes in figure.axes] == [True] * 4
    gaps = scores.summary[["accuracy", "correct", "difficult", "wrong"]].isna().sum().tolist()
    assert [len(axes.texts) for axes in figure.axes] == gaps and any(gaps)


@pytest.mark.parametrize(
    "resave",
    [
        lambda table, path: table.to_csv(path, index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n"),
        lambda table, path: table[::-1].assign(remark="x").to_csv(path),
        lambda table, path: table.replace({"yes": " Yes", "no": "NO"}).to_csv(path, index=False),
    ],
)
def test_files_as_a_spreadsheet_saves_them_score_the_same(study, files, resave):
    expected = ics.score_quiz(files).summary
    for table, path in zip(study[0], files, strict=True):
        resave(table, path)
    pd.testing.assert_frame_equal(ics.score_quiz(files).summary, expected)


def test_a_folder_one_joined_file_and_tables_score_the_same(study, files, tmp_path):
    expected = ics.score_quiz(files).summary
    (joined := tmp_path / "all.txt").write_text("".join(path.read_text() for path in files))
    for given in (tmp_path, joined, study[0], tmp_path.glob("*.csv"), [pd.read_csv(path) for path in files]):
        pd.testing.assert_frame_equal(ics.score_quiz(given).summary, expected)


def test_a_folder_as_it_comes_back_from_people_is_read_whole(files, tmp_path):
    expected = ics.score_quiz(files).summary
    table = pd.read_csv(files[0]).astype({"question": float}).rename(columns=str.title)
    files[0].write_bytes(("Answers of the first day\n\n" + table.to_csv(index=False, sep="\t")).encode("utf-16"))
    files[1].rename(tmp_path / "answers.csv.txt")
    (tmp_path / "late").mkdir()
    files[2].rename(tmp_path / "late/answers.CSV")
    (tmp_path / "readme.md").write_text("Thank you all.")
    with pytest.warns(UserWarning, match="passed over: 'readme.md'"):
        scores = ics.score_quiz(tmp_path)
    pd.testing.assert_frame_equal(scores.summary, expected)
    scores.save(tmp_path / ".scores.ics")
    assert "readme.md" in ics.load(tmp_path / ".scores.ics").notes[0]
    (tmp_path / "mine.xlsx").write_bytes(b"PK")
    with pytest.raises(ValueError, match=r"'mine\.xlsx', which may be answers"):
        ics.score_quiz(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda t: t.assign(model_answer="maybe"),
            r"line 2 of .*answers-0.csv, model_answer is 'maybe'. Write yes, no or",
        ),
        (lambda t: t.assign(condition="both"), "Write none, global or local"),
        (lambda t: t.assign(question=t.question[::-1].to_numpy()), "do not fit one another"),
        (lambda t: t.assign(key=t.key.str[:-1] + "1"), "do not fit one another"),
        (lambda t: t.assign(key=t.key.map(lambda key: "AB"[key[0] == "A"] + key[1:])), "do not fit one another"),
        (lambda t: t.drop(columns="key"), "not a file of answers.*'key'"),
        (lambda t: t.assign(participant="none 1"), "'none 1' answers question 1 twice"),
        (lambda t: t.assign(participant=""), "has no name"),
        (lambda _: people.answered(ics.quiz(people.result(), seed=1), "x", [1] * 12, [1] * 12), "same n and seed"),
    ],
)
def test_a_bad_file_is_named_with_its_remedy(study, files, change, message):
    change(study[0][0]).to_csv(files[0], index=False)
    with pytest.raises(ValueError, match=message):
        ics.score_quiz(files)


def test_nothing_to_score_is_an_error(tmp_path):
    for given, message in (
        ([], "no answers"),
        (tmp_path, "no CSV file"),
        ("absent.csv", "no file"),
        (3, "takes CSV files"),
    ):
        with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
            ics.score_quiz(given)


def test_a_result_saves_plots_and_keeps_names_as_text(study, tmp_path):
    tables = [table.assign(**{"class": "<b>$x$"}) for table in study[0]]
    scores = ics.score_quiz(tables, majority=0.9)
    scores.save(tmp_path / "scores.ics")
    loaded = ics.load(tmp_path / "scores.ics")
    for name in ("summary", "tests", "participants", "examples", "agreement"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(scores, name))
    assert "<b>" not in loaded._repr_html_() and "&lt;b&gt;" in loaded._repr_html_()
    for axes, column in zip(loaded.plot().axes, ["accuracy", "correct", "difficult", "wrong"], strict=True):
        assert [bar.get_height() for bar in axes.patches] == pytest.approx(scores.summary[column].tolist())
