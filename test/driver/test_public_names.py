import subprocess
import sys

import pytest

import symfuse


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_importing_the_package_loads_nothing_heavy():
    assert python("import sys, symfuse; print({'iree', 'numpy', 'z3'} & set(sys.modules))") == "set()\n"


@pytest.mark.parametrize("name", symfuse.__all__)
def test_every_public_name_is_callable(name):
    assert callable(getattr(symfuse, name))


@pytest.mark.parametrize("name", ["check", "lift"])
def test_a_subpackage_does_not_hide_its_function(name):
    code = f"import symfuse.{name}.api; symfuse.{name}.api.{name} = print; symfuse.{name}(1, 2, sep='+')"
    assert python(code) == "1+2\n"
