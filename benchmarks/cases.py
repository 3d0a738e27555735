"""What is timed: each case is a table, a job and the settings that every library gets."""

from dataclasses import dataclass, replace

from benchmarks.tables import Table

TREE_JOBS = ("constraints", "forest", "sampling", "dart", "refresh", "prune", "targets", "vector")
OBJECTIVE_JOBS = ("quantile", "tweedie", "ranking", "cox", "aft", "loss")
TRAINING_JOBS = (
    "fit",
    "frame",
    "polars",
    "sparse",
    "watched",
    "cv",
    "paged",
    *OBJECTIVE_JOBS,
    *TREE_JOBS,
)
PREDICTION_JOBS = ("predict", "row", "shap", "interactions")
NEW_PROCESS_JOBS = ("start", "command")


@dataclass(frozen=True)
class Case:
    family: str
    table: Table
    rounds: int
    job: str = "fit"
    about: str = ""  # what sets it apart, for readers of the results
    tree_method: str = "hist"
    objective: str = ""  # as XGBoost spells it; by default, the table's task decides
    leaves: int = 0  # if set, trees grow leaf by leaf
    share: float = 1.0  # of the rows and of the columns, for each tree
    by_name: bool = False  # too long to run unless asked for
    depth: int = 0  # these four are the run's, unless set
    threads: int = 0
    input: str = "host"
    device: str = "cpu"

    @property
    def name(self) -> str:
        return f"{self.family}-d{self.depth}" + (f"-{self.input}" if self.device == "cuda" else "")


_SMALL = Table(10_000, 20)
_MEDIUM = Table(100_000, 28)
_VALUES = Table(100_000, 28, classes=0)
_TALL = Table(1_000_000, 28)
_HIGGS = Table(10_500_000, 28)
_FRAME = Table(200_000, 20, categories=6)
_TREES = {
    "constraints": "monotone and interaction constraints",
    "forest": "4 parallel trees",
    "sampling": "gradient-based sampling of 20%",
    "dart": "dart, dropping 10%",
    "refresh": "the refresh updater",
    "prune": "the prune updater",
}

# The GPU tables have the shapes of the public ones that they are named after.
# They are listed cheapest first, so that a run that meets its budget has covered the most.
FAMILIES = {
    "cpu": (
        Case("tiny", Table(1_000, 10), 100),
        Case("small", _SMALL, 100),
        Case("tall", _TALL, 100),
        Case("one-thread", _TALL, 100, "alone", "`tall` on one thread", threads=1),
        Case("paged", _TALL, 100, "paged", "`tall` in batches, with the bins in a cache file"),
        Case("huge", Table(10_000_000, 28), 50, by_name=True),
        Case("narrow", Table(500_000, 4), 50),
        Case("wide", Table(50_000, 500), 50),
        Case("short", Table(1_000, 2_000), 10),
        Case("regression", _VALUES, 50, about="squared error"),
        Case("poisson", replace(_VALUES, counts=True), 50, objective="count:poisson"),
        Case("absolute", _VALUES, 50, objective="reg:absoluteerror"),
        Case("quantile", _VALUES, 20, "quantile", "3 quantiles"),
        Case("tweedie", _VALUES, 50, "tweedie"),
        Case("ranking", _VALUES, 30, "ranking", "rank:ndcg, queries of 100"),
        Case("cox", _VALUES, 30, "cox"),
        Case("aft", _VALUES, 30, "aft"),
        Case("loss", _MEDIUM, 50, "loss", "a loss written in Python, against a built-in one"),
        Case("multiclass", Table(100_000, 54, classes=7, flags=24), 20, about="24 columns of 0/1"),
        Case("classes", Table(20_000, 16, classes=26, integers=16), 20, about="small integers"),
        Case("missing", replace(_MEDIUM, missing=0.3), 50, about="30% missing"),
        Case("sparse", replace(_MEDIUM, rows=50_000), 20, "sparse", "spread over 28,000 columns"),
        Case("deep", _MEDIUM, 30, depth=12),
        Case("leafwise", _MEDIUM, 30, about="127 leaves, best first", leaves=127, depth=16),
        Case("subsample", _MEDIUM, 50, about="70% of rows and of columns", share=0.7),
        Case("auc", _MEDIUM, 50, "watched", "AUC of a test set each round"),
        Case("frame", _FRAME, 50, "frame", "estimator, pandas, 6 category columns"),
        Case("polars", _MEDIUM, 50, "polars", "estimator, Polars, float64"),
        Case("cv", _MEDIUM, 50, "cv", "5 folds"),
        Case("exact", Table(50_000, 20), 30, tree_method="exact"),
        Case("approx", _MEDIUM, 30, tree_method="approx"),
        *(Case(job, _MEDIUM, 50, job, about) for job, about in _TREES.items()),
        Case("targets", _VALUES, 20, "targets", "8 targets"),
        Case("vector", _VALUES, 20, "vector", "8 targets, vector leaves"),
        Case("predict", _TALL, 100, "predict", "all rows"),
        Case("predict-deep", replace(_TALL, rows=200_000), 50, "predict", "all rows", depth=10),
        Case("row", _SMALL, 100, "row", "one row, through the estimator"),
        Case("shap", _MEDIUM, 100, "shap", "SHAP values of a tenth of the rows"),
        Case("interactions", Table(40_000, 28), 100, "interactions", "of 1 row in 200"),
        Case("save", _SMALL, 500, "save", "a model to UBJSON"),
        Case("load", _SMALL, 500, "load", "UBJSON to a first prediction"),
        Case("start", Table(1_000, 20), 10, "start", "new process: import, fit, predict"),
        Case("command", _MEDIUM, 100, "command", "new process: train on a CSV file"),
    ),
    "cuda": (
        Case("fraud", Table(228_000, 29, rare=True), 500),
        Case("year", Table(464_000, 90, classes=0), 500),
        Case("covertype", Table(465_000, 54, classes=7, flags=44), 500),
        Case("higgs", _HIGGS, 500),
        Case("predict", _HIGGS, 500, job="predict"),
        Case("shap", Table(1_000_000, 28), 500, job="shap"),
        Case("interactions", Table(1_000_000, 28), 500, job="interactions"),
        Case("sampling", _HIGGS, 500, job="sampling"),
        Case("dart", Table(1_000_000, 28), 200, job="dart"),
        Case("vector", Table(1_000_000, 28, classes=0), 100, job="vector"),
        Case("epsilon", Table(400_000, 2_000), 500),
        Case("airline", Table(92_000_000, 13, integers=7), 500),
    ),
}


def select(
    cases: list[Case],
    device: str,
    depths: list[int],
    inputs: list[str],
    rounds: int | None,
    scale: float,
    threads: int,
) -> list[Case]:
    """Each case under each of the run's settings."""
    settled = (
        replace(
            case,
            table=case.table if case.table.name else case.table.scaled(scale),
            rounds=rounds or case.rounds,
            depth=case.depth or depth,
            input=kind,
            device=device,
            threads=case.threads or threads,
        )
        for kind in inputs
        for depth in depths
        for case in cases
    )
    return list(dict.fromkeys(settled))
