"""The parts of `smo` and `decomposed/<backend>`."""
