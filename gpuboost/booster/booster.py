"""The Booster itself: making, copying, slicing, saving and loading one."""

import operator
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

from gpuboost.booster.configuration import constraints_for_xgboost, from_config, to_config
from gpuboost.booster.inspecting import FilePath, Inspecting
from gpuboost.booster.session import require_dmatrix
from gpuboost.booster.snapshot import Snapshot
from gpuboost.booster.state import without_early_stopping
from gpuboost.booster.updating import Updating
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError
from gpuboost.growing.dart import DROPOUT_PARAMS
from gpuboost.model import files
from gpuboost.params import ParamsLike

ModelSource = FilePath | bytes | bytearray | memoryview


class Booster(Updating, Inspecting):
    """A model with the parameters to train it further.

    `cache` lists the matrices that a hand-written loop will `update` and `eval` on, so that
    each round costs only its own trees. `model_file` is a path, bytes or another Booster.
    """

    def __init__(
        self,
        params: ParamsLike = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: "ModelSource | Booster | None" = None,
    ) -> None:
        super().__init__()
        if isinstance(model_file, Booster):
            vars(self).update(vars(model_file.copy()))
        elif model_file is not None:
            self.load_model(model_file)
        self._cache = tuple(require_dmatrix(data, "An entry of cache") for data in cache or ())
        self.set_param(params)

    def save_model(self, fname: FilePath) -> None:
        """Write XGBoost's JSON if the name ends in .json, and its UBJSON otherwise."""
        files.save(self.model, fname)

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        return bytearray(files.to_bytes(self.model, raw_format))

    def load_model(self, fname: ModelSource) -> None:
        """Load what gpuboost or XGBoost saved, from a path or from bytes."""
        if isinstance(fname, bytes | bytearray | memoryview):
            self.model = files.from_bytes(bytes(fname))
        elif isinstance(fname, str | os.PathLike):
            self.model = files.load(fname)
        else:
            raise XGBoostError(
                f"A model loads from a path or from bytes, not from {type(fname).__name__}. "
                "For a Booster of XGBoost's, pass its save_raw()."
            )
        self.evals_result = {}

    def save_config(self) -> str:
        """The parameters as JSON, in XGBoost's layout."""
        return to_config(self._params, self.model if self._snapshot else None)

    def load_config(self, config: str) -> None:
        self.set_param(from_config(config))

    def to_xgboost(self) -> Any:
        """This model as a real ``xgboost.Booster``, for tools that check the class."""
        import xgboost

        files.check_xgboost_can_run(self.model, xgboost.__version__)
        converted = xgboost.Booster(model_file=self.save_raw())
        params = self._params.shaping() | constraints_for_xgboost(self._params, self.feature_names)
        # Told of another booster, XGBoost would discard the trees.
        in_the_file = ("objective", "num_class", "base_score", "booster", *DROPOUT_PARAMS)
        left_out = (*in_the_file, "cat_regularization")
        converted.set_param({name: params[name] for name in params if name not in left_out})
        return converted

    def copy(self) -> Self:
        """An independent Booster. The trees are immutable, so it shares them."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.evals_result = {
            data: {metric: list(scores) for metric, scores in metrics.items()}
            for data, metrics in self.evals_result.items()
        }
        return twin.reset()

    def bookmark(self) -> Snapshot:
        """The trees as they are now, for `rewind`. Later rounds of dart rescale them."""
        return self._trained()

    def rewind(self, bookmark: Snapshot) -> Self:
        """A Booster with the trees of a bookmark, and everything else as it is now."""
        twin = self.copy()
        twin._replace_model(replace(self.model, forest=bookmark.model.forest))
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as its file, which later versions and other machines can read."""
        state = {**vars(self.copy()), "_snapshot": None, "_params": None}
        return {**state, "raw": self.save_raw() if self._snapshot else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({key: value for key, value in state.items() if key != "raw"})
        self._set_values(self._values)
        if state["raw"] is not None:
            self._replace_model(files.from_bytes(bytes(state["raw"])))

    def __getitem__(self, rounds: int | slice | Any) -> Self:
        """A Booster of the chosen rounds, with the same intercept."""
        available = range(self._trained().n_rounds)
        if rounds is Ellipsis:
            rounds = slice(None)
        if isinstance(rounds, slice):
            picks = available[rounds]
            if not picks or picks.step < 0 or (rounds.stop or 0) > len(available):
                raise IndexError(f"{rounds} does not fit a model of {len(available)} rounds.")
        elif -len(available) <= operator.index(rounds) < len(available):
            picks = range(available[rounds], available[rounds] + 1)
        else:
            raise IndexError(f"There is no round {rounds} in a model of {len(available)} rounds.")
        model, part = self.model, self.copy()
        attributes = without_early_stopping(model.attributes)
        part._replace_model(
            replace(model, forest=model.forest.take_rounds(picks), attributes=attributes)
        )
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(self.num_boosted_rounds()))
