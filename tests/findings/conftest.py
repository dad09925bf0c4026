import jax
import pytest


@pytest.fixture
def own_lines():
    """Before JAX 0.10, a cached function such as ``solve`` keeps the lines of its first caller."""
    if jax.__version_info__ < (0, 10):
        jax.clear_caches()
