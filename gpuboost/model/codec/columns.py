"""The schema in a file: feature names, feature types and XGBoost's `cats`."""

from itertools import pairwise
from typing import Any

import numpy as np

from gpuboost.config import warn
from gpuboost.data.schema import Schema
from gpuboost.model.codec import fields
from gpuboost.model.codec.fields import field, require
from gpuboost.model.forest import Forest, offsets_of

FEATURE_TYPES = frozenset({"float", "int", "i", "q", "c"})

_INTEGER_TYPES = {
    code: np.dtype(name)
    for code, name in enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9)
}
_TYPE_CODES = {dtype: code for code, dtype in _INTEGER_TYPES.items()}
_AS_SIGNED = bytes(byte ^ 0x80 for byte in range(256))


def fits_cats(values: np.ndarray) -> bool:
    """`cats` holds text and integers, and cannot tell no categories from a numeric feature."""
    return len(values) > 0 and values.dtype.kind in "iuOUT"


def spelled(values: np.ndarray) -> list[str]:
    return [str(value) for value in values.tolist()]


def write_cats(schema: Schema) -> dict[str, Any]:
    """Values that are neither text nor integers are spelled as text."""
    entries, orders = [], [np.zeros(0, np.int32)]
    numeric = {"offsets": np.zeros(0, np.int32), "values": np.zeros(0, np.int8)}
    sizes = np.zeros(schema.n_features if schema.categories else 0, np.int64)
    for feature in range(len(sizes)):
        values = schema.categories.get(feature, ())
        if len(values) == 0:
            entries.append(numeric)
            continue
        entry, order = _write_entry(np.ascontiguousarray(values))
        entries.append(entry)
        orders.append(order)
        sizes[feature] = len(order)
    return {
        "enc": entries,
        "feature_segments": offsets_of(sizes).astype(np.int32) if entries else orders[0],
        "sorted_idx": np.concatenate(orders, dtype=np.int32),
    }


def _write_entry(values: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
    if values.dtype.kind in "iu":
        if values.dtype.kind == "u" and values.itemsize > 1:
            values = values.astype(np.int64)  # XGBoost 3.2 cannot read these
        return {"type": _TYPE_CODES[values.dtype], "values": values}, np.argsort(values)
    names = [name.encode() for name in spelled(values)]
    order = sorted(range(len(names)), key=lambda code: names[code].translate(_AS_SIGNED))
    entry = {
        "offsets": offsets_of([len(name) for name in names]).astype(np.int32),
        "values": np.frombuffer(b"".join(names), np.int8),
    }
    return entry, np.array(order)


def read_schema(
    learner: dict[str, Any], cats: dict[str, Any], n_features: int, cuts_names: bool
) -> Schema:
    """`cuts_names` says that the file's writer truncates category names beyond ASCII."""
    names = fields.items(learner, "feature_names", str, [])
    types = fields.items(learner, "feature_types", str, [])
    entries = fields.items(cats, "enc", dict, [])
    for key, listed in ("feature_names", names), ("feature_types", types), ("cats", entries):
        require(
            len(listed) in (0, n_features),
            f"{key!r} has {len(listed):,} entries for {n_features:,} features",
        )
    fields.require_unicode(names, "a feature name")
    require(len(set(names)) == len(names), "two features have the same name")
    require(FEATURE_TYPES.issuperset(types), "a feature type is none of float, int, i, q and c")
    categories = {}
    for feature, entry in enumerate(entries):
        values = _read_integers(entry) if "type" in entry else _read_names(entry, cuts_names)
        if values is None:
            warn(
                f"XGBoost 3.1 or 3.2 truncated the category names of feature {feature} in this "
                "file, because they go beyond ASCII. That column is read by its codes, so it "
                "must declare the categories of training, in the same order."
            )
        elif len(values):
            require(
                len(set(values.tolist())) == len(values), f"feature {feature} repeats a category"
            )
            categories[feature] = values
    return Schema(n_features, tuple(names) or None, tuple(types) or None, categories)


def _read_integers(entry: dict[str, Any]) -> np.ndarray:
    code = field(entry, "type", int)
    require(code in _INTEGER_TYPES, f"categories have the unknown type {fields.shown(code)}")
    values, dtype = fields.numbers(entry, "values"), _INTEGER_TYPES[code]
    # UBJSON has no wide unsigned types, so XGBoost stores their bits as signed ones.
    narrowed = values.astype(dtype)
    intact = (narrowed == values) | (narrowed.view(f"i{dtype.itemsize}") == values)
    require(intact.all(), f"a category is outside the range of its type, {dtype}")
    return narrowed


def _read_names(entry: dict[str, Any], cuts_names: bool) -> np.ndarray | None:
    offsets = fields.numbers(entry, "offsets")
    # XGBoost 3.5 renamed the key and made the bytes unsigned.
    codes = fields.numbers(entry, "utf8_bytes" if "utf8_bytes" in entry else "values")
    require(((codes >= -128) & (codes < 256)).all(), "a category name holds more than bytes")
    raw = codes.astype(np.uint8).tobytes()
    if len(offsets) == 0 and not raw:
        return np.zeros(0, object)
    require(fields.are_offsets(offsets, len(raw)), "'offsets' does not divide the category names")
    if cuts_names and not raw.isascii():
        return None
    try:
        return np.array([raw[a:b].decode() for a, b in pairwise(offsets.tolist())], object)
    except UnicodeDecodeError:
        raise fields.BrokenModelError("a category name is not UTF-8") from None


def checked_types(schema: Schema, forest: Forest) -> tuple[str, ...] | None:
    """Check the category sets against the schema, and supply types where they are needed."""
    set_sizes = forest.nodes["n_categories"]
    owners = forest.nodes["feature"][set_sizes > 0]
    largest = forest.categories[offsets_of(set_sizes[set_sizes > 0])[1:] - 1]
    known = [*schema.categories, *schema.codes]
    if known:
        beyond = np.isin(owners, known) & (largest >= schema.category_counts()[owners])
        require(not beyond.any(), "a split holds a category code that its feature does not have")
    categorical = {*known, *np.unique(owners).tolist()}
    if schema.types is None:
        if not categorical:
            return None
        types = ["q"] * schema.n_features
        for feature in categorical:
            types[feature] = "c"
        return tuple(types)
    for feature in categorical:
        require(schema.types[feature] == "c", f"feature {feature} has categories but not type 'c'")
    return schema.types
