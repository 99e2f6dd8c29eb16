"""The QP, and what can be said of it and of an answer without a solver."""
