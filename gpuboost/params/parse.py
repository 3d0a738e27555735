"""Turns what a user wrote into `Params`, or into an error that says what to change."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from gpuboost.config import warn
from gpuboost.errors import XGBoostError
from gpuboost.formulas.loss import Loss
from gpuboost.params.spellings import NO_MEANING, NOT_BUILT, TUTORIAL_SPELLINGS
from gpuboost.params.table import CANONICAL, SPECS, Params

ParamsLike = Mapping[str, Any] | Iterable[tuple[str, Any]] | None

_TRANSLATORS = {
    (spelling.name, spelling.value): spelling.translate
    for spelling in TUTORIAL_SPELLINGS
    if spelling.translate is not None
}


def to_pairs(params: ParamsLike) -> list[tuple[str, Any]]:
    """The (name, value) pairs that are set; None stands for a parameter left alone."""
    try:
        pairs = params.items() if isinstance(params, Mapping) else params or ()
        return [(str(name), value) for name, value in pairs if value is not None]
    except (TypeError, ValueError):
        raise XGBoostError(
            f"Parameters are a dict or a list of (name, value) pairs, not {type(params).__name__}."
        ) from None


def parse_params(params: ParamsLike) -> Params:
    """Validate `params`, given as values or as text."""
    return Params(**canonical_values(params))


def canonical_values(params: ParamsLike) -> dict[str, Any]:
    """The validated values of just the parameters given, by canonical name."""
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    idle = []
    for written, value in to_pairs(params):
        if written in NO_MEANING:
            idle.append(written)
        elif written in NOT_BUILT:
            _refuse_unless_default(written, value)
        else:
            source = f"{written}={value!r}"
            for name, converted in _read(written, value).items():
                if name in values:
                    converted = _reconcile(name, values[name], converted, sources[name], source)
                values[name], sources[name] = converted, source
    for name in idle:
        warn(
            f"The parameter {name} has no effect here: {NO_MEANING[name]}.", values.get("verbosity")
        )
    return values


def _read(written: str, value: Any) -> dict[str, Any]:
    """The canonical names and values that one pair stands for."""
    if written == "booster" and str(value) == "gblinear":
        raise XGBoostError(
            "booster='gblinear' is not supported: gpuboost grows trees. "
            "For a linear model use scikit-learn's ElasticNet or LogisticRegression."
        )
    if written == "objective" and isinstance(value, Loss):
        return {"loss": value}
    translate = _TRANSLATORS.get((written, None))
    if translate is None and isinstance(value, str):
        translate = _TRANSLATORS.get((written, value))
    if translate is None and written not in CANONICAL:
        raise XGBoostError(_unknown(written))
    try:
        if translate is not None:
            return dict(translate(value))
        return {CANONICAL[written]: SPECS[CANONICAL[written]].kind.convert(value)}
    except (TypeError, ValueError, OverflowError):
        if translate is not None:
            raise XGBoostError(f"{value!r} is not a value for {written}.") from None
        allowed = SPECS[CANONICAL[written]].kind.allowed
        raise XGBoostError(f"{written} must be {allowed}, not {value!r}.") from None


def _reconcile(name: str, first: Any, second: Any, first_source: str, second_source: str) -> Any:
    if name == "eval_metric":
        return tuple(dict.fromkeys(first + second))
    if first == second:
        return first
    if name == "device":
        # "auto" and "cuda" leave open what "cuda:1" settles.
        vague, exact = sorted((first, second), key=lambda device: (device != "auto", len(device)))
        if vague == "auto" or exact.startswith(vague + ":"):
            return exact
    raise XGBoostError(f"{first_source} and {second_source} disagree about {name}. Give only one.")


def _refuse_unless_default(name: str, value: Any) -> None:
    feature, default = NOT_BUILT[name]
    if str(value) != default:
        raise XGBoostError(f"{name}={value!r} asks for {feature}, which gpuboost does not have.")


def _unknown(name: str) -> str:
    known = [*CANONICAL, *NO_MEANING, *NOT_BUILT, *(old for old, _ in _TRANSLATORS)]
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"Unknown parameter {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
