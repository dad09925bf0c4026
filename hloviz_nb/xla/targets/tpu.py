"""TPUs that are not in this machine. libtpu compiles for them, always in a child process."""

from __future__ import annotations

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ...analysis.cost.chips import chip_for, chip_named
from ...compilation.backend import Backend, CompilerOptions
from ...errors import HloError, missing_extra

_OF_FOUR_CHIPS = ("tpu:v5e:2x2", "tpu:v4:2x2x1", "tpu:v5p:2x2x1", "tpu:v6e:2x2")
EXAMPLES = f"{', '.join(_OF_FOUR_CHIPS[:-1])} or {_OF_FOUR_CHIPS[-1]}"


def parse(name: str) -> Tpu | None:
    if not re.fullmatch(r"tpu:\w+:\d+(x\d+)+", name):
        return None
    if importlib.util.find_spec("libtpu") is None:
        raise missing_extra("tpu", "Compiling for a TPU needs libtpu.")
    return Tpu(name)


def target_like(device: Any, count: int) -> Tpu | None:
    """A target for chips of this machine's kind, which a child cannot open while we hold them."""
    chip = chip_for(Backend("tpu", device.device_kind), "")
    names = (name for name in _OF_FOUR_CHIPS if chip_named(name) is chip)
    return next(map(Tpu, names), None) if count <= 4 else None


@dataclass(frozen=True)
class Tpu:
    """The ``Target`` for a topology of TPUs."""

    name: str
    platform = "tpu"
    options: ClassVar[CompilerOptions] = {}
    notes = folders = ()

    def environment(self, scratch_folder: Path) -> dict[str, str]:
        return {
            # Without these, libtpu would ask a cloud's metadata server and report its uptime.
            "TPU_SKIP_MDS_QUERY": "1",
            "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
            # These stand in for that server's answers. They do not affect the topology.
            "TPU_ACCELERATOR_TYPE": "v5litepod-4",
            "TPU_WORKER_HOSTNAMES": "localhost",
            "TPU_WORKER_ID": "0",
            "TPU_LOG_DIR": str(scratch_folder),
            # The user's own process may hold libtpu's lock.
            "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
            "JAX_PLATFORMS": "cpu",
        }

    def devices(self, count: int) -> list[Any]:
        from jax.experimental.topologies import get_topology_desc

        try:
            devices = list(get_topology_desc(self.name.removeprefix("tpu:"), "tpu").devices)
        except RuntimeError as error:
            raise HloError(f"libtpu does not know {self.name}: {error} Try {EXAMPLES}.") from None
        if len(devices) < count:
            raise HloError(
                f"The program is for {count} devices, and {self.name} has {len(devices)}. "
                "Name a larger topology."
            )
        return devices[:count]
