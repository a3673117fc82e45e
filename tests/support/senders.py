"""Real signals as the messages of Polar Recorder and Sensor Logger: (topic, body) in order."""

import numpy as np
from scipy.signal import butter, resample_poly, sosfiltfilt

G = 9.80665
_POLAR_FRAME = 73
# A strap whose clock was never set counts from 2019, in nanoseconds since 2000.
_STRAP_ZERO_NS = 599_616_050 * 10**9


def lossy(messages, share, seed=0):
    messages = list(messages)
    kept = np.random.default_rng(seed).random(len(messages)) >= share
    return [message for message, is_kept in zip(messages, kept, strict=True) if is_kept]


def _phone_ms(time_s, chance):
    """A phone stamps a message when Bluetooth hands it over."""
    return round((time_s + chance.exponential(0.04)) * 1000)


def polar_ecg(device, ecg_mv, rate_hz, start_s):
    chance = np.random.default_rng(1)
    microvolts = (resample_poly(ecg_mv, 130, round(rate_hz)) * 1000).round().astype(int).tolist()
    for first in range(0, len(microvolts) - _POLAR_FRAME, _POLAR_FRAME):
        frame = range(first, first + _POLAR_FRAME)
        # An H10's crystal is a little off its nominal 130 Hz.
        data = [
            {"timeStamp": _STRAP_ZERO_NS + at * 7_689_000, "voltage": microvolts[at]}
            for at in frame
        ]
        sent_ms = _phone_ms(start_s + frame[-1] * 0.007689, chance)
        yield f"polar_recorder/ECG/{device}", {"phoneTimestamp": sent_ms, "data": data}


def polar_hr(device, intervals_ms, start_s):
    """A message each second, with the intervals that ended in it."""
    chance, seconds = np.random.default_rng(1), np.cumsum(intervals_ms) // 1000
    for second in range(int(seconds[-1]) + 1):
        ended = np.asarray(intervals_ms)[seconds == second].round().astype(int).tolist()
        data = {"hr": 70, "rrsMs": ended, "contactStatus": True, "contactStatusSupported": True}
        sent_ms = _phone_ms(start_s + second + 1, chance)
        yield f"polar_recorder/HR/{device}", {"phoneTimestamp": sent_ms, "data": [data]}


def sensor_logger(device, iphone_g, start_s, phone="ios", rate_hz=100, batch_s=0.2):
    """`iphone_g` is [samples, 3] at 25 Hz, with gravity. `phone` is a key of `sent` below."""
    chance = np.random.default_rng(1)
    total = resample_poly(iphone_g, rate_hz, 25, padtype="line") * G
    gravity = sosfiltfilt(butter(2, 0.5, fs=rate_hz, output="sos"), total, axis=0)
    sent = {
        "ios": {"accelerometer": total - gravity, "gravity": gravity},
        "android": {"accelerometer": gravity - total, "totalacceleration": -total},
        "no gravity": {"accelerometer": total - gravity},
    }[phone]
    times_s = (np.arange(len(total)) + chance.uniform(-0.3, 0.3, len(total))) / rate_hz
    batches = np.split(np.arange(len(total)), np.flatnonzero(np.diff(times_s // batch_s)) + 1)
    for number, batch in enumerate(batches):
        payload = [
            {
                "name": name,
                "time": round((start_s + times_s[at]) * 1e9),
                "values": dict(zip("xyz", values[at].tolist(), strict=True)),
            }
            for at in batch
            for name, values in sent.items()
        ]
        yield "sensor-logger", {"messageId": number, "deviceId": device, "payload": payload}
