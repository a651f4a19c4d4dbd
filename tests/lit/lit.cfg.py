# ruff: noqa: F821 (lit provides `config`)
import atexit
import os
import shutil
import sysconfig
import tempfile

import lit.formats

config.name = "irgrad"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)

# Outputs and compiled code stay out of the checkout and out of the user's cache.
scratch = tempfile.mkdtemp(prefix="irgrad-lit-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)
config.test_exec_root = scratch
config.environment["IRGRAD_CACHE_DIR"] = os.path.join(scratch, "cache")
config.environment["IRGRAD_PLUGINS"] = ""

# The tools, their sources and filecheck come from the environment that lit itself runs in.
config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
config.environment |= {name: value for name, value in os.environ.items() if "PYTHON" in name}
