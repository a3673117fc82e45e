import pytest

from tests.edge.dashboards.support import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched
