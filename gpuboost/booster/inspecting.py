"""The Booster's methods that describe its trees."""

import os
from typing import Any, TextIO

import numpy as np

from gpuboost.atomic import replacing
from gpuboost.booster.state import BoosterState
from gpuboost.model.dumps import dump, trees_to_dataframe
from gpuboost.model.importance import importance, split_values

FilePath = str | os.PathLike[str]


class Inspecting(BoosterState):
    def get_dump(
        self, fmap: FilePath = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Each tree as "text", "json" or "dot". `fmap` is a file that names the features."""
        return dump(self.model, dump_format, with_stats, fmap)

    def dump_model(
        self,
        fout: FilePath | TextIO,
        fmap: FilePath = "",
        with_stats: bool = False,
        dump_format: str = "text",
    ) -> None:
        """Write `get_dump` for people to read. `load_model` cannot read it back."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        if dump_format == "json":
            text = "[\n" + ",\n".join(trees) + "\n]"
        else:
            text = "".join(f"booster[{index}]:\n{tree}" for index, tree in enumerate(trees))
        if isinstance(fout, str | os.PathLike):
            with replacing(fout) as temporary:
                temporary.write_text(text, encoding="utf-8")
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: FilePath = "") -> Any:
        """A pandas frame with one row for each node."""
        return trees_to_dataframe(self.model, fmap)

    def get_score(self, fmap: FilePath = "", importance_type: str = "weight") -> dict[str, float]:
        """The weight, gain, cover, total_gain or total_cover of each feature that splits."""
        return importance(self.model, importance_type, fmap)

    def get_fscore(self, fmap: FilePath = "") -> dict[str, float]:
        return self.get_score(fmap)

    def get_split_value_histogram(
        self, feature: str, fmap: FilePath = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """Rows of (upper edge, count) for the thresholds of `feature`, without empty bins."""
        values = split_values(self.model, feature, fmap)
        distinct = len(np.unique(values))
        counts, edges = np.histogram(values, max(min(distinct, bins or distinct), 1))
        table = np.column_stack([edges[1:], counts])[counts > 0]
        if not as_pandas:
            return table
        import pandas as pd

        return pd.DataFrame(table, columns=["SplitValue", "Count"])
