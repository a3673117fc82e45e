"""Home Assistant's own core and MQTT integration: `python3.14 run.py FOLDER BROKER_PORT`.

It keeps each device's states in FOLDER/states.json, and logs its warnings to stderr.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path
from types import MappingProxyType

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.helpers import device_registry, entity_registry


def states_by_device(hass):
    devices, found = device_registry.async_get(hass), {}
    for entity in entity_registry.async_get(hass).entities.values():
        if state := hass.states.get(entity.entity_id):
            name = devices.async_get(entity.device_id).name
            found.setdefault(name, {})[entity.original_name] = state.state
    return found


async def main(folder, port):
    (folder / "configuration.yaml").touch()
    hass = core.HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    # Marked as loaded, so that no web server starts.
    hass.config.components.update({"http", "file_upload"})
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="MQTT",
        data={"broker": "127.0.0.1", "port": port, "protocol": "5"},
        options={},
        source="user",
        version=2,
        minor_version=1,
        unique_id=None,
        discovery_keys=MappingProxyType({}),
        subentries_data=None,
    )
    await hass.config_entries.async_add(entry)
    await hass.async_start()
    assert entry.state is config_entries.ConfigEntryState.LOADED
    while True:
        (folder / "draft").write_text(json.dumps(states_by_device(hass)))
        (folder / "draft").replace(folder / "states.json")
        await asyncio.sleep(0.05)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
