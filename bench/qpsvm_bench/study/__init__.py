"""Defining a study, running it, and its stored results."""
