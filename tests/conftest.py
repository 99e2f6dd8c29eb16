"""Hypothesis profiles: `quick` by default, and `pytest --hypothesis-profile deep` on demand. Both are seeded."""

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

settings.register_profile(
    "quick", max_examples=10, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("deep", settings.get_profile("quick"), max_examples=200)
settings.load_profile("quick")


@pytest.fixture(scope="module")
def one_thread():
    """On tiny matrices, BLAS threads only spin against the other test processes."""
    with threadpool_limits(1):
        yield
