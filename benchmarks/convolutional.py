"""Models with convolutions beside eager PyTorch, Inductor and ONNX Runtime, in turns.

    python benchmarks/convolutional.py [resnet convnext mobilenet whisper wav2vec2] [--onnx]

It needs `pip install torch transformers onnx onnxscript onnxruntime`, and exits with 1 if one of our results
is off by more than 1e-4 of the largest. ConvNeXt and MobileNet have random weights.
"""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

os.environ.setdefault("OMP_WAIT_POLICY", "passive")
import numpy as np
import onnxruntime
import torch
import transformers

import symfuse
from symfuse.runner.timing import interleave, wall_clock

THREADS = len(os.sched_getaffinity(0))
IMAGE = (1, 3, 224, 224)
MODELS: dict[str, tuple[Callable[[], torch.nn.Module], tuple[int, ...]]] = {
    "resnet": (
        lambda: transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50"),
        IMAGE,
    ),
    "convnext": (
        lambda: transformers.ConvNextModel(transformers.ConvNextConfig(layer_scale_init_value=0.3)),
        IMAGE,
    ),
    "mobilenet": (
        lambda: transformers.MobileNetV2Model(transformers.MobileNetV2Config(initializer_range=0.1)),
        IMAGE,
    ),
    "whisper": (
        lambda: transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder,
        (1, 80, 3000),
    ),
    "wav2vec2": (
        lambda: transformers.Wav2Vec2Model.from_pretrained("facebook/wav2vec2-base-960h"),
        (1, 48000),
    ),
}


class FirstResult(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[0]


def contenders(name: str, build: Path, from_onnx: bool) -> dict[str, Callable[[], object]]:
    """Eager PyTorch comes first. Each has been called once."""
    torch.manual_seed(0)
    torch.compiler.reset()
    make, shape = MODELS[name]
    model, x, path = FirstResult(make()).eval(), torch.randn(shape), build / f"{name}.onnx"
    if not path.exists():
        build.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(model, (x,), path, input_names=["x"], external_data=False, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    inductor, ours = (torch.compile(model, backend=backend) for backend in ("inductor", "symfuse"))
    calls: dict[str, Callable[[], object]] = {
        "eager": lambda: model(x),
        "Inductor": lambda: inductor(x),
        "ONNX Runtime": lambda: session.run(None, {"x": x.numpy()})[0],
        "symfuse": lambda: ours(x),
    }
    if from_onnx:
        symfuse.compile(path, path.with_suffix(".vmfb"))
        module = symfuse.load(path.with_suffix(".vmfb"))
        calls["symfuse from ONNX"] = lambda: module(x)
    for call in calls.values():
        call()
    return calls


def race(name: str, calls: dict[str, Callable[[], object]], seconds: float) -> bool:
    """Print one line, and say whether our values are right."""
    expected = np.asarray(calls["eager"]())
    ours = (np.asarray(call()) for label, call in calls.items() if label.startswith("symfuse"))
    error = max(np.abs(result - expected).max() for result in ours) / np.abs(expected).max()
    timings = interleave({label: wall_clock(call) for label, call in calls.items()}, seconds)
    gain = min(timings[peer].seconds for peer in ("eager", "Inductor")) / timings["symfuse"].seconds
    times = (f"{label} {timing.seconds * 1e3:.1f} ms," for label, timing in timings.items())
    print(name, *times, f"{gain:.2f}x of PyTorch's best, error {error:.0e}", flush=True)
    return bool(error <= 1e-4)


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(MODELS), metavar="MODEL")
    parser.add_argument("--onnx", action="store_true", help="also compile the ONNX file, weights and all")
    parser.add_argument("--seconds", type=float, default=2, help="for each contender")
    parser.add_argument("--build", type=Path, default=Path("build/models"))
    options = parser.parse_args()
    right = [
        race(name, contenders(name, options.build, options.onnx), options.seconds) for name in options.models
    ]
    return int(not all(right))


if __name__ == "__main__":
    sys.exit(main())
