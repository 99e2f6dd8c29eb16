"""Rows, kernel functions, and the kernel matrix K as an operator."""
