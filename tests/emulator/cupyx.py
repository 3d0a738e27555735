"""The stand-in ``cupyx`` namespace: pinned host memory."""

import numpy as np

from tests.emulator.card import card
from tests.emulator.memory import Pinned


def empty_pinned(shape, dtype=float, order="C"):
    card.refuse_in_capture("allocation")
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, Pinned(b"\xa5" * size), order=order)
