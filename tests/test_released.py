"""The two promises: the first release's numbers hold, and the files of every format open whole."""

import json
from pathlib import Path

import numpy as np
import pytest

import icswidget as ics
from tests import released
from tests.quiz import people
from tests.widgets.front import ask

DATA = Path(__file__).parent / "data"
NUMBERS = json.loads((DATA / "released-numbers.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def formats_with(file):
    """A format keeps files of the kinds that changed in it."""
    found = sorted(path.parent.name for path in DATA.glob(f"format-*/{file}"))
    assert found, file
    return found


def assert_holds(found, recorded, where=""):
    """Everything recorded is still there. Numbers may differ by the rounding of float32 on another processor."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_holds(found[key], value, f"{where}/{key}")
    elif isinstance(recorded, list) and any(isinstance(value, float) for value in recorded):
        np.testing.assert_allclose(found, recorded, rtol=1e-3, atol=2e-5, err_msg=where)
    else:
        assert found == recorded, where


@pytest.mark.parametrize("name", released.CASES)
def test_concept_numbers_hold(name):
    case = released.CASES[name]()
    assert_holds(released.concept_numbers(case, released.explainer_of(case)), NUMBERS[name]["concepts"])


@pytest.mark.parametrize("name", released.CASES)
def test_revel_numbers_hold(name):
    assert_holds(released.revel_numbers(released.CASES[name]()), NUMBERS[name]["revel"])


def test_a_sweep_holds():
    assert_holds(released.numbers_of(released.sweep()), NUMBERS["sweep"])


WIDGETS = {"concepts": ics.ConceptWidget, "revel": ics.RevelWidget}


@pytest.mark.parametrize(("kind", "folder"), [(k, folder) for k in WIDGETS for folder in formats_with(f"text-{k}.ics")])
@pytest.mark.parametrize("name", released.CASES)
def test_saved_results_open_whole(kind, folder, name, tmp_path):
    result = ics.load(DATA / folder / f"{name}-{kind}.ics")
    assert_holds(released.numbers_of(result), NUMBERS[name][kind]["baseline 0" if kind == "concepts" else "0"])
    result.save(tmp_path / "again.ics")
    assert repr(ics.load(tmp_path / "again.ics")) == repr(result)
    WIDGETS[kind](result).save_html(tmp_path / "page.html")
    preview = {"pictures": "data:image/png", "text": "bad plot", "table": '["town",'}[name]
    assert preview in (tmp_path / "page.html").read_text().partition('id="icswidget-snapshot"')[2]


@pytest.mark.parametrize("folder", formats_with("table-revel.ics"))
def test_saved_comparisons_give_attributions_with_the_columns_values(folder):
    case = released.table()
    loaded, fresh = ics.load(DATA / folder / "table-revel.ics"), released.comparison_of(case, case["masking"][0])
    assert loaded.preferred == fresh.preferred
    np.testing.assert_allclose(loaded.attributions("SHAP"), fresh.attributions("SHAP"), atol=1e-4)
    data, rows = loaded.to_shap("SHAP").data, case["examples"][:2]
    assert data[:, -1].tolist() == rows.town.tolist()
    np.testing.assert_allclose(data[:, :-1].astype(float), rows.iloc[:, :-1], rtol=1e-4 if folder < "format-7" else 0)


@pytest.mark.parametrize("folder", formats_with("text-explainer.ics"))
@pytest.mark.parametrize("name", released.CASES)
def test_saved_explainers_open_whole(folder, name):
    case = released.CASES[name]()
    loaded = ics.ConceptExplainer.load(DATA / folder / f"{name}-explainer.ics", case["model"], case["preprocess"])
    assert_holds(released.concept_numbers(case, loaded), NUMBERS[name]["concepts"])
    concept, items = next(iter(case["concepts"].items()))
    loaded.add_concept("again", items)
    np.testing.assert_allclose(loaded.cav("again"), loaded.cav(concept), atol=1e-3)


@pytest.mark.parametrize("folder", formats_with("sweep.ics"))
def test_a_saved_sweep_opens_whole(folder):
    assert_holds(released.numbers_of(swept := ics.load(DATA / folder / "sweep.ics")), NUMBERS["sweep"])
    assert len(ics.RevelWidget(swept)._state["sweep"]["settings"]) == 2


@pytest.mark.parametrize("folder", formats_with("effects-concepts.ics"))
def test_saved_effects_open_whole(folder):
    case, (explainer, measured) = released.table(), released.with_effects()
    loaded = ics.ConceptExplainer.load(DATA / folder / "effects-explainer.ics", case["model"], case["preprocess"])
    expected = explainer.explain(case["examples"])
    for found, recorded in (
        (loaded.explain(case["examples"]), expected),
        (ics.load(DATA / folder / "effects-concepts.ics"), expected),
        (ics.load(DATA / folder / "effects-intervention.ics"), measured),
    ):
        for table in ("summary", "local"):
            wanted = getattr(recorded, table).drop(columns="reading", errors="ignore")
            assert_holds(released.columns(getattr(found, table)), released.columns(wanted))


@pytest.mark.parametrize("folder", formats_with("signal-revel.ics"))
@pytest.mark.parametrize(("name", "drawn"), [("signal", '"lines":'), ("volume", '"images":'), ("several", '"weight"')])
def test_saved_signals_volumes_and_several_inputs_open_whole(folder, name, drawn, tmp_path):
    case = released.SINCE_FORMAT_4[name]()
    fresh = released.results_of(case)
    with_concepts = folder in formats_with("signal-concepts.ics")
    if with_concepts:
        loaded = ics.ConceptExplainer.load(DATA / folder / f"{name}-explainer.ics", case["model"], case["preprocess"])
        assert_holds(released.numbers_of(loaded.explain(case["examples"])), released.numbers_of(fresh["concepts"]))
    for kind in WIDGETS if with_concepts else ["revel"]:
        result = ics.load(DATA / folder / f"{name}-{kind}.ics")
        assert_holds(released.numbers_of(result), released.numbers_of(fresh[kind]))
        WIDGETS[kind](result).save_html(tmp_path / "page.html")
        assert drawn in (tmp_path / "page.html").read_text().partition('id="icswidget-snapshot"')[2]


@pytest.mark.parametrize("folder", formats_with("found_text-discovery.ics"))
@pytest.mark.parametrize("name", ["pictures", "text", "table"])
def test_saved_discoveries_open_whole_and_check_as_they_did(folder, name):
    model, examples, preprocess = released.discoveries()[name]
    found = ics.load(DATA / folder / f"found_{name}-discovery.ics")
    loaded = ics.ConceptExplainer.load(DATA / folder / f"found_{name}-explainer.ics", model, preprocess)
    for explainer in (loaded, ics.ConceptExplainer(model, found, preprocess=preprocess, progress=False)):
        again = ics.ConceptWidget(explainer, examples, target=0).found
        assert all((again.region(i, one) == found.region(i, one)).all() for i in range(20) for one in found)
        np.testing.assert_allclose(again.strength, found.strength, atol=1e-4)
        np.testing.assert_allclose(again.summary.effect, found.summary.effect, atol=1e-5)
    assert ("pasted" in found.summary) == (name == "table")


@pytest.mark.parametrize("folder", formats_with("audited_table-audit.ics"))
@pytest.mark.parametrize("name", released.audits())
def test_saved_audits_open_whole(folder, name, tmp_path):
    loaded, fresh = ics.load(DATA / folder / f"audited_{name}-audit.ics"), released.audits()[name]()
    for table in ("overview", "findings", "confusion", "mistakes", "groups", "differences", "accuracy_differences"):
        wanted = getattr(fresh, table).drop(columns="reading", errors="ignore")
        assert_holds(released.columns(getattr(loaded, table)), released.columns(wanted))
    ics.AuditWidget(loaded).save_html(tmp_path / "page.html")
    assert {"pictures": "data:image/png", "table": '["form",'}[name] in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("folder", formats_with("quiz-scores.ics"))
def test_saved_quiz_scores_open_whole(folder):
    loaded, fresh = ics.load(DATA / folder / "quiz-scores.ics"), released.quiz_scores()
    for table in ("summary", "tests", "participants", "examples", "agreement"):
        assert_holds(released.columns(getattr(loaded, table)), released.columns(getattr(fresh, table)))


def test_a_saved_file_of_answers_scores_as_it_did():
    """A participant's file can come back long after the page was made."""
    scores = ics.score_quiz(DATA / "answers.csv")
    expected = (people.result().examples.predicted == 0).tolist()
    assert scores.examples.predicted.tolist() == expected
    assert scores.summary.accuracy["local"] == pytest.approx(np.mean(expected))  # every answer in it is yes


@pytest.mark.parametrize(("folder", "expected"), [("format-1", None), ("format-9", ["a"])])
def test_what_sets_items_apart_is_kept_from_format_9(folder, expected):
    case = released.table()
    loaded = ics.ConceptExplainer.load(DATA / folder / "table-explainer.ics", case["model"], case["preprocess"])
    for result in (ics.load(DATA / folder / "table-concepts.ics"), loaded.explain(case["examples"])):
        found = ask(ics.ConceptWidget(result), "detail", of=0)["value"]["distinctions"]
        assert (found and [one["name"] for one in found]) == expected


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_files_from_before_effects_say_that_they_have_none(folder):
    case = released.table()
    loaded = ics.ConceptExplainer.load(DATA / folder / "table-explainer.ics", case["model"], case["preprocess"])
    loaded.add_concept("b", ics.Edit({"b": 0}))
    summary = loaded.explain(case["examples"]).summary
    assert list(summary.evidence) == ["none", "measured"] and np.isnan(summary.effect["high a"])
    assert "saved with no effects" in ics.load(DATA / folder / "table-concepts.ics").summary.reading["high a"]
