"""From a QP and a backend to a certified solution."""
