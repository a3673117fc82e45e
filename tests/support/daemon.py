"""The real daemon, in a process of its own."""

import signal
import subprocess
import sys
from pathlib import Path

from tests.support.broker import wait_until

VITALGATE = [sys.executable, "-m", "vitalgate_edge"]


class GatewayProcess:
    """`models` maps each stream's name to a model file's bytes; it reads `in/<stream>/{device}`.

    `gateway`, `broker` and `stream` are further lines for those tables, and `tables` more tables.
    """

    def __init__(self, folder, url, models, name="g", gateway="", broker="", stream="", tables=""):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.config = self.folder / "gateway.toml"
        self.state, self.runtime = self.folder / "state", self.folder / "runtime"
        self.process = None
        streams = ""
        for key, content in models.items():
            (self.folder / f"{key}.onnx").write_bytes(content)
            streams += (
                f'[streams.{key}]\ntopic = "in/{key}/{{device}}"\nmodel = "{key}.onnx"\n{stream}\n'
            )
        self.config.write_text(
            f'[gateway]\nname = "{name}"\nstate_dir = "state"\nruntime_dir = "runtime"\n{gateway}\n'
            f'[broker]\nurl = "{url}"\n{broker}\n{streams}{tables}\n'
        )

    @property
    def log(self):
        path = self.folder / "log"
        return path.read_text() if path.exists() else ""

    def start(self, online=True, **options):
        before = self.log.count("online at")
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([*VITALGATE, "run", self.config], stderr=log, **options)
        if online:
            wait_until(lambda: self.log.count("online at") > before or not self.is_running)
            assert self.is_running, self.log
        return self

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.is_running:
            self.kill()
        assert "Traceback" not in self.log, self.log
