"""Keeps tests out of the user's cache, and skips those whose tools are missing."""

import pytest

from symfuse.errors import UsageError
from symfuse.toolkit import find_tool


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda_toolkit"):
        try:
            find_tool("nvcc")
            find_tool("ptxas")
        except UsageError as error:
            pytest.skip(str(error))
