"""python -m benchmarks.reproduce [part ...] writes the tables of docs/reproduction.md and docs/validity.md."""

import sys
import warnings

from benchmarks.reproduce import bars, basketball, calibration, revel_findings, scenes, zebra
from benchmarks.validity import (
    adult,
    advice,
    audits,
    cebab,
    chance,
    cost,
    fills,
    imagenette,
    photographs,
    phrases,
    planted,
    precision,
    shapley,
    shortcuts,
)
from benchmarks.validity.flawed import tables as flawed
from benchmarks.validity.items import tables as items
from benchmarks.validity.leaks import tables as leaks
from benchmarks.validity.repairs import tables as repairs

PARTS = {"bars": bars, "scenes": scenes, "calibration": calibration, "revel": revel_findings, "zebra": zebra}
PARTS |= {"planted": planted, "cebab": cebab, "adult": adult, "chance": chance, "cost": cost}
PARTS |= {"shortcuts": shortcuts, "photographs": photographs, "imagenette": imagenette, "phrases": phrases}
PARTS |= {"basketball": basketball, "advice": advice, "shapley": shapley, "audits": audits}
PARTS |= {"flawed": flawed, "fills": fills, "leaks": leaks, "items": items, "repairs": repairs}
PARTS |= {"precision": precision}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for name in sys.argv[1:] or PARTS:
        PARTS[name].main()
