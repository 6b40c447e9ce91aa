"""Timing rivals in turns, so that a slow spell of the machine falls on all of them."""

import json
import resource
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from statistics import median
from time import perf_counter
from unittest import mock


def timed(work):
    began = perf_counter()
    answer = work()
    return perf_counter() - began, answer


@contextmanager
def counted_passes():
    """Count the inputs that icswidget runs, by whether that is in low precision."""
    from icswidget.models.backends import BackendChain, low_precision

    counts, run = Counter(), BackendChain.run

    def counted(chain, batch, name):
        counts[isinstance(chain._backends[0], low_precision.LowPrecisionBackend)] += len(next(iter(batch.values())))
        return run(chain, batch, name)

    with mock.patch.object(BackendChain, "run", counted):
        yield counts


def in_turns(rounds, *works):
    """Each one's median seconds, and its last answer."""
    runs = [[timed(work) for work in works] for _ in range(rounds)]
    return [median(seconds for seconds, _ in column) for column in zip(*runs, strict=True)], [
        answer for _, answer in runs[-1]
    ]


def best_batch(work, sizes):
    """The size at which `work(size)`, a fixed amount of work, is quickest."""
    seconds, _ = in_turns(2, *(lambda size=size: work(size) for size in sizes))
    return sizes[seconds.index(min(seconds))]


def row(work, peer, ours, theirs, agreement):
    return {
        "work": work,
        "against": peer,
        "icswidget": f"{ours:.3g} s",
        "peer": f"{theirs:,.0f} s" if theirs > 100 else f"{theirs:.3g} s",
        "times faster": f"**{theirs / ours:,.{2 if theirs < 10 * ours else 0}f}**",
        "answers": agreement,
    }


def alone(module, *arguments):
    """What `module.job(*arguments)` returns, and its peak gigabytes, in a process of its own."""
    code = f"import {module} as m, benchmarks.speed.timing as t; t.report(m.job(*{arguments!r}))"
    output = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", code], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    return json.loads(output.splitlines()[-1])


def report(answer):
    # On Linux, ru_maxrss starts from the parent's peak.
    if sys.platform == "linux":
        with open("/proc/self/status") as status:
            peak = next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([answer, peak / 1e9]))
