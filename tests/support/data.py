"""Where the public tables and recordings are."""

import os
from pathlib import Path

DATA = Path(os.environ.get("VITALGATE_DATA", Path(__file__).parents[3] / "shared" / "data"))
