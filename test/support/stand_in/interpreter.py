"""Runs the launches of libcuda.cpp, one a line, on the device memory that it shares."""

import functools
import mmap
import sys

import numpy as np

from symfuse import ptx
from symfuse.errors import SymfuseError

memory = np.frombuffer(mmap.mmap(int(sys.argv[1]), 0), np.uint8)


def span(word):
    offset, size = map(int, word.split(":"))
    return memory[offset : offset + size]


@functools.cache
def kernels(word):
    return ptx.parse(span(word).tobytes().decode(), "module.ptx")


for line in sys.stdin:
    name, module, *words = line.split()
    sizes = list(map(int, words[:7]))
    arguments = [span(word) if ":" in word else np.uint32(word) for word in words[7:]]
    try:
        ptx.run(kernels(module)[name], sizes[:3], sizes[3:6], arguments, shared_bytes=sizes[6])
    except SymfuseError as error:
        print(error, file=sys.stderr)
        print(end="-", flush=True)
    else:
        print(end="+", flush=True)
