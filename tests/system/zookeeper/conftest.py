import pytest


@pytest.fixture(scope="session", autouse=True)
def agent_built(java):
    pass
