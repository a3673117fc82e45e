"""The wire format, the rules of compatibility and the store, without a broker."""

import hashlib
import json
from contextlib import suppress

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.config import StreamConfig, load_config
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.fleet import protocol
from vitalgate_edge.fleet.compatibility import mismatches, needs_of
from vitalgate_edge.fleet.planning import Planner
from vitalgate_edge.fleet.protocol import Install, Manifest, Update, public_text
from vitalgate_edge.model.card import Card, Decision, Input, Window
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage import models as store
from vitalgate_edge.storage.models import Pushed, Record, Store

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
TRUSTED = [public_text(KEY)]
UPDATE = Update.sign(Manifest("g", "s", 7, Install("ab" * 32, 1000, 512)), KEY)
ONE, TWO = toy_model(gain=2), toy_model(gain=3)


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def read_signed(body):
    signature = KEY.sign(protocol._MANIFEST_CONTEXT + body)
    return Update.read(UPDATE.payload[: protocol.KEY_BYTES] + signature + body, TRUSTED)


def test_no_bit_of_a_manifest_can_change():
    assert Update.read(UPDATE.payload, TRUSTED) == UPDATE
    for at, byte in enumerate(UPDATE.payload):
        before, after = UPDATE.payload[:at], UPDATE.payload[at + 1 :]
        for changed in (before, before + bytes([byte ^ 1 << at % 8]) + after):
            with pytest.raises(Refusal):
                Update.read(changed, TRUSTED)


@given(st.integers(0, len(UPDATE.payload)), st.binary(min_size=1, max_size=3000))
def test_fuzzed_bytes_are_refused(at, junk):
    with pytest.raises(Refusal):
        Update.read(UPDATE.payload[:at] + junk + UPDATE.payload[at:], TRUSTED)
    assert UPDATE.read_chunk(0, junk) is None
    body = msgspec.json.encode(UPDATE.manifest)
    with suppress(Refusal):
        assert isinstance(read_signed(body[:at] + junk + body[at + 1 :]).manifest, Manifest)


@given(
    st.sampled_from([*Manifest.__struct_fields__, *Install.__struct_fields__, "type", "new"]),
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text("0af \n\0é"), st.lists, max_leaves=3
    ),
)
def test_a_signed_manifest_with_fuzzed_fields_is_refused_or_within_limits(field, value):
    body = msgspec.to_builtins(UPDATE.manifest)
    (body if field in body else body["action"])[field] = value
    with suppress(Refusal):
        manifest = read_signed(json.dumps(body).encode()).manifest
        assert 0 < manifest.sequence < 2**53
        assert 0 < len(manifest.action.offsets) < 10**6
        assert len(bytes.fromhex(manifest.action.sha256)) == 32


def test_a_chunk_is_good_for_one_place_in_one_update():
    chunk = UPDATE.sign_chunk(1, b"data", KEY)
    other = Update.sign(msgspec.structs.replace(UPDATE.manifest, sequence=8), KEY)
    assert UPDATE.read_chunk(1, chunk) == b"data"
    assert UPDATE.read_chunk(0, chunk) is other.read_chunk(1, chunk) is None


def card(*inputs, window=None, classes=("ill", "well"), detect="ill"):
    decision = Decision((1, 1), detect=detect)
    return Card(inputs=inputs, classes=classes, window=window, decision=decision, method="toy")


A, B, SIGNAL = Input("a", "mg"), Input("b"), Window(64, 16, 64)


