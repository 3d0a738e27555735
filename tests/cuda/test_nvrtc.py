"""Every kernel compiles with the real NVRTC, for every generation of card, without spills."""

import re
from importlib.resources import files

import pytest

from gpuboost.backends.cuda.runtime import COMPILE_OPTIONS
from gpuboost.backends.cuda.source import source
from gpuboost.formulas import links, pairs
from gpuboost.metrics.means import MEANS, weighted_term
from gpuboost.objectives import OBJECTIVES
from tests.cuda.real_cupy import ask

ARCHITECTURES = [75, 80, 86, 89, 90, 100, 120]
FILES = sorted(file.name for file in files("cuda_kernels").iterdir() if file.name.endswith(".cu"))
# The files that are compiled around a formula. Softmax comes first: it needs most registers.
FORMULAS = {
    "pairs.cu": [pairs.derivatives(swap, True, True) for swap in pairs.SWAPS.values()],
    "gradients.cu": [OBJECTIVES[name].gradient for name in ("multi:softprob", *OBJECTIVES)],
    "totals.cu": [
        weighted_term(MEANS["mlogloss"], links.SOFTMAX),
        *(weighted_term(metric, links.LOGIT) for metric in MEANS.values()),
    ],
    "transform.cu": [link.float32 for link in (links.SOFTMAX, *links.OBJECTIVE_LINKS.values())],
}
SPILLS = re.compile(r"properties for (\w+)\n.* (\d+) bytes spill stores, (\d+) bytes spill loads")


def assert_compiles_without_spills(sources, architecture):
    sources = list(dict.fromkeys(sources))
    reports = ask("compile_with_nvrtc", sources, COMPILE_OPTIONS, architecture)
    if reports is None:
        pytest.skip(f"this NVRTC is older than sm_{architecture}")
    spilled = []
    for text, (report, _) in zip(sources, reports, strict=True):
        functions = SPILLS.findall(report)
        assert len(functions) >= text.count("__global__") > 0
        spilled += [function for function in functions if function[1:] != ("0", "0")]
    assert not spilled, f"(function, bytes stored, bytes loaded): {spilled}"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_file_compiles_without_spills(architecture):
    sources = [source(file, FORMULAS.get(file, [None])[0]) for file in FILES]
    assert_compiles_without_spills(sources, architecture)


def test_every_formula_compiles_without_spills():
    sources = [source(file, formula) for file in FORMULAS for formula in FORMULAS[file]]
    assert_compiles_without_spills(sources, ARCHITECTURES[0])


def test_a_spill_is_noticed():
    starved = """extern "C" __global__ void __launch_bounds__(1024) starved(volatile double* a) {
      double held[64];
      for (int i = 0; i < 64; ++i) held[i] = a[i];
      for (int i = 0; i < 64; ++i) a[i] = held[63 - i];
    }"""
    with pytest.raises(AssertionError, match="'starved'"):
        assert_compiles_without_spills([starved], ARCHITECTURES[0])
