"""MiniLM's published int8 ONNX file beside ONNX Runtime, in turns, on the same sentences.

    python benchmarks/quantized_onnx.py [--shapes 1x16 1x128 8x64] [--file model_quantized.onnx]

It needs `pip install onnx onnxruntime transformers`, and exits with 1 if an embedding is not ONNX Runtime's.
"""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import symfuse
from symfuse.runner.timing import interleave, wall_clock
from symfuse.runtime.modules import Function, use_threads

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
THREADS = len(os.sched_getaffinity(0))
TEXT = "A compiler turns a program into another program that does the same work, often with far less effort. "
# Each layer quantizes again, so a last place that differs grows into whole steps. ONNX Runtime's own results,
# with and without its graph optimizations, are as far apart as the last column says.
LEAST_COSINE = 0.99


def session(path: str, optimized: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def sentences(shape: str) -> dict[str, np.ndarray]:
    batch, length = map(int, shape.split("x"))
    tokenizer = Tokenizer.from_file(
        hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
    )
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    rows = tokenizer.encode_batch([TEXT[3 * row :] + TEXT * 32 for row in range(batch)])
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(row, field) for row in rows], np.int64) for name, field in fields.items()}


def cosine(a: np.ndarray, b: np.ndarray) -> float:
    """The least of those between the sentences' embeddings."""
    a, b = a.mean(1, dtype=np.float64), b.mean(1, dtype=np.float64)
    return float(((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--file", default="model_quantized.onnx", help=f"in the onnx folder of {REPOSITORY}")
    parser.add_argument("--shapes", nargs="*", default=["1x16", "1x128", "8x64"], help="sentences x tokens")
    parser.add_argument("--reuse", action="store_true", help="keep our module of the last run")
    parser.add_argument("--seconds", type=float, default=2, help="for each contender and shape")
    parser.add_argument("--build", type=Path, default=Path("build/models"))
    options = parser.parse_args()
    path, module = hf_hub_download(REPOSITORY, f"onnx/{options.file}"), options.build / f"{options.file}.vmfb"
    if not (options.reuse and module.exists()):
        options.build.mkdir(parents=True, exist_ok=True)
        symfuse.compile(path, module)
    use_threads(THREADS)
    ours, peer, plain = (
        Function(module.read_bytes(), onnx.load(path).graph.name),
        session(path),
        session(path, False),
    )
    print("| Input | symfuse, ms | ONNX Runtime, ms | Speed | Cosine | Its own |\n|---|--:|--:|--:|--:|--:|")
    agreements = []
    for shape in options.shapes:
        feed = sentences(shape)
        expected = peer.run(None, feed)[0]
        agreements.append(cosine(ours(*feed.values())[0], expected))
        calls = {"ours": ours.bind(*feed.values()), "peer": partial(peer.run, None, feed)}
        times = interleave({name: wall_clock(call) for name, call in calls.items()}, options.seconds)
        own, other = (times[name].seconds * 1e3 for name in calls)
        figures = f"{agreements[-1]:.4f} | {cosine(plain.run(None, feed)[0], expected):.4f}"
        print(f"| {shape} | {own:.2f} | {other:.2f} | {other / own:.2f}x | {figures} |", flush=True)
    return 0 if all(agreement >= LEAST_COSINE for agreement in agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
