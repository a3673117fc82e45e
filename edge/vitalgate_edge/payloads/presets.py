"""The mappings of senders that are in wide use, by the name that a config gives as `preset`."""

from vitalgate_edge.config.mapping import Channel, Contact, Mapping, Stamp

_SENML = Mapping(
    device="device", paths="records[n={0}].v", time=Stamp("records[].t"), format="senml"
)
PRESETS = {
    "sensor-logger": Mapping(
        topic="sensor-logger",
        device="deviceId",
        paths="payload[name={0}].values.{1}",
        time=Stamp("payload[].time", "ns"),
    ),
    # A strap's clock is often never set, so it gives only the spacing, and the phone the time.
    "polar-ecg": Mapping(
        topic="polar_recorder/ECG/{device}",
        paths="data[].{0}",
        time=Stamp("data[].timeStamp", "ns", "boot"),
        anchor=Stamp("phoneTimestamp", "ms"),
    ),
    "polar-hr": Mapping(
        topic="polar_recorder/HR/{device}",
        paths="data[].{0}",
        time=Stamp("phoneTimestamp", "ms", marks="last"),
        contact=Contact("data[].contactStatus", supported="data[].contactStatusSupported"),
    ),
    "esphome": Mapping(topic="{device}/sensor/{channel}/state", format="text", time=False),
    "theengs": Mapping(topic="home/+/BTtoMQTT/+", device="id", optional=True, time=False),
    "bluetooth": Mapping(
        topic="bluetooth/{device}", optional=True, time=Stamp("time", marks="last")
    ),
    "senml": _SENML,
    "senml-cbor": Mapping(format="senml-cbor").over(_SENML),
}
# Polar Recorder's topic prefix is empty until its user types one, which gives `/ECG/<id>`.
# A wildcard would not do: other prefixes may be meant for other gateways.
OPTIONAL_PREFIX = {"polar-ecg", "polar-hr"}

# What a stream takes that has neither a model nor `channels`.
USUAL_MEASURES = {
    "bluetooth": (
        *("heart_rate_bpm", "spo2_percent", "temperature_c"),
        *("systolic_mmhg", "diastolic_mmhg", "battery_percent"),
    )
}

STANDARD_GRAVITY = 9.80665
# For each preset: where an input of this name and unit is, unless the config says.
USUAL_CHANNELS: dict[str, dict[tuple[str, str | None], Channel]] = {
    "polar-ecg": {
        ("ecg", "mV"): Channel("voltage", scale=0.001),
        ("ecg", None): Channel("voltage", scale=0.001),  # for a model that ignores gain
        ("ecg", "uV"): Channel("voltage"),
    },
    "polar-hr": {("rr_ms", unit): Channel("rrsMs") for unit in ("ms", None)},
    "bluetooth": {
        ("ecg", "uV"): Channel(scale=1000),
        **{(f"acc_{axis}", "m/s^2"): Channel(scale=STANDARD_GRAVITY) for axis in "xyz"},
    },
    # Only Android sends the total. Its `accelerometer`, like that of iOS, has gravity taken out.
    "sensor-logger": {
        (f"acc_{axis}", unit): Channel(
            f"totalacceleration.{axis}", (f"accelerometer.{axis}", f"gravity.{axis}"), scale=scale
        )
        for axis in "xyz"
        for unit, scale in {"g": 1 / STANDARD_GRAVITY, "m/s^2": 1}.items()
    },
}
