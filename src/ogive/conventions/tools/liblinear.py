"""LIBLINEAR: c times the summed loss. The intercept is a column, and classes go one against the rest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ogive.conventions.draft import Draft
from ogive.conventions.facts import Facts
from ogive.conventions.objective import Objective
from ogive.errors import InputError, listing, suggestion
from ogive.model.options import require_number

TITLE = "LIBLINEAR"
DEFAULTS: dict[str, Any] = {"options": "-s 0"}
STEERING = ""

_L1_RATIO_OF_SOLVER = {0: 0.0, 6: 1.0, 7: 0.0}
_WITH_VALUE, _SWITCHES = ("-s", "-c", "-B", "-e", "-p", "-n", "-m"), ("-R", "-q")


def _parse(options: Any) -> tuple[dict[str, float], dict[Any, float]]:
    """The flags with their values, and the class weights."""
    if not isinstance(options, str):
        raise InputError(f"options must be text, such as '-s 0 -c 1 -B 1', not {options!r}.")
    flags, weights, words = {"-s": 1.0, "-c": 1.0, "-B": -1.0}, {}, iter(options.split())
    for word in words:
        if not (word in _WITH_VALUE or word in _SWITCHES or word.startswith("-w")):
            known = [*_WITH_VALUE, *_SWITCHES, "-w1"]
            raise InputError(f"LIBLINEAR has no option {word!r} for one fit.{suggestion(word, known)}")
        try:
            value = 1.0 if word in _SWITCHES else float(next(words, ""))
            if word.startswith("-w"):
                weights[int(word[2:])] = value
            flags[word] = value
        except ValueError:
            raise InputError(f"LIBLINEAR's {word} needs a number after it, as in '-c 1 -w1 3'.") from None
    return flags, weights


def _numbered(facts: Facts) -> bool:
    """LIBLINEAR's labels are whole numbers, so any others go by their position."""
    return facts.classes is None or all(isinstance(label, int | float) for label in facts.classes.tolist())


def read(params: Mapping[str, Any], facts: Facts) -> Objective:
    flags, weights = _parse(params["options"])
    if flags["-s"] not in _L1_RATIO_OF_SOLVER:
        raise InputError(
            f"LIBLINEAR's solver {flags['-s']:g} is not a logistic regression (its default, 1, is an SVM). "
            "Pass -s 0 for ridge or -s 6 for the lasso."
        )
    require_number("-c", flags["-c"], positive=True)
    require_number("-B", max(flags["-B"], 0.0))
    for label, weight in weights.items():
        require_number(f"-w{label}", weight)
    if "-R" in flags and flags["-B"] != 1:
        raise InputError("LIBLINEAR's -R needs -B 1.")
    if facts.classes is not None:
        labels = facts.classes.tolist()
        by_number = dict(zip(labels if _numbered(facts) else range(len(labels)), labels, strict=True))
        if stray := [f"-w{number}" for number in weights if number not in by_number]:
            raise InputError(f"{listing(stray)} names no class. They are numbered {listing(by_number)}.")
        weights = {by_number[number]: weight for number, weight in weights.items()}
    return Objective(
        strength=1 / flags["-c"],
        summed=True,
        l1_ratio=_L1_RATIO_OF_SOLVER[int(flags["-s"])],
        fit_intercept=flags["-B"] > 0,
        intercept_penalty=1 / flags["-B"] if flags["-B"] > 0 and "-R" not in flags else 0.0,
        kind=facts.kind("one-vs-rest"),
        class_weight=weights or None,
    )


def write(draft: Draft) -> dict[str, Any]:
    draft.only_models("one-vs-rest")
    draft.without_standardizing()
    draft.without_factors()
    draft.without_bounds()
    draft.without_offset()
    if draft.facts.weighted or draft.facts.counted:
        draft.cannot(
            "has no row weights or counts. If they are whole numbers, repeat each row that many times."
        )
    if draft.objective.mixed:
        nearest = float(round(draft.objective.l1_ratio))
        draft.cannot("has no elastic net, so there is no way to get the same fit.", l1_ratio=nearest)
    if not draft.objective.strength:
        draft.cannot("always penalises. A huge c comes close, but is not exact.", strength=1e-10, summed=True)
    objective = draft.objective
    words = [f"-s {6 if objective.l1_ratio else 0}", f"-c {objective.cost(draft.facts):.14g}"]
    if objective.fit_intercept:
        words.append("-B 1 -R" if objective.free_intercept else f"-B {1 / objective.intercept_penalty:.14g}")
    words += [f"-w{label:.0f} {weight:.14g}" for label, weight in _class_weights(draft).items()]
    draft.notes.append("LIBLINEAR's own weights favour the first label in the data, or +1 against -1.")
    return {"options": " ".join(words)}


def _class_weights(draft: Draft) -> Mapping[Any, float]:
    class_weight, classes = draft.objective.class_weight, draft.facts.classes
    if class_weight is None:
        return {}
    if classes is None and isinstance(class_weight, Mapping) and all(type(k) is int for k in class_weight):
        return class_weight
    factors = draft.facts.class_factors(class_weight)
    assert classes is not None
    if _numbered(draft.facts):
        return dict(zip(classes.tolist(), factors, strict=True))
    draft.notes.append(f"Number the classes from 0, in the order {listing(classes)}.")
    return dict(enumerate(factors))


def call(params: Mapping[str, Any], draft: Draft) -> str:
    return f'train(y, X, "{params["options"]} -e 1e-10")'
