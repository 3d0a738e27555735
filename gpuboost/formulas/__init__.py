"""Arithmetic written once, for NumPy, numba and CUDA alike."""
