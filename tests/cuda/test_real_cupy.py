"""What the product and the stand-in ask of CuPy exists in the real one."""

import ast
import inspect
import re
from collections import defaultdict
from pathlib import Path
from types import FunctionType

import gpuboost
from tests.cuda.real_cupy import ask
from tests.emulator import cupy as stand_in
from tests.emulator.memory import MemoryPointer

THROUGH_CUPY = re.compile(r"(?:cupy\.|(?:\w+\.)*xp\.|(?=cupyx\.))([\w.]+)")


def product_uses():
    uses = defaultdict(list)
    for file in Path(gpuboost.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            named = node.func if isinstance(node, ast.Call) else node
            if isinstance(named, ast.Attribute) and (
                match := THROUGH_CUPY.fullmatch(ast.unparse(named))
            ):
                uses[match[1]] += [key.arg for key in getattr(node, "keywords", []) if key.arg]
    return uses


def keywords(function):
    if not isinstance(function, FunctionType) or "emulator" not in function.__module__:
        return []
    return [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.default is not parameter.empty or parameter.kind is parameter.KEYWORD_ONLY
    ]


def stand_in_offers():
    """Methods are called on objects, where no scan sees them, so check all that could be."""
    cuda = stand_in.cuda
    offers = {name: keywords(getattr(stand_in, name)) for name in stand_in.__all__}
    offers |= {f"cuda.{name}": [] for name in cuda.__all__}
    for path, holder in {
        "ndarray": stand_in.ndarray,
        "RawModule": stand_in.RawModule,
        "RawKernel": stand_in.RawKernel,
        "cuda.Device": cuda.Device,
        "cuda.Event": cuda.Event,
        "cuda.Graph": cuda.Graph,
        "cuda.Stream": cuda.Stream,
        "cuda.MemoryPointer": MemoryPointer,
        "cuda.runtime": cuda.runtime,
        "cuda.nvrtc": cuda.nvrtc,
    }.items():
        offers[path] = keywords(vars(holder).get("__init__"))
        for name, member in vars(holder).items():
            if not name.startswith("_") or name in ("__call__", "__dlpack__", "__enter__"):
                offers[f"{path}.{name}"] = keywords(member)
    return offers


def test_the_product_names_only_what_cupy_has():
    uses = product_uses()
    assert "non_blocking" in uses["cuda.Stream"]
    assert "cupyx.empty_pinned" in uses
    assert ask("absent", uses) == []


def test_the_stand_in_offers_only_what_cupy_has():
    offers = stand_in_offers()
    assert offers["RawKernel.__call__"] == ["shared_mem"]
    assert ask("absent", offers) == []


def test_invented_names_and_keywords_are_noticed():
    uses = {"cuda.Streem": [], "cuda.Stream": ["blocking"], "RawModule": ["flags"]}
    assert ask("absent", uses) == ["cuda.Streem", "cuda.Stream(blocking=)", "RawModule(flags=)"]


def test_device_properties_are_cupys():
    keys = [*stand_in.cuda.runtime.getDeviceProperties(0), "sharedMemPerWarp"]
    assert ask("absent_properties", keys) == ["sharedMemPerWarp"]
