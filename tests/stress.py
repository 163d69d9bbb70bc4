"""Random awkward problems, each of which must be certified or rightly diagnosed.

Run as `python tests/stress.py FIRST COUNT`. The suite runs the first few.
"""

import sys
import time

import numpy as np
import scipy.sparse
from scipy.optimize import linprog
from truth import Objective

import ogive


def awkward_problem(seed):
    rng = np.random.default_rng(seed)

    def sometimes(chance):
        return rng.random() < chance

    n, p = int(rng.choice([12, 40, 200, 1000, 6000])), int(rng.choice([1, 2, 5, 12, 40, 150]))
    classes = int(rng.choice([2, 2, 2, 3, 4])) if p < 150 or n < 1000 else 2
    Z = rng.standard_t(rng.choice([2, 30]), size=(n, p))
    if sometimes(0.3):
        Z += rng.normal(size=(n, 1)) * rng.choice([1, 10])
    if sometimes(0.3):
        Z *= rng.random((n, p)) < rng.choice([0.05, 0.3])
    if sometimes(0.2):
        Z[:, 0] = rng.random(n) < rng.choice([0.01, 0.3])
    eta = Z @ (rng.normal(size=(p, classes)) * (rng.random((p, 1)) < 0.6))
    eta *= rng.choice([0.3, 1, 3, 30]) / (eta.std() + 1e-9)
    eta[:, 0] += rng.choice([0, 0, 5])
    y = (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
    y[:classes] = np.arange(classes)
    X = Z.copy()
    if p > 2 and sometimes(0.2):
        X[:, -1] = X[:, 0] - X[:, 1] + rng.choice([0, 1e-7, 1e-4]) * Z[:, -1]
    if sometimes(0.25):
        X[:, rng.integers(p)] += 10.0 ** rng.integers(1, 6)
    if sometimes(0.4):
        X *= 10.0 ** (rng.uniform(-1, 1, p) * rng.choice([1, 4, 12]))
    options = {"fit_intercept": not sometimes(0.15)}
    if sometimes(0.7):
        options |= {"lam": 10 ** rng.uniform(-7, 0), "l1_ratio": rng.choice([0, 0.5, 1.0])}
        options |= {"standardize": sometimes(0.5), "grouped": classes > 2 and sometimes(0.3)}
        if sometimes(0.2):
            options["penalty_factor"] = rng.choice([0, 1, 1, 3, np.inf], p)
        if options["fit_intercept"] and sometimes(0.1):
            options["intercept_penalty"] = 1.0
    if sometimes(0.3):
        options["weights"] = np.exp(rng.normal(size=n) * rng.choice([0.5, 3])) * (rng.random(n) < 0.9)
        options["weights"][:classes] = 1
    if sometimes(0.2):
        options["offset"] = rng.normal(size=n if classes == 2 else (n, classes)) * rng.choice([1, 20])
    if sometimes(0.15):
        options["lower"] = rng.choice([-np.inf, 0, -0.3], p) / (X.std(axis=0) + 1e-30)
        options["upper"] = rng.choice([np.inf, np.inf, 0.3], p) / (X.std(axis=0) + 1e-30)
    if classes > 2 and sometimes(0.3):
        options["multinomial"] = "reference"
    storage = [np.ascontiguousarray, np.asfortranarray, scipy.sparse.csr_array][rng.integers(3)]
    return storage(X), y, options


def is_separated(objective, columns=None):
    """By one linear program on every row and rival class, over the coefficients that have no penalty."""
    X, free = objective.X[objective.w > 0], (objective.l1 == 0) & (objective.l2 == 0)
    free &= np.append(objective.fit_intercept, ~objective.excluded)
    if columns is not None:
        free[1:] &= np.isin(np.arange(X.shape[1]), columns)
    A = np.column_stack((np.ones(len(X)), X - free[0] * np.median(X, axis=0)))
    A = A / np.maximum(np.abs(A).max(axis=0), 1e-300)
    low = -1.0 * free * np.append(True, np.broadcast_to(objective.lower == -np.inf, X.shape[1]))
    high = 1.0 * free * np.append(True, np.broadcast_to(objective.upper == np.inf, X.shape[1]))
    own, count = objective.y[objective.w > 0].argmax(axis=1), objective.y.shape[1]
    contrasts = [np.eye(count)[own] - np.eye(count)[(own + k) % count] for k in range(1, count)]
    margins = np.vstack([(c[:, :, None] * A[:, None, :]).reshape(len(A), -1) for c in contrasts])
    bounds = np.tile(np.column_stack((low, high)), (count, 1))
    bounds[: len(free) * (count == 2 or objective.reference)] = 0
    tight = {"primal_feasibility_tolerance": 1e-10}
    answer = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=bounds, options=tight)
    return None if answer.status else -answer.fun > 1e-9 * len(margins) ** 0.5


def check(seed):
    """Returns "certified" or "separated", having confirmed it independently."""
    X, y, options = awkward_problem(seed)
    objective = Objective(X, y, **options)
    affordable = X.shape[0] * X.shape[1] * (y.max() ** 2) <= 60_000
    try:
        if "lam" in options and seed % 2:
            others = {name: value for name, value in options.items() if name != "lam"}
            fit = ogive.path(X, y, lams=options["lam"] * np.array([1.0, 1.2, 1.5, 4.0]), **others)[0]
        else:
            fit = ogive.fit(X, y, **options)
    except ogive.SeparationError as error:
        assert (
            not affordable or is_separated(objective, [int(name[1:]) for name in error.columns]) is not False
        )
        return "separated"
    assert fit.certificate.converged and fit.certificate.gap <= 1e-6
    value = objective(fit.coef, fit.intercept)
    sizes = np.abs(objective.X) @ np.abs(np.atleast_2d(fit.coef)).max(axis=0) + np.abs(fit.intercept).max()
    rounding = 1e-15 * (objective.w @ sizes + 1)
    assert abs(value - fit.objective) <= 1e-9 * value + rounding, (value, fit.objective)
    allowed = 1e-3 * np.sqrt(value) + rounding
    if objective.violation(fit.coef, fit.intercept) > allowed:
        # That overstates the excess in a tiny column under a ridge, so measure it from a verified optimum.
        best = ogive.fit(X, y, tol=1e-13, **options)
        assert objective.violation(best.coef, best.intercept) <= allowed
        assert value <= objective(best.coef, best.intercept) * (1 + 1e-8)
    return "certified"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    tally = {}
    for seed in range(first, first + count):
        started = time.perf_counter()
        try:
            outcome = check(seed)
        except Exception as error:
            outcome = "failed"
            X, y, options = awkward_problem(seed)
            shown = {name: value if np.ndim(value) == 0 else "..." for name, value in options.items()}
            print(seed, type(X).__name__, X.shape, y.max() + 1, shown, repr(error)[:150])
        if time.perf_counter() - started > 5:
            print(seed, f"took {time.perf_counter() - started:.0f} s")
        tally[outcome] = tally.get(outcome, 0) + 1
    print(tally)
