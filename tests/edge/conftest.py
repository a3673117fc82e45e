from contextlib import ExitStack

import pytest

from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model


@pytest.fixture
def gateway_with(broker, tmp_path):
    """Makes a gateway whose stream `s` reads `in/s/{device}`, given further config tables."""
    with ExitStack() as stack:

        def make(tables, model=None, **options):
            models = {"s": model or toy_model()}
            gateway = GatewayProcess(tmp_path, broker.url, models, tables=tables, **options)
            return stack.enter_context(gateway)

        yield make
