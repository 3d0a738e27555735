"""Training parameters: their table, their other spellings, and the parser."""

from gpuboost.params.parse import ParamsLike, canonical_values, parse_params, to_pairs
from gpuboost.params.table import Params

__all__ = ["Params", "ParamsLike", "canonical_values", "parse_params", "to_pairs"]
