"""Real files as their authors published them, against the tidy copies."""

import numpy as np
import pandas as pd
import pytest

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.datasets.loading import DataOptions, load_for_model
from vitalgate_training.datasets.timing import plan_windows
from vitalgate_training.readers.recording import ReadRequest
from vitalgate_training.readers.recordings import read_recordings


def same_partition(one, other):
    return len(set(zip(one, other, strict=True))) == len(set(one)) == len(set(other))


def read(path, **options):
    (recording,) = read_recordings(path, ReadRequest(DataOptions(**options)))
    return recording


def test_every_tidy_table_loads_whole(data, load):
    paths = sorted((data / "tables").glob("*.csv*"))
    paths.remove(data / "tables/autism-gse28521-cortex.csv.gz")  # slow, and the next test loads it
    for path in paths:
        dataset = load(path)
        if path.stat().st_size < 500_000:
            table = pd.read_csv(path)
            features = table.drop(columns=["label", "subject", "split"], errors="ignore")
            for place, name in enumerate(features):
                if categories := dataset.inputs[place].categories:
                    features[name] = features[name].map(categories.index, na_action="ignore")
            np.testing.assert_array_equal(dataset.x, features.to_numpy(np.float32))
            assert dataset.labels.tolist() == table["label"].tolist()


@pytest.mark.parametrize(
    ("published", "tidy", "options"),
    [
        ("hepatitis.data", "hepatitis.csv", {"target": 1}),
        ("lung-cancer.data", "lung-cancer.csv", {"target": 1}),
        ("arrhythmia.data", "arrhythmia.csv", {"target": "last"}),
        ("breast-cancer-wisconsin.data", "wisconsin.csv", {"target": "last", "subject": 1}),
        ("chronic_kidney_disease_full.arff", "chronic-kidney-disease.csv", {}),
        ("diagnosis.data", "acute-inflammations-bladder.csv", {"target": 7, "ignore": 8}),
        (
            "processed.cleveland.data",
            "cleveland-heart.csv",
            {"target": "last", "relabel": ["0=absent", "1,2,3,4=present"]},
        ),
        (
            "parkinsons.data",
            "parkinsons.csv",
            {"target": "status", "subject": "name", "subject_pattern": "S[0-9]+"},
        ),
        (
            "GSE28521_series_matrix.txt.gz",
            "autism-gse28521-cortex.csv.gz",
            {
                "target": "disease status",
                "subject": "title",
                "subject_pattern": "_(.+)_",
                "where": "tissue*=*cortex",
            },
        ),
    ],
)
def test_published_table_equals_its_tidy_copy(data, load, published, tidy, options):
    found, expected = (
        load(data / "as-published" / published, **options),
        load(data / "tables" / tidy),
    )
    np.testing.assert_array_equal(found.x, expected.x)
    assert same_partition(found.labels, expected.labels)
    assert same_partition(found.groups, expected.groups)


def test_libsvm_is_the_tidy_table_rescaled(data, load):
    found = load(data / "as-published/heart_scale")
    tidy = load(data / "tables/statlog-heart.csv")
    np.testing.assert_allclose(
        found.x, 2 * (tidy.x - tidy.x.min(0)) / np.ptp(tidy.x, 0) - 1, atol=1e-5
    )
    assert (found.labels == np.where(tidy.labels == "present", "+1", "-1")).all()


def test_ids_are_not_taken_for_features(data, load):
    with pytest.raises(UserError, match="--subject 'column_1'"):
        load(data / "as-published/breast-cancer-wisconsin.data", target="last")
    with pytest.raises(UserError, match="--subject 'name'"):
        load(data / "as-published/parkinsons.data", target="status")


def test_a_bonn_segment_is_its_row_of_the_table(data, load, card_for):
    rows = load(data / "tables/bonn-eeg.csv.gz", window="row", rate=173.61)
    card = card_for(rows.inputs, rows.window)
    segment = load_for_model(data / "as-published/S001.txt", card, DataOptions(rate=173.61))
    assert rows.window == Window(4097, 4097, 173.61)
    np.testing.assert_array_equal(segment.x, rows.x[rows.labels == "S_seizure"][:1])


def test_daphnet_is_64_hz_without_its_index(data):
    for path in sorted((data / "recordings/daphnet").glob("*.gz")):
        assert plan_windows(read(path), DataOptions(window="4s"))[0] == Window(256, 256, 64.0)


def test_daphnet_windows(data, load, card_for):
    path = data / "recordings/daphnet"
    usable = load(path, window="4s", hop="1s")
    every = load_for_model(path, card_for(usable.inputs, usable.window))
    assert every.x.shape == (5185, 9, 256)
    np.testing.assert_array_equal(usable.x, every.x[np.ptp(every.x, 2).all(1)])
    assert (usable.grouped_by, len(set(usable.groups))) == ("subject", 5)


