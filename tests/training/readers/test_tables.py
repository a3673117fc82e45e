"""A table as people save it gives the clean file's result, or an error that names the cause."""

import contextlib
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import UNSEEN_CATEGORY, Input
from vitalgate_training.datasets.loading import DataOptions, load_for_model, load_for_training
from vitalgate_training.readers import text
from vitalgate_training.readers.numbers import parse_number

CLEAN = """\
subject,max_rate,time,appetite,label
007,1500.5,3,good,ill
007,,-2.25,pâle,well
08,1.02,7,,well
09,61,0.5,good,ill
"""
X = [[1500.5, 3, 0], [np.nan, -2.25, 1], [1.02, 7, np.nan], [61, 0.5, 0]]
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1500", "1.500").replace("1,02", "1,020"),
    "quoted thousands": CLEAN.replace("1500.5", '"1,500.5"'),
    "utf-16": CLEAN.encode("utf-16"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "missing marks": CLEAN.replace("007,,", "007,?,").replace("7,,w", "7,N/A,w"),
    "title": "Ward 3, March\n\nExported,2026-03-01\n" + CLEAN,
    "padded title": "Ward 3,,,,\n,,,,\n" + CLEAN,
    "excel hint": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("well\n", "well\n\n,,,,\n  \n"),
    "trailing separators": f"{HEADER}\n" + BODY.replace("ill\n", "ill,,\n"),
    "spaces": CLEAN.replace(",", ", ").replace("good", '"good"'),
    "aligned": CLEAN.replace(",,", ",?,").replace(",", "   "),
    "letter case": CLEAN.replace("0.5,good,ill", "0.5, GOOD ,Ill").replace("subject", "Subject"),
    "total": CLEAN + "Total,1562.52,8.25,,\n",
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "units": f"{HEADER}\n,(bpm),(d),,\n{BODY}",
}


def check(dataset):
    np.testing.assert_array_equal(dataset.x, np.float32(X))
    assert [column.name for column in dataset.inputs] == ["max_rate", "time", "appetite"]
    assert [name.lower() for name in dataset.inputs[2].categories] == ["good", "pâle"]
    assert np.char.lower(dataset.labels).tolist() == ["ill", "well", "well", "ill"]
    assert len(set(dataset.labels)) == 2
    assert dataset.subjects.tolist() == ["007", "007", "08", "09"]


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_table(write, load, form):
    check(load(write(SAME[form])))


def test_other_formats(write, load, tmp_path):
    check(load(write(gzip.compress(CLEAN.encode()), "T.CSV.GZ")))
    check(load(write(BODY, "t.data"), names=HEADER))
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"subject": str})
    frame.set_axis([5, 1, 9, 2]).to_parquet(tmp_path / "t.parquet")
    check(load(tmp_path / "t.parquet"))
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    check(load(tmp_path / "t.xlsx"))


