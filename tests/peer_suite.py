"""Run scikit-learn's installed tests of logistic regression with Ogive's estimators in place of its own.

    python tests/peer_suite.py [pytest's options]
"""

import sys

import pytest
import sklearn.linear_model

import ogive

if __name__ == "__main__":
    sklearn.linear_model.LogisticRegression = ogive.LogisticRegression
    sklearn.linear_model.LogisticRegressionCV = ogive.LogisticRegressionCV
    options = ["-q", "-p", "no:cacheprovider", "--pyargs", "sklearn.linear_model.tests.test_logistic"]
    sys.exit(pytest.main([*options, *sys.argv[1:]]))
