import pytest


@pytest.fixture(autouse=True)
def quick_ranks(forked_ranks):
    pass
