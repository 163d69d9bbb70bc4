"""Run scikit-learn's installed tests of logistic regression with Ogive's estimators in place of its own.

    python tests/peer_suite.py [--any-wording] [pytest's options]

`--any-wording` still requires each error and warning, but not scikit-learn's sentence for it.
docs/from-sklearn.md accounts for the failures that remain.
"""

import sys

import pytest
import sklearn.linear_model

import ogive


def without_match(expectation):
    return lambda *arguments, match=None, **keywords: expectation(*arguments, **keywords)


if __name__ == "__main__":
    sklearn.linear_model.LogisticRegression = ogive.LogisticRegression
    sklearn.linear_model.LogisticRegressionCV = ogive.LogisticRegressionCV
    options = sys.argv[1:]
    if "--any-wording" in options:
        options.remove("--any-wording")
        pytest.raises, pytest.warns = without_match(pytest.raises), without_match(pytest.warns)
    suite = "sklearn.linear_model.tests.test_logistic"
    sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "--pyargs", suite, *options]))
