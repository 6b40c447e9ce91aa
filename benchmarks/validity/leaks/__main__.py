"""python -m benchmarks.validity.leaks [--by-hand] [name ...] runs single cases, and publishes nothing."""

import argparse

from benchmarks.validity.leaks import data, runs, suite

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="names of cases, or their beginnings, such as format-03 or news")
    parser.add_argument("--by-hand", action="store_true", help="measure the true reliance, and leave out the audit")
    arguments = parser.parse_args()
    beginnings = tuple(arguments.names or [""])
    if unknown := [start for start in beginnings if not any(name.startswith(start) for name in suite.CASES)]:
        parser.error(f"no case begins with {', '.join(unknown)}. The cases are {', '.join(suite.CASES)}.")
    if data.is_there():
        for name, case in suite.CASES.items():
            if name.startswith(beginnings):
                print(runs.line(runs.outcome(name, case, audited=not arguments.by_hand)), flush=True)
