"""Tunes, compiles and runs hand-written kernels on the CPU."""

import re
from dataclasses import replace
from functools import cache

import iree.compiler
import iree.runtime
import numpy as np

from symfuse.algebra import DType
from symfuse.algebra.evaluate import Evaluator, evaluate
from symfuse.cpu.hardware import describe
from symfuse.cpu.ranker import rank
from symfuse.lower import standalone
from symfuse.sgraph.instantiate import instantiate, part_counts
from symfuse.sgraph.ir import Family

TRIPLES = dict.fromkeys(["neoverse-n1", "neoverse-v1"], "aarch64-linux-gnu")


def flags(cpu):
    triple = [f"--iree-llvmcpu-target-triple={TRIPLES[cpu]}"] if cpu in TRIPLES else []
    backend = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    return [*backend, "--iree-input-demote-f64-to-f32=false", f"--iree-llvmcpu-target-cpu={cpu}", *triple]


@cache
def device(cpu="host"):
    source = "func.func @main() { return }"
    options = [*flags(cpu), "--compile-to=preprocessing"]
    text = iree.compiler.compile_str(source, extra_args=options, output_format="mlir-text").decode()
    return describe(*re.search(r'cpu = "(.*?)", cpu_features = "(.*?)"', text).groups())


def scheduled(case, cpu="host", edit=None):
    """The case's kernels with their best schedules, the first of them changed by `edit`."""
    done = []
    for kernel in case.kernels:
        best = rank(kernel, device(cpu), {**case.values, **part_counts(done)}, 1).schedules[0]
        done.append(replace(kernel, schedule=edit(best) if edit and not done else best))
    return instantiate(Family((), tuple(done)))


def compiled(case, kernels, cpu="host", extra=()):
    text = standalone.module_text(kernels, case.program.inputs, case.program.outputs, device(cpu))
    return iree.compiler.compile_str(text, extra_args=[*flags(cpu), *extra])


def shape_of(tensor, values):
    return [Evaluator(None, values).extent(extent) for extent in tensor.shape]


def arguments(case):
    random = np.random.default_rng(0)

    def one(tensor):
        shape = shape_of(tensor, case.values)
        if tensor.dtype.is_float:
            return random.standard_normal(shape, np.float32).astype(tensor.dtype.numpy)
        low, high = tensor.dtype.limits
        return random.integers(max(low, -100), min(high, 100) + 1, shape).astype(tensor.dtype.numpy)

    return [one(tensor) for tensor in case.program.inputs]


def with_ties(case):
    """Arguments for `positions`: many equal maxima, a row of the lowest value, and rows with NaN."""
    x, u, table = arguments(case)
    x, u = x.clip(None, 1).astype(x.dtype), u.round()
    x[0], u[:, 0] = np.iinfo(x.dtype).min if x.dtype.kind == "i" else -np.inf, -np.inf
    u[len(u) // 2 :, 1] = u[-1, 2] = np.nan
    return [x, u, table]


class Runner:
    """Passes tensors as raw bytes, since the runtime's NumPy bridge knows neither bf16 nor 4-bit types."""

    def __init__(self, case, kernels, binary, arrays, driver="local-task"):
        self.case, self.device = case, iree.runtime.get_device(driver)
        config = iree.runtime.Config(device=self.device)
        module = iree.runtime.VmModule.copy_buffer(config.vm_instance, binary)
        self.context = iree.runtime.VmContext(config.vm_instance, [*config.default_vm_modules, module])
        self.function = module.lookup_function("main")
        extra = standalone.scalar_arguments(kernels, case.program.inputs)
        dtypes = [DType.I64 if term.dtype is DType.INDEX else term.dtype for term in extra]
        scalars = [np.array(case.values[term.attr], dtype.numpy) for term, dtype in zip(extra, dtypes)]
        dtypes = [*(tensor.dtype for tensor in case.program.inputs), *dtypes]
        self.inputs = iree.runtime.VmVariantList(len(dtypes))
        for array, dtype in zip([*arrays, *scalars], dtypes):
            self.inputs.push_ref(
                array if isinstance(array, iree.runtime.HalBufferView) else self.view(array, dtype)
            )

    def view(self, array, dtype):
        raw = array.reshape(-1).view(np.uint8)
        if dtype.bits == 4:
            raw = np.append(raw, raw[:1] * 0)[: (len(raw) + 1) // 2 * 2]
            raw = raw[::2] & 15 | raw[1::2] << 4
        usage, place = (
            iree.runtime.BufferUsage.DEFAULT | iree.runtime.BufferUsage.MAPPING,
            iree.runtime.MemoryType.DEVICE_LOCAL,
        )
        buffer = self.device.allocator.allocate_buffer_copy(
            place, usage, self.device, np.append(raw, np.uint8(0))
        )
        kinds = {DType.BF16: 0x22, DType.BOOL: 0x13, DType.F8E5M2: 0x24, DType.F8E4M3: 0x25}
        kind = kinds.get(dtype, 0x21 if dtype.is_float else 0x10)
        return iree.runtime.HalBufferView(buffer, array.shape, kind << 24 | int(dtype.bytes * 8))

    def __call__(self):
        results = iree.runtime.VmVariantList(1)
        self.context.invoke(self.function, self.inputs, results)
        return results

    def outputs(self):
        results, arrays = self(), []
        for number, tensor in enumerate(self.case.program.outputs):
            view = results.get_as_object(number, iree.runtime.HalBufferView)
            count = int(np.prod(view.shape))
            raw = np.array(view.map().asarray([int(np.ceil(count * tensor.dtype.bytes))], np.dtype(np.uint8)))
            if tensor.dtype.bits == 4:
                raw = np.stack([raw & 15, raw >> 4], axis=1).reshape(-1)[:count].copy()
            arrays.append(raw.view(tensor.dtype.numpy).reshape(view.shape))
        return arrays


def assert_right(case, outputs, arrays):
    for tensor, found, wanted in zip(
        case.program.outputs, outputs, evaluate(case.program, arrays, case.values)
    ):
        if tensor.dtype.is_float:
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            tolerance = max(2 * tensor.dtype.epsilon, 2e-5) * scale
            np.testing.assert_allclose(
                found.astype(np.float64), wanted, rtol=0, atol=tolerance, err_msg=tensor.name
            )
        else:
            np.testing.assert_array_equal(found.astype(np.int64), wanted.astype(np.int64), tensor.name)


def check(case, cpu="host", edit=None, arrays=None, driver="local-task"):
    kernels = scheduled(case, cpu, edit)
    arrays = arguments(case) if arrays is None else arrays
    assert_right(case, Runner(case, kernels, compiled(case, kernels, cpu), arrays, driver).outputs(), arrays)
