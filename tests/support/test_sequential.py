from itertools import combinations

import numpy as np
import pytest

from icswidget.support.sequential import falls_short, looks


def stop_of(values, level, risk):
    """It looks after every value, which is more often than an audit does."""
    counts = range(1, len(values))
    return next((count for count in counts if falls_short(values[:count], len(values), level, risk)), None)


@pytest.mark.parametrize(("total", "hits", "risk"), [(16, 2, 0.05), (14, 4, 0.2), (12, 6, 0.05)])
def test_over_every_order_a_mean_at_the_level_is_stopped_no_more_often_than_the_risk(total, hits, risk):
    orders = [np.isin(range(total), places) for places in combinations(range(total), hits)]
    stopped = np.mean([stop_of(order, hits / total, risk) is not None for order in orders])
    assert 0 < stopped <= risk


def test_the_same_holds_for_skewed_values():
    rng = np.random.default_rng(0)
    values = rng.beta(0.3, 0.7, 25)
    assert np.mean([stop_of(rng.permutation(values), values.mean(), 0.2) is not None for _ in range(400)]) <= 0.2


def test_values_of_zero_stop_soon_however_many_there_are():
    assert stop_of(np.zeros(25), 0.3, 0.2) == 5
    assert stop_of(np.zeros(10_000), 0.12, 0.05) < 30
    assert len(list(looks(200))) < 30 and max(looks(200)) < 200
