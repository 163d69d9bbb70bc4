"""Turn the results of run.py into the tables and the picture of docs/performance.md.

Usage: python benchmarks/plot.py RESULTS.json PICTURE.png
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure
from run import fastest_peer
from workloads import MAIN

results, ratios = json.loads(Path(sys.argv[1]).read_text()), {}
for name, result in results.items():
    own, peer = result["solvers"]["ogive"], fastest_peer(result)
    theirs = result["solvers"][peer]
    ratios[name] = theirs["seconds"] / own["seconds"]
    times = f"{own['seconds']:.3g} s | {peer} | {theirs['seconds']:.3g} s"
    memory = f"{own['megabytes']:.0f} / " + ("" if peer == "glmnet" else f"{theirs['megabytes']:.0f}")
    print(f"| `{name}` | {times} | **{ratios[name]:.1f}x** | {result['target']}x | {memory} |")

names = sorted(MAIN, key=ratios.get)
figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
bars = axes.barh(names, [ratios[name] for name in names], color="#2b6cb0")
axes.bar_label(
    bars, [f"{ratios[name]:.1f}x {fastest_peer(results[name])}" for name in names], padding=4, fontsize=9
)
axes.axvline(1, color="black", linewidth=0.8)
axes.set(
    xlabel="times as fast as the fastest peer, at equal accuracy",
    xlim=(0, 1.35 * max(map(ratios.get, names))),
)
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[2], dpi=110)
