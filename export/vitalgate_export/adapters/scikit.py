"""A fitted scikit-learn model or pipeline, on an array or on a frame with text columns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input
from vitalgate_edge.model.categories import Categories, fold_text
from vitalgate_export.adapters.boosters import library_of, native_categories
from vitalgate_export.converters import convert
from vitalgate_export.converters.categories import as_numbers
from vitalgate_export.graph import Tensor

_FLOAT32_DIGITS = 7


class ScikitAdapter:
    transparent = True

    def __init__(self, model: Any, regress: bool = False) -> None:
        if not hasattr(model, "n_features_in_" if regress else "classes_"):
            raise UserError("the model is not fitted; call its `fit` first")
        self._model, self._predict = model, model.predict if regress else model.predict_proba
        last = _step(model, -1)
        self.name = library_of(last) or f"scikit-learn {type(last).__name__}"
        labels = getattr(model, "classes_", ())
        self.classes: list[str] | None = [_class_name(label) for label in labels] or None
        self._names = getattr(model, "feature_names_in_", None)
        self._read = None if self._names is None else _columns_read(model)
        self.columns = None if self._names is None else list(self._names[self._read])
        self._native = {last.feature_names_in_[i]: v for i, v in native_categories(last).items()}
        texts = {name: known for name, known in self._native.items() if str in map(type, known)}
        wanted = {*texts, *(() if self._names is None else _encoded_texts(model, self._names))}
        self.text_columns: Sequence[str] = [name for name in self.columns or () if name in wanted]
        self._known_texts = set(_texts_in(model, "categories_")).union(*texts.values())
        if "?" in self._known_texts - set(_texts_in(model, "statistics_")):
            raise UserError(
                "the model takes '?' for a category, and vitalgate for a missing value; "
                "fit it on data read with na_values='?'"
            )

    def answer(self, x: Array, inputs: Sequence[Input]) -> Array:
        if x.ndim > 2:
            return np.asarray(self._predict(x))
        frame = pd.DataFrame(
            {
                column.name: self._categories(column)[np.nan_to_num(values, nan=-1).astype(int)]
                if column.categories
                else values
                for column, values in zip(inputs, x.T, strict=True)
            }
        ).infer_objects()
        if self._names is None:
            return np.asarray(self._predict(frame.to_numpy()))
        named = frame.set_axis(self.columns, axis=1).reindex(columns=self._names, fill_value=0)
        for name in self._native.keys() & set(named.columns):
            known = self._native[name]
            named[name] = pd.Categorical(named[name], [*known, *{*named[name].dropna()} - {*known}])
        return np.asarray(self._predict(named))

    def to_graph(self, x: Tensor, inputs: Sequence[Input]) -> Tensor:
        if len(x.graph.shape) > 1:
            return convert(self._model, x)
        values = _as_written(x)
        if any(column.categories for column in inputs):
            values = _with_texts(values, x, [self._categories(column) for column in inputs])
        if self._names is not None and self._read is not None and not self._read.all():
            values = values.spread(self._read)
        return convert(self._model, values)

    def _categories(self, column: Input) -> Array:
        """As the model spells them; and last, where the index -1 finds it, a missing one."""
        native = {fold_text(name.replace("_", " ")): v for name, v in self._native.items()}
        own = native.get(fold_text(column.name.replace("_", " ")), self._known_texts)
        known = sorted(text for text in own if isinstance(text, str))
        texts, booleans = Categories(known), Categories(["false", "true"])
        if all(texts.code(text) < 0 for text in column.categories or ()):
            with suppress(ValueError):  # a file's categories are texts, though they were numbers
                return np.array([*map(float, column.categories or ()), np.nan], object)

        def as_known(text: str) -> str | bool:
            if (code := texts.code(text)) >= 0:
                return known[int(code)]
            return bool(code) if (code := booleans.code(text)) >= 0 else text

        spelled = map(as_known, column.categories or ())
        return np.array([*spelled, np.nan], object)


def _step(model: Any, position: int) -> Any:
    """The first or the last estimator, through any searches and pipelines."""
    model = getattr(model, "best_estimator_", model)
    return _step(model.steps[position][1], position) if isinstance(model, Pipeline) else model


def _class_name(label: Any) -> str:
    return str(int(label)) if isinstance(label, float | np.floating) else str(label)


def _columns_read(model: Any) -> Array:
    first, read = _step(model, 0), np.ones(model.n_features_in_, bool)
    if isinstance(first, ColumnTransformer):
        read[:] = False
        for name, step, _ in first.transformers_:
            read[first._transformer_to_input_indices[name]] |= step != "drop"
    return np.asarray(first.get_support()) if hasattr(first, "get_support") else read


def _encoded_texts(model: Any, names: Array) -> Iterator[str]:
    """Those of its columns in which an encoder has met text."""
    model = getattr(model, "best_estimator_", model)
    for _, step in getattr(model, "steps", [("", model)]):
        if getattr(step, "n_features_in_", None) != len(names):
            return
        if isinstance(step, ColumnTransformer):
            for name, branch, _ in step.transformers_:
                yield from _encoded_texts(branch, names[step._transformer_to_input_indices[name]])
            return
        if hasattr(step, "steps"):
            yield from _encoded_texts(step, names)
        elif known := getattr(step, "categories_", None):
            yield from names[[any(isinstance(v, str) for v in values) for values in known]]


def _texts_in(model: Any, attribute: str) -> Iterator[str]:
    """The texts that any step has learnt under this name."""
    model = getattr(model, "best_estimator_", model)
    for _, step, *_ in getattr(model, "steps", None) or getattr(model, "transformers_", ()):
        yield from _texts_in(step, attribute)
    for values in getattr(model, attribute, ()):
        yield from (str(value) for value in np.ravel(values) if isinstance(value, str))


def _with_texts(numbers: Tensor, x: Tensor, categories: Sequence[Array]) -> Tensor:
    """Each category's index becomes the number that stands for its text."""
    is_text = [len(values) > 1 for values in categories]
    tables = [np.roll(as_numbers(values), 1) for values in categories]
    sizes = np.array([len(table) for table in tables])
    codes = x.fill_nan(-1).op("Max", -1).op("Min", sizes - 2) + (np.cumsum(sizes) - sizes + 1)
    texts = numbers.like(np.concatenate(tables)).op("Gather", codes.cast(np.int64), axis=0)
    return texts.where(x.graph.constant(is_text, bool), numbers)


def _as_written(x: Tensor) -> Tensor:
    """The float64 that the model was fitted on, 0.2, from the float32 in `x`, 0.200000003.

    The difference matters to a tree whose threshold lies midway between 0.1 and 0.3.
    """
    exact = x.cast(np.float64)
    decimals = (_FLOAT32_DIGITS - 1 - exact.op("Abs").op("Log") / np.log(10)).cast(np.float32)
    places = decimals.fill_nan(0).op("Ceil").op("Clip", 0, 22).cast(np.int64)
    scale = exact.like([float(10**place) for place in range(23)]).op("Gather", places, axis=0)
    rounded = (exact * scale).op("Round") / scale
    return rounded.where(rounded.cast(np.float32).op("Equal", x, dtype=bool), exact)
