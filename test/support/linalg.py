"""Writes small linalg functions for the importer's tests."""

from iree.compiler import ir

from symfuse import importer
from symfuse.algebra.evaluate import evaluate
from symfuse.sgraph import dialect


def parse(text):
    context = ir.Context()
    dialect.load(context)
    return ir.Module.parse(text, context)


def run(text, *arrays, **scalars):
    """What the imported function computes, at its own types."""
    module = parse(text)
    program = importer.function_program(module)
    return evaluate(program, [*arrays, *importer.constant_data(module)], scalars, exact=False)


def generic(result, maps, ins, out, body):
    """`maps` as for einsum. Operands are "%name: type". The body has %a, %b, ... and %out, and gives %r."""
    sources, target = maps.split("->")
    loops = sorted(set(maps) - set(",->0"))
    indexing = ", ".join(
        f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>"
        for each in (*(sources.split(",") if ins else ()), target)
    )
    iterators = ", ".join('"parallel"' if loop in target else '"reduction"' for loop in loops)
    names, types = zip(*(operand.split(": ") for operand in (*ins, out)))
    elements = [kind.removeprefix("tensor<").rstrip(">").lstrip("0123456789x?") for kind in types]
    arguments = ", ".join(f"%{name}: {kind}" for name, kind in zip([*"abcd"[: len(ins)], "out"], elements))
    inputs = f"ins({', '.join(names[:-1])} : {', '.join(types[:-1])})" if ins else ""
    return f"""
    {result} = linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{iterators}]}}
        {inputs} outs({names[-1]} : {types[-1]}) {{
      ^bb0({arguments}):
        {body}
        linalg.yield %r : {elements[-1]}
    }} -> {types[-1]}
    """


def filled(result, value, kind):
    element = kind.removeprefix("tensor<").rstrip(">").lstrip("0123456789x")
    return f"""
    {result}_value = arith.constant {value}{"" if element == "i1" else f" : {element}"}
    {result}_empty = tensor.empty() : {kind}
    {result} = linalg.fill ins({result}_value : {element}) outs({result}_empty : {kind}) -> {kind}
    """


def function(arguments, body, result):
    name, kind = result.split(": ")
    return f"func.func @main({', '.join(arguments)}) -> {kind} {{\n{body}\nreturn {name} : {kind}\n}}"
