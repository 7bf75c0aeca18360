"""Generates text with SmolLM2 from one `.vmfb`, which keeps its KV cache in mutable globals.

    python examples/stateful.py "What does a compiler do?" --check

The first run exports and compiles the model into `build/stateful`. `--check` compares with PyTorch.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pretrained
import torch
import transformers
from iree.turbine import aot

import symfuse

CAPACITY = 512


class LayerCache(torch.nn.Module):
    """One layer's keys and values. Positions come first, so that IREE writes new rows in place.

    They are f32 in any model, because iree-turbine exports no buffer of bf16.
    """

    def __init__(self, heads: int, width: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(CAPACITY, heads, width))
        self.register_buffer("values", torch.zeros(CAPACITY, heads, width))


class Cache:
    """What transformers' attention calls: it stores the new rows, and gets all the rows back."""

    def __init__(self, layers: torch.nn.ModuleList, positions: torch.Tensor) -> None:
        self.layers, self.positions = layers, positions

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_: Any, **__: Any
    ) -> list[torch.Tensor]:
        held = self.layers[layer]
        return [
            store.index_put_((self.positions,), new[0].transpose(0, 1).float())
            .transpose(0, 1)[None]
            .to(new.dtype)
            for store, new in ((held.keys, keys), (held.values, values))
        ]


class Decoder(torch.nn.Module):
    """The logits that follow `ids`, whose first token stands at position `start`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, config = model, model.config
        self.caches = torch.nn.ModuleList(
            LayerCache(config.num_key_value_heads, config.head_dim) for _ in range(config.num_hidden_layers)
        )

    def forward(self, ids: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
        positions = start + torch.arange(ids.shape[1])
        mask = torch.where(torch.arange(CAPACITY) <= positions[:, None], 0.0, -torch.inf)
        states = self.model.model(
            input_ids=ids,
            attention_mask=mask[None, None].to(self.model.dtype),
            position_ids=positions[None],
            cache=Cache(self.caches, positions),
        ).last_hidden_state
        return self.model.lm_head(states[0, -1:])[0].float()


def export(model: torch.nn.Module, folder: Path) -> Path:
    """One module with `prefill`, for a prompt of any length, and `decode`, for one token."""
    pretrained.save_weights(model, folder)
    programs, start = aot.FxProgramsBuilder(Decoder(model)), torch.tensor(0)
    lengths = {"ids": {1: torch.export.Dim("tokens", max=CAPACITY - 1)}, "start": None}

    @programs.export_program(
        args=(torch.ones(1, 8, dtype=torch.int64), start), dynamic_shapes=lengths, strict=False
    )
    def prefill(module: Decoder, ids: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
        return module(ids, start)

    @programs.export_program(args=(torch.ones(1, 1, dtype=torch.int64), start), strict=False)
    def decode(module: Decoder, ids: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
        return module(ids, start)

    aot.export(programs, import_symbolic_shape_expressions=True).save_mlir(folder / "model.mlir")
    return folder / "model.mlir"


def greedy(module: Any, prompt: list[int], limit: int, stop: int | None = None) -> Iterator[int]:
    """The most likely next token, again and again, until `stop` or the end of the cache."""
    step, ids, position = module.prefill, prompt, 0
    for _ in range(min(limit, CAPACITY - len(prompt))):
        token = int(step(np.array([ids], np.int64), np.array(position, np.int64)).argmax())
        yield token
        if token == stop:
            return
        step, ids, position = module.decode, [token], position + len(ids)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt", nargs="?", default="What does a compiler do?")
    parser.add_argument("--tokens", type=int, default=64, help="most tokens to generate")
    parser.add_argument("--weights", choices=pretrained.WEIGHTS, default="f32", help="their type")
    parser.add_argument("--int8", dest="weights", action="store_const", const="int8", help="--weights int8")
    parser.add_argument("--check", action="store_true", help="compare the tokens with PyTorch's")
    parser.add_argument("--build", type=Path, default=Path("build/stateful"), help="folder for the module")
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(pretrained.SMOLLM)
    chat = [{"role": "user", "content": options.prompt}]
    prompt = tokenizer(
        tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    ).input_ids
    if len(prompt) >= CAPACITY:
        parser.error(f"the prompt has {len(prompt)} tokens, and the cache holds {CAPACITY}")
    model = pretrained.RECIPES["smollm"].load().model
    pretrained.narrow(model, options.weights)
    folder = options.build / options.weights
    if not (folder / "model.vmfb").exists():
        symfuse.compile(export(model, folder), folder / "model.vmfb")
    module = symfuse.load(folder / "model.vmfb", folder / "weights.irpa")

    began = time.perf_counter()
    tokens = list(greedy(module, prompt, options.tokens, tokenizer.eos_token_id))
    seconds = time.perf_counter() - began
    print(tokenizer.decode(tokens, skip_special_tokens=True))
    print(f"\n{len(tokens)} tokens in {seconds:.2f} s")
    if not options.check:
        return 0
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=len(tokens), do_sample=False)
    same = expected[0, len(prompt) :].tolist() == tokens
    print("The tokens equal PyTorch's." if same else "The tokens differ from PyTorch's.")
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
