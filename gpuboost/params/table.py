"""Every parameter once: name, aliases, default, range and help."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from gpuboost.formulas.loss import Loss
from gpuboost.params import kinds
from gpuboost.params.kinds import Kind, choice, integer, number


@dataclass(frozen=True)
class Spec:
    default: Any
    kind: Kind
    help: str
    aliases: tuple[str, ...]
    shapes_model: bool


def _param(default: Any, kind: Kind, help: str, *aliases: str, shapes_model: bool = True) -> Any:
    spec = Spec(default, kind, help, aliases, shapes_model)
    return field(default=default, metadata={"spec": spec})


def _as_json(value: Any) -> Any:
    return [_as_json(item) for item in value] if isinstance(value, tuple) else value


_FRACTION = number(0, 1, "(]")


@dataclass(frozen=True)
class Params:
    """Validated parameters under their canonical names. Build one with `parse_params`."""

    objective: str = _param("reg:squarederror", kinds.NAME, "The loss to minimise.")
    loss: Loss | None = _param(  # noqa: RUF009 (it makes a field)
        None,
        kinds.LOSS,
        "A loss of your own, which `objective` may also hold. "
        "A named `objective` beside it only turns margins into predictions.",
        shapes_model=False,
    )
    num_class: int = _param(0, integer(0, 65_535), "Number of classes, for `multi:` objectives.")
    base_score: tuple[float, ...] | None = _param(
        None, kinds.NUMBERS, "The prediction before any tree. Unset, it is the best constant."
    )
    scale_pos_weight: float = _param(1.0, number(0), "Multiplies the weight of rows labelled 1.")
    huber_slope: float = _param(
        1.0, number(0, ends="(]"), "Where `reg:pseudohubererror` turns from square to linear."
    )
    tweedie_variance_power: float = _param(
        1.5, number(1, 2, "[)"), "For `reg:tweedie`: 1 is Poisson, and near 2 is gamma."
    )
    quantile_alpha: tuple[float, ...] | None = _param(
        None, kinds.LEVELS, "The levels that `reg:quantileerror` predicts, one output each."
    )
    expectile_alpha: tuple[float, ...] | None = _param(
        None, kinds.LEVELS, "The levels that `reg:expectileerror` predicts, one output each."
    )
    aft_loss_distribution: str = _param(
        "normal",
        choice("normal", "logistic", "extreme"),
        "For `survival:aft`: the noise in the logarithm of the time.",
    )
    aft_loss_distribution_scale: float = _param(
        1.0, number(0, ends="(]"), "For `survival:aft`: the scale of that noise."
    )
    lambdarank_pair_method: str = _param(
        "topk",
        choice("topk", "mean"),
        "Pair each top document with all below it, or each document with random others.",
    )
    lambdarank_num_pair_per_sample: int | None = _param(
        None,
        integer(1, 2**32 - 1),
        "How many top documents (32 if unset), or how many random partners (1).",
    )
    lambdarank_normalization: bool = _param(
        True, kinds.FLAG, "Damp the gradients of queries that have many pairs."
    )
    lambdarank_score_normalization: bool = _param(
        True, kinds.FLAG, "Divide a pair's weight by the gap between its scores."
    )
    lambdarank_unbiased: bool = _param(
        False, kinds.FLAG, "Labels are clicks: estimate and remove the bias of each position."
    )
    lambdarank_bias_norm: float = _param(
        1.0, number(0), "Shrinks the estimated biases of positions towards 1."
    )
    ndcg_exp_gain: bool = _param(
        True, kinds.FLAG, "A document's gain in NDCG is 2^label - 1, or else its label."
    )

    eta: float = _param(0.3, number(0), "Multiplies each new tree's leaves.", "learning_rate")
    reg_lambda: float = _param(1.0, number(0), "L2 penalty on leaf weights.", "lambda")
    reg_alpha: float = _param(0.0, number(0), "L1 penalty on leaf weights.", "alpha")
    gamma: float = _param(0.0, number(0), "The least gain worth a split.", "min_split_loss")
    min_child_weight: float = _param(1.0, number(0), "The least sum of hessians in a child.")
    max_delta_step: float = _param(
        0.0, number(0), "The largest leaf weight before `eta`; 0 is no limit."
    )

    tree_method: str = _param(
        "hist",
        choice("hist", "approx", "exact"),
        "Split on cuts drawn once, on cuts drawn each round, or between any two values.",
    )
    grow_policy: str = _param(
        "depthwise", choice("depthwise", "lossguide"), "Split by level, or the best leaf first."
    )
    max_depth: int = _param(6, integer(0), "The deepest level of a tree; 0 is no limit.")
    max_leaves: int = _param(0, integer(0), "The most leaves in a tree; 0 is no limit.")
    max_bin: int = _param(256, integer(2, 65_536), "The most bins for one feature.")
    max_cat_to_onehot: int = _param(
        4, integer(1), "Features with fewer categories split one category from the rest."
    )
    max_cat_threshold: int = _param(
        64, integer(1), "Bounds the categories that a partition split scans from each end."
    )
    cat_regularization: float = _param(
        1.0,
        number(0, 1000),
        "How firmly columns of over 32 categories are kept from fitting noise; 0 is XGBoost's way.",
    )
    num_parallel_tree: int = _param(
        1, integer(1, 65_535), "Trees averaged in each round for each output, as in a forest."
    )
    monotone_constraints: tuple[int, ...] | Mapping[str, int] | None = _param(
        None, kinds.MONOTONE, "Predictions never fall (1) or never rise (-1) with a feature."
    )
    interaction_constraints: tuple[tuple[int | str, ...], ...] | None = _param(
        None, kinds.INTERACTIONS, "Groups of features that may share a path from root to leaf."
    )
    multi_strategy: str = _param(
        "one_output_per_tree",
        choice("one_output_per_tree", "multi_output_tree"),
        "With several outputs, grow a tree for each, or one tree whose leaves are vectors.",
    )

    booster: str = _param(
        "gbtree", choice("gbtree", "dart"), "`dart` leaves some earlier trees out of each round."
    )
    rate_drop: float = _param(0.0, number(0, 1), "The share of earlier trees that a round drops.")
    skip_drop: float = _param(0.0, number(0, 1), "The chance that a round drops none.")
    one_drop: bool = _param(False, kinds.FLAG, "Drop at least one tree, unless the round skips.")
    sample_type: str = _param(
        "uniform", choice("uniform", "weighted"), "Drop trees evenly, or by their weights."
    )
    normalize_type: str = _param(
        "tree",
        choice("tree", "forest"),
        "New trees weigh as much as each dropped tree, or as all of them together.",
    )

    process_type: str = _param(
        "default",
        choice("default", "update"),
        "`update` revisits a model's trees with `updater` instead of adding to them.",
        shapes_model=False,
    )
    updater: tuple[str, ...] = _param(
        (), kinds.UPDATERS, "The steps that make or revise each tree.", shapes_model=False
    )
    refresh_leaf: bool = _param(
        True, kinds.FLAG, "`refresh` renews leaves as well as statistics.", shapes_model=False
    )

    sampling_method: str = _param(
        "uniform",
        choice("uniform", "gradient_based"),
        "`subsample` draws rows evenly, or by the size of their gradients.",
    )
    subsample: float = _param(1.0, _FRACTION, "The share of rows drawn for each tree.")
    colsample_bytree: float = _param(1.0, _FRACTION, "The share of features drawn for each tree.")
    colsample_bylevel: float = _param(1.0, _FRACTION, "The share of those drawn for each level.")
    colsample_bynode: float = _param(1.0, _FRACTION, "The share of those drawn for each node.")
    seed: int = _param(0, kinds.SEED, "Seeds every random draw.", "random_state")

    n_estimators: int | None = _param(
        None,
        integer(0),
        "Rounds to train: `num_boost_round`, given among the parameters.",
        "num_boost_round",
        "num_round",
        shapes_model=False,
    )
    eval_metric: tuple[str, ...] = _param(
        (), kinds.NAMES, "Metrics to report. Unset, the objective's own.", shapes_model=False
    )
    disable_default_eval_metric: bool = _param(
        False, kinds.FLAG, "Leave out the objective's own metric.", shapes_model=False
    )
    device: str = _param(
        "auto",
        kinds.DEVICE,
        "Where to run. `auto` takes a working GPU when the job is large enough to gain.",
        shapes_model=False,
    )
    nthread: int = _param(
        0, kinds.THREADS, "CPU threads; 0 or less is all.", "n_jobs", shapes_model=False
    )
    verbosity: int | None = _param(
        None,
        integer(0, 3),
        "0 is silent, 1 warns, 2 and 3 also name the device. Unset, as in `set_config`.",
        shapes_model=False,
    )

    def changed(self) -> dict[str, Any]:
        """The parameters that differ from their defaults, as JSON values."""
        return {
            name: _as_json(getattr(self, name))
            for name, spec in SPECS.items()
            if getattr(self, name) != spec.default
        }

    def shaping(self) -> dict[str, Any]:
        """Those of `changed` that shape the model, and so belong in its file."""
        return {name: value for name, value in self.changed().items() if SPECS[name].shapes_model}


SPECS: dict[str, Spec] = {entry.name: entry.metadata["spec"] for entry in fields(Params)}
CANONICAL = {alias: name for name, spec in SPECS.items() for alias in (name, *spec.aliases)}
