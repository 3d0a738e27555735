"""Ask the real CuPy questions, in a process where the stand-in is not installed."""

import inspect
import json
import operator
import re
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import SimpleNamespace

import pytest


def require_cupy():
    if PathFinder.find_spec("cupy") is None:
        pytest.skip("needs CuPy and NVRTC, though no GPU: install the cuda12 or cuda13 extra")


def ask(question, *arguments):
    """Call the function named `question` below, in another process."""
    require_cupy()
    command = [sys.executable, __file__, question]
    done = subprocess.run(command, input=json.dumps(arguments), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def absent(uses):
    """Which names and keywords CuPy lacks, given ``{"cuda.Stream": ["non_blocking"], ...}``."""
    import cupy
    import cupyx

    namespace, missing = SimpleNamespace(**vars(cupy) | {"cupyx": cupyx}), []
    for path, keywords in uses.items():
        try:
            found = operator.attrgetter(path)(namespace)
        except AttributeError:
            missing.append(path)
        else:
            missing += [f"{path}({key}=)" for key in keywords if key not in _parameters(found)]
    return missing


def _parameters(function):
    try:
        names = set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        names = {"kwargs"}
    # Compiled functions give their signatures in their docstrings only.
    return set(re.findall(r"\w+", function.__doc__ or "")) if "kwargs" in names else names


def absent_properties(keys):
    """Without a driver, the keys of `getDeviceProperties` show only in the compiled module."""
    import cupy

    module = sys.modules[cupy.cuda.runtime.getDeviceProperties.__module__]
    compiled = Path(module.__file__).read_bytes()
    return [key for key in keys if key.encode() not in compiled]


def compile_with_nvrtc(sources, options, architecture):
    """ptxas's report and the PTX of each source; None if NVRTC is older than the architecture."""
    from cupy.cuda import nvrtc

    if architecture not in nvrtc.getSupportedArchs():
        return None
    # CuPy itself adds -ftz=true.
    options = [*options, "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    reports = []
    for source in sources:
        program = nvrtc.createProgram(source, "kernels.cu", [], [])
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            sys.exit(nvrtc.getProgramLog(program))
        reports.append((nvrtc.getProgramLog(program), nvrtc.getPTX(program).decode()))
    return reports


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.load(sys.stdin))))
