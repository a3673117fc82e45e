"""`vitalgate bluetooth`: the bridge alone, as on a Pi in another room."""

from pathlib import Path

from vitalgate_edge.bluetooth.bridge import Bridge
from vitalgate_edge.bluetooth.settings import Settings
from vitalgate_edge.bluetooth.status import BridgeStatus, problems_of
from vitalgate_edge.config import load_config
from vitalgate_edge.core.channels import card_of_channels
from vitalgate_edge.daemon import systemd
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.errors import UserError
from vitalgate_edge.problems import Problems


def run_bridge(config_path: Path) -> None:
    config, problems, shown = load_config(config_path), Problems(), dict[str, str]()
    if not (config.bluetooth and config.bluetooth.devices):
        raise UserError(
            f"{config_path} has no `devices` in [bluetooth]; `vitalgate scan` lists them"
        )

    def inputs_of(stream: str) -> list[str]:
        try:
            model = load_models(config, only=[stream])[stream]
        except UserError as error:
            raise UserError(f"{error}; to do without it, set `signals` in [bluetooth]") from None
        card = model.card if model else card_of_channels(config.streams[stream])
        return [one.name for one in card.inputs]

    def show(status: BridgeStatus) -> None:
        nonlocal shown
        before, shown = shown, problems_of([status])
        problems.replace_all(before, shown)
        systemd.notify("READY=1\nWATCHDOG=1")

    Bridge(Settings.of(config, inputs_of), show).run_as_process()
