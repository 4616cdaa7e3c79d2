import pytest


@pytest.fixture
def http():
    """`with_http` puts a session in its place, which must be made inside the event loop."""
