"""Gradient descent beside Newton's method and scikit-learn, on one column and a hundred rows.

Run it with `python examples/gradient_descent.py`.
"""

from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

import ogive

x, y = np.loadtxt(Path(__file__).with_name("toy.csv"), delimiter=",", skiprows=1, unpack=True)
X = x[:, None]


def show(name, intercept, slope, steps):
    gap = ogive.certify(X, y, [slope], intercept).gap
    print(f"{name:<34}{intercept:13.8f}{slope:12.8f}{steps:8}{gap:10.1e}")


print(f"{'':<34}{'intercept':>13}{'slope':>12}{'steps':>8}{'gap':>10}")
newton = ogive.fit(X, y)
show("Newton", newton.intercept, newton.coef[0], len(newton.trace) - 1)

for name, rate in (("descent, safe rate", None), ("descent, rate 1", 1.0)):
    descent = ogive.fit(X, y, method="gradient-descent", learning_rate=rate)
    show(name, descent.intercept, descent.coef[0], len(descent.trace) - 1)

# A popular rule: make an update, and stop if the loss that it set out from had changed by under 5e-10.
changes = np.abs(np.diff(descent.trace)) / descent.trace[:-1]
updates = int(np.argmax(changes < 5e-10)) + 2
try:
    ogive.fit(X, y, method="gradient-descent", learning_rate=1.0, max_iter=updates)
except ogive.ConvergenceError as error:
    early = error.fit
show("descent, until the loss settles", early.intercept, early.coef[0], updates)

print(f"{'  as a blog post printed it':<34}{-1.64814809:13.8f}{6.90478134:12.8f}")

theirs = LogisticRegression(C=1e10).fit(X, y)
show("scikit-learn at its defaults", theirs.intercept_[0], theirs.coef_[0, 0], theirs.n_iter_[0])

excess = early.objective / newton.objective - 1
print(
    "\nA small change in the loss shows only that the steps are short. "
    f"By update {updates} each one removes\n"
    f"1/{excess / changes[updates]:.0f} of what is left, "
    f"so the loss is still {excess:.1e} too high, and the slope is "
    f"off by {newton.coef[0] - early.coef[0]:.0e}.\nThe gap bounds the distance to the minimum itself."
)
