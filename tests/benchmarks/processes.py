"""What a Python process costs. A child's peak memory starts at its parent's, so this is light."""

import os
import subprocess
import sys
import tempfile
import time


def cost_of(arguments, folder=None):
    """Wall seconds, CPU seconds and peak MB."""
    began_s = time.monotonic()
    with tempfile.TemporaryFile("w+") as errors:
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        assert status == 0, f"{command} failed: {errors.read()}"
    return time.monotonic() - began_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
