"""The instance, and what each physical device offers."""

import functools
import os
import threading
from typing import Any

from tpx.target import Target
from tpx.vulkan.calls import check, enumerate_all, ffi, struct, vk

VERSION_1_1, VERSION_1_2, VERSION_1_3 = ((1 << 22) | (minor << 12) for minor in (1, 2, 3))
NVIDIA = 0x10DE
PUSH_DESCRIPTOR = b"VK_KHR_push_descriptor"
COOPERATIVE_MATRIX = b"VK_KHR_cooperative_matrix"
PORTABILITY_SUBSET = b"VK_KHR_portability_subset"

KINDS = {  # best first
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: "discrete",
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: "integrated",
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: "virtual",
    vk.VK_PHYSICAL_DEVICE_TYPE_OTHER: "other",
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU: "software",
}
# The optional features that tpx uses, by the struct that holds them.
FEATURES = {
    "VkPhysicalDeviceVulkan11Features": ("storageBuffer16BitAccess",),
    "VkPhysicalDeviceVulkan12Features": (
        "storageBuffer8BitAccess",
        "shaderFloat16",
        "bufferDeviceAddress",
        "vulkanMemoryModel",
        "vulkanMemoryModelDeviceScope",
    ),
    "VkPhysicalDeviceVulkan13Features": ("subgroupSizeControl", "computeFullSubgroups"),
    "VkPhysicalDeviceCooperativeMatrixFeaturesKHR": ("cooperativeMatrix",),
}
# Enabled only for matrix kernels: a memory model without its device scope would forbid the others' atomics.
FOR_MATRICES = ("cooperativeMatrix", "vulkanMemoryModel", "vulkanMemoryModelDeviceScope")
MATRIX_OPERATIONS = (  # of a subgroup, in those kernels
    vk.VK_SUBGROUP_FEATURE_ARITHMETIC_BIT
    | vk.VK_SUBGROUP_FEATURE_BALLOT_BIT
    | vk.VK_SUBGROUP_FEATURE_VOTE_BIT
)
_listing = threading.Lock()


@functools.cache
def _instance() -> Any:
    handle = ffi.new("VkInstance*")
    # Drivers such as MoltenVK are hidden from applications that do not ask for them. Only an old loader
    # refuses the question, and listing its extensions first would load every driver once more.
    for portable in ([b"VK_KHR_portability_enumeration"], []):
        info = struct(
            "VkInstanceCreateInfo",
            flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if portable else 0,
            pApplicationInfo=struct("VkApplicationInfo", pApplicationName=b"tpx", apiVersion=VERSION_1_3),
            enabledExtensionCount=len(portable),
            ppEnabledExtensionNames=portable,
        )
        if (result := vk.vkCreateInstance(info, ffi.NULL, handle)) != vk.VK_ERROR_EXTENSION_NOT_PRESENT:
            break
    check(result, "start Vulkan")
    return handle[0]


def adapters() -> list["Adapter"]:
    """The devices that can run tpx, best first. Every thread gets the same objects."""
    with _listing:
        return _usable_adapters()


@functools.cache
def _usable_adapters() -> list["Adapter"]:
    found = map(Adapter, enumerate_all(vk.vkEnumeratePhysicalDevices, "VkPhysicalDevice", _instance()))
    usable = [a for a in found if a.version >= VERSION_1_1 and a.queue_family is not None]
    return sorted(usable, key=lambda adapter: list(KINDS.values()).index(adapter.kind))


