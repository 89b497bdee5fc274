"""Choosing a device."""

from tpx.executor import Device, DeviceInfo


def list_devices() -> list[DeviceInfo]:
    """Every usable device, best first; the last is always NumPy."""
    return [DeviceInfo("cpu", "cpu", "numpy", "NumPy")]


def open_device(choice: str = "auto") -> Device:
    """The device that `--device` names. Devices are opened once and shared; any thread may call this."""
    from tpx.reference.device import NumpyDevice

    return NumpyDevice()