def test_sheets(load, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    for name, value in (("March", 1.5), ("April", "lots")):
        sheet = book.create_sheet(name)
        for row in (["x", "label"], [2, "a"], [3, "b"], [value, "a"]):
            sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(UserError, match=r"'March', 'April'.*--sheet"):
        load(path)
    assert load(path, sheet="march").x.ravel().tolist() == [2, 3, 1.5]
    with pytest.raises(UserError, match="sheet 'April', row 4, column 'x'"):
        load(path, sheet="April")


ARFF = "@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "\nTitle\n" + CLEAN.replace("61", "high"), "line 7, column 'max_rate': 'high'"),
        ("t.csv", CLEAN.replace("1500.5", "high"), "line 2, column 'max_rate'"),
        ("t.csv", CLEAN.replace("61", "1e99"), "line 5.*too large"),
        ("t.csv", CLEAN.replace("61", "6,1"), "line 5: 5 cells are expected, not 6"),
        ("t.csv", CLEAN[:-8], "line 5.*cut short"),
        ("t.csv", CLEAN.replace("good,ill", 'good,"ill', 1), "line 2: a quote"),
        ("t.csv", CLEAN.replace("subject,", ""), "line 2: 4 cells are expected, not 5"),
        ("t.csv", "x;label\n1,234;a\n2;b\n", "line 2.*--decimal"),
        ("t.csv", "x;label\n1.234;a\n2;b\n", "line 2.*--decimal"),
        ("t.csv", "x,label\n" + "".join(f"{n} kg,{n % 2}\n" for n in range(30)), "'0 kg' is not"),
        ("t.csv", CLEAN.replace("time", "max_rate"), "both called 'max_rate'"),
        ("t.csv", CLEAN.replace("well", "unknown"), "reserved.*--relabel"),
        ("t.csv", CLEAN.replace("well", "ill"), "two classes"),
        ("t.csv", BODY, "--target"),
        ("t.csv", "sex,label\nf,ill\nm,well\n" * 2, "line 4.*a second header"),
        ("t.json", '{"data": [{"x": 1}]}', "'data' holds several values"),
        ("t.json", "[]", "no rows"),
        ("t.csv", HEADER, "no rows"),
        ("t.csv", "", "empty"),
        ("t.csv", b"PK\3\4\0\0", "a zip archive"),
        ("t.csv", "a,b".encode("utf-16-le") + b"\x81", "not plain text.*--encoding"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot read"),
        ("t.xlsx", CLEAN, "workbook"),
        ("t.parquet", CLEAN, "Parquet"),
        ("t.arff", ARFF + "1,a\n2,c\n", "line 6"),
        ("t.arff", ARFF + "1,a\n2,5%\n", "5%.*line 6"),
        ("t.libsvm", "+1 1:2\n-1 1:x\n", "line 2"),
        ("t.libsvm", "+1 1:2\n-1 999999999:1\n", "limit"),
        ("t.txt", "!Series_title\tx\n!series_matrix_table_begin\n", "cut short"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_files_are_refused_with_the_cause(write, load, name, content, message):
    with pytest.raises(UserError, match=message):
        load(write(content, name))


def test_a_small_archive_of_endless_text_is_refused(write, load, monkeypatch):
    monkeypatch.setattr(text, "MAX_TEXT_BYTES", 2**20)
    with pytest.raises(UserError, match="more than 1 MB"):
        load(write(gzip.compress(b"1" * 2**22), "t.csv.gz"))


def test_options_settle_what_the_file_leaves_open(write, load):
    path = write("x;code;label\n1,234;1;a\nND;3a;b\n-999;1.0;a\n")
    dataset = load(path, decimal=",", missing=["nd", "-999"], categorical="code", rename="x=y")
    assert dataset.inputs == (Input("y"), Input("code", categories=("1", "3a")))
    np.testing.assert_array_equal(dataset.x, np.float32([[1.234, 0], [np.nan, 1], [np.nan, 0]]))
    with pytest.raises(UserError, match=r"nearest is 'code'.*--ignore"):
        load(path, ignore="codes")
    cyrillic = write("x,label\n1,да\n2,нет\n".encode("cp1251"))
    assert load(cyrillic, encoding="cp1251").labels.tolist() == ["да", "нет"]
    with pytest.raises(UserError, match="not a text encoding"):
        load(cyrillic, encoding="zip")


def test_detect_folds_the_other_classes(write, load):
    path = write("x,label\n1,Flu\n2,cold\n3,none\n4,\n")
    assert load(path, detect="flu").labels.tolist() == ["Flu", "not_Flu", "not_Flu"]
    assert load(path, detect="flu", relabel="none=").labels.tolist() == ["Flu", "cold"]
    with pytest.raises(UserError, match=r"--detect.*'cold'"):
        load(path, detect="covid")


def test_a_model_finds_its_columns_and_classes(write, card_for):
    inputs = [Input("max_rate"), Input("appetite", categories=("good", "poor"))]
    card = card_for(inputs, classes=("flu", "not_flu"), detect="flu")
    path = write("APPETITE,note,Max Rate,label\nPoor,x,1,FLU\nodd,y,2,cold\n,z,3,\n")
    dataset = load_for_model(path, card)
    np.testing.assert_array_equal(dataset.x, [[1, 1], [2, UNSEEN_CATEGORY], [3, np.nan]])
    assert dataset.labels.tolist() == ["flu", "not_flu", ""]
    with pytest.raises(UserError, match="no column 'max_rate'"):
        load_for_model(write("appetite\ngood\n"), card)


def test_libsvm_may_leave_out_a_whole_column(write, card_for):
    card = card_for([Input("feature_2"), Input("feature_9")])
    assert load_for_model(write("+1 2:5\n-1 3:1\n"), card).x.tolist() == [[5, 0], [0, 0]]


@given(st.integers(-(10**12), 10**12), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_grouped_numbers(hundredths, marks):
    cell = f"{hundredths / 100:,.2f}".translate(str.maketrans(".,", marks))
    assert parse_number(cell, None) == hundredths / 100


@settings(max_examples=300)
@given(
    st.sampled_from([CLEAN, GERMAN, BODY, ARFF + "1,a\n2,b\n"]),
    st.lists(
        st.tuples(st.integers(0, 130), st.integers(0, 40), st.text('\n\t ,;"{?.1e-é', max_size=4))
    ),
)
def test_damage_gives_a_dataset_or_a_clear_error(tmp_path_factory, content, edits):
    path = tmp_path_factory.getbasetemp() / ("fuzz.arff" if content[0] == "@" else "fuzz.csv")
    for start, length, insert in edits:
        content = content[:start] + insert + content[start + length :]
    path.write_text(content, "utf-8")
    with contextlib.suppress(UserError):
        dataset = load_for_training(path, DataOptions(target="last"))
        assert dataset.x.shape == (len(dataset.labels), len(dataset.inputs))


def test_a_code_written_as_a_float_is_the_same_class(write, load):
    path = write("x,label\n5,1.000000e+00\n2,1.0\n3,2\n")
    assert load(path).labels.tolist() == ["1", "1", "2"]


@given(
    st.text('ab,;"#\n1.µ°é€!\t', min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_the_usual_encodings_need_no_option(tmp_path_factory, content, encoding):
    if encoding == "cp1252" and not content.isascii():
        # A few such bytes are valid UTF-8 too, and nothing tells which was meant.
        assume("\ufffd" in content.encode(encoding).decode(errors="replace"))
    (path := tmp_path_factory.getbasetemp() / "text").write_bytes(f"{content}\n".encode(encoding))
    assert text.read_text(path) == f"{content}\n"
