"""Categories that look alike, or look like numbers."""

import numpy as np
import pandas as pd
import pytest

from vitalgate_edge.model.card import Input
from vitalgate_training.datasets.loading import load_for_model

GENOTYPES = ("AA", "Aa", "aa")


def table(values, labels=("ill", "well")):
    rows = (f"{value},{labels[n % len(labels)]}\n" for n, value in enumerate(values))
    return "x,label\n" + "".join(rows)


def test_common_spellings_stay_apart_and_strays_join(write, load, card_for):
    assert load(write(table(["AA"] * 80 + ["Aa"] * 19 + ["aa"]))).inputs[0].categories == GENOTYPES
    sexes = ["male"] * 40 + ["Male", "MALE ", "Male"] + ["female"] * 40
    assert load(write(table(sexes))).inputs[0].categories == ("female", "male")
    card = card_for([Input("x", categories=GENOTYPES)])
    assert load_for_model(write(table(["aa", "AA", "aa"])), card).x.ravel().tolist() == [2, 0, 2]


def test_labels_stay_apart_where_they_are_codes(write, load):
    values = np.arange(60) % 7 / 2
    path = write(table(values, GENOTYPES))
    assert set(load(path).labels) == set(GENOTYPES)
    assert (load(path, detect="aa").labels == "aa").sum() == 20
    assert set(load(path, relabel="AA,Aa=dominant").labels) == {"dominant", "aa"}
    assert set(load(path, where="label=AA,Aa").labels) == {"AA", "Aa"}


@pytest.mark.parametrize(
    ("spellings", "kinds"),
    [
        (("Yes", "yes", "No", "no"), 2),
        (("Yes", "No", "no"), 2),
        (("AF", "af", "Normal", "normal"), 2),
        (("A", "a", "unsure"), 3),
        (("AABB", "AaBb", "aabb"), 3),
    ],
)
def test_case_counts_only_in_codes_for_labels_and_features_alike(write, load, spellings, kinds):
    assert len(set(load(write(table(np.arange(60) % 7 / 2, spellings))).labels)) == kinds
    (column,) = load(write(table(np.repeat(spellings, 20)))).inputs
    assert len(column.categories) == kinds


def test_ranges_of_labels(write, load):
    path = write(table([1.5, 2.5, 0.5, 7], ("80.5", "100", "120", "-3")))
    labels = load(path, relabel=["..100=slow", "100..=fast"]).labels
    assert labels.tolist() == ["slow", "slow", "fast", "slow"]


def test_arff_declares_its_categories(write, load):
    arff = """@relation r
        @attribute gene {AA,Aa,aa}
        @attribute 'pain site' {1,2,3}
        @attribute dose integer [1,10]
        @attribute seen date "yyyy-MM-dd HH:mm"
        @attribute class {x,X}
        @data
        AA,1,2.5,"2024-03-14 10:00",x
        Aa,3,4,"2024-03-15 10:00",X
        aa,?,1,?,x"""
    dataset = load(write(arff, "t.arff"))
    assert dataset.inputs == (
        Input("gene", categories=GENOTYPES),
        Input("pain site", categories=("1", "3")),
        Input("dose"),
    )
    np.testing.assert_array_equal(dataset.x, [[0, 0, 2.5], [1, 1, 4], [2, np.nan, 1]])
    assert dataset.labels.tolist() == ["x", "X", "x"]


def test_parquet_declares_its_categories(tmp_path, load):
    sites = {"a": pd.Categorical([3, 1, 3]), "b": pd.Categorical(["07", "10", None])}
    pd.DataFrame({**sites, "label": list("xyx")}).to_parquet(path := tmp_path / "t.parquet")
    assert [column.categories for column in load(path).inputs] == [("1", "3"), ("07", "10")]


def test_pt_and_pat_are_measurements(write, load):
    rows = "".join(f"{11 + n % 5},{200 + n * 7 % 31},{n % 2}\n" for n in range(40))
    assert len(load(write("PT,PAT,label\n" + rows)).inputs) == 2
