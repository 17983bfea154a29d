import pytest

import dlferry
from dlferry.tensorflow import Ops


@pytest.fixture
def store():
    with dlferry.Store(capacity=16 << 20) as store:
        yield store


@pytest.fixture
def ops(store):
    return Ops(store)
