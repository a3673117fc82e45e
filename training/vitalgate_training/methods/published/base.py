"""What all stages share: checking input, seeding, and answering in Python or in a graph."""

from itertools import takewhile
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_export.graph import Tensor
from vitalgate_training.methods.arithmetic import Values, columns
from vitalgate_training.methods.settings import SEED, Configurable, setting

BATCH_ROWS = 1024
"""Rows answered at once: it bounds the kernel and distance matrices."""


class Stage(Configurable):
    """A subclass learns in `_fit` and states its formula in `_apply`."""

    _reads_labels: ClassVar[bool] = True
    _takes_missing: ClassVar[bool] = False

    def fit(self, X: ArrayLike, y: Any = None, groups: ArrayLike | None = None) -> Self:
        """`groups` names each row's subject, whose rows stay together in inner folds."""
        self.check_settings()
        if self._reads_labels:
            x, y = self._checked(X, y=y)
            check_classification_targets(y)
            self.classes_, y = np.unique(y, return_inverse=True)
            if len(self.classes_) < 2:
                raise UserError("the rows hold only one class; training needs two or more")
        else:
            x = self._checked(X)
        check_consistent_length(x, groups)
        self._fit(x, y, None if groups is None else np.unique(groups, return_inverse=True)[1])
        return self

    def to_graph(self, x: Tensor) -> Tensor:
        check_is_fitted(self)
        return self._apply(x.cast(np.float64))

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        """`x` is float64; `y` and `groups` count from 0."""
        raise NotImplementedError

    def _apply(self, x: Values) -> Values:
        raise NotImplementedError

    def _checked(self, X: ArrayLike, **options: Any) -> Any:
        finite = "allow-nan" if self._takes_missing else True
        return validate_data(self, X, dtype=np.float64, ensure_all_finite=finite, **options)

    def _answer(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        x = self._checked(X, reset=False)
        starts = range(0, len(x), BATCH_ROWS)
        return np.vstack([self._apply(x[start : start + BATCH_ROWS]) for start in starts])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_missing
        tags.target_tags.required = self._reads_labels
        return tags


Kind = TypeVar("Kind", bound=Stage)


class Seeded(Stage):
    random_state: int | None = setting(0, SEED, optional=True)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))


class Transformer(TransformerMixin, Stage):
    def transform(self, X: ArrayLike) -> Array:
        return self._answer(X)


class Selector(SelectorMixin, Stage):
    """Sets `support_`, a mask of the kept columns, and `feature_ranking_`: higher is better."""

    def _select(self, kept: ArrayLike, ranking: Array) -> None:
        self.feature_ranking_ = ranking
        self.support_ = np.isin(np.arange(len(ranking)), kept)

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def _apply(self, x: Values) -> Values:
        return columns(x, np.flatnonzero(self.support_))


class Classifier(ClassifierMixin, Seeded):
    def predict_proba(self, X: ArrayLike) -> Array:
        return self._answer(X)

    def predict(self, X: ArrayLike) -> Array:
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])


class Chain(Classifier):
    """Stages in a row, the last a classifier. `stages_` holds them, fitted."""

    _takes_missing = True

    def _stages(self) -> list[Stage]:
        raise NotImplementedError

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        self.stages_ = self._stages()
        *transformers, classifier = self.stages_
        for transformer in transformers:
            x = transformer.fit_transform(x, y, groups=groups)
        classifier.fit(x, y, groups)

    def _apply(self, x: Values) -> Values:
        for stage in self.stages_:
            x = stage._apply(x)
        return x

    def _stage(self, kind: type[Kind], **given: Any) -> Kind:
        """A stage with those of this method's settings that it knows by name."""
        shared = self.get_params(deep=False).keys() & kind.__dataclass_fields__.keys()
        return kind(**{name: getattr(self, name) for name in shared} | given)

    @property
    def support_(self) -> Array:
        """The columns that are read. Only a method that starts by selecting has it."""
        support: Array = self.stages_[0].support_.copy()
        for selector in takewhile(lambda stage: isinstance(stage, Selector), self.stages_[1:]):
            support[np.flatnonzero(support)] = selector.support_
        return support

    @property
    def feature_ranking_(self) -> Array:
        return np.asarray(self.stages_[0].feature_ranking_)

    @property
    def out_of_fold_proba_(self) -> Array:
        """Honest only if nothing was fitted ahead of the stage that made the folds."""
        if len(self.stages_) > 1:
            raise AttributeError("out_of_fold_proba_")
        return np.asarray(self.stages_[0].out_of_fold_proba_)
