import re

import pytest
from playwright.sync_api import expect

import icswidget as ics
from tests.browser import cells, lab
from tests.browser.test_concepts import button
from tests.browser.test_sharing import offline
from tests.quiz import people


def answer(widget, own, model):
    for question, yes in (("Would you call this", own), ("Will the model call this", model)):
        widget.get_by_role("group", name=question).get_by_label("Yes" if yes else "No").check()
    button(widget, "Next").click()


def saved(widget, folder):
    with widget.page.expect_download() as download:
        button(widget, "Save answers").click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


@pytest.mark.parametrize(("condition", "charts"), [("none", 0), ("global", 1), ("local", 2)])
def test_an_offline_page_saves_answers_that_score(browser, tmp_path, condition, charts):
    result = people.result()
    quiz = ics.quiz(result, condition, n=4, about=cells.HOSTILE[0])
    order, name = people.order_of(quiz, result), '=1+1, "Zoë"; 2'
    predicted = (result.examples.predicted == 0)[order].tolist()
    quiz.save_html(tmp_path / "quiz.html")
    widget = offline(browser, tmp_path / "quiz.html", viewport={"width": 480, "height": 900})
    expect(widget).to_contain_text(cells.HOSTILE[0])
    assert lab.serious_violations(widget.page) == []
    widget.get_by_label("Your name").fill(name)
    button(widget, "Start").click()
    expect(widget.locator("[data-explanation]:visible")).to_have_count(charts)
    expect(button(widget, "Next")).to_be_disabled()
    bars = widget.locator("[data-explanation=local] .ics-score").evaluate_all(
        "(all) => all.map((x) => +x.dataset.value)"
    )
    assert bars == (pytest.approx(result.local.ics[order[0]].tolist(), rel=1e-5) if charts == 2 else [])
    assert lab.serious_violations(widget.page) == []
    assert widget.page.evaluate("document.documentElement.scrollWidth") <= 480
    for says in predicted[:2]:
        answer(widget, True, says)
    widget.page.reload()
    expect(widget).to_contain_text("Question 3 of 4")
    widget.page.evaluate("sessionStorage.clear()")  # as closing the tab does
    widget.page.reload()
    expect(widget).to_contain_text("Question 3 of 4")
    assert ics.score_quiz(saved(widget, tmp_path)).participants.answered.tolist() == [2]
    answer(widget, False, predicted[2])
    answer(widget, False, not predicted[3])
    file = saved(widget, tmp_path)
    assert ",=1+1" not in file.read_text() and ',"=1+1' not in file.read_text()
    scores = ics.score_quiz(file)
    assert scores.participants.accuracy.to_dict() == {(condition, name): 0.75}
    assert scores.answers[["example", "own_answer"]].to_numpy().T.tolist() == [order, [1, 1, 0, 0]]
    button(widget, "Clear for the next person").click()
    widget.page.reload()
    expect(button(widget, "Start")).to_be_visible()
    assert widget.page.evaluate("window.hurt") is None and widget.page.errors == []


def test_a_quiz_in_a_notebook_hands_its_answers_to_python(notebook):
    widget = notebook.run("q = quiz_widget(); q")
    button(widget, "Start").click()
    answer(widget, True, False)
    answer(widget, False, True)
    button(widget, "Back").click()
    widget.get_by_role("group", name="Would you").get_by_label("Yes").check()
    notebook.becomes(
        "q.answers[['own_answer', 'model_answer']][:2].to_numpy().tolist()", [["yes", "no"], ["yes", "yes"]]
    )
    assert notebook.value("ics.score_quiz(q.answers).participants.answered.tolist()") == [2]
    assert re.fullmatch(r"participant \w+", notebook.value("q.answers.participant[0]"))
