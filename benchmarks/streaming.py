"""Fits of data at least four times the memory that the process may use, against the fit in memory.

Usage: python benchmarks/streaming.py FOLDER, which needs 11 GB of disk, and 12 GB of memory for the
comparison.
The cap is RLIMIT_DATA, which on Linux counts everything but mapped files and code.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from workloads import synthetic

import ogive

ROWS, COLUMNS, CAP = 13_500_000, 50, 5 * 2**28
_MAPPED = """
import json, sys, numpy as np, ogive
fit = ogive.fit(*(np.load(f"{sys.argv[1]}/{name}.npy", mmap_mode="r") for name in "Xy"))
print(json.dumps({"coef": dict(zip(fit.names, fit.coef)), "intercept": fit.intercept}))
"""


def capped(*arguments):
    started = time.perf_counter()
    printed = subprocess.run(
        [sys.executable, *arguments],
        check=True,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    ).stdout
    return time.perf_counter() - started, json.loads(printed)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "table").mkdir(parents=True, exist_ok=True)
    X, y = synthetic(ROWS, COLUMNS)
    np.save(folder / "X.npy", X)
    np.save(folder / "y.npy", y)
    for lo in range(0, ROWS, 500_000):
        rows = pl.DataFrame(X[lo : lo + 500_000]).with_columns(y=y[lo : lo + 500_000])
        rows.write_parquet(folder / "table" / f"{lo:09}.parquet", compression="lz4", row_group_size=50_000)
    print(f"X is {X.nbytes / CAP:.1f} times the cap")
    jobs = {
        "memory map": ("-c", _MAPPED, folder),
        "Parquet folder": ("-m", "ogive", "fit", folder / "table", "--target", "y", "--json"),
    }
    for name, arguments in jobs.items():
        seconds, answer = capped(*arguments)
        gap = ogive.certify(X, y, list(answer["coef"].values()), answer["intercept"]).gap
        print(f"{name}: {seconds:.1f} s, within {gap:.0e} of the optimum in memory", flush=True)
