"""What a quiz shows, and what it keeps to itself."""

import json

import numpy as np
import pytest
import torch

import icswidget as ics
from tests import kit
from tests.discovery import marks
from tests.quiz import people
from tests.widgets.front import page_data, state_of

CONDITIONS = ["none", "global", "local"]


def without_keys(data):
    """The coded predictions, and the quiz's own code, which is a hash of them."""
    state = data["states"][0]
    questions = [{**question, "key": len(question["key"])} for question in state["questions"]]
    return {**data, "states": [{**state, "key": "", "lead": state["lead"][1:], "questions": questions}]}


@pytest.mark.parametrize("score", ["ics", "effect"])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_page_is_the_same_whatever_the_predictions_labels_and_names(condition, score, tmp_path):
    explainer = people.explainer(permutations=1)  # too few, so that the results have a note
    result, other = (explainer.explain(people.examples(), target=0, labels=labels) for labels in (None, [2] * 12))
    other.examples["predicted"] = (result.examples.predicted == 0).astype(int)
    other.examples["probability"] = 1 - result.examples.probability
    other.examples[["baseline_probability", "coverage", "name"]] = 0.123, 0.456, "secret"
    other.summary["reading"] = "secret"
    ours, theirs = (page_data(ics.quiz(one, condition, score=score), tmp_path) for one in (result, other))
    assert ours != theirs
    assert without_keys(ours) == without_keys(theirs)
    assert other.notes and not any(note[:40] in json.dumps(theirs, ensure_ascii=False) for note in other.notes)


def test_each_condition_shows_its_own_scores_and_no_others():
    result = people.result()
    none, overall, local = (ics.quiz(result, condition) for condition in CONDITIONS)
    order = people.order_of(local, result)
    assert sorted(order) == list(range(12)) != order
    assert people.order_of(none, result) == people.order_of(overall, result) == order
    assert (
        state_of(none)["concepts"] == [] and state_of(none)["guide"] == [] and "green" not in json.dumps(state_of(none))
    )
    for widget in (none, overall):
        assert not any(question["scores"] or question["regions"] for question in state_of(widget)["questions"])
    for widget in (overall, local):
        shown = [concept["score"]["value"] for concept in state_of(widget)["concepts"]]
        np.testing.assert_allclose(shown, result.summary.ics, rtol=1e-5)
    shown = [[score["value"] for score in question["scores"]] for question in state_of(local)["questions"]]
    np.testing.assert_allclose(shown, result.local.ics.unstack().loc[order, ["red", "green"]], rtol=1e-5)
    # One example's score must not be among the class's numbers either.
    assert f"{result.local.ics[3, 'red']:.6g}" not in json.dumps(state_of(overall))


def test_the_cell_prints_no_result_and_a_page_carries_no_answers(tmp_path):
    widget = ics.quiz(people.result(), "none")
    data, _ = widget._repr_mimebundle_()
    assert data["text/plain"] == "A quiz of 12 questions, under the condition 'none'." and "image/png" not in data
    before = page_data(widget, tmp_path)
    assert widget.answers.empty
    people.answered(widget, "someone", [1] * 12, [0] * 12)
    assert page_data(widget, tmp_path) == before


def test_a_reference_gives_the_class_s_scores_and_examples_that_are_not_asked_about():
    explainer, asked = people.explainer(), people.examples()
    others = [*asked[:3], *people.examples(9, seed=500)]
    result, reference = (explainer.explain(some, target=0) for some in (asked, others))
    state = state_of(ics.quiz(result, "local", reference=reference, about="It was trained on <b>ponds</b>."))
    np.testing.assert_allclose([one["score"]["value"] for one in state["concepts"]], reference.summary.ics, rtol=1e-5)
    says = kit.balanced(3)(torch.stack([kit.to_tensor(picture) for picture in others])).argmax(1) == 0
    assert f"Of 9 other examples, which are not in this quiz, it predicts cat for {says[3:].sum()}." in state["about"]
    assert state["about"][-1] == "It was trained on <b>ponds</b>."
    previews = people.previews_of(reference)
    worked = {previews.index(one["preview"]): one["prediction"] for one in state["worked"]}
    assert len(worked) == 3 and min(worked) >= 3 and len(set(worked.values())) == 2
    assert all(text == f"The model {'predicts' if says[i] else 'does not predict'} cat." for i, text in worked.items())
    with pytest.raises(ValueError, match="every example of the reference"):
        ics.quiz(result, reference=result)
    with pytest.raises(ValueError, match="target name 'dog', and the result 'cat'"):
        ics.quiz(result, reference=explainer.explain(others, target=1))
    explainer.remove_concept("green")
    with pytest.raises(ValueError, match="the concept 'green'"):
        ics.quiz(result, reference=explainer.explain(others, target=0))


