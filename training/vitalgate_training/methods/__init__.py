"""The methods by name. A method's libraries are imported only when it is made."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from vitalgate_edge.errors import UserError

if TYPE_CHECKING:
    from vitalgate_training.datasets.dataset import Dataset

DEFAULT_METHOD = "auto"
NORMAL = "normal"
"""The method of `--normal`."""
_PUBLISHED = {
    "sp-dfsaela": "SpDfsaela",
    "dsae-pso": "DsaePso",
    "abcfs-svm": "AbcfsSvm",
    "ihegs-dnn": "IhegsDnn",
    "pca-ga-hksvm": "PcaGaHksvm",
}
METHODS = (DEFAULT_METHOD, *_PUBLISHED)
# These usually have `out_of_fold_proba_`, so no inner folds are started beside their fit.
SELF_VALIDATING = (DEFAULT_METHOD, "sp-dfsaela")
# The published methods widen every row, and fit to them many times over.
_MOST_PUBLISHED_ROWS = 200_000


def why_unfit(name: str, dataset: Dataset) -> str | None:
    """Why a method cannot learn from this data, if that is plain beforehand."""
    if name in _PUBLISHED and dataset.quantity:
        return f"{name} was published for classes, and cannot learn a number with --regress"
    if name in _PUBLISHED and len(dataset.x) > _MOST_PUBLISHED_ROWS:
        return (
            f"{name} would take too much time and memory on {len(dataset.x):,} rows, and its "
            f"limit is {_MOST_PUBLISHED_ROWS:,}"
        )
    return None


def make_method(name: str, dataset: Dataset, seed: int) -> Any:
    """The unfitted classifier, at its default settings for this data."""
    if name == NORMAL:
        return importlib.import_module(f"{__name__}.normal").NormalDetector()
    if name not in METHODS:
        raise UserError(f"there is no method {name!r}; choose from {', '.join(METHODS)}")
    if obstacle := why_unfit(name, dataset):
        raise UserError(f"{obstacle}; leave out --method, or give {DEFAULT_METHOD}")
    if name == DEFAULT_METHOD:
        classifier = importlib.import_module(f"{__name__}.auto").auto_for(dataset)
    else:
        module = importlib.import_module(f"{__name__}.published.{name.replace('-', '_')}")
        classifier = getattr(module, _PUBLISHED[name])()
    return classifier.set_params(random_state=seed)


def settings_of(classifier: Any) -> dict[str, Any]:
    """The settings that `--set` can change and a card can hold, with their values."""
    return {
        name: value
        for name, value in classifier.get_params().items()
        if not name.endswith(("random_state", "n_jobs")) and _is_plain(value)
    }


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return len(value) <= 16 and all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def apply_settings(classifiers: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """Give each setting to every one of the named classifiers that has it."""
    for name, value in settings.items():
        takers = [each for each in classifiers.values() if name in each.get_params()]
        if not takers:
            known = "; ".join(
                f"{method} has {', '.join(settings_of(each)) or 'none'}"
                for method, each in classifiers.items()
            )
            raise UserError(f"there is no setting {name!r}: {known}")
        # A wrong value fails here, and not after the methods ahead of it have been fitted.
        for classifier in takers:
            classifier.set_params(**{name: value}).check_settings()
