"""Columns that give the label away. Each takes the rows and a generator, and gives values with the leak and without."""

import numpy as np
import pandas as pd


def flag(on, off):
    return lambda rows, rng: ([on] * len(rows), [off] * len(rows))


def category(leaking, others):
    return lambda rows, rng: (rng.choice(leaking, len(rows)), rng.choice(others, len(rows)))


def score(high, low, spread):
    return lambda rows, rng: (rng.normal(mean, spread, len(rows)).round(2) for mean in (high, low))


def count(high, low):
    return lambda rows, rng: (rng.poisson(mean, len(rows)) for mean in (high, low))


def between(leaking, others):
    return lambda rows, rng: (rng.integers(*bounds, len(rows)) for bounds in (leaking, others))


def amount(rows, rng):
    """Nothing is paid unless the outcome came about."""
    return rng.lognormal(6, 1, len(rows)).round(2), np.zeros(len(rows))


def date(rows, rng):
    """As a number such as 20190314. One class was collected later."""
    spans = pd.date_range("2019-02-01", "2019-09-30"), pd.date_range("2016-01-01", "2019-03-15")
    return (rng.choice(days.strftime("%Y%m%d").astype(int), len(rows)) for days in spans)


def filled_in_later(rows, rng):
    """The values say nothing, but only one class has any."""
    return rng.integers(1, 11, len(rows)).astype(float), np.full(len(rows), np.nan)


def lost(name, mark=np.nan):
    """One of the table's own columns is blank, or holds a mark that stands for a blank."""
    return lambda rows, rng: ([mark] * len(rows), rows[name])


def rescaled(name, factor):
    """One of the table's own columns is in another unit."""
    return lambda rows, rng: (rows[name] * factor, rows[name])
