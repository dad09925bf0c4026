"""Lists JAX's devices, and sets the number of virtual CPU devices."""

from __future__ import annotations

import math
import os
import platform
from collections import Counter
from typing import Any

import jax
import jax.extend.backend
import jaxlib.version

from ..errors import HloError
from ..hardware import Device, Inventory, host_cpu
from ..support.units import counted
from .backend_errors import find_problems
from .private.backends import backend_errors, default_device, requested_platforms

_LOCALITY = ("compute_capability", "coords", "core_on_chip", "slice_index")


def take_inventory() -> Inventory:
    """Lists the devices, failed backends and versions. This starts JAX's backends."""
    try:
        backends, failure = jax.extend.backend.backends(), None
    except (RuntimeError, AssertionError) as error:
        # JAX gives up altogether when a backend that was asked for, or installed, fails.
        backends, failure = {}, str(error) or "No backend started."
    versions = {"jax": jax.__version__, "jaxlib": jaxlib.version.__version__}
    versions |= {"Python": platform.python_version(), platform.system(): platform.release()}
    for name, client in backends.items():
        if client.platform_version != name:
            versions[name] = " ".join(client.platform_version.split())
    return Inventory(
        _devices(backends) if backends else [],
        find_problems(backends, backend_errors(), failure, requested_platforms()),
        versions,
        {name: os.environ.get(name) for name in ("XLA_FLAGS", "JAX_PLATFORMS")},
    )


def use_cpu_devices(count: int) -> None:
    if count < 1:
        raise HloError(f"The number of CPU devices must be 1 or more, not {count}.")
    try:
        jax.config.update("jax_num_cpu_devices", count)
    except RuntimeError:
        if (now := jax.local_device_count("cpu")) != count:
            raise HloError(
                f"JAX's backend has started already, with {counted(now, 'CPU device')}, and "
                f"cannot change. Restart the kernel and run %hlo_devices --cpu {count} before "
                "anything that makes an array."
            ) from None


def _devices(backends: dict[str, Any]) -> list[Device]:
    default = default_device()
    array_bytes = _array_bytes_on_cpus() if "cpu" in backends else Counter()
    clients = sorted(backends.values(), key=lambda client: client is not default.client)
    return [
        _describe(
            device,
            is_local=device in local,
            is_default=device == default,
            array_bytes=array_bytes[device],
        )
        for client in clients
        for local in [set(client.local_devices())]
        for device in client.devices()
    ]


def _describe(device: Any, *, is_local: bool, is_default: bool, array_bytes: int) -> Device:
    cpu = host_cpu() if is_local and device.platform == "cpu" else None
    stats = (device.memory_stats() if is_local else None) or {}
    return Device(
        name=f"cpu:{device.id}" if device.platform == "cpu" else str(device).partition("(")[0],
        id=device.id,
        platform=device.platform,
        kind=device.device_kind,
        process=device.process_index,
        is_local=is_local,
        is_default=is_default,
        memory_limit=stats.get("bytes_limit", cpu.ram_bytes if cpu else None),
        memory_in_use=stats.get("bytes_in_use", array_bytes if cpu else None),
        memory_peak=stats.get("peak_bytes_in_use"),
        memory_spaces=tuple(memory.kind for memory in device.addressable_memories())
        if is_local
        else (),
        locality={name: getattr(device, name) for name in _LOCALITY if hasattr(device, name)},
        cpu=cpu,
    )


def _array_bytes_on_cpus() -> Counter[Any]:
    """The bytes of the live arrays on each CPU device, since that backend keeps no count."""
    by_sharding: Counter[Any] = Counter()
    for array in jax.live_arrays("cpu"):
        shard = array.sharding.shard_shape(array.shape)
        by_sharding[array.sharding] += math.prod(shard) * array.dtype.itemsize
    totals: Counter[Any] = Counter()
    for sharding, size in by_sharding.items():
        totals.update(dict.fromkeys(sharding.addressable_devices, size))
    return totals