@pytest.mark.parametrize(
    ("new", "settings", "cause"),
    [
        (card(B, A, window=Window(128, 8, 64.3)), {}, None),
        (card(B, window=SIGNAL), {}, None),
        (card(A, Input("c"), window=SIGNAL), {}, "not known to send: `c`"),
        (card(A, Input("c"), window=SIGNAL), {"channels": {"c": "data.c"}}, None),
        (card(Input("a", "g"), window=SIGNAL), {}, "`a` in g, not in mg"),
        (card(Input("a"), window=SIGNAL), {}, "no stated unit"),
        (card(Input("b", categories=("x",)), window=SIGNAL), {}, "as text"),
        (card(A, window=Window(64, 16, 128)), {}, "at 128 Hz, not at 64 Hz"),
        (card(A, B), {}, "takes records"),
        (card(A, B, window=Window(64, 16, 64, events=True)), {}, "windows of events"),
        (card(A, window=SIGNAL, classes=("ill", "x")), {}, "has the classes"),
        (card(A, window=SIGNAL, classes=("ill", "x")), {"allow_new_classes": True}, None),
        (card(A, window=SIGNAL, detect=None), {}, "would stop the alarms"),
        (card(A, window=SIGNAL, detect=None), {"alarm": ("ill",)}, None),
    ],
)
def test_compatibility(new, settings, cause):
    old = card(A, B, window=SIGNAL)
    found = mismatches(new, old, needs_of(old), StreamConfig(model=None, **settings))
    assert [cause in text for text in found] == [True] if cause else not found


@pytest.fixture
def config(tmp_path):
    """That of a gateway which has taken ONE."""
    gateway = GatewayProcess(
        tmp_path, "mqtt://127.0.0.1", {"s": toy_model()}, stream='alarm=["ill"]'
    )
    config = load_config(gateway.config)
    Store(config, "s").write(record_of(ONE), ONE)
    return config


def record_of(*models):
    pushed = tuple(Pushed(sha256(model), 1, ()) for model in models)
    return Record(sequence=1, pushed=pushed, configured=sha256(toy_model()))


def loaded(config):
    problems = Problems()
    return load_models(config, problems)["s"].digest, "".join(problems.texts)


@pytest.mark.parametrize(("writes", "survivor"), [(0, ONE), (1, ONE), (2, TWO)], ids=range(3))
def test_a_power_cut_between_writes_leaves_one_whole_model(config, monkeypatch, writes, survivor):
    left, write = iter(range(writes)), store.write_atomically
    monkeypatch.setattr(store, "write_atomically", lambda *given: (next(left), write(*given)))
    with pytest.raises(StopIteration):
        Store(config, "s").write(record_of(TWO, ONE), TWO)
    assert loaded(config) == (sha256(survivor)[:8], "")


@pytest.mark.parametrize(
    ("files", "content", "cause"),
    [
        ("*.onnx", TWO, "damaged"),
        ("record*", b"\xff", "damaged"),
        ("record.json", b'{"format": 2}', "upgrade"),
    ],
    ids=["model", "records", "format"],
)
def test_a_store_that_cannot_be_used_gives_the_configured_model(config, files, content, cause):
    for path in Store(config, "s").folder.glob(files):
        path.write_bytes(content)
    digest, problem = loaded(config)
    assert digest == sha256(toy_model())[:8]
    assert cause in problem


def test_a_file_configured_while_the_gateway_was_stopped_wins(config):
    config.streams["s"].model.write_bytes(TWO)
    assert loaded(config) == (sha256(TWO)[:8], "")


@pytest.mark.parametrize(
    ("named", "sent", "cause"),
    [(TWO, ONE, "not the one"), (toy_model(classes=("x", "y")), None, "[streams.s]")],
    ids=["file", "config"],
)
def test_force_has_limits(config, named, sent, cause):
    manifest = Manifest(None, "s", 2, Install(sha256(named), len(named), 512, force=True))
    plan = Planner(manifest, config, load_models(config)["s"], record_of(ONE)).plan(sent or named)
    assert plan.result == "refused"
    assert cause in plan.detail


def test_a_private_key_in_the_config_is_refused_and_not_repeated(tmp_path):
    tables = '[updates]\nkeys = ["MC4CAQAwBQYDK2VwBCIEIsecret"]'
    gateway = GatewayProcess(tmp_path, "mqtt://127.0.0.1", {"s": b""}, tables=tables)
    with pytest.raises(UserError, match="key 1 is not a public key") as caught:
        load_config(gateway.config)
    assert "secret" not in str(caught.value)
