"""Training stops at an id or a copy of the label, and at nothing else."""

import numpy as np
import pandas as pd
import pytest

from vitalgate_edge.errors import UserError

RANDOM = np.random.default_rng(0)
ROW = np.arange(120)
ILL = ROW >= 60


@pytest.fixture
def table(write):
    def table(name, values):
        frame = pd.DataFrame(
            {"x": np.sin(ROW), name: values, "label": np.where(ILL, "ill", "well")}
        )
        return write(frame.to_csv(index=False))

    return table


@pytest.mark.parametrize(
    ("name", "values", "fix"),
    [
        ("n", ROW + 1, "--ignore"),
        ("n", RANDOM.permutation(ROW), "--ignore"),
        ("n", np.sort(RANDOM.choice(200, 120, replace=False)), "--ignore"),
        ("id", RANDOM.integers(10**8, size=120), "--ignore"),
        ("file", [f"scan{row}.png" for row in ROW], "--ignore"),
        ("outcome", ILL * 2 + 2, "--ignore"),
        ("outcome", np.where(ROW % 9, np.where(ILL, "yes", "no"), ""), "--ignore"),
        ("PatientID", ROW // 6 * 37, "--subject"),
        ("who", [f"S{row // 6:02}" for row in ROW], "--subject"),
        ("who", [chr(65 + row // 6) * 3 for row in ROW], "--subject"),
        ("record_id", ROW % 30, "--subject"),
        ("USUBJID", ROW % 30, "--subject"),
        ("n", RANDOM.permutation(30)[ROW // 4], "--subject"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_stops(table, load, name, values, fix):
    path = table(name, values)
    with pytest.raises(UserError, match=f"{fix} '{name}'"):
        load(path)
    assert len(load(path, ignore=name).inputs) == 1
    assert len(load(path, keep=name).inputs) == 2


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("separating", ILL * 10 + RANDOM.normal(size=120)),
        ("sorted", np.linspace(3.5, 9.1, 120)),
        ("sorted_counts", np.sort(RANDOM.choice(400_000, 120, replace=False))),
        ("score", ROW // 12),
        ("strong_test", ILL ^ (ROW % 50 == 0)),
        ("body_mass_index", RANDOM.integers(16, 45, 120)),
        ("site_id", ROW % 4),
        ("age_band", [f"{row % 12 * 5}-{row % 12 * 5 + 4}" for row in ROW]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lets_be(table, load, name, values):
    assert load(table(name, values)).inputs[1].name == name


@pytest.mark.parametrize(
    ("name", "values"), [("n", np.arange(2000)), ("code", np.arange(2000) // 1000)]
)
def test_stops_in_a_recording(write, load, name, values):
    frame = pd.DataFrame({"a": RANDOM.normal(size=2000), name: values})
    path = write(frame.assign(label=np.arange(2000) // 1000).to_csv(index=False))
    with pytest.raises(UserError, match=f"--ignore '{name}'"):
        load(path, window="1s", rate=50)


def test_stops_beside_the_samples_of_a_row(write, load):
    frame = pd.DataFrame(RANDOM.normal(size=(120, 16))).assign(label=ILL)
    with pytest.raises(UserError, match="--ignore 'column_1'"):
        load(write(frame.to_csv()), window="row", rate=50)


def test_stops_at_a_second_name_for_the_subject_which_the_card_would_list(write, load):
    person = ROW % 12
    frame = pd.DataFrame({"subject": person, "weight": 60 + person, "label": ILL})
    assert len(load(write(frame.to_csv(index=False))).inputs) == 1
    frame["initials"] = [chr(65 + each) * 2 for each in person]
    with pytest.raises(UserError, match="--ignore 'initials'"):
        load(write(frame.to_csv(index=False)))


def test_stops_at_people_in_an_index(write, load, recording_csv):
    for seed in range(4):
        write(recording_csv(np.arange(200) / 50, seed=seed), f"{seed}.csv")
    lines = "file,patient,label\n0.csv,p,ill\n1.csv,p,ill\n2.csv,q,well\n3.csv,q,well\n"
    folder = write(lines, "index.csv").parent
    with pytest.raises(UserError, match="--subject 'patient'"):
        load(folder, window="1s")
    assert load(folder, window="1s", subject="patient").grouped_by == "subject"


def test_stops_at_people_in_a_channel(write, load):
    rows = np.arange(2000)
    frame = pd.DataFrame({"a": np.sin(rows), "patient_id": rows // 500, "label": rows // 1000})
    with pytest.raises(UserError, match="--subject 'patient_id'"):
        load(write(frame.to_csv(index=False)), window="1s", rate=50)


def test_the_label_is_not_the_subject(table, load):
    with pytest.raises(UserError, match="both the label and the subject"):
        load(table("y", np.cos(ROW)), subject="label")


def test_the_reserved_class_in_any_letter_case(write, load):
    with pytest.raises(UserError, match="reserved"):
        load(write("x,label\n1,Unknown\n2,unknown\n3,ill\n"))


@pytest.mark.parametrize("options", [{}, {"where": "visit=2,3"}])
def test_an_id_on_a_persons_first_row_alone_keeps_their_rows_together(write, load, options):
    frame = pd.DataFrame({"x": np.sin(ROW), "visit": ROW % 4, "label": ILL})
    ids = np.array([f"P{row // 4}" for row in ROW])
    full, merged = (
        load(write(frame.assign(subject=each).to_csv(index=False)), **options)
        for each in (ids, np.where(ROW % 4, "", ids))
    )
    assert merged.subjects.tolist() == full.subjects.tolist()
    assert len(set(merged.groups)) == 30


def test_a_few_rows_with_no_subject_are_counted_and_given_to_no_one(table, load, capsys):
    dataset = load(table("subject", ["" if row % 10 == 5 else f"P{row}" for row in ROW]))
    assert len(set(dataset.groups)) == 120 and np.count_nonzero(dataset.subjects) == 108
    assert "12 rows have no subject" in capsys.readouterr().err


def test_an_id_that_has_lost_its_leading_zeros_is_the_same_person(table, load):
    ids = [f"{row // 4:03}" if row % 2 else str(row // 4) for row in ROW]
    assert len(set(load(table("subject", ids)).groups)) == 30


def test_leaving_out_an_id_that_repeats_is_not_advised(table, load, capsys):
    path = table("Patient ID", ROW // 4)
    with pytest.raises(UserError, match="--subject") as refusal:
        load(path)
    assert "--ignore" not in str(refusal.value)
    load(path, ignore="Patient ID")
    assert "scores may be too good" in capsys.readouterr().err
