"""`push` and `keygen`, with real gateways and a real broker."""

import os

import pytest

from tests.support.broker import wait_until
from tests.support.models import toy_model
from vitalgate_edge.fleet.protocol import public_text
from vitalgate_training.fleet.keys import make_key, read_key

ONE, TWO = toy_model(gain=2), toy_model(gain=3)
# Where no gateway runs, `push` would give one three seconds to speak up.
AT_ONCE = ("--wait", "0")


def padded(size):
    return toy_model(settings={"padding": os.urandom(size // 2).hex()})


def test_pushes_and_rollbacks_outlive_reloads_and_crashes(site):
    gateway = site.start(site.gateway())
    assert site.push(ONE) == site.push(TWO) == (0, {"g": "applied"})
    assert site.push(TWO) == (0, {"g": "unchanged"})
    loads = gateway.log.count("models:")
    gateway.reload()
    wait_until(lambda: gateway.log.count("models:") > loads)
    assert site.runs(TWO)
    gateway.kill()
    site.start(gateway)
    assert site.runs(TWO)
    assert (gateway.folder / "s.onnx").read_bytes() == site.configured

    status, out, _ = site.command(None, "--rollback")
    assert status == 0
    assert out == f"g  rolled_back  {site.digest(ONE)}  it withdrew {site.digest(TWO)}\n"
    assert site.runs(ONE)
    assert site.push(TWO, "--rollback") == (0, {"g": "unchanged"})
    assert site.push(None, "--rollback") == (0, {"g": "rolled_back"})
    assert site.runs(site.configured)
    assert not list(gateway.state.glob("updates/*/*.onnx"))
    status, _, err = site.command(None, "--rollback")
    assert status == 2
    assert "no gateway has a pushed model" in err


def test_two_gateways_split_a_site_and_are_updated_apart_or_together(site):
    east, west = site.gateway("east"), site.gateway("west", streams=("s", "t"))
    west.config.write_text(west.config.read_text().replace("in/s/", "in/west/"))
    site.start(east, west)
    for topic in ("in/s/ann", "in/west/bob"):
        site.client.publish(topic, {"a": 1, "b": 2})
    diagnoses = site.client.wait_for("vitalgate/+/diagnosis/s/+", 2)
    assert {(d["gateway"], d["device"]) for d in diagnoses} == {("east", "ann"), ("west", "bob")}

    assert site.push(ONE, "--gateway", "east") == (0, {"east": "applied"})
    assert site.health("west")["models"]["s"] == site.digest(site.configured)
    assert not site.retained()
    assert site.push(ONE, "--gateway", "east", "--keep") == (0, {"east": "unchanged"})
    assert site.push(TWO, "--keep") == (0, {"east": "applied", "west": "applied"})
    assert {topic.split("/")[1] for topic in site.retained()} == {"all"}
    assert site.push(TWO)[0] == 0 and not site.retained()
    assert site.push(ONE, stream="t") == (0, {"east": "skipped", "west": "applied"})
    assert site.push(ONE, stream="misspelt") == (1, {"east": "skipped", "west": "skipped"})
    both = ("--gateway", "east", "--gateway", "west")
    assert site.push(TWO, *both, stream="t") == (1, {"east": "refused", "west": "applied"})

    # West misses a push, so its rollback must not cost west the model that it has.
    west.stop()
    assert site.push(toy_model(gain=4)) == (1, {"east": "applied", "west": "offline"})
    assert "vitalgate-updates/all/s/manifest" in site.retained()
    assert site.push(None, "--rollback") == (1, {"east": "rolled_back", "west": "offline"})
    site.start(west)
    assert site.outcome("west", result="unchanged")["model"] == site.digest(TWO)
    assert site.runs(TWO, "east")


def test_a_new_gateway_catches_up_in_chunks_that_fit_the_broker(site_with):
    site = site_with("max_packet_size 2000")
    large, small = padded(50_000), padded(9000)
    assert site.push(large, *AT_ONCE) == (1, {})
    assert site.push(small, "--gateway", "g", *AT_ONCE) == (1, {"g": "unknown"})
    site.start(site.gateway())
    assert site.outcome(result="applied")["model"] == site.digest(small)
    assert site.runs(small)


def test_superseded_chunks_are_cleared_even_beyond_the_brokers_queue(site_with):
    site = site_with("max_queued_messages 20")
    site.push(padded(1_000_000), "--chunk-bytes", "600", *AT_ONCE)
    site.push(ONE, *AT_ONCE)
    assert sorted(topic.rpartition("/")[2] for topic in site.retained()) == ["0", "manifest"]


def test_chunks_fit_the_gateway_and_never_feed_a_stream_under_mqtt_3(site):
    gateway = site.gateway(tables="[limits]\npayload_bytes = 4000", broker='protocol = "3.1.1"')
    gateway.config.write_text(gateway.config.read_text().replace("in/s/{device}", "{device...}"))
    site.start(gateway)
    model = padded(40_000)
    assert site.push(model, "--keep") == (0, {"g": "applied"})
    assert max(map(len, site.retained().values())) == 4000
    wait_until(lambda: site.health()["models"] == {"s": site.digest(model)})
    assert site.health()["rejected"] == site.health()["devices"] == 0


def test_only_keys_in_the_config_count_and_there_are_none_by_default(site):
    closed = site.start(site.gateway("closed", updates=False), site.gateway())
    other = make_key(site.folder / "other.key")
    results = site.push(ONE, "--wait", "1", key="other.key")
    assert results == (1, {"closed": "silent", "g": "refused"})
    assert "[updates] keys" in site.details["g"]
    assert "[updates]" in site.details["closed"]
    assert site.runs(site.configured)
    assert site.runs(site.configured, "closed")

    with closed.config.open("a") as config:
        config.write(f'[updates]\nkeys = ["{public_text(other)}"]')
    closed.reload()
    site.outcome("closed", result="applied", model=site.digest(ONE))


def test_other_inputs_and_classes_need_force(site):
    site.start(site.gateway())
    assert site.push(toy_model(["a"])) == site.push(ONE) == (0, {"g": "applied"})
    other = toy_model(["a", "c"], classes=("fall", "walk"))
    assert site.push(other) == (1, {"g": "refused"})
    assert "`c`" in site.details["g"]
    assert "fall, walk" in site.details["g"]
    assert site.runs(ONE)
    assert site.push(other, "--force") == (0, {"g": "applied"})
    assert site.runs(other)
    assert site.push(None, "--rollback") == (0, {"g": "rolled_back"})
    assert site.runs(ONE)


@pytest.mark.parametrize("holds", [True, None])
def test_a_file_that_may_hold_patients_rows_stays_off_the_broker(site, holds):
    model = toy_model(holds_training_rows=holds)
    status, _, err = site.command(model)
    assert status == 2
    assert "--allow-training-rows" in err
    assert not site.retained()
    site.push(model, "--allow-training-rows", *AT_ONCE)
    assert site.retained()


def test_a_limit_that_the_broker_does_not_state_is_explained(site_with):
    site = site_with("message_size_limit 3000")
    status, _, err = site.command(padded(9000))
    assert status == 2
    assert "--chunk-bytes" in err
    site.push(padded(9000), "--chunk-bytes", "3000", *AT_ONCE)
    assert len(site.retained()) == 5


def test_a_user_who_may_not_write_updates_is_told(site_with, tmp_path):
    (tmp_path / "acl").write_text("topic read #\n")
    status, _, err = site_with(f"acl_file {tmp_path}/acl").command(ONE)
    assert status == 2
    assert "Not authorized" in err


def test_a_key_is_private_and_never_overwritten(site):
    path = site.folder / "new.key"
    status, public, _ = site.run("keygen", path)
    assert (status, public) == (0, public_text(read_key(path)) + "\n")
    assert path.stat().st_mode & 0o777 == 0o600
    status, _, err = site.run("keygen", path)
    assert status == 2
    assert "never overwritten" in err
    assert site.run("keygen", "--show", path)[1] == public
    path.write_text(public)
    assert "not an unencrypted Ed25519" in site.command(ONE, key="new.key")[2]


def test_a_gateway_that_the_broker_does_not_list_counts_once_it_answers(site):
    """As on a broker that gives a wildcard no retained messages."""
    site.start(site.gateway())
    for topic in ("status", "update/s"):
        site.client.publish(f"vitalgate/g/{topic}", b"", retain=True).wait_for_publish()
    assert site.push(toy_model(gain=7)) == (0, {"g": "applied"})
