import collections
import gc
import re
import sys

import pytest


class Driver:
    """Stands between tpx and Vulkan. Counts calls and living objects; `intercept` may replace a call."""

    def __init__(self, library):
        self._library = library
        self.calls = collections.Counter()
        self._alive = collections.Counter()
        self.command_buffers = 0  # allocated and not freed one by one
        self.intercept = lambda name, call: call()

    def __getattr__(self, name):
        member = getattr(self._library, name)
        if not name.startswith("vk"):
            return member

        def counted(*arguments):
            self.calls[name] += 1
            return self.intercept(name, lambda: self._call(name, member, arguments))

        return counted

    def _call(self, name, function, arguments):
        result = function(*arguments)
        self.command_buffers += name == "vkAllocateCommandBuffers"
        self.command_buffers -= arguments[2] if name == "vkFreeCommandBuffers" else 0
        found = re.fullmatch(r"vk(Create|Allocate|Destroy|Free)(?:Compute)?(\w+?)s?", name)
        # Pools free their command buffers and sets, and layouts last as long as the device.
        if found and not re.search("CommandBuffer|DescriptorSet|Layout|Template", name):
            made = found[1] in ("Create", "Allocate")
            self._alive[found[2]] += 1 if made else -bool(arguments[1])
        return result

    def leaked(self):
        gc.collect()
        return {kind: count for kind, count in self._alive.items() if count}


@pytest.fixture
def driver(vulkan, least, monkeypatch):
    import tpx.vulkan.executor

    gc.collect()
    driver = Driver(tpx.vulkan.calls.vk)
    for name, module in list(sys.modules.items()):
        if name.startswith("tpx.vulkan.") and hasattr(module, "vk"):
            monkeypatch.setattr(module, "vk", driver)
    return driver
