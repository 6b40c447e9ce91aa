"""The metrics. A new one is a file in this folder and an entry in a list here, which tables and radars follow."""

from collections.abc import Container

from icswidget.comparing.metrics import leaf, revel
from icswidget.comparing.metrics.base import Metric

METRICS = [revel.CONCORDANCE, revel.FIDELITY, revel.PRESCRIPTIVITY, revel.CONCISENESS, revel.ROBUSTNESS]
LEAF_METRICS = [leaf.CONCORDANCE, leaf.FIDELITY, leaf.PRESCRIPTIVITY, leaf.REITERATION]  # computed with `leaf_k=`


def on_radar(columns: Container[str]) -> list[Metric]:
    """List the radar's metrics that a table of scores has. One from an older file lacks the metrics that came later."""
    return [metric for metric in METRICS if metric.key in columns]


def measured_in(columns: Container[str]) -> list[Metric]:
    """List all the metrics that a table of scores has."""
    return [metric for metric in (*METRICS, *LEAF_METRICS) if metric.key in columns]
