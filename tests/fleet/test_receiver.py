"""A real gateway, given updates that are old, misdirected or spoiled, and a disk that fails."""

import hashlib
import random

from tests.support.broker import wait_until
from tests.support.models import toy_model
from vitalgate_edge.fleet.protocol import Install, Manifest, Update, update_id
from vitalgate_edge.model.card import TestVector

ONE, TWO = toy_model(gain=2), toy_model(gain=3)


def signed(site, content, sequence, gateway=None, stream="s"):
    """An update, and its chunks by topic."""
    action = Install(hashlib.sha256(content).hexdigest(), len(content), 512)
    update = Update.sign(Manifest(gateway, stream, sequence, action), site.key)
    step = action.offsets.step
    return update, {
        update.manifest.chunk_topic(i): update.sign_chunk(i, content[at : at + step], site.key)
        for i, at in enumerate(action.offsets)
    }


def send(site, update, chunks, topic=None):
    for name, payload in [*chunks.items(), (topic or update.manifest.topic, update.payload)]:
        site.client.publish(name, payload, retain=True)


def test_an_update_is_useless_later_or_elsewhere(site):
    gateway = site.start(site.gateway())
    # Numbers from long ago and from decades ahead show that no clock has a say.
    first, second = signed(site, ONE, 1), signed(site, TWO, 3 * 10**12)
    for update, chunks in (first, second):
        send(site, update, chunks)
        site.outcome(update=update.id, result="applied")
    gateway.kill()
    (gateway.state / "updates/stream-s/record.json").write_text("{")
    site.start(gateway)
    send(site, *first)
    assert "older" in site.outcome(update=first[0].id, result="refused")["detail"]

    for target in ({"gateway": "other"}, {"stream": "other"}):
        update, chunks = signed(site, ONE, 4 * 10**12, **target)
        send(site, update, chunks, "vitalgate-updates/to-g/s/manifest")
        assert "another gateway" in site.outcome(update=update.id, result="refused")["detail"]

    update, chunks = signed(
        site, toy_model(test_vectors=(TestVector([0, 1], [0, 1]),)), 3 * 10**12 + 1
    )
    send(site, update, chunks)
    assert "test vectors" in site.outcome(update=update.id, result="refused")["detail"]
    assert site.runs(TWO)
    assert site.push(ONE) == (0, {"g": "applied"})  # from a clock that is far behind


def test_junk_does_not_block_a_genuine_update(site):
    site.start(site.gateway())
    update, chunks = signed(site, ONE, 5)
    topics, noise = list(chunks), random.Random(0)
    misplaced = dict(zip(topics, list(chunks.values())[::-1], strict=True))
    send(site, update, {topics[0]: misplaced[topics[0]], topics[1]: b"junk"})
    site.outcome(update=update.id, result="receiving")
    for number in range(200):
        junk = noise.randbytes(noise.randrange(3000))
        site.client.publish(f"vitalgate-updates/all/{number}/manifest", junk)
        site.client.publish(noise.choice([*topics, update.manifest.topic]), junk)
    forged = update.payload.replace(b'"force":false', b'"force":true')
    site.client.publish(update.manifest.topic, forged)
    assert "signature" in site.outcome(update=update_id(forged), result="refused")["detail"]
    assert len(site.client.payloads("vitalgate/g/update/+")) < 50
    assert site.runs(site.configured)
    for topic, payload in chunks.items():
        site.client.publish(topic, payload, retain=True)
    site.outcome(update=update.id, result="applied")

    # Someone writes over each chunk as it appears, and `push` puts it back.
    vandal, spoiled = site.broker.client("vitalgate-updates/all/s/+/+"), set(topics)

    def spoil(client, _, message):
        if message.topic not in spoiled:
            spoiled.add(message.topic)
            client.publish(message.topic, b"junk", 1, retain=True)

    vandal.paho.on_message = spoil
    assert site.push(TWO, "--chunk-bytes", "512") == (0, {"g": "applied"})
    assert len(spoiled) > len(topics)


def test_a_newly_configured_file_wins_for_good(site):
    gateway = site.start(site.gateway())
    site.push(ONE)
    path = gateway.folder / "s.onnx"
    loads = gateway.log.count("models:")
    path.write_bytes(site.configured)  # as a deployment tool would: nothing has changed
    wait_until(lambda: gateway.log.count("models:") > loads)
    assert site.runs(ONE)
    path.write_bytes(TWO)
    site.outcome(model=site.digest(TWO), model_sequence=None)
    gateway.kill()
    path.write_bytes(site.configured)
    site.start(gateway)
    assert site.push(site.configured) == (0, {"g": "unchanged"})


def test_a_damaged_model_falls_back_and_says_so(site):
    gateway = site.start(site.gateway())
    site.push(ONE)
    site.push(TWO)
    gateway.stop()
    next(gateway.state.glob(f"updates/*/{site.digest(TWO)}*")).write_bytes(TWO[:100])
    site.start(gateway)
    assert site.runs(ONE)
    assert "fell back to the earlier model" in site.health()["problems"][0]
    assert site.push(TWO) == (0, {"g": "applied"})
    wait_until(lambda: not site.health()["problems"])


def test_a_gateway_that_cannot_store_says_so_and_tries_again(site):
    gateway = site.start(site.gateway())
    (obstacle := gateway.state / "updates").touch()
    assert site.push(ONE) == (1, {"g": "failed"})
    assert "cannot store" in site.details["g"]
    wait_until(lambda: not site.health()["can_store"])
    assert site.runs(site.configured)
    obstacle.unlink()
    site.outcome(result="applied", model=site.digest(ONE))
    wait_until(lambda: site.health()["can_store"])
