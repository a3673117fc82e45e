"""The mappings of senders that are in wide use, by the name that a config gives as `preset`."""

from vitalgate_edge.config.mapping import Contact, Mapping, Stamp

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
    "senml": _SENML,
    "senml-cbor": Mapping(format="senml-cbor").over(_SENML),
}
