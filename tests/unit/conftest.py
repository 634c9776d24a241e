"""Quick tests, which need no sandbox, no World and no network."""

import pytest


@pytest.fixture(scope="session")
def installation():
    """Takes the place of the real fixture, on which every World depends."""
    pytest.fail("a test that needs an installation or a World belongs in tests/integration", pytrace=False)
