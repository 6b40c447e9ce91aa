"""The two promises: the first release's numbers hold, and the files of every release open with their own numbers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import icswidget as ics
from tests import released

DATA = Path(__file__).parent / "data"
NUMBERS = json.loads((DATA / "released-numbers.json").read_text())
RECORDED = {
    f"{file.parent.name}/{name}": numbers
    for file in sorted(DATA.glob("format-*/numbers.json"))
    for name, numbers in json.loads(file.read_text()).items()
}
FORMATS = sorted(path.name for path in DATA.glob("format-*") if path.is_dir())
WIDGETS = {
    ics.ConceptResult: ics.ConceptWidget,
    ics.Discovery: ics.ConceptWidget,
    ics.AuditResult: ics.AuditWidget,
    ics.revel.RevelResult: ics.RevelWidget,
}
DRAWN = {
    "pictures": "data:image/png",
    "text": "bad plot",
    "table": '["town",',
    "signal": '"lines":',
    "volume": '"images":',
    "several": '"weight"',
    "audited_pictures": "data:image/png",
    "audited_two_models": "data:image/png",
    "audited_text": "plot",
    "audited_table": '["form",',
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def page_data(result, folder):
    WIDGETS[type(result)](result).save_html(folder / "page.html")
    page = (folder / "page.html").read_text(encoding="utf-8")
    return page.partition('id="icswidget-snapshot">')[2].partition("</script>")[0]


def saved_explainer(folder, name):
    case = released.CASES[name]()
    return case, ics.ConceptExplainer.load(DATA / folder / f"{name}-explainer.ics", case["model"], case["preprocess"])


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


def test_every_file_has_its_numbers_beside_it():
    """Those of format 1 are the first release's numbers."""
    assert RECORDED
    assert set(RECORDED) == {f"{one}/{file.name}" for one in FORMATS[1:] for file in (DATA / one).glob("*.ics")}


def with_corrected_estimates(recorded, found):
    """An explainer explains anew, so its estimates and verdicts are today's. Check how those may differ."""
    corrected = {table: pd.DataFrame(recorded[table]) for table in ("summary", "local")}
    summary, now = corrected["summary"], pd.DataFrame(found["summary"])
    assert list(now.evidence) == list(summary.evidence.replace("unadjusted", "none"))
    is_adjusted = summary.evidence == "adjusted"
    assert now.effect.between(summary.effect_low, summary.effect_high)[is_adjusted].all()
    estimated = summary.concept[summary.evidence != "measured"]
    for name, table in corrected.items():
        today = pd.DataFrame(found[name])
        columns = table.columns.intersection(["effect", "effect_low", "effect_high", "evidence"])
        table.loc[table.concept.isin(estimated), columns] = today[columns]
        table.loc[table.verdict.isin(["raises", "lowers"]) & (today.verdict == "within_null"), "verdict"] = (
            "within_null"
        )
    return recorded | {name: table.to_dict("list") for name, table in corrected.items()}


@pytest.mark.parametrize("file", RECORDED)
def test_a_saved_file_gives_the_numbers_recorded_beside_it(file):
    found, recorded = released.numbers_in(DATA / file), RECORDED[file]
    if file.startswith("format-9") and "explainer" in file and "summary" in recorded:
        recorded = with_corrected_estimates(recorded, found)
    assert_holds(found, recorded)


@pytest.mark.parametrize("name", released.CASES)
def test_results_of_format_1_give_the_first_releases_numbers(name):
    assert_holds(released.numbers_in(DATA / f"format-1/{name}-concepts.ics"), NUMBERS[name]["concepts"]["baseline 0"])
    assert_holds(released.numbers_in(DATA / f"format-1/{name}-revel.ics"), NUMBERS[name]["revel"]["0"])


@pytest.mark.parametrize("folder", FORMATS)
@pytest.mark.parametrize("name", released.CASES)
def test_saved_explainers_give_the_first_releases_numbers_and_take_new_concepts(folder, name):
    case, loaded = saved_explainer(folder, name)
    assert_holds(released.concept_numbers(case, loaded), NUMBERS[name]["concepts"])
    concept, items = next(iter(case["concepts"].items()))
    loaded.add_concept("again", items)
    np.testing.assert_allclose(loaded.cav("again"), loaded.cav(concept), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "file", sorted(one.relative_to(DATA).as_posix() for one in DATA.glob("*/*.ics") if "explainer" not in one.name)
)
def test_saved_results_are_drawn_and_saved_again(file, tmp_path):
    result = ics.load(DATA / file)
    result.save(tmp_path / "again.ics")
    again = ics.load(tmp_path / "again.ics")
    assert repr(again) == repr(result)
    assert_holds(released.numbers_of(again), released.numbers_of(result))
    if type(result) in WIDGETS:
        assert DRAWN.get(Path(file).stem.partition("-")[0], '"states"') in page_data(result, tmp_path)


@pytest.mark.parametrize("folder", FORMATS)
def test_a_saved_sweep_has_every_setting(folder, tmp_path):
    assert_holds(released.numbers_of(swept := ics.load(DATA / folder / "sweep.ics")), NUMBERS["sweep"])
    assert len(json.loads(page_data(swept, tmp_path))["states"][0]["sweep"]["settings"]) == 2


@pytest.mark.parametrize(("folder", "rtol"), [("format-1", 1e-4), ("format-9", 0)])
def test_saved_comparisons_give_attributions_with_the_columns_values(folder, rtol):
    loaded, rows = ics.load(DATA / folder / "table-revel.ics"), released.table()["examples"][:2]
    assert_holds(released.numbers_of(loaded)["attributions"], RECORDED["format-9/table-revel.ics"]["attributions"])
    assert list(loaded.preferred) == RECORDED["format-9/table-revel.ics"]["preferred"]
    data = loaded.to_shap("SHAP").data
    assert data[:, -1].tolist() == rows.town.tolist()
    np.testing.assert_allclose(data[:, :-1].astype(float), rows.iloc[:, :-1], rtol=rtol)


def test_a_saved_file_of_answers_scores_as_it_did():
    """A participant's file can come back long after the page was made."""
    scores = ics.score_quiz(DATA / "answers.csv")
    expected = [True, False, False, True, False, False, True, False, False, True, False, False]
    assert scores.examples.predicted.tolist() == expected
    assert scores.summary.accuracy["local"] == pytest.approx(np.mean(expected))  # every answer in it is yes


@pytest.mark.parametrize(("folder", "expected"), [("format-1", None), ("format-9", ["a"])])
def test_what_sets_items_apart_is_kept_from_format_9(folder, expected, tmp_path):
    case, loaded = saved_explainer(folder, "table")
    for result in (ics.load(DATA / folder / "table-concepts.ics"), loaded.explain(case["examples"])):
        page = json.loads(page_data(result, tmp_path))
        found = page["answers"][page["states"][0]["key"] + "/detail/0"]["distinctions"]
        assert (found and [one["name"] for one in found]) == expected


def test_files_from_before_effects_say_that_they_have_none():
    case, loaded = saved_explainer("format-1", "table")
    loaded.add_concept("b", ics.Edit({"b": 0}))
    summary = loaded.explain(case["examples"]).summary
    assert list(summary.evidence) == ["none", "measured"] and np.isnan(summary.effect["high a"])
    assert "saved with no effects" in ics.load(DATA / "format-1/table-concepts.ics").summary.reading["high a"]
