"""Generates text with Hugging Face's own `generate`, a static cache, and one more line.

    python examples/generate.py "What does a compiler do?" --check

The first run compiles the model, and later ones find it in the cache. It needs `pip install torch
transformers`.
"""

import argparse
import sys
import time

import torch
import transformers

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("prompt", nargs="?", default="What does a compiler do?")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a chat model")
parser.add_argument("--device", default="cpu", help="cpu or cuda")
parser.add_argument("--tokens", type=int, default=64, help="most tokens to generate")
parser.add_argument("--check", action="store_true", help="compare the tokens with eager PyTorch's")
options = parser.parse_args()

tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).to(
    options.device
)
chat = [{"role": "user", "content": options.prompt}]
prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt").to(
    options.device
)


def generate() -> list[int]:
    # On a GPU, transformers would otherwise compile the model again, with Inductor.
    settings = {"do_sample": False, "cache_implementation": "static", "disable_compile": True}
    tokens = model.generate(**prompt, max_new_tokens=options.tokens, **settings)
    return tokens[0, prompt["input_ids"].shape[1] :].tolist()


expected = generate() if options.check else None

model.forward = torch.compile(model.forward, backend="symfuse")

print(tokenizer.decode(tokens := generate(), skip_special_tokens=True))
began = time.perf_counter()
generate()
print(f"\n{len(tokens)} tokens in {time.perf_counter() - began:.2f} s, once compiled")
if options.check:
    print("The tokens equal PyTorch's." if tokens == expected else "The tokens differ from PyTorch's.")
    sys.exit(tokens != expected)
