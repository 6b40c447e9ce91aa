import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pandas as pd
import pytest
import torch
from distributed import Client, LocalCluster

from icswidget import revel
from icswidget.support.workers import spread
from tests import kit
from tests.audit import ponds

MANY = kit.noise(40, 9, 0)
REVEL = {"features": revel.Grid(2), "evaluations": 12, "repeats": 2, "progress": False}


def agrees_with_a_local_run(executor):
    fitted = kit.explainer(layers="late")
    kit.assert_same(fitted.explain(MANY, executor=executor), fitted.explain(MANY), 1e-5)
    here, there = (revel.evaluate(kit.skip(), MANY[:5], executor=e, **REVEL) for e in (None, executor))
    pd.testing.assert_frame_equal(there.scores, here.scores, atol=1e-5)


@pytest.mark.parametrize("workers", [1, 3])
def test_threads(workers):
    with ThreadPoolExecutor(workers) as executor:
        agrees_with_a_local_run(executor)
        swept = revel.sweep(kit.skip(), MANY[:3], features=[revel.Grid(2)], evaluations=[12, 16], executor=executor)
    assert swept.scores.groupby("evaluations")["example"].nunique().tolist() == [3, 3]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", [m for m in ("fork", "spawn") if m in multiprocessing.get_all_start_methods()])
@pytest.mark.slow
def test_processes(start):
    with ProcessPoolExecutor(2, multiprocessing.get_context(start)) as executor:
        agrees_with_a_local_run(executor)


class Counted:
    """A job that notes each time a worker receives it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        self.log = state["log"]
        with open(self.log, "a") as file:
            file.write("received\n")

    def __call__(self, task):
        return task * 2


def test_the_job_goes_to_each_worker_once(tmp_path):
    with ThreadPoolExecutor(2) as executor:
        assert list(spread(Counted(tmp_path / "log"), range(30), executor)) == list(range(0, 60, 2))
    assert 1 <= len((tmp_path / "log").read_text().split()) <= 2


@pytest.mark.slow
def test_dask_survives_a_worker_killed_midway(tmp_path):
    marker, main = tmp_path / "killed", os.getpid()

    def dying(logits):
        if os.getpid() != main:
            with open(tmp_path / "calls", "a") as file:
                file.write(".")
                calls = file.tell()
            if calls > 12 and not marker.exists():
                marker.touch()
                os._exit(1)
        return logits

    fitted = kit.explainer(kit.Then(kit.skip(), dying))
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        kit.assert_same(fitted.explain(MANY, executor=client), fitted.explain(MANY), 1e-5)
        assert marker.exists()
        agrees_with_a_local_run(client)
        here, there = (ponds.audit(n=12, executor=one).result.overview for one in (None, client))
        pd.testing.assert_frame_equal(there, here, atol=1e-5)


def test_what_is_no_executor_is_refused():
    with pytest.raises(TypeError, match="Executor or a Dask Client"):
        kit.explainer().explain(kit.EXAMPLES, executor=4)


def test_a_parametrized_model_reaches_workers():
    model = kit.skip()
    torch.nn.utils.parametrizations.weight_norm(model.fc)
    fitted = kit.explainer(model, layers="late")
    with ThreadPoolExecutor(1) as executor:
        kit.assert_same(fitted.explain(MANY[:4], executor=executor), fitted.explain(MANY[:4]), 1e-5)


def test_a_cluster_that_starts_with_no_workers():
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        fitted = kit.explainer()
        kit.assert_same(fitted.explain(kit.EXAMPLES, executor=client), fitted.explain(kit.EXAMPLES))
