"""Integer products, and models that torchao has quantized."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed

from support.eager import assert_as_eager
from symfuse.sgraph import dialect

decomposed = torch.ops.quantized_decomposed


def atoms_in(path):
    families = (family for region in dialect.regions_in(path.read_text()) for family in region.families)
    return {kernel.schedule.options.get("atoms") for family in families for kernel in family.kernels} - {None}


def test_an_integer_product_is_exact_at_the_ends_of_its_type(tmp_path):
    a, b = (torch.tensor([-128, 127], dtype=torch.int8)[torch.randint(2, (rows, 1100))] for rows in (40, 72))
    a[0] = b[0] = -128
    assert_as_eager(lambda a, b: torch._int_mm(a, b.T), (a, b), save_tuned=tmp_path / "tuned.mlir")
    assert atoms_in(tmp_path / "tuned.mlir")


@pytest.mark.slow
def test_a_product_of_32_bits_wraps():
    a, b = torch.randint(-(2**31), 2**31, (2, 24, 24), dtype=torch.int32)
    assert_as_eager(torch.mm, (a, b))


def configuration(name):
    from torchao import quantization as q
    from torchao.prototype.quantization.int4 import PrototypeInt4WeightOnlyConfig

    quiet, groups = {"set_inductor_config": False}, q.PerGroup(32)
    return {
        "int8 weights": lambda: q.Int8WeightOnlyConfig(**quiet),
        "int8": lambda: q.Int8DynamicActivationInt8WeightConfig(**quiet),
        "int4 weights": lambda: q.IntxWeightOnlyConfig(torch.int4, groups),
        "packed int4 weights": lambda: PrototypeInt4WeightOnlyConfig(32, **quiet),
        "int8 by int4": lambda: q.Int8DynamicActivationIntxWeightConfig(torch.int4, groups),
    }[name]()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "name", ["int8 weights", "int8", "int4 weights", "packed int4 weights", "int8 by int4"]
)
def test_a_layer_from_torchao(name, dtype, tmp_path):
    from torchao.quantization import quantize_

    model = torch.nn.Sequential(torch.nn.Linear(256, 144), torch.nn.GELU()).to(dtype)
    quantize_(model, configuration(name))
    assert_as_eager(model, (torch.randn(2, 24, 256, dtype=dtype),), save_tuned=tmp_path / "tuned.mlir")
    assert name != "int8" or atoms_in(tmp_path / "tuned.mlir")


@pytest.mark.slow
def test_the_operators_of_export_based_quantization(tmp_path):
    def layer(x, weight, scales, zeros):
        how = 2.0**-5, 3, 0, 255, torch.uint8
        x = decomposed.dequantize_per_tensor(decomposed.quantize_per_tensor(x, *how), *how)
        by_channel = scales, zeros, 0, -128, 127, torch.int8
        y = x @ decomposed.dequantize_per_channel(weight, *by_channel).T
        held = scales[0] * 16, zeros[1], -128, 127, torch.int8
        return decomposed.quantize_per_tensor.tensor(y, *held), decomposed.quantize_per_channel(
            x[:1].T[:64], *by_channel
        )

    weight, scales = torch.randint(-128, 128, (64, 96), dtype=torch.int8), 2.0 ** torch.randint(-8, -5, (64,))
    arguments = torch.randn(48, 96), weight, scales, torch.randint(-3, 3, (64,))
    assert_as_eager(layer, arguments, strides=False, save_tuned=tmp_path / "tuned.mlir")
    assert atoms_in(tmp_path / "tuned.mlir")


@pytest.mark.slow
def test_packed_int8_weights():
    weight = torch.randint(-128, 128, (48, 64), dtype=torch.int8)
    assert_as_eager(torch._weight_int8pack_mm, (torch.randn(3, 64), weight, torch.rand(48) / 500))


@pytest.mark.slow
def test_zero_points_are_never_cut_to_fit():
    def program(x, scales, zeros):
        return torch.ops.quantized_decomposed.dequantize_per_channel(
            x, scales, zeros, 0, -128, 127, torch.int8
        )

    x, scales = torch.randint(-128, 128, (3, 5), dtype=torch.int8), torch.rand(3)
    assert_as_eager(program, (x, scales, torch.tensor([12.5, -200, 5.25])))
    assert_as_eager(program, (x, scales, torch.tensor([128, -200, 5])))
