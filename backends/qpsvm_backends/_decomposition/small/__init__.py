"""Decomposition wholly in compiled code, for QPs that are small enough to keep the rows of K that they touch."""
