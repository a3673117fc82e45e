"""Run the benchmarks, one after another: all of them, or those that are named."""

import subprocess
import sys

NAMES = [
    *("race", "gateway", "payloads", "commands", "reading", "fleet", "dashboards", "history"),
    *("tables", "wearables", "regression", "familiarity", "heart", "radio", "papers"),
    *("ready_made", "bluetooth", "drift", "operating", "monitor", "normal"),
]

for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"], check=True)
