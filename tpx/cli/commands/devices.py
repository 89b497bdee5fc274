"""`tpx devices`."""

import sys

from tpx.cli.options import Json
from tpx.cli.render.terminal import say, show_table


def devices(json: Json = False) -> None:
    """List what --device can choose, best first."""
    from tpx.devices import INSTALL_HINT, list_devices

    found = list_devices()
    if json:
        from json import dumps

        print(dumps([device._asdict() for device in found]))
        return
    rows = [[device.selector, device.kind, device.name, device.details] for device in found]
    show_table(sys.stdout, ("device", "kind", "name", "details"), rows, "<<<<")
    if all(device.kind == "numpy" for device in found):
        say(sys.stderr, f"no Vulkan device: {INSTALL_HINT}")
