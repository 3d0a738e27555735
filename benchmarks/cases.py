"""What is timed: each case is a table, a job and the settings that every library gets."""

from dataclasses import dataclass, replace

from benchmarks.tables import Table

TREE_JOBS = ("constraints", "forest", "sampling", "dart", "refresh", "prune", "targets", "vector")
TRAINING_JOBS = ("fit", "frame", "cv", *TREE_JOBS)
PREDICTION_JOBS = ("predict", "row", "shap", "interactions")


@dataclass(frozen=True)
class Case:
    family: str
    table: Table
    rounds: int
    job: str = "fit"
    tree_method: str = "hist"
    depth: int = 6
    input: str = "host"
    device: str = "cpu"
    threads: int = 1

    @property
    def name(self) -> str:
        return f"{self.family}-d{self.depth}" + (f"-{self.input}" if self.device == "cuda" else "")


_SMALL = Table(10_000, 20)
_TALL = Table(1_000_000, 28)
_HIGGS = Table(10_500_000, 28)

# The GPU tables have the shapes of the public ones that they are named after.
# They are listed cheapest first, so that a run that meets its budget has covered the most.
FAMILIES = {
    "cpu": (
        Case("small", _SMALL, 100),
        Case("tall", _TALL, 100),
        Case("wide", Table(50_000, 500), 50),
        Case("multiclass", Table(100_000, 54, classes=7, flags=24), 30),
        Case("frame", Table(200_000, 20, categories=6), 100, job="frame"),
        Case("cv", Table(100_000, 28), 50, job="cv"),
        Case("exact", Table(50_000, 20), 30, tree_method="exact"),
        Case("approx", Table(100_000, 28), 30, tree_method="approx"),
        *(Case(job, Table(100_000, 28), 50, job=job) for job in TREE_JOBS[:-2]),
        *(Case(job, Table(100_000, 28, classes=0), 20, job=job) for job in TREE_JOBS[-2:]),
        Case("predict", _TALL, 100, job="predict"),
        Case("row", _SMALL, 100, job="row"),
        Case("shap", Table(100_000, 28), 100, job="shap"),
        Case("interactions", Table(40_000, 28), 100, job="interactions"),
        Case("start", Table(1_000, 20), 10, job="start"),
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
    device: str,
    families: list[str],
    depths: list[int],
    inputs: list[str],
    rounds: int | None,
    scale: float,
    threads: int,
) -> list[Case]:
    return [
        replace(
            case,
            table=case.table.scaled(scale),
            rounds=rounds or case.rounds,
            depth=depth,
            input=kind,
            device=device,
            threads=threads,
        )
        for kind in inputs
        for depth in depths
        for case in FAMILIES[device]
        if case.family in families
    ]