class Adapter:
    """A physical device."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.properties = struct("VkPhysicalDeviceProperties")
        vk.vkGetPhysicalDeviceProperties(handle, self.properties)
        self.name: str = ffi.string(self.properties.deviceName).decode(errors="replace")
        self.kind = KINDS[self.properties.deviceType]
        self.version: int = self.properties.apiVersion
        self.limits = self.properties.limits
        self.memory = struct("VkPhysicalDeviceMemoryProperties")
        vk.vkGetPhysicalDeviceMemoryProperties(handle, self.memory)

        families = enumerate_all(
            vk.vkGetPhysicalDeviceQueueFamilyProperties, "VkQueueFamilyProperties", handle
        )
        computing = [i for i, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
        self.queue_family = computing[0] if computing else None
        self.timestamp_bits: int = families[computing[0]].timestampValidBits if computing else 0

    @property
    def identity(self) -> tuple[object, ...]:
        """Tells devices and drivers apart in the cache."""
        p = self.properties
        return self.name, p.vendorID, p.deviceID, p.driverVersion, p.apiVersion, bytes(p.pipelineCacheUUID)

    @functools.cached_property
    def extensions(self) -> set[bytes]:
        function = vk.vkEnumerateDeviceExtensionProperties
        offered = enumerate_all(function, "VkExtensionProperties", self.handle, ffi.NULL)
        return {ffi.string(item.extensionName) for item in offered}

    @functools.cached_property
    def features(self) -> dict[str, dict[str, bool]]:
        """Which of FEATURES are offered, leaving out the structs that this device does not know."""
        modern = self.version >= VERSION_1_3
        known = (self.version >= VERSION_1_2,) * 2 + (
            modern,
            modern and COOPERATIVE_MATRIX in self.extensions,
        )
        offered = {}
        for (name, fields), is_known in zip(FEATURES.items(), known, strict=True):
            if is_known:
                result = struct(name)
                vk.vkGetPhysicalDeviceFeatures2(
                    self.handle, struct("VkPhysicalDeviceFeatures2", pNext=result)
                )
                offered[name] = {field: bool(getattr(result, field)) for field in fields}
        return offered

    @property
    def wanted_features(self) -> dict[str, dict[str, bool]]:
        """Those to enable, leaving out the structs that have none."""
        unused = () if self.target.matrix else FOR_MATRICES
        wanted = {
            name: {field: True for field, offered in fields.items() if offered and field not in unused}
            for name, fields in self.features.items()
        }
        return {name: fields for name, fields in wanted.items() if fields}

    @functools.cached_property
    def has_int64(self) -> bool:
        features = struct("VkPhysicalDeviceFeatures")
        vk.vkGetPhysicalDeviceFeatures(self.handle, features)
        return bool(features.shaderInt64)

    def _has(self, *features: str) -> bool:
        return all(any(fields.get(name) for fields in self.features.values()) for name in features)

    def _query(self, name: str) -> Any:
        result = struct(f"VkPhysicalDevice{name}")
        vk.vkGetPhysicalDeviceProperties2(self.handle, struct("VkPhysicalDeviceProperties2", pNext=result))
        return result

    @functools.cached_property
    def target(self) -> Target:
        limits, subgroup = self.limits, self._subgroup()
        heaps = [self.memory.memoryHeaps[i] for i in range(self.memory.memoryHeapCount)]
        largest_heap = max(heap.size for heap in heaps if heap.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
        return Target(
            software=self.kind == "software",
            cores=self._cores(),
            memory_bytes=min(largest_heap, self._largest_buffer()),
            max_threads=min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0], 1024),
            shared_bytes=limits.maxComputeSharedMemorySize,
            max_bindings=self._bindings(),
            max_binding_bytes=limits.maxStorageBufferRange,
            alignment=limits.minStorageBufferOffsetAlignment,
            subgroup=subgroup,
            device_address=self._has("bufferDeviceAddress") and self.has_int64,
            storage8=self._has("storageBuffer8BitAccess"),
            storage16=self._has("storageBuffer16BitAccess"),
            preserves_nan=self._controls("SignedZeroInfNanPreserveFloat32"),
            half_arithmetic=self._has("shaderFloat16")
            and self._controls("SignedZeroInfNanPreserveFloat16")
            and self._controls("RoundingModeRTEFloat16", "roundingModeIndependence"),
            half_subnormals=self._controls("DenormPreserveFloat16", "denormBehaviorIndependence"),
            # Other makers have models or drivers that split it.
            fuses_fma=self.properties.vendorID == NVIDIA,
            matrix=self._matrix() if subgroup else None,
            image_side=limits.maxImageDimension2D if self._filters_floats() else 0,
            image_layers=limits.maxImageArrayLayers,
        )

    def _controls(self, mode: str, independence: str = "") -> bool:
        """Whether a kernel can ask for that execution mode, and leave other widths of float as they are."""
        if self.version < VERSION_1_2:
            return False
        offered = self._query("FloatControlsProperties")
        alone = (
            not independence or getattr(offered, independence) == vk.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL
        )
        return bool(alone and getattr(offered, f"shader{mode}"))

    def _filters_floats(self) -> bool:
        """With 8-bit weights, and through any of a kernel's bindings."""
        limits, offered = self.limits, struct("VkFormatProperties")
        vk.vkGetPhysicalDeviceFormatProperties(self.handle, vk.VK_FORMAT_R32_SFLOAT, offered)
        linear = offered.optimalTilingFeatures & vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT
        samplers = min(limits.maxPerStageDescriptorSamplers, limits.maxPerStageDescriptorSampledImages)
        return bool(linear and limits.subTexelPrecisionBits >= 8 and samplers >= self._bindings())

    def _bindings(self) -> int:
        # Push descriptors promise 32. Of Metal's 31 slots, MoltenVK takes some for itself and push constants.
        most, limits = 24 if PORTABILITY_SUBSET in self.extensions else 32, self.limits
        offered = min(limits.maxPerStageDescriptorStorageBuffers, limits.maxDescriptorSetStorageBuffers)
        return min(int(offered), most)

    def _largest_buffer(self) -> int:
        allocation = int(self._query("Maintenance3Properties").maxMemoryAllocationSize)
        if self.version < VERSION_1_3:
            return allocation
        buffer = int(self._query("Maintenance4Properties").maxBufferSize)
        # Beyond maxMemoryAllocationSize an allocation only may fail; NVIDIA states 4 GiB and gives the heap.
        return buffer if self.kind == "discrete" else min(buffer, allocation)

    def _cores(self) -> int:
        if self.kind == "software":
            return min(os.cpu_count() or 1, 16)
        if b"VK_NV_shader_sm_builtins" in self.extensions:
            return int(self._query("ShaderSMBuiltinsPropertiesNV").shaderSMCount)
        if b"VK_AMD_shader_core_properties2" in self.extensions:
            return int(self._query("ShaderCoreProperties2AMD").activeComputeUnitCount)
        return 32 if self.kind == "discrete" else 8

    @functools.cached_property
    def varies_subgroups(self) -> bool:
        """Whether a pipeline must ask for its subgroup size."""
        control = self._query("SubgroupSizeControlProperties")
        return bool(control.minSubgroupSize != control.maxSubgroupSize)

    def _subgroup(self) -> int:
        if not self._has("subgroupSizeControl", "computeFullSubgroups"):
            return 0
        basic, control = self._query("SubgroupProperties"), self._query("SubgroupSizeControlProperties")
        threads = min(self.limits.maxComputeWorkGroupInvocations, 1024)
        fixed = not self.varies_subgroups or (
            control.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
            and control.maxComputeWorkgroupSubgroups * basic.subgroupSize >= threads
        )
        shuffles = basic.supportedOperations & vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT
        return int(basic.subgroupSize) if fixed and shuffles else 0

    def _matrix(self) -> tuple[int, int, int] | None:
        missing = MATRIX_OPERATIONS & ~self._query("SubgroupProperties").supportedOperations
        if missing or not self._has("shaderFloat16", *FOR_MATRICES):
            return None
        name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
        function = ffi.cast(f"PFN_{name}", vk.vkGetInstanceProcAddr(_instance(), name.encode()))
        half, single = vk.VK_COMPONENT_TYPE_FLOAT16_KHR, vk.VK_COMPONENT_TYPE_FLOAT32_KHR
        shapes = [
            (p.MSize, p.NSize, p.KSize)
            for p in enumerate_all(function, "VkCooperativeMatrixPropertiesKHR", self.handle)
            if (p.AType, p.BType, p.CType, p.ResultType) == (half, half, single, single)
            and p.scope == vk.VK_SCOPE_SUBGROUP_KHR
            and {p.MSize, p.NSize, p.KSize} <= {8, 16, 32}
        ]
        return max(shapes, key=lambda shape: shape[0] * shape[1] * shape[2], default=None)