def test_a_label_among_independent_ones_is_predicted_from_one_half():
    result = people.explainer(output="multilabel").explain(people.examples(), target=2)
    widget = ics.quiz(result, "none")
    predicted = ics.score_quiz(people.answered(widget, "a", [1] * 12, [1] * 12)).examples.predicted
    logits = kit.balanced(3)(torch.stack([kit.to_tensor(picture) for picture in people.examples()]))
    assert predicted.tolist() == (logits[:, 2] > 0).tolist() != (logits.argmax(1) == 2).tolist()


def test_a_saved_result_sets_the_same_quiz(tmp_path):
    people.result().save(tmp_path / "result.ics")
    assert state_of(ics.quiz(ics.load(tmp_path / "result.ics"))) == state_of(ics.quiz(people.result()))


def test_n_draws_a_seeded_sample_and_leaves_the_global_generator_alone():
    before, result = np.random.get_state()[1].tolist(), people.result()
    orders = [people.order_of(ics.quiz(result, n=8, seed=seed), result) for seed in (0, 0, 1)]
    assert orders[0] == orders[1] != orders[2] and len(set(orders[2])) == 8
    assert np.random.get_state()[1].tolist() == before


def test_discovered_concepts_are_shown_by_their_regions_and_every_question_has_numbers():
    options = {"preprocess": ics.datasets.to_tensor, "progress": False, "target": 0}
    found = ics.discover(marks.model(), marks.pictures(20)[0], 3, **options)
    with pytest.warns(UserWarning) as caught:
        state, bare = (state_of(ics.quiz(found, condition)) for condition in ("local", "none"))
    assert any("about the 10 of the 20 examples" in str(one.message) for one in caught)
    assert all(item["region"] for concept in state["concepts"] for item in concept["items"])
    assert all(score["value"] is not None for question in state["questions"] for score in question["scores"])
    assert [one["key"] for one in state["questions"]] == [one["key"] for one in bare["questions"]]
    with pytest.warns(UserWarning), pytest.raises(ValueError, match=r"In 2 of the 12 questions.* at most 200 examples"):
        ics.quiz(found, n=12)
    with pytest.raises(ValueError, match="Choose the other score"):
        ics.quiz(found, score="ics")


def test_a_quiz_that_one_guess_would_pass_is_warned_of():
    predicted = people.result().examples.predicted
    alike = [picture for picture, label in zip(people.examples(), predicted, strict=True) if label == 0]
    result = people.explainer().explain(alike, target=0)
    with pytest.warns(UserWarning, match="same answer for all"):
        ics.quiz(result)


def test_bad_input_names_the_remedy():
    result = people.result()
    for given, options, message in [
        (result, {"condition": "both"}, "'none', 'global', 'local'"),
        (result, {"n": 13}, "use 12 or less"),
        (kit.explainer().explain(kit.noise(600, 0)), {}, "Pass n=40"),
        (kit.explainer(output="raw").explain(kit.EXAMPLES, target=0), {}, "plain numbers"),
        ("result.ics", {}, "ics.load"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            ics.quiz(given, **options)


def test_an_example_that_has_changed_cannot_be_asked_about():
    """These are too large for the result to keep a copy of them all."""
    examples = kit.noise(3, 0, shape=(3, 1024, 1024))
    result = kit.explainer(torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(8), kit.skip())).explain(examples, target=0)
    examples[2] += 1
    with pytest.raises(ValueError, match="example 2 has changed or is gone"):
        ics.quiz(result)
