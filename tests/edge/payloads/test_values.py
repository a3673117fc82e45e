"""Numbers and missing values as firmware prints them."""

from decimal import Decimal

import cbor2
import numpy as np
import pytest

from tests.support.core import T0, config_of
from vitalgate_edge.errors import Refusal
from vitalgate_edge.model.card import Input
from vitalgate_edge.payloads.sources import sources_for

NATIVE, MAPPED = 'topic = "in/{device}"', 'topic = "in/{device}"\ninvalid = [-999]'
SENML = 'topic = "senml"\npreset = "senml-cbor"'
HR_AND_SPO2 = (Input("hr"), Input("spo2"))


def values(payload, stream, inputs=HR_AND_SPO2, channel=None):
    (source,) = sources_for(config_of(stream).streams["s"], inputs)
    runs = source.decoder.decode(payload, channel, T0)
    return np.concatenate([np.frombuffer(run.values, np.float32) for run in runs])


@pytest.mark.parametrize("stream", [NATIVE, MAPPED])
@pytest.mark.parametrize(
    ("written", "spo2"),
    [
        *[(text, np.nan) for text in ("nan", "NaN", "-nan", '"nan"', '"None"', '""', "[NaN]")],
        *[(text, 97.5) for text in ('"97.5"', '" 97.5"', '["97.5"]')],
    ],
)
def test_numbers_as_they_are_printed(stream, written, spo2):
    found = values(f'{{"hr":"72","spo2":{written}}}'.encode(), stream)
    np.testing.assert_array_equal(found, [72, spo2])


@pytest.mark.parametrize("stream", [NATIVE, MAPPED])
@pytest.mark.parametrize("written", ['"high"', '"inf"', '"1e99"'])
def test_other_text_is_refused_without_quoting_it(stream, written):
    with pytest.raises(Refusal, match=r"not a number|too large") as refusal:
        values(f'{{"hr":72,"spo2":{written}}}'.encode(), stream)
    assert written.strip('"') not in str(refusal.value)


def test_nan_inside_text_stays_text():
    inputs = [Input("hr"), Input("bread", categories=("rye", 'a "nan" loaf'))]
    found = values(rb'{"hr":nan,"bread":"a \"nan\" loaf"}', NATIVE, inputs)
    np.testing.assert_array_equal(found, [np.nan, 1])


def test_esphome_has_no_reading():
    assert np.isnan(values(b"None", 'preset = "esphome"', channel="hr")).all()


def test_senml_decimal_fractions():
    pack = [{-2: "band:", 0: "hr", 2: Decimal("72.5")}, {0: "spo2", 2: Decimal("9E+1")}]
    assert values(cbor2.dumps(pack), SENML).tolist() == [72.5, 90]
    for parts in ([10**9, 1], ["1", 1], [1], 1):
        with pytest.raises(Refusal, match="not plain CBOR"):
            values(cbor2.dumps([{0: "band:hr", 2: cbor2.CBORTag(4, parts)}]), SENML)
