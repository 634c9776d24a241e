import pytest
from steps import furnish


@pytest.fixture
def project(world):
    return furnish(world)
