"""Whether a poll of an mbarrier is part of a wait, so that how often it fails changes nothing."""

from functools import lru_cache

from symfuse.ptx.program import Program
from symfuse.ptx.syntax import Immediate, Instruction, Operand, Register

_IDLE = {"add", "sub", "shl", "shr", "cvt", "mov", "not", "selp", "setp", "nanosleep"}
_Values = dict[str, int]


def _value(operand: Operand | None, known: _Values) -> int | None:
    if isinstance(operand, Register) and operand.name in known:
        return known[operand.name] ^ operand.negated
    return int(operand.value) if isinstance(operand, Immediate) else None


def _result(item: Instruction, known: _Values) -> int | None:
    values = [_value(operand, known) for operand in item.operands[1:]]
    if None in values or item.guard:
        return None
    match item.opcode, item.modifiers:
        case "selp", _:
            return values[0] if values[2] else values[1]
        case "setp", ("eq" | "ne" as test, _):
            return (values[0] == values[1]) == (test == "eq")
        case "not", ("pred",):
            return not values[0]
    return None


@lru_cache(maxsize=256)
def is_a_wait(program: Program, poll: int) -> bool:
    """After each failure, nothing may happen but idling until the same poll is made again. Every success must
    go on at one place, where nothing that the idling wrote is used."""
    instructions, targets = program.kernel.instructions, program.flow.targets
    polls, written, exits = [poll], set[str](), set[int]()
    for start in polls:
        written.update(instructions[start].registers[1])
        for passes in (True, False):
            waiting, seen = [(start + 1, dict.fromkeys(instructions[start].registers[1], int(passes)))], set()
            while waiting:
                at, known = waiting.pop()
                if (state := (at, *sorted(known.items()))) in seen:
                    continue
                seen.add(state)
                item = instructions[at] if at < len(instructions) else None
                taken = _value(item.guard, known) if item and item.guard else 1
                if passes and (
                    item is None or (taken is None if at in targets else _result(item, known) is None)
                ):
                    exits.add(at)
                elif item is None:
                    return False
                elif at in targets:
                    waiting += [(targets[at], known)] * (taken != 0) + [(at + 1, known)] * (taken != 1)
                elif (item.name, item.operands[1:], item.guard) == (
                    instructions[poll].name,
                    instructions[poll].operands[1:],
                    None,
                ):
                    polls += [at] * (at not in polls)
                elif item.opcode in _IDLE:
                    written.update(names := sorted(item.registers[1]))
                    rest, result = {k: v for k, v in known.items() if k not in names}, _result(item, known)
                    waiting.append((at + 1, rest if result is None else rest | {names[0]: int(result)}))
                else:
                    return False
    asked = instructions[poll].registers[0]
    return len(exits) == 1 and written.isdisjoint(program.live(exits.pop()) | asked)
