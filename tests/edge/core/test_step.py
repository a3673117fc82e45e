"""A model's step saves work, and changes no answer."""

from unittest.mock import patch

import msgspec
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.core import T0, Core, frames, loaded
from tests.support.hearts import waveform
from vitalgate_edge.builtin import model_path
from vitalgate_edge.core.events import Samples
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.memory import Recall

FILES = {name: model_path(f"builtin:{name}").read_bytes() for name in ("ecg", "af-ecg")}
HZ, FRAME, LENGTH_S = 130, 73, 90
SOME_FRAMES = st.sets(st.integers(0, LENGTH_S * HZ // FRAME), max_size=6)


def irregular(seed, rate_hz=HZ):
    random = np.random.default_rng(seed)
    ecg = waveform("ecg", np.cumsum(random.uniform(0.5, 1.2, 2 * LENGTH_S)), LENGTH_S, rate_hz)
    return (ecg + random.normal(0, 0.02, len(ecg))).round(3)


def windows(model, seed):
    window, ecg = model.card.window, irregular(seed).astype(np.float32)
    return np.lib.stride_tricks.sliding_window_view(ecg, window.samples)[:: window.hop, None]


def assert_as_whole_windows(model, x, probabilities, measures):
    whole = model.diagnose(x)
    assert (whole.label_index >= 0).any()
    answered = whole.label_index >= 0
    assert np.array(probabilities, float)[answered] == pytest.approx(
        whole.probabilities[answered], abs=1e-5
    )
    for measure in model.card.measures:
        assert np.array(measures[measure.name], float) == pytest.approx(
            whole.measures[measure.name], abs=0.1 ** (measure.decimals + 1), nan_ok=True
        )


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=6)
@given(seed=st.integers(0, 99), lost=SOME_FRAMES, kills=SOME_FRAMES, gap=st.integers(60, 200))
def test_the_gateway_answers_as_on_whole_windows_through_losses_and_kills(
    name, seed, lost, kills, gap
):
    core, model = Core(FILES[name]), loaded(FILES[name])
    core.gateway.output.with_samples = True
    for number, body in enumerate(frames(irregular(seed)[:, None], FRAME, T0, HZ, ["ecg"])):
        if number in kills:
            core.restart()
        if number not in lost and not gap <= number < gap + 20:
            core.send_live([body])
    said = [event for event in core.events if type(event) is Samples]
    x = np.frombuffer(b"".join(one.x for one in said), np.float32).reshape(len(said), 1, -1)
    assert_as_whole_windows(
        model,
        x,
        [list(one.diagnosis.by_class.values()) for one in said],
        {m.name: [one.diagnosis.measures[m.name] for one in said] for m in model.card.measures},
    )


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=4)
@given(st.lists(st.sampled_from([0, 1]), min_size=10, max_size=14), st.integers(1, 9))
def test_wearers_may_share_batches_in_any_way(name, wearers, size):
    model, known, wearers = loaded(FILES[name]), {}, np.array(wearers)
    own = [iter(np.resize(x := windows(model, seed), (14, *x.shape[1:]))) for seed in (0, 1)]
    x = np.array([next(own[wearer]) for wearer in wearers])
    found = [
        model.diagnose(x[rows], Recall.of_recordings(wearers[rows], wearers[rows] * 0, known))
        for rows in np.array_split(np.arange(len(x)), size)
    ]
    measures = {n: np.concatenate([f.measures[n] for f in found]) for n in found[0].measures}
    assert_as_whole_windows(model, x, np.concatenate([f.values for f in found]), measures)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("rate_hz", [100, HZ, 256])
def test_a_steady_stream_has_each_piece_read_once_and_little_is_kept(name, rate_hz):
    core, model = Core(FILES[name]), loaded(FILES[name])
    with patch.object(model, "_session", wraps=model._session) as session:
        core.send_live(frames(irregular(0, rate_hz)[:, None], FRAME, T0, rate_hz, ["ecg"]))
    lacks = ["lacking" in call.args[1] for call in session.run.call_args_list]
    kept = model.card.window.pieces_kept
    assert len(lacks) > 2 * kept and lacks == [True] * kept + [False] * (len(lacks) - kept)
    pieces = core.gateway.streams["s"].wearers["p1"].present.memories.pieces
    assert sum(len(row) for rows in pieces.values() for row in rows) < 20_000


def test_a_file_may_not_keep_much():
    graph, card = onnx.load_from_string(FILES["ecg"]), loaded(FILES["ecg"]).card
    card = msgspec.structs.replace(card, window=msgspec.structs.replace(card.window, hop=1))
    onnx.helper.set_model_props(graph, {"vitalgate": msgspec.json.encode(card).decode()})
    with pytest.raises(UserError, match="its step keeps over 16,384 values"):
        Model(graph.SerializeToString())
