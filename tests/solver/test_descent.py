import numpy as np
import pytest
from truth import DATA, Objective, read_columns, simulate

import ogive

TOY = read_columns(DATA / "reference" / "data" / "toy.csv")
X, Y = TOY["x"][:, None], TOY["y"]


def test_each_step_is_the_learning_rate_times_the_mean_gradient():
    fit, objective = ogive.fit(X, Y, method="gradient-descent", learning_rate=1.0), Objective(X, Y)
    A, b = np.column_stack((np.ones(len(Y)), X)), np.zeros(2)
    for value in fit.trace[:20]:
        assert value == pytest.approx(objective(b[1:], b[0]), rel=1e-12)
        b -= A.T @ (1 / (1 + np.exp(-A @ b)) - Y) / len(Y)
    assert 0 < fit.objective / (8.97159657225 / 100) - 1 <= 1e-8 and fit.certificate.gap <= 1e-8


def test_stopping_on_a_small_change_gives_the_published_digits():
    trace = ogive.fit(X, Y, method="gradient-descent", learning_rate=1.0).trace
    # Update k sets out from trace[k - 1], which is compared with the loss before it.
    assert np.argmax(np.abs(np.diff(trace)) / trace[:-1] < 5e-10) + 2 == 3788
    with pytest.raises(ogive.ConvergenceError, match="3,788 steps") as caught:
        ogive.fit(X, Y, method="gradient-descent", learning_rate=1.0, max_iter=3788)
    stopped = caught.value.fit
    np.testing.assert_allclose(
        [stopped.intercept, stopped.coef[0]], [-1.64814809, 6.90478134], rtol=0, atol=1e-7
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"lam": 0.05, "l1_ratio": 0.5, "lower": -0.2}, {"lam": 0.05, "l1_ratio": 1.0, "grouped": True}],
)
def test_automatic_rate_descends_at_every_step(options, classes):
    X, y = simulate(200, 4, classes)
    fit = ogive.fit(X, y, method="gradient-descent", **options)
    assert (np.diff(fit.trace) <= 0).all()
    assert Objective(X, y, **options)(fit.coef, fit.intercept) == pytest.approx(
        ogive.fit(X, y, **options).objective, rel=1e-8
    )


def test_divergence_and_hopeless_scaling_are_reported():
    X, y = simulate(200, 4)
    with pytest.raises(ogive.ConvergenceError, match="diverged"):
        ogive.fit(X, y, method="gradient-descent", learning_rate=500.0)
    with pytest.raises(ogive.ConvergenceError, match="scale"):
        ogive.fit(X * [1e-4, 1, 1, 1e4], y, method="gradient-descent")
