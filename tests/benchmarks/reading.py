"""Time and peak memory of reading, at the usual size and at ten times that.

Usage: python -m tests.benchmarks.reading

Each case runs in a process of its own, and its figures include starting Python and the imports.
"""

import gzip
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

from tests.benchmarks.processes import cost_of
from tests.support.broker import Mosquitto
from tests.support.data import DATA

# A child's peak memory starts at its parent's, so this imports no other benchmark.
COMMAND = ["-m", "vitalgate_edge"]
LOAD = """
from vitalgate_training.datasets.loading import DataOptions, load_for_training
load_for_training({path!r}, DataOptions(**{options!r}))
"""
CONVERT = """
import sys, pandas
table = pandas.read_csv(sys.argv[1])
table.to_parquet(sys.argv[2] + ".parquet")
table.sample(5000, random_state=0).to_excel(sys.argv[2] + ".xlsx", index=False)
"""
DAY_OF_ECG = """
import sys, numpy, pyarrow, pyarrow.csv, scipy.signal, wfdb
record = wfdb.read_record(sys.argv[1], layout="uniform")
lead = scipy.signal.resample_poly(record.signals.values[:, 0], 25, 36).round(3)
rows = numpy.arange(86_400 * 250)
seconds, dates = (rows / 250).round(3), numpy.datetime64("2026-01-01", "ms") + 4 * rows
for time, path in zip((seconds, dates), sys.argv[2:]):
    pyarrow.csv.write_csv(pyarrow.table({"time": time, "ecg": lead[rows % len(lead)]}), path)
"""
MILLION_ROWS = """
import sys, numpy, pandas
random, rows = numpy.random.default_rng(0), 1_000_000
table = pandas.DataFrame(random.normal(100, 20, (rows, 9)).round(1)).add_prefix("x")
for name in ("sex", "pain", "site", "smoker", "label"):
    table[name] = random.choice([f"{name} {kind}" for kind in "abc"], rows)
table.to_csv(sys.argv[1], index=False)
"""


def measure(name, arguments):
    wall_s, cpu_s, peak_mb = cost_of(arguments)
    print(f"| {name} | {wall_s:.2f} | {cpu_s:.2f} | {peak_mb:.0f} |", flush=True)


def load(name, path, **options):
    measure(name, ["-c", LOAD.format(path=str(path), options=options)])


def ten_times_afdb(folder):
    folder.mkdir()
    lines = ["file,subject"]
    for file in sorted((DATA / "recordings/afdb/rr").iterdir()):
        for copy in range(10):
            (folder / f"{copy}-{file.name}").symlink_to(file.absolute())
            lines.append(f"{copy}-{file.name},{copy}-{file.name}")
    (folder / "index.csv").write_text("\n".join(lines))
    return folder


def main(scratch):
    tables, recordings = DATA / "tables", DATA / "recordings"
    small, long = tables / "cleveland-heart.csv", tables / "covid-flu-cold-allergy.csv.gz"
    header, rows = gzip.decompress(long.read_bytes()).split(b"\n", 1)
    (scratch / "long.csv").write_bytes(header + b"\n" + rows * 10)
    subprocess.run([sys.executable, "-c", CONVERT, scratch / "long.csv", scratch / "t"], check=True)
    subprocess.run([sys.executable, "-c", MILLION_ROWS, million := scratch / "m.csv"], check=True)
    afdb, afdb_10 = recordings / "afdb", ten_times_afdb(scratch / "afdb")

    print("| Case | Wall, s | CPU, s | Peak, MB |\n|---|---|---|---|")
    load("CSV, 303 x 13", small)
    load("CSV, 44,453 x 20", long)
    load("CSV, 444,530 x 20", scratch / "long.csv")
    load("CSV, 1,000,000 x 13, four of them text", million)
    load("Parquet, 444,530 x 20", scratch / "t.parquet")
    load("Excel, 5,000 x 20", scratch / "t.xlsx")
    load("CSV, 102 x 12,600", tables / "prostate-singh.csv.gz")
    geo = DATA / "as-published/GSE28521_series_matrix.txt.gz"
    load("GEO, 79 x 10,793", geo, target="disease status")
    load("daphnet, 4 s windows each second", recordings / "daphnet", window="4s", hop="1s")
    load("gaitndd, brought to 50 Hz", recordings / "gaitndd", window="10s", rate=50)
    load("mitdb, one lead", recordings / "mitdb", window="10s", columns="MLII", detect="AFIB")
    load("afdb", afdb, window=64)
    load("afdb x 10", afdb_10, window=64)

    heart, rhythm = scratch / "heart.onnx", scratch / "rhythm.onnx"
    one_record = [
        afdb / "rr/04043.csv.gz",
        "--window=64",
        "--hop=64",
        "--detect=atrial_fibrillation",
    ]
    for arguments in ([small, "-o", heart], [*one_record, "-o", rhythm]):
        cost_of([*COMMAND, "train", *arguments])
    measure("`predict`, 303 x 13", [*COMMAND, "predict", heart, small])
    measure("`predict`, afdb", [*COMMAND, "predict", rhythm, afdb])
    measure("`predict`, afdb x 10", [*COMMAND, "predict", rhythm, afdb_10])
    record = min((recordings / "mitdb").glob("*.hea")).with_suffix("")
    days = [scratch / "seconds.csv", scratch / "dates.csv"]
    subprocess.run([sys.executable, "-c", DAY_OF_ECG, record, *days], check=True)
    for day, command in product(days, (["inspect"], ["beats"], ["predict", "builtin:ecg"])):
        name = f"`{' '.join(command)}`, a day of 250 Hz ECG as CSV, timed in {day.stem}"
        measure(name, [*COMMAND, *command, day])
    with Mosquitto() as broker:
        replay = [*COMMAND, "replay", "--broker", broker.url, "--topic", "{device}", "--speed", "0"]
        measure("`replay --speed max`, 44,453 rows", [*replay, long])
        measure("`replay --speed max`, afdb x 10", [*replay, afdb_10])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
