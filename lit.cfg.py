"""Configures lit for the FileCheck tests in test/lit: `lit .` runs them all."""

import os
import shutil
import sysconfig

import lit.formats

config = globals()["config"]
root = os.path.dirname(os.path.abspath(__file__))

config.name = "symfuse"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.join(root, "test", "lit")
config.test_exec_root = os.path.join(root, "build", "lit")

# The tools come from the environment that runs lit, whether or not it is activated.
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), config.environment["PATH"]])

# A new cache for each run, so that no test passes on an earlier run's results.
cache = os.path.join(config.test_exec_root, "cache")
shutil.rmtree(cache, ignore_errors=True)
config.environment["XDG_CACHE_HOME"] = cache

config.substitutions.append((r"\bFileCheck\b", "filecheck"))
