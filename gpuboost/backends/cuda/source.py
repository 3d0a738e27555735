"""The full text of each kernel file, with its includes and the generated header in place."""

import re
from functools import cache
from importlib.resources import files

import numpy as np

from gpuboost.backends import bundles, forks, layout, records, workspace
from gpuboost.backends.cuda import printing, shapes
from gpuboost.backends.queries import QUERIES
from gpuboost.backends.sampling import SAMPLE
from gpuboost.formulas import (
    cells,
    elementary,
    fixed_point,
    gain,
    pairs,
    random,
    sampling,
    shapley,
    vector,
)
from gpuboost.formulas.cells import reads_whole_row
from gpuboost.formulas.tracer import Formula

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_GENERATED = "generated.cuh"


@cache
def _shared_header() -> str:
    constants = shapes.TUNING | {"NO_SPLIT": int(elementary.ordered_bits(-np.inf))}
    formulas = {"exact_exp": elementary.exp, "ordered_bits": elementary.ordered_bits}
    for module in (
        records,
        layout,
        workspace,
        forks,
        fixed_point,
        gain,
        random,
        sampling,
        shapley,
        vector,
        cells,
        pairs,
    ):
        for name, value in vars(module).items():
            if name.isupper() and not name.startswith("_") and type(value) is int:
                constants[name] = value
            elif isinstance(value, Formula) and value.__module__ == module.__name__:
                formulas[name] = value
    structs = records.RECORDS | shapes.RECORDS | forks.FORK_RECORDS
    packed = (
        bundles.MATRIX,
        bundles.BINS,
        bundles.ROWS,
        SAMPLE,
        QUERIES,
        shapes.WORK,
        shapes.FOREST,
        forks.FORKS,
    )
    return "\n".join(
        [
            "#define MINUS_INFINITY __longlong_as_double(0xfff0000000000000ULL)",
            *(printing.constant(name, value) for name, value in constants.items()),
            *(printing.record(name, dtype) for name, dtype in structs.items()),
            *(printing.bundle(bundle, structs) for bundle in packed),
            *(printing.function(formula, name) for name, formula in formulas.items()),
        ]
    )


@cache
def source(file: str, formula: Formula | None = None) -> str:
    """`formula` is the cell formula, for the files that include cells.cuh."""
    generated = _shared_header()
    if formula:
        generated += f"\n{printing.constant('READS_WHOLE_ROW', int(reads_whole_row(formula)))}"
        generated += f"\n{printing.function(formula, 'cell_formula')}"
    included = set()

    def expand(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = generated if name == _GENERATED else (files("cuda_kernels") / name).read_text()

        def include(match: re.Match[str]) -> str:
            next_line = text.count("\n", 0, match.end()) + 2
            return f'{expand(match[1])}\n#line {next_line} "{name}"'

        return f'#line 1 "{name}"\n{_INCLUDE.sub(include, text)}'

    return expand(file)