def test_afdb_windows(data, load):
    dataset = load(data / "recordings/afdb", window=64, hop=64, detect="atrial_fibrillation")
    assert dataset.x.shape == (14033, 1, 64)
    assert dataset.window.events
    assert dataset.inputs == (Input("rr_ms", interval_s=0.001),)
    assert dataset.subjects[0] == "00735"
    assert set(dataset.labels) == {"atrial_fibrillation", "not_atrial_fibrillation"}


@pytest.mark.parametrize("record", ["00735", "04015"])
def test_wfdb_beats_and_rhythms_equal_the_tidy_intervals(data, load, record):
    found = load(data / f"recordings/afdb/{record}.hea", window=64)
    tidy = load(data / f"recordings/afdb/rr/{record}.csv.gz", window=64)
    np.testing.assert_array_equal(found.x, tidy.x)
    np.testing.assert_allclose(found.time_s, tidy.time_s)
    assert ((found.labels == "AFIB") == (tidy.labels == "atrial_fibrillation")).all()


def test_mitdb_leads_are_picked_by_name(data, load, capsys):
    path, some = data / "recordings/mitdb", "record=102,114,201,202"
    with pytest.raises(UserError, match="--channels"):
        load(path, window="10s", where=some)
    dataset = load(path, window="10s", detect="afib", columns="mlii", where=some)
    assert "'102'" in capsys.readouterr().err
    assert dataset.inputs == (Input("MLII", "mV"),)
    assert set(dataset.labels) == {"AFIB", "not_AFIB"}
    assert set(dataset.subjects) == {"114", "201"}
    assert dataset.x[0, 0, 0] == pytest.approx((1027 - 1024) / 200)  # from 114's header


def test_gaitndd_is_resampled_and_labelled_by_its_index(data, load):
    dataset = load(data / "recordings/gaitndd", window="10s", rate=50, where="record=als5,park14")
    assert dataset.x.shape[1:] == (2, 500)
    assert set(dataset.labels) == {"als", "parkinson"}
    assert 0 < np.isnan(dataset.x).mean(2).max() <= 0.5


def test_edf_with_mixed_rates(data, card_for):
    path = data / "recordings/device_samples/edf/faros180.edf"
    window, inputs = plan_windows(read(path), DataOptions(window="4s"))
    assert window == Window(2000, 2000, 500)
    assert [channel.rate_hz for channel in inputs] == [None, 25, 25, 25, 1, 5]
    assert [channel.unit for channel in inputs[:2]] == ["uV", "mg"]
    x = load_for_model(path, card_for(inputs, window)).x
    assert x.shape == (19, 6, 2000)
    in_mv = load_for_model(path, card_for([Input(inputs[0].name, "mV")], window)).x
    np.testing.assert_allclose(in_mv[:, 0] * 1000, x[:, 0], rtol=1e-6)


def test_edf_annotations_are_labels(data, load):
    path = data / "recordings/device_samples/edf/eegmmidb_S001R03.edf"
    dataset = load(path, window="2s", columns="C3*,C4*")
    assert dataset.x.shape == (62, 2, 320)
    assert dataset.labels[:5].tolist() == ["T0", "T0", "T2", "T2", "T0"]


def test_empatica_export(data):
    path = data / "recordings/device_samples/empatica_e4"
    groups = {name: group for group in read(path).groups for name in group.names}
    rates_hz = {name: group.rate_hz for name, group in groups.items()}
    assert rates_hz == {
        "acc_x": 32,
        "acc_y": 32,
        "acc_z": 32,
        "bvp": 64,
        "eda": 4,
        "hr": 1,
        "temp": 4,
    }
    assert groups["hr"].times_s[0] - groups["bvp"].times_s[0] == 10
    for name, file in (("acc_x", "ACC.csv"), ("eda", "EDA.csv")):
        expected = np.loadtxt(path / file, np.float32, delimiter=",", skiprows=2, ndmin=2)
        np.testing.assert_array_equal(groups[name].values, expected)
    window, inputs = plan_windows(read(path / "IBI.csv"), DataOptions(window=16))
    assert window.events
    assert inputs == (Input("ibi", "s", interval_s=1.0),)


@pytest.mark.parametrize("options", [{}, {"intervals": "rr_ms"}])
def test_polar_intervals(data, card_for, options):
    path = data / "recordings/device_samples/polar_h10/sample_data_ibi.csv"
    window, inputs = plan_windows(read(path, names="time,rr_ms", **options), DataOptions(window=62))
    assert inputs == (Input("rr_ms", interval_s=0.001),)
    x = load_for_model(path, card_for(inputs, window), DataOptions(names="time,rr_ms", **options)).x
    np.testing.assert_array_equal(x.ravel(), np.loadtxt(path, delimiter=",")[:, 1])
