"""Exports Hugging Face models to MLIR, and loads the compiled modules. The other examples build on this.

    python examples/pretrained.py smollm --attention sdpa -o build/smollm

writes `model.mlir` and `weights.irpa`. It needs `pip install torch transformers iree-turbine`.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import iree.runtime as runtime
import torch
import transformers
from iree.turbine import aot

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEIGHTS = ["f32", "bf16", "int8", "int4"]
TEXT = "A compiler turns a program into another program that does the same work. " * 32


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        # Without a mask, transformers looks for packed sequences with an op that IREE rejects.
        return self.model(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits


class Embedding(Logits):
    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
        weights = mask[..., None].to(states.dtype)
        return torch.nn.functional.normalize((states * weights).sum(1) / weights.sum(1), dim=-1)


class Classes(Logits):
    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values=pixels).logits


def _prompt(name: str, tokens: int) -> tuple[torch.Tensor, ...]:
    ids = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    return (ids[:, :tokens].clone(memory_format=torch.contiguous_format),)


def _sentences(name: str, tokens: int) -> tuple[torch.Tensor, ...]:
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        [TEXT, "Short one."], padding="max_length", max_length=tokens, truncation=True, return_tensors="pt"
    )
    return batch.input_ids, batch.attention_mask


def _picture(name: str, tokens: int) -> tuple[torch.Tensor, ...]:
    return (torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0)),)


@dataclass(frozen=True)
class Recipe:
    name: str
    loader: str
    wrapper: type[Logits]
    example: Callable[[str, int], tuple[torch.Tensor, ...]]
    tokens: int

    def load(self, attention: str = "sdpa", layers: int | None = None) -> torch.nn.Module:
        """The pretrained model. With `layers`, one of that depth with random weights."""
        loader, options = getattr(transformers, self.loader), {"attn_implementation": attention}
        if layers is None:
            model = loader.from_pretrained(self.name, dtype=torch.float32, **options)
        else:
            config = transformers.AutoConfig.from_pretrained(self.name, num_hidden_layers=layers)
            model = loader.from_config(config, dtype=torch.float32, **options)
        return self.wrapper(model).eval().requires_grad_(False)

    def arguments(self, tokens: int | None = None) -> tuple[torch.Tensor, ...]:
        return self.example(self.name, tokens or self.tokens)


RECIPES = {
    "smollm": Recipe(SMOLLM, "AutoModelForCausalLM", Logits, _prompt, 32),
    "minilm": Recipe("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", Embedding, _sentences, 64),
    "gpt2": Recipe("openai-community/gpt2", "AutoModelForCausalLM", Logits, _prompt, 32),
    "vit": Recipe("google/vit-base-patch16-224", "AutoModelForImageClassification", Classes, _picture, 197),
}


class QuantizedLinear(torch.nn.Module):
    """A linear layer with int8 weights and one scale for each output."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        scale = linear.weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
        self.weight = torch.nn.Parameter((linear.weight / scale).round().to(torch.int8), requires_grad=False)
        self.scale = torch.nn.Parameter(scale, requires_grad=False)
        self.bias = linear.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(x, self.weight.to(x.dtype) * self.scale, self.bias)


class PackedLinear(torch.nn.Module):
    """A linear layer with two 4-bit weights in each byte, and an f16 scale for each 32 along a row."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        groups = linear.weight.unflatten(1, (-1, 32))
        scale = (groups.abs().amax(2, keepdim=True) / 7).half().clamp(min=2**-14)
        levels = ((groups / scale).round().clamp(-8, 7) + 8).to(torch.uint8)
        self.weight = torch.nn.Parameter(levels[..., ::2] | levels[..., 1::2] << 4, requires_grad=False)
        self.scale = torch.nn.Parameter(scale, requires_grad=False)
        self.bias = linear.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pairs = self.weight.int()
        levels = (torch.stack([pairs, pairs >> 4], -1) & 15).flatten(2) - 8
        return torch.nn.functional.linear(
            x, (levels.to(x.dtype) * self.scale.to(x.dtype)).flatten(1), self.bias
        )


def quantize(module: torch.nn.Module, bits: int = 8) -> None:
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, torch.nn.Linear):
                setattr(parent, name, (QuantizedLinear if bits == 8 else PackedLinear)(child))


def narrow(module: torch.nn.Module, weights: str) -> None:
    """Give the module weights of one of the `WEIGHTS` types."""
    if weights == "bf16":
        # As in a model that is loaded in bf16, the rotary frequencies stay in f32.
        for parameter in module.parameters():
            parameter.data = parameter.data.bfloat16()
    elif weights != "f32":
        quantize(module, int(weights.removeprefix("int")))


def mend(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """Respell the `&` of transformers' masks, which IREE 3.14 cannot lower."""
    for graph_module in program.graph_module.modules():
        for node in graph_module.graph.nodes:
            if node.target is torch.ops.aten.__and__.Tensor:
                node.target = torch.ops.aten.bitwise_and.Tensor
        graph_module.recompile()
    return program


def save_weights(module: torch.nn.Module, folder: Path) -> None:
    """Write the weights to an archive, and make later exports refer to it."""
    folder.mkdir(parents=True, exist_ok=True)
    aot.externalize_module_parameters(module)
    aot.save_module_parameters(folder / "weights.irpa", module)


def export(module: torch.nn.Module, arguments: tuple[torch.Tensor, ...], folder: Path, dynamic: bool) -> Path:
    """Write `model.mlir` and `weights.irpa`. With `dynamic`, the batch and the length may vary."""
    save_weights(module, folder)
    free = {0: torch.export.Dim.AUTO, 1: torch.export.Dim("tokens", max=512)}
    program = torch.export.export(
        module, arguments, dynamic_shapes=[free for _ in arguments] if dynamic else None
    )
    aot.export(mend(program), import_symbolic_shape_expressions=dynamic).save_mlir(folder / "model.mlir")
    return folder / "model.mlir"


def load(compiled: Path, weights: Path, driver: str = "local-task") -> Any:
    """The compiled module, with its weights. Its functions take NumPy arrays."""
    config, archive = runtime.Config(driver), runtime.ParameterIndex()
    archive.load(str(weights))
    modules = [
        runtime.create_io_parameters_module(config.vm_instance, archive.create_provider(scope="model")),
        runtime.create_hal_module(config.vm_instance, config.device),
        runtime.VmModule.mmap(config.vm_instance, str(compiled)),
    ]
    return runtime.load_vm_modules(*modules, config=config)[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", choices=RECIPES)
    parser.add_argument("-o", "--output", type=Path, required=True, help="folder for the export")
    parser.add_argument("--attention", choices=["sdpa", "eager"], default="sdpa")
    parser.add_argument("--dynamic", action="store_true", help="let the batch and the length vary")
    parser.add_argument("--int8", action="store_true", help="quantize the linear layers' weights")
    options = parser.parse_args()
    recipe = RECIPES[options.model]
    module = recipe.load(options.attention)
    if options.int8:
        quantize(module)
    print(export(module, recipe.arguments(), options.output, options.dynamic))


if __name__ == "__main__":
    main()
