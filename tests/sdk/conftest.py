import pytest


@pytest.fixture
def app(start_quick_broker, make_app):
    """An app with a broker of its own, whose leases outlast the test."""
    return make_app(start_quick_broker(lease=120).address)


@pytest.fixture
def raw(app, connect):
    return connect(app.url)


@pytest.fixture
def add(app):
    @app.job("add", queue="sums")
    def add(a: int, b: int = 1) -> int:
        return a + b

    return add
