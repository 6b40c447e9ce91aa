"""The quick start's pictures hold what their labels and arguments say."""

import numpy as np
import pytest

from icswidget.datasets import garden


def pixels(data):
    return np.stack(data.images).astype(int)


def on_grass(data):
    """No subject or date reaches the top rows."""
    red, green, _ = pixels(data)[:, :8].mean((1, 2)).T
    return green > red


def changed(first, second):
    return (pixels(first) != pixels(second)).any(3)


def test_the_seed_alone_decides_the_pictures():
    assert not changed(garden(4, seed=1), garden(4, seed=1)).any()
    assert changed(garden(4, seed=1), garden(4, seed=2)).any((1, 2)).all()


@pytest.mark.parametrize(("tied", "low", "high"), [(1, 1, 1), (0.6, 0.7, 0.9), (0, 0.4, 0.6), (-1, 0, 0)])
def test_the_ground_goes_with_the_class_as_far_as_it_is_tied(tied, low, high):
    data = garden(200, tied=tied)
    assert np.bincount(data.labels).tolist() == [100, 100]
    assert low <= np.mean(on_grass(data) == data.labels) <= high


def test_another_subject_changes_only_a_small_part():
    cups, flowers = (garden(8, subject=name) for name in ("cup", "flower"))
    assert (set(cups.labels), set(flowers.labels)) == ({0}, {1})
    assert all(0.03 < share < 0.2 for share in changed(cups, flowers).mean((1, 2)))


def test_another_ground_leaves_the_subject_as_it_is():
    paving, grass = (garden(8, tied=1, ground=name, dated=False) for name in ("paving", "grass"))
    assert on_grass(grass).all()
    assert not on_grass(paving).any()
    assert all(0.8 < share < 0.98 for share in changed(paving, grass).mean((1, 2)))


def test_the_date_changes_only_its_corner_and_is_on_about_half():
    plain = garden(60, dated=False)
    where = changed(plain, garden(60, dated=True))
    assert where[:, 130:, 80:].any((1, 2)).all()
    assert where.sum() == where[:, 130:, 80:].sum()
    assert 0.3 < changed(plain, garden(60)).any((1, 2)).mean() < 0.7


@pytest.mark.parametrize("wrong", [{"n": 0}, {"tied": 2}, {"subject": "cat"}, {"ground": "snow"}], ids=str)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(ValueError, match=rf"\b{next(iter(wrong))}\b"):
        garden(**{"n": 2} | wrong)
