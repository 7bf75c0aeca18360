from dataclasses import dataclass

import pytest
from iree.compiler import ir, passmanager

import symfuse
from symfuse.errors import UsageError
from symfuse.passes.base import Pass, marked_passes, option, remark
from symfuse.passes.registry import PASSES


@dataclass(frozen=True)
class Sample(Pass):
    name = "sgraph-prune"
    keep_at_most: int = option(16, help="a count", minimum=1)
    budget: float | None = option(None, help="seconds")
    strict: bool = option(False, help="a switch")
    tune: str = option("model", help="a mode", choices=("model", "measure"))
    device: str | None = option(None, help="a name")

    def apply(self, module):
        if self.strict:
            raise UsageError("too strict")
        remark(module.location, f"kept {self.keep_at_most}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", Sample()),
        (" keep-at-most=3  strict budget=2 ", Sample(keep_at_most=3, strict=True, budget=2.0)),
        ("strict=false tune=measure", Sample(tune="measure")),
        ('device="my gpu.json" strict=1', Sample(device="my gpu.json", strict=True)),
        ("device={n=1 m=2}", Sample(device="n=1 m=2")),
        ("device=n=1,m=2", Sample(device="n=1,m=2")),
        ("device='say \"é\"'", Sample(device='say "é"')),
    ],
)
def test_options_are_read_and_written(text, expected):
    assert Sample.parse(text) == expected
    assert Sample.parse(str(expected).removeprefix(Sample.name)[1:-1]) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kep=1", "unknown option 'kep'; choose from keep-at-most, budget"),
        ("keep-at-most=1.5", "must be a whole number, not '1.5'"),
        ("keep-at-most=0", "must be at least 1, not 0"),
        ("budget=nan", "must be a number"),
        ("budget", "'budget' needs a value"),
        ("strict=maybe", "must be true or false"),
        ("tune=guess", "must be one of model, measure, not 'guess'"),
        ("=3", "cannot read the options"),
    ],
)
def test_bad_options_are_named(text, message):
    with pytest.raises(UsageError, match=message):
        Sample.parse(text)


def test_a_value_cannot_close_the_braces():
    with pytest.raises(UsageError, match="free of braces"):
        str(Sample(device="x},cse{"))


@pytest.fixture(params=["object", "text"])
def run(request, monkeypatch):
    """Runs a pass on a module in this process, through `PassManager.add` or `PassManager.parse`."""
    monkeypatch.setitem(PASSES, Sample.name, f"{__name__}:Sample")

    def run(sample, module):
        manager = passmanager.PassManager.parse("any(canonicalize)")
        manager.add(sample if request.param == "object" else str(sample))
        manager.run(module.operation)

    with ir.Context() as context:
        symfuse.register(context)
        yield run


def test_a_pass_runs_in_process(run):
    module, messages = ir.Module.parse(""), []
    with module.context.attach_diagnostic_handler(lambda remark: messages.append(remark.message) or True):
        run(Sample(keep_at_most=2), module)
        run(Sample(), module)
    assert messages == ["kept 2", "kept 16"]
    assert marked_passes(module.operation) == ["sgraph-prune"] * 2


def test_a_failure_in_process_is_an_mlir_error(run):
    module = ir.Module.parse("")
    with pytest.raises(ir.MLIRError, match="sgraph-prune: too strict"):
        run(Sample(strict=True), module)
    assert marked_passes(module.operation) == []


def test_only_a_module_is_accepted(run):
    module = ir.Module.parse("func.func private @f()")
    with pytest.raises(ir.MLIRError, match=r"must run on builtin\.module, not on func\.func"):
        run(Sample(), module.body.operations[0])
