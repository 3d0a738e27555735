"""The algorithm in plain NumPy, as one would teach it. The other back ends must match it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from gpuboost.backends.host import HostMemory
from gpuboost.backends.reference import binning, builder, cells, exact, predict


class ReferenceBackend(HostMemory):
    name = "reference"

    pick_quantiles = staticmethod(binning.pick_quantiles)
    assign_bins = staticmethod(binning.assign_bins)
    gradients = staticmethod(cells.gradients)
    describe = staticmethod(cells.describe)
    total = staticmethod(cells.total)
    transform = staticmethod(cells.transform)
    end_round = staticmethod(cells.end_round)
    tree_builder = staticmethod(builder.Builder)
    exact_builder = staticmethod(exact.ExactBuilder)
    predict = staticmethod(predict.predict)

    def active(self) -> AbstractContextManager[None]:
        return nullcontext()

    def capture(self, enqueue: Callable[[], None]) -> Callable[[int], None]:
        def replay(times: int) -> None:
            for _ in range(times):
                enqueue()

        return replay
