"""Which SPIR-V capabilities a target offers."""

import itertools
import struct

from tpx.target import Target

HEADER_BYTES = 20
OP_CAPABILITY = 2 << 16 | 17  # its length in words, and its opcode
# By number: the name, and the fields of a target of which any one implies it.
OPTIONAL = {
    9: ("Float16", "half_arithmetic", "matrix"),
    11: ("Int64", "device_address"),
    61: ("GroupNonUniform", "subgroup"),
    62: ("GroupNonUniformVote", "matrix"),
    63: ("GroupNonUniformArithmetic", "matrix"),
    64: ("GroupNonUniformBallot", "matrix"),
    65: ("GroupNonUniformShuffle", "subgroup"),
    4433: ("StorageBuffer16BitAccess", "storage16"),
    4448: ("StorageBuffer8BitAccess", "storage8"),
    4464: ("DenormPreserve", "half_subnormals"),
    4466: ("SignedZeroInfNanPreserve", "preserves_nan", "half_arithmetic"),
    4467: ("RoundingModeRTE", "half_arithmetic"),
    5345: ("VulkanMemoryModel", "matrix"),
    5346: ("VulkanMemoryModelDeviceScope", "matrix"),
    5347: ("PhysicalStorageBufferAddresses", "device_address"),
    6022: ("CooperativeMatrixKHR", "matrix"),
}
SHADER = 1  # which every device has


def lacking(spirv: bytes, target: Target) -> list[str]:
    """The names of those that the module declares and the target does not offer."""
    # They are a module's first instructions.
    pairs = struct.iter_unpack("II", spirv[HEADER_BYTES:][: (len(spirv) - HEADER_BYTES) // 8 * 8])
    declared = [number for _, number in itertools.takewhile(lambda pair: pair[0] == OP_CAPABILITY, pairs)]
    needs = (OPTIONAL.get(number, (f"capability {number}",)) for number in declared if number != SHADER)
    return [name for name, *fields in needs if not any(getattr(target, field) for field in fields)]
