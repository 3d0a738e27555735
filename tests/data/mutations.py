"""Read damaged LIBSVM files and saved matrices: each must be usable or get a clear error.

``python -m tests.data.mutations N`` tries N of each.
"""

import gzip
import io
import json
import random
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import sparse

import gpuboost as xgb
from gpuboost.errors import XGBoostError
from tests.model.mutations import mutate_bytes, mutate_json

LIBSVM = b"1 qid:1 0:1.5 3:-2e3 # note\n0 qid:1 1:7 2:nan\n\n2 qid:4 0:inf 4:1700000001\n0 qid:4\n"
ODD_WORDS = [
    *[b"", b":", b"1:", b":1", b"1:2:3", b"-1:1", b"1,2", b"nan", b"1e999", b"5:1e999", b"\0"],
    *[b"qid:", b"qid:-1", b"qid:" + b"9" * 30, b"2147483646:1", b"2147483647:1", b"9" * 30 + b":1"],
    *[b"\xff\xfe", b"\r", b"#", b"\x1b[2J:1", b"9:1", b"0"],
]
ODD_ARRAYS = [
    lambda a: a[:-1],
    lambda a: a[:0],
    lambda a: a[::-1],
    lambda a: a.ravel(),
    lambda a: a.T,
    lambda a: a[..., None],
    lambda a: a.ravel()[0],
    lambda a: a + 1,
    lambda a: a * -1.0,
    lambda a: a * 1e9,
    lambda a: a * np.nan,
    *[lambda a, to=to: a.astype(to) for to in (">f8", "f2", "u1", "i8", "?", "U3", "c8", object)],
]


def originals(folder):
    codes = np.array([[0, 1.5, 0], [2, 0, np.nan], [1, 0, 3], [0, 2, 0]])
    columns = {"a": [1, 7, 3.5, 0], "b": ["x", None, "é", "x"], "c": [30, 10, 10, 20]}
    matrices = [
        xgb.DMatrix(columns, [0, 1, 1, 0], weight=[2, 3], group=[3, 1], feature_types=[*"qcc"]),
        xgb.DMatrix(codes, np.eye(4, 2), base_margin=np.eye(4, 2), missing=3),
        xgb.DMatrix(sparse.csr_matrix(codes), [0, 1, 2, 3], feature_types=[*"cqq"]),
        xgb.DMatrix(sparse.csr_matrix(codes), [0, 1, 2, 3], feature_weights=[1, 2, 3]),
    ]
    for matrix in matrices:
        matrix.save_binary(folder / "original")
        yield (folder / "original").read_bytes(), contents(matrix)


def contents(matrix):
    fields = [matrix.get_label(), matrix.get_weight(), matrix.get_base_margin(), matrix.get_group()]
    arrays = [array.tolist() for array in (matrix.get_data().toarray(), *fields)]
    return repr((arrays, matrix.feature_names, matrix.feature_types, matrix.missing))


def mutate_member(raw, rng):
    """A sound archive, so that the damage gets past its checksums."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice([*members, "header.npy", "header.npy"])
    array, changed, way = np.load(io.BytesIO(members.pop(name))), io.BytesIO(), rng.random()
    with warnings.catch_warnings(action="ignore"):
        if name == "header.npy" and way > 0.2:
            header = json.dumps(json.loads(array.tobytes()))
            np.save(changed, np.frombuffer(mutate_json(header, rng), np.uint8))
        else:
            np.save(changed, rng.choice(ODD_ARRAYS)(array) if way > 0.2 else array)
    if way < 0.95:
        members[name] = changed.getvalue() if way > 0.2 else mutate_bytes(changed.getvalue(), rng)
    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return result.getvalue()


def mutate_libsvm(rng):
    """The file's name and bytes."""
    if rng.random() < 0.2:
        return "rows.gz", mutate_bytes(gzip.compress(LIBSVM, mtime=0), rng)
    if rng.random() < 0.5:
        return "rows", mutate_bytes(LIBSVM, rng)
    words = LIBSVM.split(b" ")
    words[rng.randrange(len(words))] = rng.choice(ODD_WORDS)
    return "rows", b" ".join(words)


def outcome(source, expected=None):
    try:
        matrix = xgb.DMatrix(source)
        assert expected is None or contents(matrix) == expected
        # With bounds unchecked, a kernel would show a bad index as a crash or a wrong bit.
        models = [xgb.train({"device": d, "max_depth": 1}, matrix, 1) for d in ("reference", "cpu")]
        assert models[0].predict(matrix).tobytes() == models[1].predict(matrix).tobytes()
    except XGBoostError as error:
        assert str(error).isprintable() and 20 < len(str(error)) < 500
        return "refused"
    return "used"


def run(seeds, folder):
    """Count how many files of each kind are used and how many are refused."""
    saved, outcomes = list(originals(folder)), Counter()
    for seed in seeds:
        rng = random.Random(seed)
        try:
            name, text = mutate_libsvm(rng)
            (folder / name).write_bytes(text)
            outcomes["LIBSVM", outcome(f"{folder / name}?format=libsvm")] += 1
            (raw, expected), by_accident = rng.choice(saved), rng.random() < 0.3
            path = folder / "matrix"
            path.write_bytes((mutate_bytes if by_accident else mutate_member)(raw, rng))
            outcomes["matrix", outcome(path, expected if by_accident else None)] += 1
        except Exception as error:
            error.add_note(f"The mutation's seed is {seed}.")
            raise
    return outcomes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(dict(run(range(int(sys.argv[1])), Path(scratch))))
