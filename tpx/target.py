"""What a device offers to the compiler. The defaults are the least that Vulkan 1.1 promises."""

from typing import NamedTuple


class Target(NamedTuple):
    software: bool = False
    cores: int = 16  # multiprocessors, compute units or CPU cores
    memory_bytes: int = 1 << 30  # the largest arena
    max_threads: int = 128
    shared_bytes: int = 16384
    max_bindings: int = 4
    max_binding_bytes: int = 1 << 27
    alignment: int = 256  # of a binding's offset
    subgroup: int = 0  # lanes, if their number can be fixed and they can shuffle
    device_address: bool = False
    storage8: bool = False
    storage16: bool = False
    preserves_nan: bool = False  # the SignedZeroInfNanPreserve execution mode
    fuses_fma: bool = False  # `fma` is known to round once, which Vulkan does not promise
    matrix: tuple[int, int, int] | None = None  # M, N, K of a cooperative f16 product into f32
    splits_exactly: bool = False  # the matrix unit passed the self-test for split products
    splits_in_registers: bool = False  # and those of the two kernels that rely on which lane holds what
    loads_directly: bool = False
    image_side: int = 0  # of the largest f32 image that a sampler filters linearly, with 8-bit weights
    image_layers: int = 0
    half_arithmetic: bool = False  # that rounds to nearest even, and keeps NaN and infinities
    half_subnormals: bool = False  # and subnormals

    def windows(self, size: int) -> range:
        """Where each binding of a tensor starts. Without addresses, a large one takes several."""
        step = max(size, 1) if self.device_address else self.max_binding_bytes // 256 * 256  # stays aligned
        return range(0, size, step)

    # Rough rates. They only rank alternatives and size submits.

    @property
    def operations_per_second(self) -> float:
        return self.cores * (4e9 if self.software else 2e11)

    @property
    def bytes_per_second(self) -> float:
        return self.cores * (2e9 if self.software else 2e10)

    @property
    def level_seconds(self) -> float:
        """The cost of a dispatch that waits for the one before it."""
        return 30e-6 if self.software else 2e-6

    @property
    def busy_threads(self) -> int:
        """Enough threads to fill the device."""
        return self.cores * (64 if self.software else 1024)
