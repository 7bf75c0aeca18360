"""Every exported program: its model, its arguments, and the most kernels that it should take."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Description = list[Any]


@dataclass(frozen=True)
class Export:
    """`function` is a name in `<frontend>_models.py` of the folder `models`.

    `kernels` counts what an expert would write. Where that is one, a second may combine the parts of a
    reduction that is split over the grid. `flops` is given where a mask skips part of the contractions.
    `integers` is the type of its arguments of the kinds `index` and `distinct`.
    """

    function: str
    frontend: str
    dtype: str
    arguments: list[Description]
    kernels: int
    size: str = ""
    flops: float | None = None
    models: str = "workloads"
    integers: str = "i32"

    @property
    def model(self) -> str:
        return f"{self.function}_{self.size}" if self.size else self.function

    @property
    def name(self) -> str:
        return f"{self.model}.{self.frontend}.{self.dtype}"


def act(*shape: int) -> Description:
    return ["act", list(shape)]


def gain(*shape: int) -> Description:
    return ["gain", list(shape)]


def unit(*shape: int) -> Description:
    return ["unit", list(shape)]


def index(*shape: int, below: int) -> Description:
    return ["index", list(shape), below]


def distinct(*shape: int, below: int) -> Description:
    return ["distinct", list(shape), below]


def weight(frontend: str, inputs: int, outputs: int) -> Description:
    """PyTorch keeps a row for each output; JAX and ONNX keep a column."""
    return ["weight", [outputs, inputs] if frontend == "torch" else [inputs, outputs], inputs]


def heads(frontend: str, count: int, tokens: int, width: int, batch: int = 1) -> Description:
    return act(batch, tokens, count, width) if frontend == "jax" else act(batch, count, tokens, width)


def projection(function: str, frontend: str, dtype: str, m: int, k: int, n: int, size: str = "") -> Export:
    matrix = weight(frontend, k, n)
    rank = 16 if k % 16 == 0 else 5
    others = {
        "rmsnorm_linear": [gain(k), matrix],
        "rmsnorm_mlp": [gain(k), matrix, matrix],
        "swiglu": [matrix, matrix],
        "lora": [matrix, weight(frontend, k, rank), weight(frontend, rank, n)],
    }
    return Export(
        function, frontend, dtype, [act(m, k), *others[function]], 2 if function == "lora" else 1, size
    )


def decode(function: str, frontend: str, dtype: str, sizes: tuple[int, ...], size: str = "") -> Export:
    queries, shared, keys, width = sizes
    arguments = [heads(frontend, queries, 1, width), *[heads(frontend, shared, keys, width)] * 2]
    if function == "qknorm_attention":
        arguments += [gain(width)] * 2
    return Export(function, frontend, dtype, arguments, 1, size)


def prefill(function: str, frontend: str, dtype: str, sizes: tuple[int, ...], size: str = "") -> Export:
    count, tokens, width = sizes
    flops = 4 * count * width * tokens * (tokens + 1) // 2
    return Export(function, frontend, dtype, [heads(frontend, *sizes)] * 3, 1, size, flops)


def decoder_block(frontend: str, dtype: str, sizes: tuple[int, ...], size: str = "") -> Export:
    queries, shared, slots, width, hidden = sizes
    model, narrow = queries * width, shared * width
    if frontend == "jax":
        state = [index(below=slots), *[heads(frontend, shared, slots, width)] * 2]
    else:
        state = [*[unit(1, 1, 1, width)] * 2, *[heads(frontend, shared, slots - 1, width)] * 2]
    attention = [weight(frontend, model, outputs) for outputs in (model, narrow, narrow, model)]
    feed_forward = [*[weight(frontend, model, hidden)] * 2, weight(frontend, hidden, model)]
    arguments = [act(1, 1, model), *state, gain(model), *attention, gain(model), *feed_forward]
    return Export("llama_block_decode", frontend, dtype, arguments, 8, size)


def full_size(frontend: str, dtype: str) -> Iterator[Export]:
    yield projection("rmsnorm_linear", frontend, dtype, 8, 4096, 4096)
    yield projection("swiglu", frontend, dtype, 8, 4096, 4096)
    yield decode("gqa_decode", frontend, dtype, (16, 2, 4096, 128))
    if frontend == "onnx":
        return
    yield projection("rmsnorm_mlp", frontend, dtype, 8, 1024, 4096)
    yield projection("lora", frontend, dtype, 16, 4096, 4096)
    yield decode("gqa_decode_sdpa", frontend, dtype, (16, 2, 4096, 128))
    yield decode("qknorm_attention", frontend, dtype, (16, 2, 4096, 128))
    yield prefill("attention_prefill", frontend, dtype, (8, 1024, 64))
    yield decoder_block(frontend, dtype, (32, 8, 1024, 64, 8192))
    if frontend == "torch":
        yield prefill("attention_prefill_sdpa", frontend, dtype, (8, 1024, 64))


def workloads() -> Iterator[Export]:
    for frontend, dtype in (("torch", "f32"), ("torch", "f16"), ("jax", "f32"), ("onnx", "f32")):
        yield from full_size(frontend, dtype)


def bf16() -> Iterator[Export]:
    yield from full_size("torch", "bf16")


def prism() -> Iterator[Export]:
    """The five workloads of Prism (arXiv 2604.15272), at two of its kinds of shape each."""
    for function in ("rmsnorm_linear", "rmsnorm_mlp", "swiglu"):
        for rows, width in ((8, 4096), (16, 1024)):
            yield projection(function, "torch", "f16", rows, width, width, f"{rows}x{width}")
    for function in ("gqa_decode", "qknorm_attention"):
        for count, shared in ((8, 2), (32, 8)):
            yield decode(function, "torch", "f16", (count, shared, 1024, 128), f"{count}heads")


def served(function: str, size: object, *arguments: Description, kernels: int = 1, **more: Any) -> Export:
    return Export(function, "torch", "bf16", list(arguments), kernels, str(size), models="serving", **more)


def matrix(inputs: int, outputs: int) -> Description:
    return weight("torch", inputs, outputs)


def serving() -> Iterator[Export]:
    """Layers of a decoder with 8 billion parameters, in bf16, at the sizes of decoding and of prefill."""
    width, hidden = 4096, 14336
    for rows in (1, 16, 64, 2048):
        yield served("norm_qkv", rows, act(rows, width), gain(width), matrix(width, 6144))
    for rows in (1, 64, 256, 2048):
        yield served("norm_gated", rows, act(rows, width), gain(width), *[matrix(width, hidden)] * 2)
    for rows in (1, 32, 2048):
        yield served("down", rows, act(rows, hidden), matrix(hidden, width), act(rows, width))
    yield served("linear", 4096, act(4096, width), matrix(width, 4096))
    yield served("linear", "ragged", act(4000, 4104), matrix(4104, 4040))
    yield served("linear_logsumexp", 2048, act(2048, 2048), matrix(2048, 32000))
    bytes_of, scales = index(hidden, width, below=256), ["weight", [hidden], width**2]
    yield served("int8", 1, act(1, width), bytes_of, scales, integers="i8")
    pairs, scales = index(hidden, width // 2, below=256), ["weight", [hidden, width // 128], 16 * width]
    for rows in (1, 16):
        yield served("int4", rows, act(rows, width), pairs, scales, integers="ui8")

    for size, batch, keys in (("1x32k", 1, 32768), ("32x2k", 32, 2048)):
        yield served("attention", size, act(batch, 32, 1, 128), *[act(batch, 8, keys, 128)] * 2)
    yield served("latent", "32x4k", act(32, 16, 576), act(32, 4096, 576))
    for size, rows in ((4096, 4096), ("ragged", 3001)):
        flops = 4 * 32 * 128 * rows * (rows + 1) // 2
        yield served("causal", size, act(1, 32, rows, 128), *[act(1, 8, rows, 128)] * 2, flops=flops)
    yield served("full", "8x1024", *[act(8, 16, 1024, 64)] * 3)
    flops = 4 * 16 * 128 * 1024 * (4096 - 512)
    yield served("windowed_softcap", 4096, *[act(1, 16, 4096, 128)] * 3, flops=flops)

    yield served("add_norm", 8192, act(8192, width), act(8192, width), gain(width))
    yield served("layer_norm", 16384, act(16384, 1024), gain(1024), act(1024))
    yield served("softmax", "32k", act(2048, 32768))
    yield served("softmax", 50257, act(1024, 50257))
    yield served("norm_rope", 8192, act(1, 8192, 32, 128), gain(128), *[unit(8192, 128)] * 2)


def serving_indexed() -> Iterator[Export]:
    """Served layers that read through an index, or give one."""
    yield served("greedy_head", 8, act(8, 4096), gain(4096), matrix(4096, 128256), kernels=2)
    yield served("cross_entropy", 1024, act(1024, 128256), index(1024, below=128256))
    pages = [act(4096, 16, 8, 128)] * 2
    table, unused = distinct(32, 128, below=4096), index(32, below=256)
    yield served("paged", "32x2k", act(32, 32, 1, 128), *pages, table, unused, integers="i64")
    inward, outward = ["weight", [64, 768, 2048], 2048], ["weight", [64, 2048, 768], 768]
    tokens = act(4, 2048), distinct(4, 8, below=64), unit(4, 8)
    yield served("experts", 4, *tokens, inward, inward, outward, kernels=2, integers="i64")
    filters = ["weight", [128, 128, 3, 3], 1152]
    yield served("convolution", 32, act(32, 128, 56, 56), filters, act(128), kernels=3)


def serving_models() -> Iterator[Export]:
    """Whole models, with the shapes of Llama 3.2 1B and of BERT base."""
    mixing = [gain(2048), *(matrix(2048, outputs) for outputs in (2048, 512, 512, 2048))]
    layer = [*mixing, gain(2048), matrix(2048, 8192), matrix(2048, 8192), matrix(8192, 2048)]

    def decoder(function: str, size: object, batch: int, rows: int, *cache: Description) -> Export:
        ends = act(batch, rows, 2048), unit(rows, 64), unit(rows, 64), gain(2048), matrix(2048, 128256)
        return served(function, size, *ends, *[*layer, *cache] * 16, kernels=5 * 16 + 1)

    for batch in (1, 32):
        yield decoder("model_decode", f"b{batch}", batch, 1, *[act(batch, 8, 1024, 64)] * 2)
    yield decoder("model_prefill", 1024, 1, 1024)

    def affine(inputs: int, outputs: int) -> list[Description]:
        return [matrix(inputs, outputs), ["weight", [outputs], 100]]

    norm = [gain(768), ["weight", [768], 100]]
    encoder = [*affine(768, 768) * 4, *norm, *affine(768, 3072), *affine(3072, 768), *norm]
    yield served("model_bert", "8x128", act(8, 128, 768), *encoder * 12, kernels=7 * 12)


def small() -> Iterator[Export]:
    """Sizes that the PTX interpreter runs in seconds: whole tiles, and ragged ones."""
    even = (8, 256, 128), (8, 2, 256, 64), (2, 128, 32), (4, 2, 64, 32, 256)
    ragged = (7, 1000, 333), (6, 2, 203, 40), (3, 77, 24), (6, 2, 45, 20, 150)
    for size, (matmul, decoding, prefilling, block), kinds in (
        ("even", even, (("torch", "f16"), ("torch", "bf16"), ("jax", "f32"))),
        ("ragged", ragged, (("torch", "f32"), ("torch", "f16"), ("jax", "f32"), ("jax", "bf16"))),
    ):
        for frontend, dtype in kinds:
            for function in ("rmsnorm_linear", "rmsnorm_mlp", "swiglu", "lora"):
                yield projection(function, frontend, dtype, *matmul, size)
            for function in ("gqa_decode", "gqa_decode_sdpa", "qknorm_attention"):
                # Stock IREE cannot import the product that JAX's fused attention exports in bf16.
                if (function, frontend, dtype) != ("gqa_decode_sdpa", "jax", "bf16"):
                    yield decode(function, frontend, dtype, decoding, size)
            yield prefill("attention_prefill", frontend, dtype, prefilling, size)
            if frontend == "torch":
                yield prefill("attention_prefill_sdpa", frontend, dtype, prefilling, size)
            if dtype != "bf16" or frontend == "torch":
                yield decoder_block(frontend, dtype, block, size)


def variety() -> Iterator[Export]:
    """Programs that the optimizer was not designed around."""

    def torch(function: str, kernels: int, *arguments: Description, dtype: str = "f32") -> Export:
        return Export(function, "torch", dtype, list(arguments), kernels, models="variety")

    def jax(function: str, kernels: int, *arguments: Description, dtype: str = "f32") -> Export:
        return Export(function, "jax", dtype, list(arguments), kernels, models="variety")

    up = weight("torch", 384, 512)
    yield torch("layernorm_gelu_linear", 1, act(8, 384), gain(384), act(384), up, act(512))
    yield torch("sliding_window_attention", 1, *[act(1, 4, 256, 32)] * 3)
    yield torch("soft_capped_attention", 1, act(1, 4, 128, 64), *[act(1, 2, 128, 64)] * 2, dtype="f16")
    yield torch("cross_entropy", 1, act(256, 1000), index(256, below=1000))
    yield torch("group_norm_silu", 1, act(8, 64, 12, 12), gain(64), act(64))
    yield jax("alibi_attention", 1, *[act(2, 128, 4, 32)] * 3, ["positive", [4]])
    yield jax("nearest_distance", 1, act(512, 48), act(300, 48))
    yield jax("mean_and_variance", 1, act(256, 1000))
    yield jax("log_partition", 1, act(256, 128), weight("jax", 128, 1000))
    yield jax("geglu_residual", 1, act(8, 384), *[weight("jax", 384, 384)] * 2, dtype="bf16")

    yield torch("cosine_logits", 1, act(200, 96), act(300, 96))
    yield torch("distillation_loss", 1, act(256, 1000), act(256, 1000))
    yield torch("masked_mean_pooling", 1, act(32, 64, 96), index(32, 64, below=2))
    yield torch("add_then_norm", 1, act(256, 768), act(256, 768), gain(768), dtype="bf16")
    padding = ["mask", [2, 1, 1, 77]]
    yield torch("padded_cross_attention", 1, act(2, 100, 128), act(2, 77, 256), padding, dtype="f16")
    yield jax("linear_attention", 2, *[act(4, 512, 32)] * 3)
    yield jax("column_entropy", 1, act(500, 512))
    yield jax("kernel_regression", 1, act(256, 24), act(500, 24), act(500, 8))
    yield jax("batch_norm_relu", 2, act(8, 14, 14, 64), gain(64), act(64))
    yield jax("attention_with_sinks", 1, *[act(4, 128, 32)] * 3, act(4))

    yield torch("attention_with_lse", 1, *[act(4, 160, 32)] * 3)
    yield torch("differential_attention", 1, *[act(4, 128, 32)] * 4, act(4, 128, 64))
    yield torch("focal_loss", 1, act(256, 600), index(256, 600, below=2))
    yield torch("packed_clamped_glu", 1, act(8, 384), up, act(512), dtype="bf16")
    yield torch("channels_first_norm_projection", 1, act(2, 96, 14, 14), gain(96), weight("torch", 96, 64))
    yield jax("packed_document_attention", 1, *[act(1, 128, 4, 32)] * 3, index(128, below=4))
    yield jax("latent_decode", 1, act(16, 128), act(16, 16), act(600, 144), index(below=600))
    yield jax("late_interaction", 1, act(32, 64), act(50, 90, 64))
    yield jax("correlation", 1, act(256, 1000), act(256, 1000))
    yield jax("absmax_scaled_linear", 1, act(8, 512), weight("jax", 512, 384))


SUITES = {suite.__name__: suite for suite in (workloads, bf16, prism, serving, small, variety)}
SUITES |= {"serving/indexed": serving_indexed, "serving/models": serving_models}
