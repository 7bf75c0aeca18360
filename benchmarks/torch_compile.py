"""The torch.compile back end beside Inductor and eager PyTorch, on the CPU.

    python benchmarks/torch_compile.py call                  # one call of a tiny graph
    python benchmarks/torch_compile.py start minilm smollm   # a second process's first result
    python benchmarks/torch_compile.py generate              # Hugging Face's `generate`, with a static cache

The contenders take turns. It exits with 1 if a result differs from eager PyTorch's. `start` and `generate`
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


def main() -> int:
    commands = {"call": call, "start": start, "first": first, "generate": generate}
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
    options = parser.parse_args()
    torch.manual_seed(0)
    with torch.no_grad():
        return 0 if commands[options.command](options) else 1


if __name__ == "__main__":
    sys.exit(main())
