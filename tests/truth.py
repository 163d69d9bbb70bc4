"""Independent truth for the tests: the canonical objective in plain NumPy, and the stored reference fits."""

import csv
import json
from pathlib import Path

import numpy as np
import scipy.sparse
from scipy.special import logsumexp, softmax

DATA = Path(__file__).parent / "data"


def reference_cases(tool):
    return json.loads((DATA / "reference" / f"{tool}.json").read_text())["cases"]


def read_columns(path):
    """A CSV file as arrays, of numbers where every cell is one."""
    with open(path, newline="") as file:
        names, *rows = csv.reader(file)
    columns = {}
    for name, cells in zip(names, zip(*rows, strict=True), strict=True):
        try:
            columns[name] = np.array([float(cell) for cell in cells])
        except ValueError:
            columns[name] = np.array(cells)
    return columns


def reference_table(case):
    return read_columns(DATA / "reference" / case["data"])


def reference_arrays(case):
    """X; y as positions in the case's classes, or as successes; the trials, if any; and per-row columns."""
    table = reference_table(case)
    X = np.column_stack([table[name] for name in case["predictors"]])
    if isinstance(case["response"], list):
        failures, y = (table[name] for name in case["response"])
        trials = failures + y
    else:
        labels = [f"{v:g}" if isinstance(v, float) else v for v in table[case["response"]].tolist()]
        y, trials = np.array([case["classes"].index(label) for label in labels]), None
    per_row = {
        argument: np.column_stack([table[c] for c in column]) if isinstance(column, list) else table[column]
        for argument, column in case["columns"].items()
    }
    return X, y, trials, per_row


def numbers(values):
    """Stored numbers, in which infinity is text and R's NA is null."""
    return np.array(values, dtype=object).astype(float)


class Objective:
    """The canonical objective, from `ogive.fit`'s options. y holds 0 to K - 1, or successes."""

    def __init__(self, X, y, *, lam=0.0, l1_ratio=0.0, standardize=False, fit_intercept=True, **options):
        self.X = X.toarray() if scipy.sparse.issparse(X) else np.asarray(X, dtype=float)
        n, p = self.X.shape
        trials, weights = options.get("trials"), options.get("weights")
        w = (np.ones(n) if weights is None else np.asarray(weights, float)) * (
            1 if trials is None else trials
        )
        self.w = w / w.sum()
        if trials is None:
            self.y = np.eye(int(max(y)) + 1)[np.asarray(y, int)]
        else:
            share = y / np.maximum(trials, 1e-300)
            self.y = np.column_stack((1 - share, share))
        self.offset = options.get("offset", 0.0)
        scale = np.sqrt(self.w @ (self.X - self.w @ self.X) ** 2) if standardize else np.ones(p)
        factor = np.broadcast_to(options.get("penalty_factor", 1.0), p)
        l2_factor = np.broadcast_to(options.get("l2_factor", factor), p)
        self.excluded = np.isinf(factor) | np.isinf(l2_factor) | (scale < 1e-14 * np.abs(self.X).max(axis=0))
        s0 = options.get("intercept_penalty", 0.0)
        self.l1 = lam * l1_ratio * np.append(s0, np.where(self.excluded, 0, factor) * scale)
        self.l2 = lam * (1 - l1_ratio) * np.append(s0**2, np.where(self.excluded, 0, l2_factor) * scale**2)
        self.grouped, self.fit_intercept = options.get("grouped", False), fit_intercept
        self.reference = options.get("multinomial") == "reference"
        self.lower, self.upper = options.get("lower", -np.inf), options.get("upper", np.inf)

    def _scores(self, coef, intercept):
        eta = self.X @ np.asarray(coef).T + intercept + self.offset
        return np.column_stack((np.zeros(len(eta)), eta)) if eta.ndim == 1 else eta

    def _norms(self, b):
        return np.linalg.norm(b, axis=0, keepdims=True) if self.grouped else np.abs(b)

    def __call__(self, coef, intercept):
        eta = self._scores(coef, intercept)
        eta = eta - eta.max(axis=1, keepdims=True)
        loss = self.w @ (logsumexp(eta, axis=1) - (self.y * eta).sum(axis=1))
        b = np.column_stack((np.atleast_1d(intercept), np.atleast_2d(coef)))
        return loss + (self.l1 * self._norms(b)).sum() + (self.l2 * b**2).sum() / 2

    def violation(self, coef, intercept):
        """The largest violation of the optimality conditions, each over its column's root mean square."""
        b = np.column_stack((np.atleast_1d(intercept), np.atleast_2d(coef)))
        A = np.column_stack((np.ones(len(self.X)), self.X))
        residual = (softmax(self._scores(coef, intercept), axis=1) - self.y)[:, -len(b) :]
        norms = self._norms(b)
        slope = (residual.T * self.w) @ A + self.l2 * b + self.l1 * b / np.where(norms > 0, norms, 1)
        slopes = slope[:, 1:]
        slopes[((b[:, 1:] <= self.lower) & (slopes > 0)) | ((b[:, 1:] >= self.upper) & (slopes < 0))] = 0
        slopes[:, self.excluded] = 0
        slope[:, 0] *= self.fit_intercept
        slope[: int(self.reference)] = 0
        left = np.maximum(self._norms(slope) - self.l1 * (norms == 0), 0)
        return (left / np.maximum(np.sqrt(self.w @ A**2), 1e-300)).max()


def simulate(n, p, classes=2, *, seed=0, density=1.0, signal=1.0, correlation=0.5):
    """Correlated columns, and labels drawn from a model in which a third of them matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    if density < 1:
        X *= rng.random((n, p)) < density
    coef = rng.normal(size=(p, classes)) * (np.arange(p) % 3 == 0)[:, None]
    eta = X @ coef
    return X, (signal * eta / eta.std() + rng.gumbel(size=(n, classes))).argmax(axis=1)
