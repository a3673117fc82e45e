"""Score the files that `auto` writes on windows from subjects that they never saw.

Usage: python -m tests.benchmarks.recordings [SET...]
"""

import sys

import pandas as pd

from tests.benchmarks import protocols

BATCH = 16

if __name__ == "__main__":
    results = {}
    for name in sys.argv[1:] or protocols.RECORDINGS:
        results[name] = protocols.cross_validated(*protocols.recording(name), BATCH)
        print(name, pd.Series(results[name]).round(4).to_dict(), file=sys.stderr)
    print(pd.DataFrame(results).T.round(4).to_string())
