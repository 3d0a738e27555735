"""The largest sizes that gpuboost takes, checked before anything of that size is allocated."""

from gpuboost.errors import XGBoostError

MAX_COLUMNS = 2**26  # of any table or model; training takes fewer
MAX_OUTPUTS = 65_535
MAX_TREES_IN_A_ROUND = 2**20
MAX_INTERACTING_FEATURES = 2**14


def check_limit(size: int, most: int, what: str, remedy: str) -> None:
    if size > most:
        raise XGBoostError(f"There are {size:,} {what}, and the limit is {most:,}. {remedy}")


def check_outputs(n_outputs: int) -> None:
    check_limit(n_outputs, MAX_OUTPUTS, "targets or outputs", "Train a model for each part.")
