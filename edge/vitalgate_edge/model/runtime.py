"""Load a model file, prove it on its test vectors, and run it."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnxruntime
from msgspec.structs import replace

from vitalgate_edge.arrays import Array
from vitalgate_edge.builtin import model_path
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.audit import audit
from vitalgate_edge.model.card import METADATA_KEY, Card, Quantity, read_card
from vitalgate_edge.model.decision import Answers, decide, estimates, poor_signals
from vitalgate_edge.model.frames import as_input
from vitalgate_edge.model.measures import USUAL
from vitalgate_edge.model.memory import Lookup, Memories, Recall
from vitalgate_edge.model.step import NEWEST, Step

MAX_MODEL_BYTES = 256 * 2**20
MAX_WORKING_BYTES = 2**30
# Runs of all sizes then reuse the start of one block, and the rest of it takes no memory.
_FIRST_WORKING_BYTES = 16 * 2**20
PROBABILITY_TOLERANCE = 1e-4
# In standard deviations of the number.
_VALUE_TOLERANCE = 1e-3
# A run's scratch memory grows with its batch, and past the CPU's cache a batch gains nothing.
_VALUES_PER_RUN = 100_000
# Finding beats takes several times the scratch for each value.
_BEAT_VALUES_PER_RUN = 32_000
_ROWS_PER_RUN = 256


@cache
def _limit_working_memory() -> None:
    """All sessions draw on one arena, so that a small file cannot ask for all the memory."""
    kind, place = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    onnxruntime.create_and_register_allocator(
        onnxruntime.OrtMemoryInfo("Cpu", kind, 0, place),
        onnxruntime.OrtArenaCfg(
            {"max_mem": MAX_WORKING_BYTES, "initial_chunk_size_bytes": _FIRST_WORKING_BYTES}
        ),
    )


def open_session(content: bytes) -> Any:
    """An onnxruntime session that starts no threads and prints nothing."""
    _limit_working_memory()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.intra_op_num_threads = 1
    # In the order written, a node mostly reads what is still in the CPU's cache.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    # It would keep a plan for each shape of input, and with memory those are countless.
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(
        content, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )


def tolerance(card: Card) -> tuple[str, float]:
    """What the graph answers with, and how far rounding may move it."""
    if card.quantity:
        return "a value", _VALUE_TOLERANCE * card.quantity.spread
    return "a probability", PROBABILITY_TOLERANCE


def _as_x(rows: Array) -> dict[str, Array]:
    return {"x": np.ascontiguousarray(rows, np.float32)}


def run_in_batches(
    session: Any, outputs: list[str], x: Array, feed: Callable[[Array], dict[str, Array]] = _as_x
) -> list[Array]:
    """Each output for all the rows of `x`, of which there is at least one."""
    return _joined([session.run(outputs, feed(x[rows])) for rows in _batches(x)])


def _batches(x: Array, most_values: int = _VALUES_PER_RUN) -> list[slice]:
    """They are of even size, since a small last one would pay a whole run's overhead."""
    runs = math.ceil(len(x) / max(1, min(_ROWS_PER_RUN, most_values // x[0].size)))
    rows = math.ceil(len(x) / runs)
    return [slice(at, at + rows) for at in range(0, len(x), rows)]


def _joined(batches: list[list[Array]]) -> list[Array]:
    if len(batches) == 1:
        return batches[0]
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def _with_usual_measures(card: Card, outputs: set[str]) -> Card:
    """An output with a usual measure's name need not be listed."""
    listed = {measure.name: measure for measure in card.measures}
    if absent := listed.keys() - outputs:
        raise UserError(f"its graph does not give the measure `{min(absent)}` that it lists")
    usual = {name: one.measure for name, one in USUAL.items() if name in outputs}
    return replace(card, measures=tuple((usual | listed).values()))


class Model:
    """A model file that has passed its own test vectors on this machine."""

    def __init__(self, content: bytes) -> None:
        if len(content) > MAX_MODEL_BYTES:
            raise UserError(f"it is larger than {MAX_MODEL_BYTES >> 20} MB")
        audit(content)
        self.digest = hashlib.sha256(content).hexdigest()[:8]
        try:
            self._session = open_session(content)
            metadata = self._session.get_modelmeta().custom_metadata_map
            outputs = {output.name for output in self._session.get_outputs()}
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise UserError(f"onnxruntime cannot load it: {error}") from None
        if METADATA_KEY not in metadata:
            raise UserError("it has no vitalgate card; wrap it with `vitalgate export`")
        self.card = _with_usual_measures(read_card(metadata[METADATA_KEY]), outputs)
        self._outputs = [self.card.output, *({"novelty", "departures"} & outputs)]
        self._outputs += [measure.name for measure in self.card.measures]
        self._marks_beats, self._tells_kinds = "beats" in outputs, "beat_kinds" in outputs
        self._tables = sorted(name[len(NEWEST) :] for name in outputs if name.startswith(NEWEST))
        self._check_test_vectors()

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a file or `builtin:NAME`, or raise a `UserError` that names it and the cause."""
        source = model_path(path)
        try:
            with source.open("rb") as file:
                return cls(file.read(min(source.stat().st_size, MAX_MODEL_BYTES + 1)))
        except OSError as error:
            raise UserError(f"cannot read the model {path}: {error.strerror}") from None
        except UserError as error:
            raise UserError(f"cannot use the model {path}: {error}") from None

    def run(self, x: Array, recall: Recall | None = None) -> tuple[Array, Array | None]:
        """Probabilities [rows, classes] or values [rows, 1], and novelty [rows]."""
        found = self._run(as_input(x, self.card), recall)
        return found[self.card.output], found.get("novelty")

    def diagnose(self, x: Array, recall: Recall | None = None) -> Answers:
        """Run the graph on [rows, columns] or [windows, channels, samples] and decide.

        A data frame's columns are taken by name.
        Without `recall`, a model with memory answers each row as a wearer's first.
        """
        x, card = as_input(x, self.card), self.card
        found = self._run(x, recall, is_poor := poor_signals(card, x))
        checks = found.get("novelty"), found.get("departures"), is_poor
        measures = {measure.name: found[measure.name] for measure in card.measures}
        return decide(card, x, found[card.output], *checks, measures)

    def with_quantity(self, quantity: Quantity) -> Self:
        """The same graph, whose number is judged by other limits."""
        other = copy(self)
        other.card = replace(self.card, quantity=quantity)
        return other

    def beats(self, x: Array) -> Array | None:
        """[windows, slots]: each beat's seconds from its window's first sample, and then NaN.

        They are those of the first ECG or PPG channel; None if the model has none.
        """
        return run_in_batches(self._session, ["beats"], x)[0] if self._marks_beats else None

    def beat_kinds(self, x: Array) -> Array | None:
        """Beside each of `beats`: 0 if it is normal, 1 if supraventricular, 2 if ventricular."""
        return run_in_batches(self._session, ["beat_kinds"], x)[0] if self._tells_kinds else None

    def _run(
        self, x: Array, recall: Recall | None, is_poor: Array | None = None
    ) -> dict[str, Array]:
        batches = _batches(x, _BEAT_VALUES_PER_RUN if self._marks_beats else _VALUES_PER_RUN)
        if recall and self.card.memory:
            is_poor = poor_signals(self.card, x) if is_poor is None else is_poor
            parts = [self._recalling(x[rows], recall.part(rows), is_poor[rows]) for rows in batches]
        elif recall and self.card.recalls:
            parts = list(self._in_steps(x, recall.wearers))
        else:
            parts = [self._session.run(self._outputs, _as_x(x[rows])) for rows in batches]
        results = _joined(parts)
        shapes = {self.card.output: results[0].shape, "departures": (len(x), -1)}
        return {
            name: values.reshape(shapes.get(name, len(x)))
            for name, values in zip(self._outputs, results, strict=True)
        }

    def _recalling(self, x: Array, recall: Recall, is_poor: Array) -> list[Array]:
        assert self.card.memory
        lookup = Lookup(self.card.memory, self.digest, recall, ~is_poor)
        feed = _as_x(x) | {"remembered": lookup.remembered, "earlier": lookup.earlier}
        *results, summaries = self._session.run([*self._outputs, "summary"], feed)
        lookup.remember(summaries)
        return list(results)

    def _in_steps(self, x: Array, wearers: Sequence[Memories]) -> Iterator[list[Array]]:
        assert self.card.window
        x, wanted = _as_x(x)["x"], self._outputs + [NEWEST + name for name in self._tables]
        while len(x):
            step = Step(self.card.window, self.digest, x, wearers)
            results = self._session.run(wanted, step.feed(self._tables))
            step.keep(results[len(self._outputs) :])
            yield results[: len(self._outputs)]
            x, wearers = x[step.count :], wearers[step.count :]

    def _check_test_vectors(self) -> None:
        vectors, quantity = self.card.test_vectors, self.card.quantity
        if not vectors:
            raise UserError("its card has no test vectors")
        try:
            x = np.array([vector.x for vector in vectors], np.float32)
            expected = np.array([vector.probabilities or vector.value for vector in vectors], float)
            firsts = Recall([Memories() for _ in x], [0] * len(x))
            found = self.diagnose(x.reshape(len(x), *self.card.shape), firsts).values
            if quantity:
                error = np.abs(found - estimates(quantity, expected[:, None]))[:, 0].max()
            else:
                error = np.abs(found - expected.reshape(len(x), len(self.card.classes))).max()
        except Exception as cause:  # as above
            raise UserError(f"its test vectors do not fit its graph: {cause}") from None
        what, allowed = tolerance(self.card)
        if not error <= allowed:
            raise UserError(f"it fails its test vectors ({what} is off by {error:.2g})")
