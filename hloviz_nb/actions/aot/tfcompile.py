"""Calls tfcompile. This runs in a child process, so only the child imports TensorFlow."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...xla.exporting import ExportedCall


def compile_to(prefix: Path, exported: ExportedCall, flags: dict[str, str]) -> str:
    """Writes the header and the objects, and returns the folder that TensorFlow is installed in.

    It calls tfcompile's Python binding, because the command takes no target features.
    """
    import tensorflow as tf
    from tensorflow.compiler.tf2xla import tf2xla_pb2
    from tensorflow.compiler.tf2xla.python import xla
    from tensorflow.python import _pywrap_tfcompile

    config = tf2xla_pb2.Config()
    names = [re.sub(r"[^A-Za-z0-9]+", "_", array.name).strip("_") for array in exported.arguments]
    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(array.dtype, array.dims) for array in exported.arguments]
        outputs = xla.call_module(
            inputs,
            version=exported.calling_convention,
            module=exported.code,
            Tout=[tf.as_dtype(array.dtype) for array in exported.results],
            Sout=[array.dims for array in exported.results],
            platforms=["CPU"],
        )
        for tensor, name in zip(inputs, names, strict=True):
            is_usable = names.count(name) == 1 and name[:1].isalpha()
            tensor_id = {"node_name": tensor.op.name}
            config.feed.add(
                id=tensor_id, shape=tensor.shape.as_proto(), name=name if is_usable else ""
            )
        for tensor in outputs:
            config.fetch.add(id={"node_name": tf.identity(tensor).op.name})
    prefix.parent.mkdir()
    scratch = prefix.parent.parent
    (scratch / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    (scratch / "config.pb").write_bytes(config.SerializeToString())
    _pywrap_tfcompile.Compile(
        graph=str(scratch / "graph.pb"),
        config=str(scratch / "config.pb"),
        entry_point=f"xla_{flags['cpp_class'].replace('::', '_')}",
        out_header=f"{prefix}.h",
        out_function_object=f"{prefix}.o",
        out_metadata_object=f"{prefix}_metadata.o",
        out_constant_buffers_object=f"{prefix}_constants.o",
        gen_name_to_index=True,
        **flags,
    )
    return str(Path(tf.__file__).parent)
