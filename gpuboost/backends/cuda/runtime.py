"""Memory, launches and graphs on one GPU: the only module that imports CuPy.

All work goes on the caller's current stream, so it is ordered with the caller's own. It has
finished when `active` ends, so its inputs and results may then pass to any other stream.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import cupy
import cupyx
import numpy as np

from gpuboost.backends.bundles import Packed
from gpuboost.errors import INSTALL_CUDA, DeviceError, DeviceMemoryError

# Contracting a multiply and an add would round differently from the other back ends.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")

# For logic written once over NumPy's and CuPy's common functions.
xp = cupy

_OUT_OF_MEMORY = 2  # as a status of the runtime and of the driver
_opting_in = threading.Lock()


def device_count() -> int:
    return int(cupy.cuda.runtime.getDeviceCount())


def versions() -> dict[str, Any]:
    return {
        "cupy": cupy.__version__,
        "driver": cupy.cuda.runtime.driverGetVersion(),
        "nvrtc": cupy.cuda.nvrtc.getVersion(),
    }


def adopt(array: Any) -> Any:
    """View any DLPack device array as a CuPy array, without a copy."""
    adopted = array if isinstance(array, cupy.ndarray) else cupy.from_dlpack(array)
    # A misaligned load would end every use of the card by this process.
    if any(offset % adopted.itemsize for offset in (adopted.data.ptr, *adopted.strides)):
        raise DeviceError(
            f"The device array is not aligned to its {adopted.itemsize}-byte items. Copy its "
            "bytes to an array of their own first."
        )
    return adopted


def to_host(array: Any) -> np.ndarray:
    """`get` copies on the current card's stream, which must be that of the array's card."""
    with array.device:
        host: np.ndarray = array.get()
    return host


def release_memory(ordinal: int) -> None:
    """Give the blocks that CuPy keeps for reuse back to the card."""
    with cupy.cuda.Device(ordinal):
        cupy.get_default_memory_pool().free_all_blocks()


class Runtime:
    """One card. Every method but `active` must be called inside `active()`."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.name = f"cuda:{ordinal}"
        self.xp = xp
        properties = _properties(ordinal)
        self.card: str = properties["name"].decode()
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.shared_bytes: int = properties["sharedMemPerBlockOptin"]
        self.total_bytes: int = properties["totalGlobalMem"]

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self.ordinal):
                yield
                self.wait()
        except (cupy.cuda.memory.OutOfMemoryError, RuntimeError) as error:
            # Contexts, modules, graphs and pinned buffers do not come from CuPy's pool.
            if isinstance(error, RuntimeError) and not _is_out_of_memory(error):
                raise
            raise DeviceMemoryError(
                f"{self.card} has too little free memory, of {self.total_bytes:,} bytes in all. "
                f"{str(error).rstrip('.')}. Free what other programs hold, or use fewer rows or "
                "columns, a lower max_bin or max_depth, or device='cpu', which gives the same "
                "model.",
                lambda: release_memory(self.ordinal),
            ) from None

    def wait(self) -> None:
        """Finish the work so far: before another thread, on its own stream, may see its results."""
        cupy.cuda.get_current_stream().synchronize()

    def settle(self) -> None:
        """Kernels and CuPy's functions share a stream, so they are already in order."""

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def readable(self, values: Any) -> Any:
        """Host values stay there, to be streamed; those on another card come by the host."""
        elsewhere = isinstance(values, cupy.ndarray) and values.device.id != self.ordinal
        return to_host(values) if elsewhere else values

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Any:
        """CuPy has no record types, so a record becomes a last axis of bytes."""
        dtype = np.dtype(dtype)
        if dtype.names:
            return cupy.empty((*np.atleast_1d(shape).tolist(), dtype.itemsize), np.uint8)
        return cupy.empty(shape, dtype)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Any:
        array = self.empty(shape, dtype)
        self.clear(array)
        return array

    def clear(self, array: Any) -> None:
        """Zero a contiguous array; this may be captured."""
        if array.nbytes:
            array.data.memset_async(0, array.nbytes, cupy.cuda.get_current_stream())

    def upload(self, host: np.ndarray) -> Any:
        array = self.empty(host.shape, host.dtype)
        self.write(array, host)
        return array

    def write(self, array: Any, host: np.ndarray) -> None:
        flat = np.ascontiguousarray(host).reshape(-1).view(array.dtype)
        array.set(flat.reshape(array.shape))

    def pinned(self, n_bytes: int) -> np.ndarray:
        """Host bytes that the card can read while the host works on."""
        buffer: np.ndarray = cupyx.empty_pinned(n_bytes, np.uint8)
        return buffer

    def start_write(self, array: Any, pinned: np.ndarray) -> Callable[[], None]:
        """Queue a copy; the result waits until `pinned` may be changed again."""
        stream = cupy.cuda.get_current_stream()
        array.set(pinned, stream=stream)
        wait: Callable[[], None] = stream.record().synchronize
        return wait

    def start_write_aside(self, array: Any, pinned: np.ndarray) -> Callable[[], None]:
        """Copy while kernels run. None may use `array` until the result has waited for it."""
        array.set(pinned, stream=self._copy_stream)
        wait: Callable[[], None] = self._copy_stream.record().synchronize
        return wait

    @cached_property
    def _copy_stream(self) -> Any:
        return cupy.cuda.Stream(non_blocking=True)

    def mark(self) -> Callable[[], None]:
        """The result waits for the work so far."""
        wait: Callable[[], None] = cupy.cuda.get_current_stream().record().synchronize
        return wait

    def free_bytes(self) -> int:
        kept_for_reuse = cupy.get_default_memory_pool().free_bytes()
        return int(cupy.cuda.runtime.memGetInfo()[0] + kept_for_reuse)

    def bus_id(self) -> str:
        return str(cupy.cuda.Device(self.ordinal).pci_bus_id)

    def download(self, array: Any, record: np.dtype | None = None) -> np.ndarray:
        """Wait for the work so far, and copy `array` to the host."""
        host: np.ndarray = array.get()
        return host if record is None else host.view(record)[..., 0]

    def launch(
        self,
        source: str,
        name: str,
        grid: tuple[int, ...],
        block: int,
        *args: Any,
        shared_bytes: int = 0,
    ) -> None:
        """Python ints arrive as ``long long``, floats as ``double``, None as a null pointer."""
        if all(grid):
            kernel = _kernel(self.ordinal, source, name, shared_bytes)
            values = tuple(arg.record if isinstance(arg, Packed) else arg for arg in args)
            kernel(grid, (block,), values, shared_mem=shared_bytes)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[int], None]:
        """Record what `enqueue` launches as a graph; the result replays it a number of times."""
        stream = cupy.cuda.Stream(non_blocking=True)
        with stream:
            stream.begin_capture()
            try:
                enqueue()
            finally:
                graph = stream.end_capture()

        def replay(times: int) -> None:
            for _ in range(times):
                graph.launch(cupy.cuda.get_current_stream())

        return replay


