"""Wraps JAX's private interfaces, and everything that differs between its versions."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import importlib
import inspect
import io
import mmap
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import jax
import jaxlib
import numpy as np
from jax._src import callback, compilation_cache, compiler, distributed, pjit, xla_bridge
from jax._src import config as jax_config
from jax._src import core as jax_core
from jax.extend import source_info_util
from jax.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir

from ...support.hooks import if_possible, patched
from ...support.package import PACKAGE_PREFIX

# Keeps our frames out of the stacks that XLA records for the user's operations.
source_info_util.register_exclusion(PACKAGE_PREFIX)

JAX_PREFIX = os.path.dirname(jax.__file__) + os.sep
"""What the paths of JAX's own files start with."""

CACHES_CALLERS = jax.__version_info__ < (0, 10)
"""Whether the tracebacks in a cached jaxpr may include the callers of ``TRACING_FUNCTION``."""
TRACING_FUNCTION = "trace_to_jaxpr_dynamic"
"""The name of the function in JAX that starts to trace a jaxpr."""


def starts_a_trace(code: CodeType) -> bool:
    """Whether the frames outside this one are those of whoever had the function traced."""
    is_recording = code.co_name == "run" and code.co_filename.startswith(PACKAGE_PREFIX)
    return is_recording or (CACHES_CALLERS and code.co_name == TRACING_FUNCTION)


def is_tracing() -> bool:
    """Whether the caller is inside ``jit``, ``grad``, ``vmap`` or another transformation."""
    return not jax_core.trace_state_clean()


def is_jax_jit(function: object) -> bool:
    """Whether it has JAX's own ``trace``, which a library's jit and a newer ``pmap`` lack."""
    return type(function).__name__ in ("PjitFunction", "PmapFunction") and hasattr(
        function, "trace"
    )


class JitCall(NamedTuple):
    """A call as it reaches ``jax.jit``."""

    function: Any
    options: Any
    """JAX's ``PjitInfo``."""
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    jaxpr: Any
    arrays: Sequence[Any]
    """One for each input of the jaxpr."""


def jit_again(function: Any, options: Any) -> Any:
    """A jitted function that shares JAX's caches with the one that has this ``PjitInfo``."""
    return pjit._cpp_pjit(function, options)


