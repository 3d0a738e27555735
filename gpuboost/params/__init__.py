"""Training parameters: their table, their other spellings, and the parser."""

from gpuboost.params.parse import ParamsLike, parse_params, to_pairs
from gpuboost.params.table import Params

__all__ = ["Params", "ParamsLike", "parse_params", "to_pairs"]
