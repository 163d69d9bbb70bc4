"""Each solver as a function of a workload and a tolerance, with iteration caps lifted and early exits off.

It returns coefficients (lambdas, 1 or K, p) and intercepts (lambdas, 1 or K), perhaps as a function that
builds them off the clock. Any conversion of the input is on the clock.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse


def ogive(work, tol):
    import ogive

    X, options = (
        work.X if work.table is None else work.table,
        {"l1_ratio": work.l1_ratio, "weights": work.weights},
    )
    options |= {} if tol is None else {"tol": tol}
    if len(work.lams) == 1:
        fit = ogive.fit(X, work.y, lam=work.lams[0], **options)
        return [np.atleast_2d(fit.coef)], [np.atleast_1d(fit.intercept)]
    fits, count = ogive.path(X, work.y, lams=work.lams, **options), len(work.lams)
    return lambda: (fits.coef.reshape(count, -1, work.X.shape[1]), fits.intercept.reshape(count, -1))


def _encoded(work):
    from sklearn.preprocessing import OneHotEncoder

    return work.X if work.table is None else OneHotEncoder().fit_transform(work.table)


def sklearn(work, tol, solver, module="sklearn"):
    estimator = __import__(f"{module}.linear_model", fromlist=[""]).LogisticRegression
    C = 1 / (work.lams[0] * work.total_weight)
    model = estimator(C=C, l1_ratio=work.l1_ratio, solver=solver, tol=tol, max_iter=100_000)
    model.fit(_encoded(work), work.y, work.weights)
    return [model.coef_], [model.intercept_]


def liblinear(work, tol):
    from liblinear.liblinearutil import train

    options = f"-s {6 if work.l1_ratio else 0} -c {1 / (work.lams[0] * len(work.y))} -B 1 -R -e {tol} -q"
    model = train(work.y, scipy.sparse.csr_matrix(_encoded(work)), options)
    weights = np.ctypeslib.as_array(model.w, (work.X.shape[1] + 1,)) * (
        1 if model.get_labels()[0] == 1 else -1
    )
    return [weights[None, :-1]], [weights[-1:]]


def glum(work, tol):
    from glum import GeneralizedLinearRegressor

    is_path = len(work.lams) > 1
    options = {"alpha": list(work.lams), "alpha_search": True} if is_path else {"alpha": work.lams[0]}
    model = GeneralizedLinearRegressor(
        family="binomial", l1_ratio=work.l1_ratio, gradient_tol=tol, max_iter=10_000, **options
    )
    model.fit(work.X, work.y, sample_weight=work.weights)
    if is_path:
        return model.coef_path_[:, None], model.intercept_path_[:, None]
    return [model.coef_[None]], [[model.intercept_]]


def _by_columns(X):
    return X.tocsc() if scipy.sparse.issparse(X) else np.asfortranarray(X)


def skglm(work, tol):
    from skglm import SparseLogisticRegression

    X, coefs, intercepts = _by_columns(work.X), [], []
    model = SparseLogisticRegression(l1_ratio=work.l1_ratio, tol=tol, max_iter=1000, warm_start=True)
    for lam in work.lams:
        model.set_params(alpha=lam).fit(X, work.y)
        coefs.append(model.coef_.copy())
        intercepts.append(np.atleast_1d(model.intercept_).copy())
    return coefs, intercepts


def adelie(work, tol):
    import adelie as ad

    X = _by_columns(work.X)
    X = ad.matrix.sparse(X, method="naive") if scipy.sparse.issparse(X) else X
    options = {
        "lmda_path": work.lams,
        "alpha": work.l1_ratio,
        "tol": tol,
        "irls_tol": tol,
        "max_iters": 10**8,
    }
    family = ad.glm.binomial(work.y.astype(float))
    state = ad.grpnet(X, family, early_exit=False, progress_bar=False, n_threads=1, **options)
    return lambda: (state.betas.toarray()[:, None], state.intercepts[:, None])


def in_r(script, X, y, *arguments, lams=()):
    """Run `glmnet.R` on these data, and return the numbers that it writes."""
    with tempfile.TemporaryDirectory() as folder:
        arrays = {"y": y, "lams": lams, "shape": X.shape}
        if scipy.sparse.issparse(X):
            X = X.tocsc()
            arrays |= {"x": X.data, "i": X.indices, "p": X.indptr}
        else:
            arrays["x"] = X.ravel("F")
        for name, values in arrays.items():
            np.asarray(values, np.float64).tofile(Path(folder) / name)
        command = [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_name("glmnet.R"), folder, script]
        subprocess.run([*command, *map(str, arguments)], check=True, capture_output=True)
        return np.fromfile(Path(folder) / "out")


def glmnet(work, tol):
    """Timed inside R, so it also returns its seconds."""
    out = in_r("fit", work.X, work.y, work.l1_ratio, tol, lams=work.lams)
    stacked = out[1:].reshape(-1, len(work.lams), work.X.shape[1] + 1).transpose(1, 0, 2)
    return stacked[:, :, 1:], stacked[:, :, 0], out[0]


# Each with the first rung of its ladder of tolerances.
PEERS = {
    **{
        name: (partial(sklearn, solver=name), 1e-2)
        for name in ("lbfgs", "newton-cg", "newton-cholesky", "saga")
    },
    "intelex": (partial(sklearn, solver="lbfgs", module="sklearnex"), 1e2),
    "liblinear": (liblinear, 1e-2),
    "glum": (glum, 1e-2),
    "skglm": (skglm, 1e-4),
    "adelie": (adelie, 1e-7),
    "glmnet": (glmnet, 1e-7),
}
