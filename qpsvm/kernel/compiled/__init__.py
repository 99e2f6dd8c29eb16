"""Kernel evaluation in Numba. Importing this package loads Numba, so the rest of qpsvm does so only for real work."""
