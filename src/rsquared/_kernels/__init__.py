"""Compiled arithmetic. This layer imports only NumPy and Numba (with its llvmlite)."""
