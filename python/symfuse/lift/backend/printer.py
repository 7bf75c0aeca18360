"""A lifted function as Python source, for any framework of the table."""

from __future__ import annotations

import builtins
import re
import textwrap
from dataclasses import replace

from symfuse.algebra import Term
from symfuse.lift.backend import code, helpers, notes
from symfuse.lift.backend.code import Code, Line, Names, fill, listing
from symfuse.lift.backend.frameworks import Framework
from symfuse.lift.backend.receiving import Receiver, quoted
from symfuse.lift.backend.writes import Writer
from symfuse.lift.synthesis.facts import Facts
from symfuse.lift.synthesis.summary import Branch, Loop, Steps, Summary, overwritten

_BUILTINS = frozenset(name for name in dir(builtins) if not name.startswith("_")) - {"True", "False", "None"}
# A name that a template uses as a global: not an attribute, a keyword argument or part of a string.
_GLOBAL = re.compile(r'(?<![\w."])[A-Za-z_]\w*(?![\w=])')


def print_python(summary: Summary, framework: Framework) -> str:
    return _Printer(summary, framework).source()


class _Printer:
    def __init__(self, summary: Summary, framework: Framework) -> None:
        self.summary, self.framework, function = summary, framework, summary.function
        own = list(filter(code.is_usable, (function.name, *function.signature)))
        self.names = Names(own)
        self.builtins = self.names.fresh("builtins")
        self.globals = {name: f"{self.builtins}.{name}" if name in own else name for name in _BUILTINS}
        self.globals |= {
            name: self.names.fresh(name) for name in (*helpers.sources_of(framework), "jax", "np")
        }
        self.globals["xp"] = self.globals.get(framework.module) or self.names.fresh(framework.module)
        self.names.taken |= _BUILTINS
        self.public = {
            name: name if name in own else self.names.fresh(name)
            for name in (function.name, *function.signature)
        }
        self.locals = {
            parameter.name: self.public.get(parameter.name) or self.names.fresh(parameter.name)
            for parameter in function.parameters
        }
        self.used: set[str] = set()
        self.values: dict[str, Code] = {}
        for parameter in function.parameters:
            self.values[parameter.name] = local = code.name(self.locals[parameter.name])
            self.values[parameter.given.attr] = replace(
                code.infix("!=", local, local, True), template="{0} is not None"
            )
            for place, length in enumerate(parameter.shape):
                self.values[length.attr] = fill(f"{{0}}.shape[{place}]", local, cheap=True)
        self.receiver = Receiver(summary, framework, self.values, code.name(self.names.fresh("arguments")))
        self.optional = {
            parameter.name for parameter in function.parameters if self.receiver.is_optional(parameter)
        }

    def source(self) -> str:
        function, receiver = self.summary.function, self.receiver
        steps = self._render(self._working_copies()) + self._steps(self.summary.steps)
        lines, returned = self._body()
        checks = self._render(receiver.checks(self._spell))
        checks, work = ([], steps + checks + self._render(lines)) if steps else (checks, self._render(lines))
        mentioned = set(re.findall(r"(?<![\w.])\w+", re.sub(r'"[^"\n]*"', "", "\n".join(checks + work))))
        mentioned |= {self.locals[parameter.name] for parameter in receiver.written}
        used = [parameter for parameter in function.parameters if self.locals[parameter.name] in mentioned]
        is_needed = bool(used) or receiver.call.template in mentioned
        body = self._render(receiver.conversions(used, self.public) if is_needed else []) + checks
        body += self._render(receiver.overlaps(used)) + work
        defaults = {
            parameter.name: f"={parameter.default!r}"
            for parameter in function.parameters
            if parameter.default is not None
        }
        defaults |= {parameter.name: "=None" for parameter in function.parameters if parameter.optional}
        signature = [
            self.public[argument]
            + defaults.get(argument, "").replace("=inf", "=1e999").replace("=-inf", "=-1e999")
            for argument in function.signature
        ]
        # Only keyword-only parameters can follow one that has a default without having their own.
        if late := [
            n for n, argument in enumerate(signature) if "=" not in argument and "=" in "".join(signature[:n])
        ]:
            signature.insert(late[0], "*")
        head = [self._spell(self.framework.decorator)] * bool(self.framework.decorator)
        head.append(f"def {self.public[function.name]}({', '.join(signature)}):")
        text = "\n".join([*head, self._docstring(returned), *body])
        definitions = helpers.definitions(self.framework, set(self.used), self._rename)
        return "\n\n\n".join([self._imports(), text, *definitions]) + "\n"

    def _rename(self, name: str) -> str:
        self.used.add(name)
        return self.globals.get(name, name)

    def _spell(self, template: str) -> str:
        return _GLOBAL.sub(lambda word: self._rename(word[0]), template)

    def _imports(self) -> str:
        lines = [_import("builtins", self.builtins)] * any(
            self.globals[builtin] != builtin for builtin in self.used.intersection(_BUILTINS)
        )
        for line in dict.fromkeys(("import numpy as np", *self.framework.imports)):
            module, alias = line.split()[1], line.split()[-1]
            alias = self.globals["xp" if alias == self.framework.module else alias]
            lines.append(_import(module, alias))
        return "\n".join(lines)

    def _docstring(self, returned: list[str]) -> str:
        lines = ["Lifted by symfuse, and proved equal to its source for all lengths.", ""]
        if any(label != "the result" for label in returned):
            lines += [f"Returns {', '.join(returned)}.", ""]
        lines += notes.sequential_loops(self.summary)
        lines += ["Assumptions:", *(f"- {assumption}" for assumption in self.summary.function.assumptions)]
        return textwrap.indent('"""' + "\n".join(lines) + '\n"""', "    ")

    def _writer(self, stage: Summary) -> Writer:
        return Writer(stage, self.framework, self.values, self.names, self.optional)

    def _render(self, lines: list[Line]) -> list[str]:
        return code.render(lines, self.names, self._spell)

    def _body(self) -> tuple[list[Line], list[str]]:
        """New arrays come first, while the arguments are as they were."""
        writer = self._writer(self.summary)
        lines = writer.snapshots()
        returned: list[tuple[Code, str]] = []
        late: list[Line] = []
        for output in sorted(self.summary.outputs, key=lambda output: output.in_place):
            parameter = output.parameter
            if output.in_place and parameter:
                target = self.values[parameter.name]
            else:
                target = code.name(self.names.fresh(f"new_{parameter.name}" if parameter else "result"))
                lines += writer.create(target, output)
            if not (output.in_place and self.framework.is_mutable):
                returned.append((target, f"the new {parameter.name}" if parameter else "the result"))
            if parameter in self.receiver.written:
                late.append(self.receiver.store(parameter, target))
        lines += writer.in_place() + late
        if (
            len(returned) == 1
            and lines
            and lines[-1].code.template == "{0} = {1}"
            and lines[-1].code.parts[0] == returned[0][0]
        ):
            lines[-1] = Line(fill("return {0}", lines[-1].code.parts[1]))
        elif returned:
            lines.append(Line(fill("return {0}", listing(value for value, _ in returned))))
        return lines, [description for _, description in returned]

    def _steps(self, steps: Steps) -> list[str]:
        """Each stage is rendered alone: the same expression has another value in the next."""
        text: list[str] = []
        for step in steps:
            if isinstance(step, Summary):
                text += self._stage(step.forked())
            else:
                text += self._loop(step) if isinstance(step, Loop) else self._branch(step)
        return text

    def _variable(self, name: str) -> Code:
        self.values[name] = code.name(self.names.fresh(re.sub(r"^(an?|the) |@.*", "", name)))
        return self.values[name]

    def _stage(self, stage: Summary) -> list[str]:
        writer = self._writer(stage)
        lines = writer.snapshots()
        for output in stage.updates:
            if output.parameter and not output.in_place:
                target = self._variable(output.parameter.name)
                number = None if output.shape else writer.number(output.writes[0].value)
                lines += (
                    [Line(fill("{0} = {1}", target, number))] if number else writer.create(target, output)
                )
        lines += writer.in_place()
        checks = Receiver(stage, self.framework, self.values, self.receiver.call).checks(self._spell)
        return self._render(checks) + self._render(lines)

    def _statement(self, template: str, *terms: Term) -> list[str]:
        writer = self._writer(replace(self.summary, facts=Facts(self.summary.facts.session.unassuming())))
        return self._render([Line(fill(template, *map(writer.number, terms)))])

    def _assignment(self, symbols: list[Term], values: list[Term]) -> list[str]:
        places = [f"{{{place}}}" for place in range(2 * len(symbols))]
        template = f"{', '.join(places[: len(symbols)])} = {', '.join(places[len(symbols) :])}"
        return self._statement(template, *symbols, *values) if symbols else []

    def _loop(self, loop: Loop) -> list[str]:
        merges = loop.merges
        for symbol in dict.fromkeys((loop.iteration, *(merge.symbol for merge in merges))):
            self._variable(symbol.attr)
        symbols = [merge.symbol for merge in merges]
        text = self._assignment(symbols, [merge.first for merge in merges])
        text.append(f"    # {notes.sequential(loop, self.summary.function)}")
        if loop.count is None:
            text.append("    while True:")
            inside = [*self._steps(loop.head), *self._statement("if {0}:", ~loop.condition), "        break"]
        else:
            text += self._statement("for {0} in range({1}):", loop.iteration, loop.count)
            inside = []
        inside += self._steps(loop.body) + self._assignment(symbols, [merge.second for merge in merges])
        return text + _indented(inside)

    def _branch(self, branch: Branch) -> list[str]:
        symbols = [merge.symbol for merge in branch.merged]
        for symbol in symbols:
            self._variable(symbol.attr)
        then = self._steps(branch.then) + self._assignment(symbols, [merge.first for merge in branch.merged])
        otherwise = self._steps(branch.otherwise)
        otherwise += self._assignment(symbols, [merge.second for merge in branch.merged])
        text = self._statement("if {0}:", branch.condition) + _indented(then)
        return text + ["    else:", *_indented(otherwise)] * bool(otherwise)

    def _working_copies(self) -> list[Line]:
        """A later stage may still raise an error, and the arguments must then be as they were."""
        arrays = [array for array in overwritten(self.summary.steps) if array.name in self.locals]
        return [
            Line(fill("{0} = {1}.copy({2})", self.values[array.name], self.receiver.call, quoted(array.name)))
            for array in (arrays if self.framework.is_mutable else ())
        ]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["    pass"]]


def _import(module: str, alias: str) -> str:
    return f"import {module}" + f" as {alias}" * (alias != module)
