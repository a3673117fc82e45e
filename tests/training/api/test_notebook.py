import io
import itertools
import json

import numpy as np
import pandas as pd
import pytest

from tests.support.hearts import beat_times, waveform
from vitalgate_edge.errors import UserError
from vitalgate_training import console, evaluate, live, predict, train

QUICK = {"method": "abcfs-svm", "settings": {"cycles": 5, "runs": 2, "folds": 2}}


def test_arrays_give_the_model_that_their_table_gives(clinic, tmp_path, vitalgate):
    frame = clinic(visits=2)[["site", "pulse", "sugar", "noise", "label", "subject"]]
    x, y, people = frame.iloc[:, :4], frame.label, frame.subject
    model = train(x.to_numpy(), y.to_numpy(), groups=people.tolist(), **QUICK)
    card = train(frame, file := tmp_path / "m.onnx", **QUICK)
    assert model.card.performance["groups"] == 50
    assert {*card.performance["chosen_features"]} == {each.name for each in card.inputs}
    answers = predict(file, x[::-1])
    assert answers.index.equals(x.index[::-1])
    model.save(saved := tmp_path / "saved.onnx")
    for same in (model, saved):
        pd.testing.assert_frame_equal(
            predict(same, x.to_numpy()), answers.sort_index(), check_index_type=False
        )
    x.to_csv(table := tmp_path / "t.csv", index=False)
    printed = pd.read_csv(io.StringIO(vitalgate("predict", file, table)[1]))
    assert list(printed) == list(answers)
    np.testing.assert_allclose(printed.p_flu, answers.p_flu[::-1], rtol=1e-6)
    (scores,) = evaluate(x.to_numpy(), y, model=model, report=tmp_path / "r.html")
    assert scores["accuracy"] == (answers.label[::-1] == y).mean() and scores["on_training_data"]


def test_a_frames_index_names_its_subjects_and_must_be_in_the_order_of_the_labels(clinic):
    frame = clinic(visits=2)
    x, y = frame[["pulse", "sugar"]], (frame.label == "flu").astype(int)
    card = train(x.set_index(frame.subject), y.to_numpy(), detect=1, **QUICK).card
    assert (card.performance["groups"], card.decision.detect) == (50, "1")
    with pytest.raises(UserError, match="different orders"):
        train(x[::-1], y, **QUICK)


def test_a_ready_made_model_takes_a_frames_times_and_assumes_no_rate():
    times_s = np.arange(30 * 250) / 250
    frame = pd.DataFrame({"ecg": waveform("ecg", beat_times(30), 30, 250)})
    with pytest.raises(UserError, match="--rate"):
        predict("builtin:ecg", frame)
    stated = predict("builtin:ecg", frame, rate=250).heart_rate_bpm
    timed = predict("builtin:ecg", frame.set_index(pd.to_timedelta(times_s, "s"))).heart_rate_bpm
    assert len(stated) > 5 and timed.tolist() == pytest.approx(stated.tolist(), abs=0.5)


def test_an_array_of_windows_takes_labels_and_a_recording_is_cut(tremors):
    quick = {"network": False, "boosting": False, "folds": 2}
    options = {"groups": tremors.subjects, "rate": 32, "detect": "tremor", "settings": quick}
    model = train(tremors.x, tremors.labels, **options)
    assert model.card.performance["groups"] == 6
    answers = predict(model, tremors.x)
    assert (answers.label == tremors.labels).mean() > 0.9
    assert evaluate(tremors.x, tremors.labels, model=model)[0]["auroc"] > 0.95
    stream = predict(model, np.hstack(tremors.x[:20]).T)
    np.testing.assert_allclose(stream.p_tremor, answers.p_tremor[:20], atol=1e-5)
    assert stream.alarm.sum() >= 6
    with pytest.raises(UserError, match="64 samples at 32 Hz"):
        predict(model, tremors.x[..., :50])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.eye(4), [0, 1]), "each of the 4 rows"),
        ((np.ones((4, 1, 9)), [0, 1, 0, 1]), "needs `rate`"),
        (("table.csv", [0, 1]), "go with an array"),
        ((np.eye(4),), "--target"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(arguments, cause):
    with pytest.raises(UserError, match=cause):
        train(*arguments)


def test_live_gives_what_is_published_after_the_call(broker):
    results, sender = live(broker.url, device="bed/4", seconds=30), broker.client()
    for device, payload in [("other", b'{"seq": 0}'), ("bed%2F4", b"no json")]:
        sender.publish(f"vitalgate/ward/diagnosis/ecg/{device}", payload)
    for seq in (1, 2):
        sender.publish("vitalgate/ward/diagnosis/ecg/bed%2F4", json.dumps({"seq": seq}).encode())
    assert list(itertools.islice(results, 2)) == [{"seq": 1}, {"seq": 2}]
    results.close()
    assert list(live(broker.url, kind="episode", seconds=0.1)) == []


def test_a_notebook_gets_a_line_for_each_long_fold(clinic, capsys, monkeypatch):
    monkeypatch.setattr(console, "_LINE_EVERY_S", 0)
    evaluate(clinic(), folds=2, jobs=1, **QUICK)
    lines = [line.partition(" done")[0] for line in capsys.readouterr().err.splitlines()]
    assert lines == [f"vitalgate: abcfs-svm, folds: {n} of 2" for n in (1, 2)]
