import edfio
import numpy as np
import pytest

from vitalgate_training.readers.lazy import LazyRows
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ReadRequest
from vitalgate_training.readers.recordings import read_recordings

DIGITS = np.random.default_rng(0).integers(-100, 100, 1200)


def wfdb_record(folder, storage):
    """The first signal has three samples in each frame, and the second has one."""
    DIGITS.astype({16: "<i2", 8: "i1"}[storage]).tofile(folder / "a.dat")
    lines = [f"a.dat {storage}x{count} 200 16 0 0 0 0 lead{count}\n" for count in (3, 1)]
    (folder / "a.hea").write_text("".join(["a 2 100 300\n", *lines]))
    return folder / "a.hea"


def edf_file(folder):
    signals = [edfio.EdfSignal(DIGITS[:: 300 // hz] / 2, hz, label=f"at{hz}") for hz in (300, 100)]
    edfio.Edf(signals).write(folder / "a.edf")
    return folder / "a.edf"


@pytest.mark.parametrize("storage", [16, 8, "edf"])
def test_a_stretch_that_is_read_lazily_is_that_of_the_whole(tmp_path, storage):
    path = edf_file(tmp_path) if storage == "edf" else wfdb_record(tmp_path, storage)
    (whole,), (lazy,) = (
        read_recordings(path, ReadRequest(DataOptions(), lazily=lazily)) for lazily in (False, True)
    )
    assert len(whole.groups) == 2
    for expected, found in zip(whole.groups, lazy.groups, strict=True):
        assert isinstance(found.values, LazyRows) and len(found.values) == len(expected.values)
        for rows in (0, -1, slice(101, 203), slice(250, 9999)):
            np.testing.assert_array_equal(found.values[rows], expected.values[rows])
            np.testing.assert_array_equal(found.times_s[rows], expected.times_s[rows])
