import numpy as np
import pytest
from scipy.stats import binom, false_discovery_control

from icswidget.support.cache import Cache
from icswidget.support.spool import Rows
from icswidget.support.statistics import adjust, central_95, permutation_p, sign_flip_p


def test_corrections_match_their_definitions():
    p = np.array([0.04, 0.001, 0.03, 0.5])
    assert adjust(p, "holm") == pytest.approx([0.09, 0.004, 0.09, 0.5])
    assert adjust(p, "bonferroni") == pytest.approx([0.16, 0.004, 0.12, 1])
    assert adjust(p, "none") == pytest.approx(p)
    many = np.random.default_rng(0).random((6, 9)) ** 3
    assert adjust(many, "bh") == pytest.approx(false_discovery_control(many, axis=1))


def test_p_counts_ties_and_the_score_itself():
    assert permutation_p(np.array([2.0, 9.0]), np.array([[1, 2, 3], [1, 2, 3]])).tolist() == [0.75, 0.25]


@pytest.mark.parametrize(("up", "down"), [(20, 0), (30, 2), (60, 10)])
def test_sign_flips_reach_below_what_can_be_drawn_but_never_below_the_exact_value(up, down):
    exact = 2 * binom.cdf(down, up + down, 0.5)
    assert exact * 0.999 <= sign_flip_p(np.array([1.0] * up + [-1.0] * down), 0) < 10 * exact < 1e-4


def test_cache_drops_what_was_used_least_recently():
    cache = Cache(10)
    for key in "ab":
        cache.put(key, key, 4)
    cache.get("a")
    cache.put("c", "c", 4)
    assert [cache.get(key) for key in "abc"] == ["a", None, "c"]
    assert cache.size == 8


@pytest.mark.parametrize("n", [1, 2, 41, 1000])
def test_the_central_interval_is_numpys(n):
    values = np.random.default_rng(n).normal(size=(3, 4, n))
    values[1, 2, 0] = np.nan
    np.testing.assert_allclose(central_95(values), np.percentile(values, [2.5, 97.5], -1), atol=1e-12)


def test_collected_rows_are_the_parts_in_order():
    rows, parts = Rows(), [np.random.default_rng(n).normal(size=(n, 2)) for n in (0, 3, 1, 0, 40, 2)]
    for part in parts:
        rows.add(part)
    np.testing.assert_array_equal(rows.array, np.concatenate(parts))


def test_a_cache_is_bounded_by_count_if_no_size_is_given():
    cache, made = Cache(2), []
    for key in "abacab":
        cache.get_or_make(key, lambda key=key: made.append(key) or key)
    assert made == list("abcb")
