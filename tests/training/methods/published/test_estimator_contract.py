import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from tests.support.published import planted, quick, stages
from vitalgate_training.methods.published.elm import ExtremeLearningMachine
from vitalgate_training.methods.published.l1_selection import L1Selector
from vitalgate_training.methods.published.sp_dfsaela import DiamondModel
from vitalgate_training.methods.published.wlppd import Wlppd


@pytest.mark.parametrize("kind", list(stages()), ids=lambda kind: kind.__name__)
def test_every_stage_passes_check_estimator(kind):
    # Beside its deep features this model reads the input itself, so it passes with little tuning.
    settings = {"tuning_steps": 2} if issubclass(kind, DiamondModel) else {}
    check_estimator(quick(kind, **settings), on_skip=None)


def test_stages_combine_and_grid_search():
    x, y = planted()
    pipeline = make_pipeline(L1Selector(), Wlppd(), ExtremeLearningMachine())
    search = GridSearchCV(pipeline, {"wlppd__components": [1, 2]}, cv=2).fit(x, y)
    assert search.best_score_ > 0.8
