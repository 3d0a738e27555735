"""The stand-in for ``cupy.cuda.nccl``. Each process has a card, and they meet in a folder."""

import ctypes
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.emulator.card import EmulatorError, card
from tests.emulator.memory import require_live

available = True
NCCL_INT64, NCCL_SUM = 4, 0
_PATIENCE = 20  # seconds


def get_unique_id():
    return tempfile.mkdtemp(prefix="emulated-nccl-").encode()


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        self._size, self._folder, self._rank, self._turn = ndev, Path(commId.decode()), rank, 0

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        if (sendbuf, datatype, op) != (recvbuf, NCCL_INT64, NCCL_SUM):
            raise EmulatorError("only sums of int64, in place, are emulated")
        if stream != card.current_stream():
            raise EmulatorError("the all-reduce is not ordered with the kernels")
        require_live(sendbuf, "allReduce")
        own = np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(sendbuf))
        self._turn += 1
        paths = [self._folder / f"{self._turn}-{rank}" for rank in range(self._size)]
        own.tofile(draft := paths[self._rank].with_suffix(".draft"))
        draft.rename(paths[self._rank])
        deadline = time.monotonic() + _PATIENCE
        while not all(map(Path.exists, paths)):
            if time.monotonic() > deadline:
                raise EmulatorError("a rank never came to the all-reduce")
            time.sleep(0.001)
        own[:] = np.sum([np.fromfile(path, np.int64) for path in paths], axis=0)

    def abort(self):
        shutil.rmtree(self._folder, ignore_errors=True)
