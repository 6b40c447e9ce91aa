"""python -m benchmarks.speed [part ...] writes the tables of docs/performance.md."""

import sys
import warnings

from benchmarks.speed import (
    audit,
    background,
    concepts,
    discovery,
    first_maps,
    large_files,
    leaks,
    masks,
    passes,
    repair,
    scale,
    widget,
)

PARTS = {"passes": passes, "concepts": concepts, "masks": masks, "scale": scale, "widget": widget}
PARTS |= {"discovery": discovery, "background": background, "audit": audit, "leaks": leaks, "repair": repair}
PARTS |= {"large-files": large_files, "first-maps": first_maps}
RUNS = {name: part.main for name, part in PARTS.items()} | {"audit-scale": audit.at_scale}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or RUNS:
        RUNS[name]()
