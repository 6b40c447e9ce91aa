"""What an audit tells someone who has only its first screen, its CSV or its page."""

import io
from datetime import date

import pandas as pd
import pytest

import icswidget as ics
from tests.audit import letters, ponds
from tests.widgets.front import ask, page_data, state_of


def signed_reviews(weight, **options):
    texts, labels = letters.reviews(lambda text: f"Sent by post {text}", n=60)
    return letters.audit(letters.reader(lambda text: "by post" in text, weight), texts, labels, **options)


def test_the_verdict_holds_a_model_that_cheats_and_clears_none():
    (cheating,), (honest,) = (state_of(signed_reviews(weight))["verdicts"] for weight in (3, 0))
    assert cheating["headline"].startswith("Hold the release") and "Sent by post" in cheating["reason"]
    assert honest["level"] == "unflagged" and "does not clear the model" in honest["reason"]
    old, new = state_of(ponds.compared())["verdicts"]
    assert (old["level"], new["level"]) == ("flagged", "doubtful") and "could not test surroundings" in new["reason"]


def test_few_examples_or_a_concept_of_the_users_that_matters_leave_a_doubt():
    texts, labels = letters.reviews(n=60)
    (few,) = state_of(letters.audit(letters.reader(), texts[:60], labels[:60]))["verdicts"]
    assert few["level"] == "doubtful" and "under 40 examples" in few["reason"]
    concepts = {"praise": ics.edits.DropWords(letters.JUDGEMENTS[1])}
    (asked,) = state_of(letters.audit(letters.reader(), texts, labels, concepts=concepts))["verdicts"]
    assert asked["level"] == "doubtful" and "depend on praise" in asked["reason"]


def test_the_csv_marks_the_flag():
    widget = signed_reviews(3)
    table = pd.read_csv(io.StringIO(ask(widget, "csv")["value"]))
    flag = letters.flags(widget).iloc[0]
    (row,) = table.query("shortcut").itertuples()
    assert (row.concept, row.kind, row.verdict) == (flag.concept, "phrase", "flagged")
    assert row.flipped == pytest.approx(flag.flipped)
    assert table.effect[table.verdict == "not_tested"].isna().all()


def test_a_report_names_its_model_its_data_and_its_date_and_no_path(tmp_path):
    folder = ponds.save(tmp_path / "pond survey")
    old, new = (ics.audit(model, folder, n=2, **ponds.OPTIONS) for model in (ponds.old(), ponds.new()))
    old.result.save(tmp_path / "audit.ics")
    said = state_of(ics.AuditWidget(ics.load(tmp_path / "audit.ics")))["provenance"]
    assert "Sequential, weights " in said and "\u201cpond survey\u201d" in said and tmp_path.name not in said
    assert (date.today() - date.fromisoformat(old.result.settings["date"])).days in (0, 1)
    assert old.result.settings["date"] in said and said in str(old.result)
    assert old.result.settings["identities"] != new.result.settings["identities"]


def test_classes_that_start_alike_keep_their_whole_names():
    state = state_of(signed_reviews(3, class_names=["Shoes, men", "Shoes, women"]))
    assert state["classWords"] == ["Shoes, men", "Shoes, women"]
    assert "\u201cShoes, women\u201d rests on" in state["findings"][0]["title"]
    assert state_of(signed_reviews(3, class_names=["tabby, cat", "pug, dog"]))["classWords"] == ["tabby", "pug"]


def test_the_overview_leads_with_the_flag_and_gives_found_concepts_no_shared_column():
    state = state_of(ponds.compared())
    assert state["columns"][0] == "mark" and not any("concept" in column for column in state["columns"])
    assert all(cell["label"].endswith(" region") for sheet in state["sheets"] for cell in sheet["found"])


def test_every_mistake_can_be_reached_and_rows_lead_with_the_column_that_is_blamed(tmp_path):
    rows, labels = letters.loans(width=9)
    rows["stamp"] = labels ^ (rows.index % 14 == 0)
    widget = letters.audit(letters.lender(lambda rows: 12 * rows.stamp - 6), rows, labels)
    wrong = widget.result.examples.query("label == 0 and predicted == 1")
    pages = [ask(widget, "mistake", of=[0, 0, 1, page])["value"] for page in range(4)]
    assert sorted(picture["name"] for page in pages for picture in page["pictures"]) == sorted(wrong.name)
    assert pages[0]["count"] == len(wrong) > 24 and pages[0]["columns"][0] == "stamp"
    assert page_data(widget, tmp_path)["answers"][f"{state_of(widget)['key']}/mistake/0,0,1,3"] == pages[3]
