"""A small profile of two GPUs, with times that are easy to add up."""

from traces import Event, gpu_kernel, modules_plane, plane

from hloviz_nb.xla.private.bindings import hlo

STEP = """HloModule step, is_scheduled=true, num_partitions=2
sum {
  a = bf16[] parameter(0)
  b = bf16[] parameter(1)
  ROOT c = bf16[] add(a, b)
}
wrapped {
  p = bf16[2048,2048] parameter(0)
  ROOT inner = bf16[1024,2048] reduce-scatter(p), replica_groups={{0,1}}, dimensions={0}, to_apply=sum
}
ENTRY e {
  x = bf16[2048,2048] parameter(0)
  product = bf16[2048,2048] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  scatter = ((bf16[2048,2048]), bf16[1024,2048]) async-start(product), calls=wrapped
  wave = bf16[2048,2048] sine(x)
  done = bf16[1024,2048] async-done(scatter)
  ROOT both = (bf16[2048,2048], bf16[1024,2048]) tuple(wave, done)
}"""  # noqa: E501


def proto_of(text):
    return hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()


def gpu_profile():
    """Three whole runs on each device, after the end of another and a copy from the host."""

    def device(name, product):
        compute = [gpu_kernel("wave", 0, 10), Event("MemcpyH2D", 20, 7)]
        sending = []
        for start in (1000, 2000, 3000):
            end = start + product
            compute += [
                gpu_kernel("product", start, 4, kernel="memset"),
                gpu_kernel("product", start + 4, product - 4),
                gpu_kernel("wave", end, 10),
                gpu_kernel("unheard_of", end + 55, 5),
            ]
            sending.append(gpu_kernel("inner", end, 30))
        stats = {"core_count": 132, "memory_size": 84_942_979_072}
        return plane(name, {"Stream #1": compute, "Stream #2": sending}, stats)

    devices = device("/device:GPU:0", 40) + device("/device:GPU:1", 50)
    return modules_plane({"step(1)": proto_of(STEP)}) + devices
