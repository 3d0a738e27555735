"""The losses that training can minimise. A new one is a function and a row of the table."""

from difflib import get_close_matches

from gpuboost.errors import XGBoostError
from gpuboost.objectives import derivatives as of
from gpuboost.objectives import intercept as best
from gpuboost.objectives.labels import ABOVE_MINUS_ONE, AMOUNTS, POSITIVE, SHARES
from gpuboost.objectives.objective import Derivatives, Objective
from gpuboost.objectives.ranking import LambdaRank, cut_off
from gpuboost.objectives.survival import COX, aft
from gpuboost.objectives.user import user_objective
from gpuboost.params import Params

__all__ = [
    "OBJECTIVES",
    "Derivatives",
    "Objective",
    "default_metric",
    "get_objective",
    "objective_for",
]

_SOFTMAX = Objective(
    of.softmax, "mlogloss", best.log_shares, has_classes=True, takes_pos_weight=False
)


def _ranking(metric: str) -> Objective:
    """A pair's derivatives are logistic in the gap between its scores: see formulas/pairs.py."""
    return LambdaRank(of.logistic, metric, best.zero, takes_pos_weight=False)


OBJECTIVES = {
    "reg:squarederror": Objective(of.squared_error, "rmse", best.mean_label, in_label_units=True),
    "reg:squaredlogerror": Objective(
        of.squared_log_error,
        "rmsle",
        of.geometric_mean,
        ABOVE_MINUS_ONE,
        unit=of.geometric_mean,
        in_label_units=True,
    ),
    "reg:pseudohubererror": Objective(
        of.pseudo_huber,
        "mphe",
        best.root_of(of.pseudo_huber_slope),
        setting="huber_slope",
        tracked=of.root_residual,
        in_label_units=True,
    ),
    "reg:absoluteerror": Objective(
        of.absolute_error,
        "mae",
        best.root_of(of.absolute_slope),
        tracked=of.root_residual,
        in_label_units=True,
    ),
    "reg:quantileerror": Objective(
        of.quantile_error,
        "quantile",
        best.root_of(of.quantile_slope),
        setting="quantile_alpha",
        tracked=of.root_residual,
        in_label_units=True,
    ),
    "reg:expectileerror": Objective(
        of.expectile_error,
        "expectile",
        of.best_expectiles,
        setting="expectile_alpha",
        unit=of.gap_slopes,
        in_label_units=True,
    ),
    "reg:logistic": Objective(of.logistic, "rmse", best.log_odds, SHARES),
    "reg:gamma": Objective(of.gamma, "gamma-deviance", best.log_mean, POSITIVE),
    "reg:tweedie": Objective(
        of.tweedie,
        "tweedie-nloglik",
        best.log_mean,
        AMOUNTS,
        setting="tweedie_variance_power",
        unit=of.count_boost,
    ),
    "count:poisson": Objective(
        of.poisson, "poisson-nloglik", best.log_mean, AMOUNTS, unit=of.count_boost
    ),
    "binary:logistic": Objective(of.logistic, "logloss", best.log_odds, SHARES),
    "binary:logitraw": Objective(of.logistic, "logloss", best.log_odds, SHARES),
    "binary:hinge": Objective(of.hinge, "error", best.likelier_sign, SHARES),
    "multi:softprob": _SOFTMAX,
    "multi:softmax": _SOFTMAX,
    "survival:cox": COX,
    "survival:aft": aft("normal"),
    "rank:ndcg": _ranking("ndcg"),
    "rank:map": _ranking("map"),
    "rank:pairwise": _ranking("ndcg"),
}


def get_objective(name: str) -> Objective:
    if name in OBJECTIVES:
        return OBJECTIVES[name]
    close = get_close_matches(name, OBJECTIVES, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(OBJECTIVES)}."
    raise XGBoostError(f"Unknown objective {name!r}. {hint}")


def objective_for(params: Params) -> Objective:
    named = get_objective(params.objective)
    if params.loss is None:
        return aft(params.aft_loss_distribution) if params.objective == "survival:aft" else named
    if type(named) is not Objective or named.has_classes or named.setting.endswith("_alpha"):
        raise XGBoostError(
            f"A loss sees one label and one margin, so it cannot serve {params.objective}. "
            "Use a function that returns gradients and hessians."
        )
    return user_objective(params.loss)


def default_metric(params: Params) -> str:
    if params.num_class > 1:
        return "mlogloss"
    objective = objective_for(params)
    if isinstance(objective, LambdaRank) and cut_off(params):
        return f"{objective.metric}@{cut_off(params)}"
    if objective.setting == "tweedie_variance_power":
        return f"{objective.metric}@{params.tweedie_variance_power:g}"
    return objective.metric
