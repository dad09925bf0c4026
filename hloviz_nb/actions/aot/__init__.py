"""Exports a function as object files and a C++ class, with TensorFlow's tfcompile."""

from __future__ import annotations

import importlib.util
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

from ...errors import HloError, missing_extra
from ...support.child_process import ChildError, run_in_child
from ...support.progress import Progress
from .tfcompile import compile_to

_TIMEOUT_SECONDS = 3600
_HOST_TRIPLES = {"x86_64": "x86_64-pc-linux", "aarch64": "aarch64-none-linux-gnu"}
_ENVIRONMENT = {
    # With these flags the code needs no thread pool, and no library missing from TensorFlow.
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false --xla_cpu_experimental_ynn_fusion_type=",
    "JAX_PLATFORMS": "cpu",
}
# The runtime headers that the generated header may include, each with a pattern for the sources
# that it needs. The braces stand for an element type.
_RUNTIME_SOURCES = {
    "dot_lib.h": "dot_lib_{}",
    "convolution_lib.h": "convolution_lib_{}_*",
    "sort_lib.h": "sort_lib",
}
_ELEMENT_TYPES = {
    "f16": "Eigen::half",
    "f32": "float",
    "f64": "double",
    "c64": "complex<float>",
    "c128": "complex<double>",
    "s8": "int8_t",
    "s32": "int32_t",
}


def export_aot(
    f: Callable[..., Any],
    /,
    *args: Any,
    output: str | os.PathLike[str],
    target_triple: str | None = None,
    target_cpu: str | None = None,
    target_features: str | None = None,
    cpp_class: str | None = None,
) -> Path:
    """Compile ``f(*args)`` into the folder ``output``: objects, a C++ header and a Makefile.

    >>> export_aot(predict, x, output="predict", target_cpu="haswell", cpp_class="ml::Predict")

    The code comes from TensorFlow's copy of XLA, so it is not the code that JAX runs. By default it
    is for any CPU of this machine's architecture. Returns the folder.
    """
    __tracebackhide__ = True
    if importlib.util.find_spec("tensorflow") is None:
        raise missing_extra("aot", "Ahead-of-time export needs TensorFlow's tfcompile.")
    from ...xla.exporting import export_call
    from ...xla.sandbox import trace_safely
    from ...xla.tracing.calls import Call
    from ...xla.tracing.jitting import as_jitted

    call = Call(f, args)
    words = re.findall(r"[A-Za-z][A-Za-z0-9]*", call.name) or ["function"]
    cpp_class = cpp_class or "".join(word.capitalize() for word in words)
    if not re.fullmatch(r"([A-Za-z_]\w*::)*[A-Za-z_]\w*", cpp_class, re.ASCII):
        raise HloError(f"{cpp_class!r} is no C++ class name. Give one such as ml::Predict.")
    folder = Path(os.path.expanduser(output))
    if folder.exists() and not folder.is_dir():
        raise HloError(f"{folder} is a file. Give output the name of a folder.")
    triple = target_triple or _HOST_TRIPLES.get(platform.machine())
    if triple is None:
        raise HloError("Give a target_triple, such as aarch64-none-linux-gnu.")
    flags = {
        "cpp_class": cpp_class,
        "target_triple": triple,
        "target_cpu": target_cpu or "",
        "target_features": target_features or "",
    }
    stem = cpp_class.rpartition("::")[2].lower()
    with Progress() as progress, tempfile.TemporaryDirectory(prefix="hloviz-") as scratch:
        progress.phase(f"Lowering {call.name}")
        exported = trace_safely(call, partial(as_jitted, call, {}), export_call)
        progress.phase(f"Compiling {call.name} with tfcompile for {triple}")
        built = Path(scratch, "built")
        try:
            tensorflow_folder = run_in_child(
                partial(compile_to, built / stem, exported, flags),
                seconds=_TIMEOUT_SECONDS,
                environment=_ENVIRONMENT,
            )
        except ChildError as error:
            raise HloError(
                f"tfcompile cannot compile {call.name} for {triple}: {error}. It takes no LAPACK "
                "calls or callbacks, and needs a TensorFlow about as new as JAX."
            ) from None
        _write_output(built, folder, stem, tensorflow_folder)
    return folder


def _write_output(built: Path, folder: Path, stem: str, tensorflow_folder: str) -> None:
    """Adds the makefiles to what tfcompile wrote in ``built``, and copies it all to ``folder``."""
    header = (built / f"{stem}.h").read_text()
    calls = " ".join(re.findall(r"(?:TypedMatMul|EigenConv\dD)<.*", header))
    types = [name for name, cpp in _ELEMENT_TYPES.items() if cpp in calls] or ["f32"]
    sources = {
        s.format(t) for h, s in _RUNTIME_SOURCES.items() if f'/{h}"' in header for t in types
    }
    recipe = Template(Path(__file__).with_name("recipe.mk").read_text())
    values = {"stem": stem, "tensorflow": tensorflow_folder, "libraries": " ".join(sorted(sources))}
    (built / f"{stem}.mk").write_text(recipe.safe_substitute(values))
    try:
        # An existing Makefile may be the user's own, so it is never overwritten.
        if not (folder / "Makefile").exists():
            (built / "Makefile").write_text(f"include {stem}.mk\n")
        shutil.copytree(built, folder, dirs_exist_ok=True)
    except OSError as error:
        raise HloError(f"Cannot write to {folder}: {error}. Choose a writable folder.") from None
