"""The torch.compile back end beside Inductor and eager PyTorch.

    python benchmarks/torch_compile.py call                  # one call of a tiny graph
    python benchmarks/torch_compile.py start minilm smollm   # a second process's first result
    python benchmarks/torch_compile.py generate              # Hugging Face's `generate`, with a static cache
    python benchmarks/torch_compile.py step --device cuda    # one step of a decoder of 1B parameters

The contenders take turns. It exits with 1 if a result is wrong. `start` and `generate`
need `pip install transformers`.
"""

import argparse
import functools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping

import torch

BACKENDS = ("symfuse", "inductor")
MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", (2, 64)),
    "smollm": ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", (1, 32)),
}


def pretrained(name: str) -> torch.nn.Module:
    import transformers

    transformers.logging.disable_progress_bar()
    return getattr(transformers, MODELS[name][1]).from_pretrained(MODELS[name][0], dtype=torch.float32)


def in_turns(calls: Mapping[str, Callable[[], object]], rounds: int, repeats: int = 1) -> dict[str, float]:
    """The median seconds of one call."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            seconds[name].append((time.perf_counter() - start) / repeats)
    return {name: statistics.median(own) for name, own in seconds.items()}


def call(options: argparse.Namespace) -> bool:
    layer = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Softmax(-1))
    cases = {
        "x * 2 + 1, 8 elements": (lambda x: x * 2 + 1, (8,)),
        "linear and softmax, 4 x 32": (layer, (4, 32)),
    }
    print("| Graph | symfuse, us | Inductor, us | Ratio |\n|---|--:|--:|--:|")
    is_right = True
    for title, (function, shape) in cases.items():
        x, seconds = torch.randn(shape), {name: [] for name in BACKENDS}
        for _ in range(options.rounds or 5):
            for name in BACKENDS:
                # Otherwise Dynamo would try the other back end's guards first.
                torch.compiler.reset()
                compiled = functools.partial(torch.compile(function, backend=name), x)
                is_right &= torch.allclose(compiled(), function(x), atol=1e-6)
                seconds[name].append(in_turns({name: compiled}, 10, 500)[name])
        ours, theirs = (1e6 * statistics.median(seconds[name]) for name in BACKENDS)
        print(f"| {title} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True)
    return is_right


def first(options: argparse.Namespace) -> bool:
    """One process of `start`."""
    name, backend = options.names
    model, ids = pretrained(name), torch.randint(1000, 20000, MODELS[name][2])
    began = time.time()
    result = torch.compile(model, backend=backend)(input_ids=ids)[0]
    print(json.dumps([began, time.time()]))
    return torch.allclose(result, model(input_ids=ids)[0], atol=1e-3, rtol=1e-3)


def start(options: argparse.Namespace) -> bool:
    def seconds(name: str, backend: str) -> tuple[float, float]:
        launched = time.time()
        printed = subprocess.run(
            [sys.executable, __file__, "first", name, backend], stdout=subprocess.PIPE, check=True
        )
        began, ended = json.loads(printed.stdout)
        return ended - began, ended - launched

    print("| Model | Back end | From torch.compile, s | From the process's start, s |\n|---|---|--:|--:|")
    for name in options.names or MODELS:
        rounds = options.rounds or 3
        taken = [
            {backend: seconds(name, backend) for backend in BACKENDS} for _ in range(options.cold + rounds)
        ]
        for backend in BACKENDS:
            own, whole = map(statistics.median, zip(*(turn[backend] for turn in taken[-rounds:])))
            print(f"| {name} | {backend} | {own:.2f} | {whole:.2f} |", flush=True)
    return True


def generate(options: argparse.Namespace) -> bool:
    import transformers

    model, tokenizer = pretrained("smollm"), transformers.AutoTokenizer.from_pretrained(MODELS["smollm"][0])
    chat = [{"role": "user", "content": "What does a compiler do?"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    lengths = {"max_new_tokens": options.tokens, "min_new_tokens": options.tokens}

    def run(forward: Callable[..., object], cache: str) -> list[int]:
        model.forward = forward
        return model.generate(**prompt, **lengths, do_sample=False, cache_implementation=cache)[0].tolist()

    forwards = {"eager": model.forward} | {
        name: torch.compile(model.forward, backend=name) for name in options.names or BACKENDS
    }
    calls = {name: functools.partial(run, forward, "static") for name, forward in forwards.items()}
    calls["eager, dynamic cache"] = functools.partial(run, forwards["eager"], "dynamic")
    tokens = {name: own() for name, own in calls.items()}
    seconds = in_turns(calls, options.rounds or 3)
    print(
        f"{options.tokens} tokens after {prompt['input_ids'].numel()}, on {torch.get_num_threads()} threads\n"
    )
    print("| | Seconds | Time over ours | Eager's tokens |\n|---|--:|--:|---|")
    for name, own in seconds.items():
        print(f"| {name} | {own:.2f} | {own / seconds['symfuse']:.2f} | {tokens[name] == tokens['eager']} |")
    return tokens["symfuse"] == tokens["eager"]


def step(options: argparse.Namespace) -> bool:
    """The shapes of Llama 3.2 1B in bf16, over 1,024 keys. Inductor gets its CUDA graphs and fixed
    addresses."""
    from serving.torch_models import model_decode

    def tensor(*shape: int, scale: float = 1) -> torch.Tensor:
        torch._dynamo.mark_static_address(
            made := scale * torch.randn(shape, dtype=torch.bfloat16, device=options.device)
        )
        return made

    def matrices(*shapes: tuple[int, int]) -> list[torch.Tensor]:
        return [tensor(*shape, scale=shape[1] ** -0.5) for shape in shapes]

    arguments = [
        tensor(1, 1, 2048),
        tensor(1, 64, scale=0.5),
        tensor(1, 64, scale=0.5),
        tensor(2048),
        *matrices((128256, 2048)),
    ]
    for _ in range(options.layers):
        arguments += tensor(2048), *matrices((2048, 2048), (512, 2048), (512, 2048), (2048, 2048))
        arguments += tensor(2048), *matrices((8192, 2048), (8192, 2048), (2048, 8192))
        arguments += tensor(1, 8, 1024, 64), tensor(1, 8, 1024, 64)
    device, copied = torch.get_device_module(options.device), torch.empty_like(arguments[4])
    steps = 50 if options.device != "cpu" else 2

    def several(function: Callable[..., object], *given: torch.Tensor) -> None:
        for _ in range(steps):
            torch.compiler.cudagraph_mark_step_begin()
            function(*given)
        device.synchronize()

    models = {
        "symfuse": torch.compile(model_decode, backend="symfuse"),
        "inductor": torch.compile(model_decode, mode="reduce-overhead"),
        "eager": model_decode,
    }
    expected = model_decode(*(it.float() for it in arguments))[0]
    errors = {
        name: float((own(*arguments)[0] - expected).norm() / expected.norm()) for name, own in models.items()
    }
    calls = {name: functools.partial(several, own, *arguments) for name, own in models.items()}
    calls["copy"] = functools.partial(several, copied.copy_, arguments[4])
    seconds = {name: own / steps for name, own in in_turns(calls, options.rounds or 9).items()}
    floor = sum(it.nbytes for it in arguments) / (2 * copied.nbytes / seconds["copy"])
    print("| | us | Time over ours | Share of copy bandwidth | Error from f32 |\n|---|--:|--:|--:|--:|")
    for name in models:
        own = seconds[name]
        print(
            f"| {name} | {own * 1e6:.0f} | {own / seconds['symfuse']:.2f} | {floor / own:.0%}",
            f"| {errors[name]:.1e} |",
        )
    return errors["symfuse"] <= 2 * errors["eager"]


def main() -> int:
    commands = {"call": call, "start": start, "first": first, "generate": generate, "step": step}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument(
        "names", nargs="*", help=f"for start, of {', '.join(MODELS)}; for generate, back ends"
    )
    parser.add_argument("--rounds", type=int, help="turns that each contender takes")
    parser.add_argument("--tokens", type=int, default=64, help="for generate")
    parser.add_argument(
        "--warm", dest="cold", action="store_false", help="for start: the caches are full already"
    )
    parser.add_argument("--device", default="cpu", help="for step")
    parser.add_argument("--layers", type=int, default=16, help="for step")
    options = parser.parse_args()
    torch.manual_seed(0)
    with torch.no_grad():
        return 0 if commands[options.command](options) else 1


if __name__ == "__main__":
    sys.exit(main())
