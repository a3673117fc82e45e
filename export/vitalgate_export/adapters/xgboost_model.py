"""An XGBoost model, and the two things that its saved file may leave out.

No file keeps the number that stood for a missing value, and one from before XGBoost 3.1 does not
keep the categories behind its codes. But each leaf keeps the weight of the training rows that
reached it. So if DATA is the training data, only the right reading of it reproduces those weights.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from xgboost import DMatrix

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input
from vitalgate_export.adapters.scikit import ScikitAdapter
from vitalgate_export.converters.xgboost import categories_of, learner_of, trees_in
from vitalgate_export.graph import Tensor, concat

_NINES = re.compile(r"-?9{3,}(?:\.9+)?")
# A column with no more values than this may be a scale, such as -1, 0 and 1.
_FEW_VALUES = 5
_ROUNDS, _SHARE_TOLERANCE = 20, 1e-4


class XgboostAdapter(ScikitAdapter):
    def __init__(self, model: Any, regress: bool, knows_missing: bool) -> None:
        super().__init__(model, regress)
        self._booster, self._knows_missing = model.get_booster(), knows_missing
        kinds = self._booster.feature_types or ()
        self._categorical = [i for i, kind in enumerate(kinds) if kind == "c"]
        self._unlisted: dict[int, Array] = {}
        """By column, its values in the order of their codes, where the model has no list."""

    def recover(
        self, x: Array, inputs: Sequence[Input], markers: list[float], categorical: Collection[int]
    ) -> list[float]:
        """Find the categories, and return the numbers that stand for a missing value.

        `markers` and `categorical` are what the user has stated, which needs no proof.
        """
        if x.shape[1:] != (self._booster.num_features(),):
            return markers
        self._find_categories(x, inputs, categorical)
        if not self._knows_missing:
            markers = markers or self._find_marker(x, inputs)
            if len(markers) == 1:  # XGBoost also applies it to the codes of categories
                self._model.missing = markers[0]
        return markers

    def answer(self, x: Array, inputs: Sequence[Input]) -> Array:
        return super().answer(_coded(x, self._unlisted), self._as_codes(inputs))

    def to_graph(self, x: Tensor, inputs: Sequence[Input]) -> Tensor:
        if self._unlisted:
            columns = [x.take([i]) for i in range(len(inputs))]
            for i, values in self._unlisted.items():
                # A new value gets a code that no split has, and a missing one stays missing.
                matches = columns[i].op("Equal", values, dtype=bool).cast(np.float32)
                back = np.arange(-len(values), 0)[:, None]
                columns[i] = matches @ back + len(values) + columns[i] * 0
            x = concat(columns)
        return super().to_graph(x, self._as_codes(inputs))

    def _as_codes(self, inputs: Sequence[Input]) -> list[Input]:
        return [Input(each.name) if i in self._unlisted else each for i, each in enumerate(inputs)]

    def _find_categories(self, x: Array, inputs: Sequence[Input], stated: Collection[int]) -> None:
        if categories_of(self._booster):
            return
        found = {i: _sorted(x[:, i], inputs[i]) for i in self._categorical}
        self._unlisted = {i: values for i, values in found.items() if i in stated}
        # Where a column holds 0, 1, 2 and so on, both readings are the same.
        unclear = [
            i
            for i, values in found.items()
            if i not in stated and (inputs[i].categories or (values != range(len(values))).any())
        ]
        if not unclear:
            return
        are_numbers = not any(inputs[i].categories for i in unclear)
        are_codes = are_numbers and self._fits(_coded(x, self._unlisted))
        if are_codes != self._fits(_coded(x, found)):
            self._unlisted = self._unlisted if are_codes else found
            return
        name = inputs[unclear[0]].name
        raise UserError(
            f"the model splits on categories of {name!r}, but does not list them; XGBoost does so "
            "only from 3.1. If they are DATA's values in sorted order, add --categorical "
            f"{name!r}. Otherwise write the column as its codes, and let each of them occur"
        )

    def _find_marker(self, x: Array, inputs: Sequence[Input]) -> list[float]:
        x = self._model_codes(x, inputs)
        numbers = [i for i in range(len(inputs)) if i not in self._categorical]
        suspects = sorted({marker for i in numbers for marker in _suspects(x[:, i])})
        # People also fit with missing=0, which no value in the data gives away.
        readings = {m: np.where(x == m, np.nan, x) for m in (*suspects, 0.0)}
        plain = self._predicted(x)
        changing = [m for m, each in readings.items() if (self._predicted(each) != plain).any()]
        if not changing:
            return []
        fitting, is_plain = [m for m in changing if self._fits(readings[m])], self._fits(x)
        if len(fitting) + is_plain == 1:
            return fitting
        marker = (fitting or changing)[0]
        name = inputs[(x == marker).any(0).argmax()].name
        raise UserError(
            f"DATA has {marker:g} in {name!r}, and a saved XGBoost model does not say whether "
            f"that was its `missing`. If it was, add --missing={marker:g}; if it is an ordinary "
            "number, as it is by default, add --missing nan"
        )

    def _model_codes(self, x: Array, inputs: Sequence[Input]) -> Array:
        """With each category as the code that the trees split on."""
        coded = _coded(x, self._unlisted)
        for i, known in categories_of(self._booster).items():
            cells = x[:, i]
            if inputs[i].categories:
                cells = self._categories(inputs[i])[np.nan_to_num(cells, nan=-1).astype(int)]
            codes = {value: code for code, value in enumerate(known)}
            coded[:, i] = [codes.get(cell, np.nan) for cell in cells]
        return coded

    def _predicted(self, x: Array, rounds: int = 0, **what: bool) -> Array:
        """[rows, outputs], from the first `rounds`, or from all."""
        matrix = DMatrix(x, feature_types=self._booster.feature_types, enable_categorical=True)
        found = self._booster.predict(
            matrix, iteration_range=(0, rounds), validate_features=False, **what
        )
        return np.asarray(found, float).reshape(len(x), -1)

    def _fits(self, x: Array) -> bool:
        """Whether these rows fill the leaves of the first rounds as the training rows did."""
        learner = learner_of(self._booster)
        model, objective = trees_in(learner), learner["objective"]["name"]
        rounds = [range(*ends) for ends in pairwise(model["iteration_indptr"])][:_ROUNDS]
        leaves = self._predicted(x, len(rounds), pred_leaf=True).astype(int)
        margins = self._predicted(x, len(rounds), output_margin=True)
        for numbers in reversed(rounds):
            trees = [(model["trees"][n], model["tree_info"][n], leaves[:, n]) for n in numbers]
            for tree, output, reached in trees:  # back to the margins that this round began with
                margins[:, output] -= np.take(tree["split_conditions"], reached)
            hessians = _hessians(objective, margins)
            for tree, output, reached in trees:
                kept = np.where(np.equal(tree["left_children"], -1), tree["sum_hessian"], 0)
                own = np.bincount(reached, hessians[:, output], len(kept))
                if not np.allclose(own / own.sum(), kept / kept.sum(), 0, _SHARE_TOLERANCE):
                    return False
        return True


def _hessians(objective: str, margins: Array) -> Array:
    """Each row's weight in a round, up to a factor. It does not depend on the row's label."""
    if not objective.startswith("multi:") and not objective.endswith(":logistic"):
        return np.ones_like(margins)
    probabilities = softmax(margins, axis=1) if margins.shape[1] > 1 else expit(margins)
    return np.asarray(probabilities * (1 - probabilities))


def _sorted(column: Array, described: Input) -> Array:
    """The column's different values, in the order in which pandas would number them."""
    values = np.unique(column[~np.isnan(column)])
    if not described.categories:
        return values
    names = np.array(described.categories)[values.astype(int)]
    with suppress(ValueError):  # a file's categories are texts, though they were numbers
        names = names.astype(float)
    return np.asarray(values[np.argsort(names)])


def _coded(x: Array, categories: dict[int, Array]) -> Array:
    coded = x.copy()
    for i, values in categories.items():
        codes = {value: code for code, value in enumerate(values)}
        coded[:, i] = [codes.get(cell, np.nan) for cell in x[:, i]]
    return coded


def _suspects(column: Array) -> list[float]:
    """Values that look like a marker: a lone negative one, or nines at either end."""
    values = np.unique(column[~np.isnan(column)]).tolist()
    lone = values[:1] if len(values) > _FEW_VALUES and values[0] <= -1 and values[1] >= 0 else []
    return lone + [end for end in values[:1] + values[-1:] if _NINES.fullmatch(f"{end:.10g}")]
