import os
import time
from functools import partial

import numpy as np
import pytest
from sklearn.datasets import make_classification

from vitalgate_edge.errors import UserError
from vitalgate_training.methods import parallel
from vitalgate_training.methods.auto import AutoClassifier, committee


def test_a_worker_joins_slow_work_and_its_error_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "_WORKER_START_S", 0.1)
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

    def killed():
        marker.touch()
        os._exit(1)

    here, there = parallel.run_all([slow, quick], "work", jobs=2)
    assert here == os.getpid() != there
    with pytest.raises(UserError, match="too many rows"):
        parallel.run_all([slow, refusing], "work", jobs=2)
    with pytest.raises(UserError, match="lack of memory"):
        parallel.run_all([slow, killed], "work", jobs=2)


def test_brief_work_starts_no_worker(monkeypatch):
    started = []
    monkeypatch.setattr(parallel, "get_reusable_executor", started.append)
    parallel.run_all([partial(time.sleep, 0.06)] * 4, "work", jobs=2)
    assert not started


def test_a_committee_is_the_same_with_a_worker(monkeypatch):
    x, y = make_classification(450, 6, random_state=0)
    alone = AutoClassifier(trees=4).fit(x, y)

    def in_a_worker(tasks, description, jobs):
        pool = parallel.get_reusable_executor(jobs - 1)
        return [pool.submit(parallel._on_one_thread, task).result() for task in tasks]

    monkeypatch.setattr(committee, "run_all", in_a_worker)
    helped = AutoClassifier(trees=4, n_jobs=2).fit(x, y)
    np.testing.assert_array_equal(helped.out_of_fold_proba_, alone.out_of_fold_proba_)
    assert helped.votes_ == alone.votes_