def hearing_jit_calls(hear: Callable[[JitCall], None]) -> contextlib.AbstractContextManager[None]:
    """Reports each call of a jitted function that misses JAX's fast path, once it is traced."""

    def infer_params(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        result = original(*args, **kwargs)
        with if_possible():
            function, options, call_args, call_kwargs = args
            params, arrays = result
            hear(JitCall(function, options, call_args, call_kwargs, params.params["jaxpr"], arrays))
        return result

    return patched(pjit, "_infer_params", infer_params)


def lowering_callbacks_anywhere() -> contextlib.AbstractContextManager[None]:
    """Lets JAX lower a Python callback for a chip that is absent.

    JAX asks for that chip's backend only to register the function, and any backend can do that.
    """

    def local_backend(original: Callable[..., Any], context: Any, *args: Any, **kwargs: Any) -> Any:
        return context.backend or original(context, *args, **kwargs)

    def emit(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with patched(mlir.ModuleContext, "get_backend", local_backend):
            return original(*args, **kwargs)

    return patched(callback, "emit_python_callback", emit)


def settings() -> dict[str, Any]:
    """JAX's settings and context managers, with their values on this thread."""
    contexts = {
        "jax.set_mesh": "device_context",
        "with mesh": "mesh_context_manager",
        "compute_on": "compute_on_context_manager",
        "set_xla_metadata": "xla_metadata_context_manager",
    }
    holders = {name: getattr(jax_config, holder, None) for name, holder in contexts.items()}
    holders |= getattr(jax.config, "_value_holders", {})
    return {name: getattr(holder, "value", None) for name, holder in holders.items()}


def settings_key() -> int:
    """Changes with those of the ``settings`` that JAX compiles again for."""
    return hash(jax_config.trace_context())


def separate_caches(key: int) -> Any:
    """A context in which JAX shares its cached traces only with those under the same ``key``.

    The setting is a part of the key of every such cache, and has no effect on a trace.
    """
    return getattr(jax_config, "pgle_profiling_runs", contextlib.nullcontext)(1000 + abs(key))


def capture_thread_settings() -> Callable[[], None]:
    """Returns a function that applies this thread's JAX settings to the thread that calls it.

    A setting made by a ``with`` block, such as ``jax.default_device``, is local to its thread.
    """
    holders = getattr(jax.config, "_value_holders", {}).values()
    settings = [(holder, holder.get_local()) for holder in holders if hasattr(holder, "get_local")]

    def apply() -> None:
        for holder, value in settings:
            holder.set_local(value)

    return apply


def processes_of(compiled: Any) -> list[int]:
    """The processes whose devices take part in a run."""
    if jax.process_count() == 1:
        return [0]
    stage = jax_stage(compiled)
    shardings = jax.tree.leaves((stage.input_shardings, stage.output_shardings))
    return sorted({device.process_index for s in shardings for device in s.device_set})


def meet_processes(processes: list[int], seconds: int) -> bool:
    """Waits for each of them to call this. It tells all of them alike whether they did in time."""
    client: Any = distributed.global_state.client
    try:
        client.wait_at_barrier(f"hloviz {processes}", seconds * 1000, processes)
    except (RuntimeError, AttributeError):
        return False
    return True


def backend_errors() -> dict[str, str]:
    return dict(getattr(xla_bridge, "_backend_errors", {}))


def requested_platforms() -> list[str]:
    return [name for name in (getattr(jax.config, "jax_platforms", None) or "").split(",") if name]


def default_device() -> Any:
    chosen = getattr(jax.config, "jax_default_device", None)
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def cache_ignores_metadata() -> bool:
    """Whether the persistent cache may return an equal program with other source lines."""
    with if_possible():
        is_on = jax_config.enable_compilation_cache.value and jax_config.compilation_cache_dir.value
        return bool(is_on and not jax_config.compilation_cache_include_metadata_in_key.value)
    return False


def metadata_in_cache_key() -> Any:
    return jax_config.compilation_cache_include_metadata_in_key(True)


@contextlib.contextmanager
def cache_off() -> Iterator[None]:
    """Turns the persistent cache off, because a cache hit skips XLA's passes.

    JAX decides only once whether to use the cache, so it is reset on entry and on exit.
    """
    if not getattr(jax.config, "jax_compilation_cache_dir", None):
        yield
        return
    try:
        with jax_config.enable_compilation_cache(False):
            compilation_cache.reset_cache()
            yield
    finally:
        compilation_cache.reset_cache()


def configure(**settings: Any) -> None:
    """Updates ``jax.config``, and skips the settings that this version of JAX lacks."""
    for name, value in settings.items():
        if hasattr(jax.config, name):
            jax.config.update(name, value)


def uses_shardy() -> bool:
    return bool(getattr(jax.config, "jax_use_shardy_partitioner", True))


def platform_of(lowered: Any) -> str:
    return str(lowered._lowering.compile_args["backend"].platform)


def bytecode_of(module: Any) -> bytes:
    code = io.BytesIO()
    module.operation.write_bytecode(code)
    return code.getvalue()


def can_swap_module(lowered: Any) -> bool:
    return hasattr(getattr(lowered, "_lowering", None), "_hlo")


def with_module(lowered: Any, module: Any) -> Any:
    """A copy of a ``Lowered`` that has another MLIR module."""
    assert can_swap_module(lowered)
    other = copy.copy(lowered)
    other._lowering = copy.copy(lowered._lowering)
    other._lowering._hlo = module
    return other


def parse_module(code: bytes) -> Any:
    with mlir.make_ir_context():
        return ir.Module.parse(code)


def register_library_calls() -> None:
    """Registers LAPACK's custom calls, which JAX itself does only when it lowers one."""
    importlib.import_module("jaxlib.cpu._lapack").initialize()


def compile_code(code: bytes, devices: list[Any], replicas: int, options: Mapping[str, Any]) -> Any:
    """Compiles StableHLO, as text or bytecode, to a loaded executable."""
    client, grid = devices[0].client, np.array([d.id for d in devices]).reshape(replicas, -1)
    get_options: Any = compiler.get_compile_options
    takes_shardy_flag = "use_shardy_partitioner" in inspect.signature(get_options).parameters
    shardy = {"use_shardy_partitioner": uses_shardy()} if takes_shardy_flag else {}  # before 0.7
    settings = get_options(
        *grid.shape, grid, env_options_overrides=dict(options), backend=client, **shardy
    )
    with mlir.make_ir_context():
        module = ir.Module.parse(code)
        if "sym_name" not in module.operation.attributes:
            module.operation.attributes["sym_name"] = ir.StringAttr.get("main")
        device_list = xla_client.DeviceList(tuple(devices))
        return compiler.backend_compile_and_load(client, module, device_list, settings, [])


def option_names() -> list[str]:
    """The names of XLA's options.

    jaxlib has no list of them, so they are read from the schema of ``DebugOptions`` that its shared
    library embeds.
    """
    for path in Path(jaxlib.__file__).parent.glob("*jax_common.*"):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            start = max(data.find(b"\n\rxla/xla.proto"), 0)
            schema = data[start : start + 2**17]
        return sorted({n.decode() for n in re.findall(rb"(?s)\n.(xla_\w+)\x18", schema)})
    return []


def static_arguments(jitted: Any) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The positions and names of the static arguments, which a ``Compiled`` does not take."""
    info = getattr(getattr(jitted, "jitted_fn", jitted), "_jit_info", None)
    return getattr(info, "static_argnums", ()), getattr(info, "static_argnames", ())


def passes_named_in(value: str) -> set[str]:
    """The names of the passes in the value of an option such as ``xla_disable_hlo_passes``."""
    if jax.__version_info__ >= (0, 11):  # also takes pipeline/pass, pass:occurrence and @number
        value = re.sub(r"[:@]\d+", "", value).replace("/", ",")
    return set(value.split(",")) - {""}


def options_to_dump_llvm() -> dict[str, str]:
    return {"xla_dump_emitter_re": "llvm"} if jax.__version_info__ >= (0, 10) else {}


def jax_stage(stage: Any) -> Any:
    """Unwraps a Flax or Equinox wrapper to JAX's own ``Lowered`` or ``Compiled``."""
    for attribute in ("lowered", "compiled"):
        if hasattr(stage, attribute):
            return getattr(stage, attribute)
    return stage


def jaxpr_as_lowered(traced: Any) -> Any:
    """The jaxpr that JAX lowers.

    It can differ from the traced one, because a newer JAX expands some operations, such as
    ``custom_root``, only as it lowers them.
    """
    return getattr(traced, "lojax", traced).jaxpr


def wrapped_like(wrapper: Any, compiled: Any) -> Any:
    """Puts ``compiled`` in a copy of a Flax or Equinox ``wrapper``, or else returns it as it is."""
    is_plain = jax_stage(wrapper) is wrapper
    return compiled if is_plain else dataclasses.replace(wrapper, compiled=compiled)


def compile_stage(lowered: Any, options: dict[str, Any] | None) -> Any:
    """Compiles a ``Lowered``, or a Flax or Equinox wrapper of one.

    A wrapper compiles to another wrapper, which takes the arguments as the user gives them.
    """
    __tracebackhide__ = True
    if not options:
        return lowered.compile()
    # An older Equinox's wrapper takes no options.
    takes_options = "compiler_options" in inspect.signature(lowered.compile).parameters
    return (lowered if takes_options else jax_stage(lowered)).compile(compiler_options=options)


def closes_over_refs(compiled: Any) -> bool:
    mutation = getattr(jax_stage(compiled)._executable.unsafe_call, "mut", None)
    return bool(mutation and mutation.in_mut)


def kept_arguments(compiled: Any, leaves: list[Any]) -> list[Any]:
    """The executable's inputs: JAX's hoisted constants and ``leaves``, without unused ones."""
    arguments = [*getattr(compiled._params, "const_args", ()), *leaves]
    return [arguments[n] for n in _kept_indices(compiled)]


def parameters_of_arguments(compiled: Any) -> dict[int, int]:
    """Maps the index of each array argument that JAX kept to the index of its HLO parameter.

    The parameter's index is negative, counted from the end.
    """
    kept = _kept_indices(compiled)
    hoisted = len(getattr(compiled._params, "const_args", ()))
    return {index - hoisted: rank - len(kept) for rank, index in enumerate(kept)}


def _kept_indices(compiled: Any) -> list[int]:
    executable = compiled._executable
    is_old_pmap = not hasattr(executable, "_kept_var_idx")
    return sorted(executable.unsafe_call.kept_var_idx if is_old_pmap else executable._kept_var_idx)


def result_names(closed_jaxpr: Any) -> tuple[str, ...]:
    """Such as ``result['w']``. Until JAX has worked them out, it keeps a placeholder."""
    paths = closed_jaxpr.jaxpr.debug_info.result_paths
    return paths if isinstance(paths, tuple) else ()
