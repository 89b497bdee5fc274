"""Raw calls into Vulkan. Importing this module raises OSError where there is no loader.

The `vulkan` package's own wrappers are slow and free nested structs too early, so only its
declarations (`ffi`) and its library (`vk`) are used.
"""

import weakref
from typing import Any

from vulkan import ffi
from vulkan import lib as vk

from tpx.errors import DeviceError

__all__ = ["check", "create", "enumerate_all", "ffi", "struct", "vk"]

_STRUCTURE_TYPES = {
    name.removeprefix("VK_STRUCTURE_TYPE_").replace("_", ""): value
    for name, value in ffi.typeof("VkStructureType").relements.items()
}
_CAUSES = {
    vk.VK_ERROR_OUT_OF_HOST_MEMORY: "the host is out of memory",
    vk.VK_ERROR_OUT_OF_DEVICE_MEMORY: "the device is out of memory",
    vk.VK_ERROR_DEVICE_LOST: "the device was lost",
    vk.VK_ERROR_INCOMPATIBLE_DRIVER: "no Vulkan driver is installed",
}
_pointed_to: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


def struct(name: str, **fields: Any) -> Any:
    """A pointer to a new struct, with its `sType` set, that keeps alive whatever it points to.

    Lists become arrays and bytes become strings.
    """
    result = ffi.new(f"{name}*")
    kept = _pointed_to[result] = []
    if (kind := _STRUCTURE_TYPES.get(name[2:].upper())) is not None:
        result.sType = kind
    for field, value in fields.items():
        kept.append(value)
        if isinstance(value, bytes):
            value = ffi.cast(_type_of(result, field), _keep(kept, ffi.new("char[]", value)))
        elif isinstance(value, list):
            item = _type_of(result, field).item
            value = _keep(kept, ffi.new(ffi.getctype(item, "[]"), [_item(kept, x, item) for x in value]))
        elif isinstance(value, ffi.CData):
            value = _item(kept, value, _type_of(result, field))
        setattr(result, field, value)
    return result


def _type_of(pointer: Any, field: str) -> Any:
    return ffi.typeof(getattr(pointer, field))


def _keep(kept: list[Any], value: Any) -> Any:
    kept.append(value)
    return value


def _item(kept: list[Any], value: Any, declared: Any) -> Any:
    if isinstance(value, bytes):
        return _keep(kept, ffi.new("char[]", value))
    return value[0] if declared.kind == "struct" else value


def check(result: int, doing: str) -> None:
    if result < 0:
        cause = _CAUSES.get(result) or ffi.string(ffi.cast("VkResult", result))
        raise DeviceError(f"cannot {doing}: {cause}")


def create(kind: str, device: Any, **fields: Any) -> Any:
    """`vkCreate<kind>`, for the many objects that are all made alike."""
    handle = ffi.new(f"Vk{kind}*")
    info = struct(f"Vk{kind}CreateInfo", **fields)
    check(getattr(vk, f"vkCreate{kind}")(device, info, ffi.NULL, handle), f"create a {kind}")
    return handle[0]


def enumerate_all(function: Any, item: str, *args: Any) -> Any:
    """Vulkan's pair of calls: one for the count and one for the items."""
    count = ffi.new("uint32_t*")
    check(function(*args, count, ffi.NULL) or 0, f"list {item}")
    items = ffi.new(f"{item}[]", count[0])
    if (kind := _STRUCTURE_TYPES.get(item[2:].upper())) is not None:
        for entry in items:
            entry.sType = kind
    check(function(*args, count, items) or 0, f"list {item}")
    return items