def nccl_id() -> Any:
    """What the cards of one `CardSums` meet by, or None if NCCL is not installed."""
    from cupy.cuda import nccl

    return nccl.get_unique_id() if nccl.available else None


class CardSums:
    """NCCL's all-reduce between the current cards of several processes."""

    def __init__(self, n_cards: int, meeting: Any, rank: int) -> None:
        from cupy.cuda import nccl

        self._communicator = nccl.NcclCommunicator(n_cards, meeting, rank)
        self._int64_sum = nccl.NCCL_INT64, nccl.NCCL_SUM

    def start(self, array: Any) -> Callable[[], bool]:
        """Add up an int64 array in place. The result asks, without waiting, if that is done."""
        stream, address = cupy.cuda.get_current_stream(), array.data.ptr
        self._communicator.allReduce(address, address, array.size, *self._int64_sum, stream.ptr)
        event = stream.record()
        return lambda: bool(event.done)

    def close(self) -> None:
        """Also ends a sum that waits for a process that has died."""
        self._communicator.abort()


@cache
def _properties(ordinal: int) -> Any:
    return cupy.cuda.runtime.getDeviceProperties(ordinal)


@cache
def _module(ordinal: int, source: str) -> Any:
    return cupy.RawModule(code=source, options=COMPILE_OPTIONS)


@cache
def _kernel(ordinal: int, source: str, name: str, shared_bytes: int) -> Any:
    card = Runtime(ordinal)
    if shared_bytes > card.shared_bytes:
        raise DeviceError(
            f"{card.card} has {card.shared_bytes:,} bytes of shared memory a block, and "
            f"{shared_bytes:,} are needed. Use a card of compute capability 7.5 or later."
        )
    try:
        kernel = _module(ordinal, source).get_function(name)
    except (RuntimeError, cupy.cuda.compiler.CompileException) as error:
        if _is_out_of_memory(error):
            raise
        raise DeviceError(
            f"The CUDA kernels cannot be built for {card.card} ({str(error)[:400].strip()}). They "
            "need NVRTC, the CUDA headers, and a driver and a card that this CUDA supports: "
            f"{INSTALL_CUDA}."
        ) from error
    with _opting_in:  # the limit is the function's, whichever launch set it, so it only rises
        if shared_bytes > kernel.max_dynamic_shared_size_bytes:
            kernel.max_dynamic_shared_size_bytes = shared_bytes
    return kernel


def _is_out_of_memory(error: Exception) -> bool:
    return getattr(error, "status", None) == _OUT_OF_MEMORY
