"""Choosing options by cross-validation."""
