from pathlib import Path

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression

from ogive.cli.parameters import read_parameters

# coef(glm(low ~ age + lwt + race + smoke, binomial, birthwt)), with white as the reference.
FROM_R = """\
(Intercept)         age         lwt   raceblack   raceother       smoke
   0.332452   -0.022478   -0.012526    1.231671    0.943263    1.054439
"""


@pytest.fixture
def ridge(births):
    """scikit-learn's coefficients at C = 1, the intercept first."""
    X = pd.get_dummies(births.drop("low").to_pandas())
    model = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, births["low"])
    return pd.Series([*model.intercept_, *model.coef_[0]], ["intercept", *X.columns], name="coef")


def test_translate_gives_c_from_lambda_and_the_rows(run):
    command = "translate --from glmnet --to sklearn lambda=0.01 alpha=0"
    for size in ("--rows 189", "--data births.csv", "--data births.csv --target low"):
        document = run(f"{command} {size} standardize=FALSE --json").json
        assert document["exact"] and document["params"]["C"] == pytest.approx(1 / (0.01 * 189))
    assert "StandardScaler" in run(f"{command} --rows 189").out
    assert "--data, or --rows" in run(command, 2).err
    assert "Did you mean 'alpha'?" in run(f"{command} alpa=1 --rows 5", 2).err


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("FALSE", False),
        ("None", None),
        ("c(0, -Inf, 1/4)", [0, -float("inf"), 0.25]),
        ("{0: 1, 'yes': 2.5},", {0: 1, "yes": 2.5}),
        ("'l1'", "l1"),
        ("balanced", "balanced"),
        ("-s 0 -c 1", "-s 0 -c 1"),
        ("open('x', 'w')", "open('x', 'w')"),
        ("1/0", "1/0"),
    ],
)
def test_values_are_literals_of_python_or_r(text, value):
    assert read_parameters([("name", text)]) == {"name": value}


def test_explain_reads_an_r_printout_with_its_own_terms_and_reference(run):
    Path("r.txt").write_text(FROM_R)
    result = run("explain births.csv -t low --coef r.txt --json")
    assert (result.json["status"], result.json["lam"]) == ("identified", 0)
    assert "'ptl', 'ht', 'ui', 'ftv'" in result.err


def test_explain_matches_the_names_of_statsmodels(run, births):
    params = smf.logit("low ~ C(race) + age", births.to_pandas()).fit(disp=0).params
    Path("params.txt").write_text(repr(params))
    assert run("explain births.csv -t low --coef params.txt --json").json["lam"] == 0


def test_explain_finds_the_penalty_in_a_csv_and_notices_the_event(run, ridge):
    ridge[::-1].to_csv("coef.csv")
    document = run("explain births.csv -t low --coef coef.csv --json").json
    assert document["params"]["sklearn"]["C"] == pytest.approx(1) and not document["flipped"]
    assert run("explain births.csv -t low --coef coef.csv --event 0 --json").json["flipped"]


@pytest.mark.parametrize("option", ["", "--no-intercept"])
def test_the_length_of_a_bare_list_tells_whether_it_has_an_intercept(run, option):
    fit = run(f"fit births.csv -t low --drop race --lam 0.1 {option} --json").json
    Path("list.txt").write_text(str([fit["intercept"]] * (not option) + list(fit["coef"].values())))
    document = run("explain births.csv -t low --drop race --coef list.txt --json").json
    assert document["lam"] == pytest.approx(0.1) and document["fit_intercept"] == (not option)
    assert "--drop" in run("explain births.csv -f 'low ~ age' --coef list.txt", 3).err


def test_two_fits_are_compared(run, ridge):
    ridge.to_csv("coef.csv")
    Path("r.txt").write_text(FROM_R)
    run("fit births.csv -t low --lam 0.05 --save model.json")
    command = "explain births.csv -t low --coef model.json --coef"
    assert [cause["name"] for cause in run(f"{command} coef.csv --json").json["causes"]] == [
        "penalty strength"
    ]
    result = run(f"{command} r.txt")
    assert "r.txt: These coefficients solve: no penalty" in result.out and "reference levels" in result.err


def test_a_name_that_the_data_lack_is_refused(run):
    Path("coef.csv").write_text("term,estimate\n(Intercept),1\nagee,2\n")
    assert "Did you mean 'age'?" in run("explain births.csv -t low --coef coef.csv", 3).err
