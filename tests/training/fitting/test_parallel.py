import os
import time

import pytest

from vitalgate_edge.errors import UserError
from vitalgate_training.fitting import parallel


def test_a_worker_joins_slow_work_and_its_error_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "_ALONE_S", 0.1)
    marker = tmp_path / "taken"

    def slow():
        while not marker.exists():
            time.sleep(0.01)
        marker.unlink()
        return os.getpid()

    def quick():
        marker.touch()
        return os.getpid()

    def refusing():
        marker.touch()
        raise UserError("too many rows")

    here, there = parallel.run_all([slow, quick], "work", jobs=2)
    assert here == os.getpid() != there
    with pytest.raises(UserError, match="too many rows"):
        parallel.run_all([slow, refusing], "work", jobs=2)
