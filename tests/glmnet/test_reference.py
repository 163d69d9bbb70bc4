"""Every stored answer of R's glmnet and cv.glmnet."""

import numpy as np
import pytest
import truth
from numpy.testing import assert_allclose, assert_array_equal

import ogive


def call(case):
    X, y, trials, per_row = truth.reference_arrays(case)
    arguments = {name.replace(".", "_"): value for name, value in case["params"].items()}
    if "lambda" in arguments:
        arguments["lambda_"] = arguments.pop("lambda")
    for name in {"penalty_factor", "lower_limits", "upper_limits"} & set(arguments):
        arguments[name] = truth.numbers(arguments[name])
    if "exclude" in arguments:
        arguments["exclude"] = np.array(arguments["exclude"]) - 1
    function = ogive.cv_glmnet if case["function"] == "cv.glmnet" else ogive.glmnet
    return function(X, y if trials is None else np.column_stack((trials - y, y)), **per_row, **arguments)


@pytest.mark.parametrize("case", truth.reference_cases("glmnet"), ids=lambda case: case["name"])
def test_matches_r(case):
    result, expected = call(case), case["output"]
    model, tolerance = getattr(result, "glmnet_fit", result), 10 * case["check"]["coef_error"] + 1e-9
    assert_allclose(model.lambda_, expected.get("lambda", case["params"].get("lambda")), rtol=1e-9)
    assert_array_equal(model.df, expected["df"])
    assert_allclose(model.dev_ratio, expected["dev_ratio"], rtol=0, atol=tolerance)
    assert_allclose(model.nulldev, expected["nulldev"], rtol=1e-9)
    points = expected.get("coef_index", [0])
    for ours, theirs in ((model.a0, expected["intercept"]), (model.beta, expected["coef"])):
        assert_allclose(np.moveaxis(ours, -1, 0)[points].ravel(), np.ravel(theirs), rtol=0, atol=tolerance)
    assert all(fit.certificate.converged for fit in model.path)
    if "cvm" in expected:
        assert_allclose(
            [result.cvm, result.cvsd], [expected["cvm"], expected["cvsd"]], rtol=0, atol=tolerance
        )
        assert (result.index_min, result.index_1se) == (expected["index_min"], expected["index_1se"])
        chosen = [expected["lambda_min"], expected["lambda_1se"]]
        assert_allclose([result.lambda_min, result.lambda_1se], chosen, rtol=1e-9)
