import pytest


@pytest.fixture(autouse=True, scope="module")
def with_the_users_compile_options(optimized_code):
    """These tests compile for other chips, and run the code, so nothing is turned off."""
