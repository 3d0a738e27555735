"""Class labels of any type, to and from the codes 0, 1, ... that the core trains on."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_class_weight

from gpuboost.backends.arrays import to_host
from gpuboost.errors import XGBoostError
from gpuboost.formulas.fixed_point import TOTAL_SIZE, bucket_term, total_of

# Past either bound, labels look like a quantity or an identifier, unless num_class agrees.
_MOST_CLASSES = 1000
_MOST_SPARSE_CLASSES = 100
_ROWS_OF_A_SPARSE_CLASS = 5


def as_labels(y: Any) -> np.ndarray:
    labels = to_host(y)
    if labels.ndim not in (1, 2):
        raise XGBoostError(f"y must have one or two dimensions, not the shape {labels.shape}.")
    if labels.shape[1:] != (1,):
        return labels
    message = "A column-vector y was passed when a 1d array was expected; it is read as one."
    warnings.warn(message, DataConversionWarning, stacklevel=4)
    return labels[:, 0]


def _is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas.NA compares to NA, which is no boolean.
    same = value == value
    return value is None or not isinstance(same, bool | np.bool_) or not same


def _distinct(labels: np.ndarray) -> np.ndarray:
    if labels.dtype != object:
        found = np.unique(labels)
        if (found != found).any():
            raise XGBoostError("y contains NaN. Drop the rows that have no label.")
        return found
    values = set(labels.ravel().tolist())  # hashing is far quicker than sorting objects
    if any(map(_is_missing, values)):
        raise XGBoostError("y contains a missing value. Drop the rows that have no label.")
    try:
        ordered = sorted(values)
    except TypeError:
        kinds = sorted({type(value).__name__ for value in values})
        raise XGBoostError(f"y mixes labels of the types {kinds}. Use one type.") from None
    return np.array(ordered, object if any(isinstance(value, str) for value in ordered) else None)


def find_classes(labels: np.ndarray, num_class: int | None) -> np.ndarray:
    """The distinct labels, ascending. Refuses a target that is meant for a regressor."""
    classes = _distinct(labels)
    if classes.dtype.kind == "c":
        raise XGBoostError("Complex data not supported as labels.")
    if classes.dtype.kind == "f":
        odd = classes[np.isinf(classes) | (classes != np.floor(classes))]
        if len(odd):
            raise XGBoostError(
                f"Unknown label type: y is continuous, with values such as {odd[0]}. "
                "A classifier needs classes; use XGBRegressor to predict a number."
            )
    if labels.ndim == 2:
        if not set(classes.tolist()) <= {0, 1}:
            raise XGBoostError("When y has several columns, each is a label that is 0 or 1.")
        return np.array([0, 1], labels.dtype)
    limit = np.clip(len(labels) // _ROWS_OF_A_SPARSE_CLASS, _MOST_SPARSE_CLASSES, _MOST_CLASSES)
    if len(classes) > limit and num_class != len(classes):
        raise XGBoostError(
            f"y has {len(classes):,} distinct values in {len(labels):,} rows, which looks "
            f"continuous. Use XGBRegressor, or pass num_class={len(classes)} if they are classes."
        )
    return classes


def encode(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    found = _distinct(labels)
    for label in found.tolist():
        if label not in code_of:
            raise XGBoostError(f"The label {label!r} is not among the classes that training saw.")
    if labels.dtype == object:
        codes = np.fromiter(map(code_of.__getitem__, labels.flat), np.float32, labels.size)
        return codes.reshape(labels.shape)
    codes = np.array([code_of[label] for label in found.tolist()], np.float32)
    return codes[np.searchsorted(found, labels)]


def to_json(classes: np.ndarray) -> list[Any]:
    """Numbers, booleans and text stay as they are; other labels are saved as their text."""
    if classes.dtype.kind in "biuf":
        return classes.tolist()
    if classes.dtype.kind == "S":
        return [label.decode("latin-1") for label in classes.tolist()]
    return [str(label) for label in classes]


def to_metadata(classes: np.ndarray) -> dict[str, Any]:
    """Bytes and dates also record their type, by which they are read back."""
    kind = {"S": "bytes", "M": "datetime64"}.get(classes.dtype.kind)
    return {"classes": to_json(classes)} | ({"class_type": kind} if kind else {})


def from_metadata(metadata: Mapping[str, Any], n_classes: int) -> np.ndarray:
    classes, kind = from_json(metadata.get("classes"), n_classes), metadata.get("class_type")
    try:
        if kind == "bytes":
            return np.array([label.encode("latin-1") for label in classes])
        return np.array(classes.tolist(), "datetime64") if kind == "datetime64" else classes
    except (AttributeError, ValueError):
        raise XGBoostError(f"The model file's class labels are not of the type {kind}.") from None


def from_json(labels: Any, n_classes: int) -> np.ndarray:
    if labels is None:
        return np.arange(n_classes)
    # A model that saw one class is a binary one.
    fits = isinstance(labels, list) and bool(labels) and max(len(labels), 2) == n_classes
    if not fits or not all(isinstance(label, str | int | float) for label in labels):
        raise XGBoostError(f"The model file's class labels do not fit its {n_classes} classes.")
    return np.array(labels, object if isinstance(labels[0], str) else None)


def row_weights(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Each row's own weight times that of its class."""
    if codes.ndim > 1:
        raise XGBoostError("class_weight needs one column of labels. Use sample_weight instead.")
    picks = codes.astype(np.intp)
    by_class = class_weights(class_weight, classes, class_buckets(len(classes), picks, weights))
    return by_class[picks] * (1 if weights is None else weights)


def class_buckets(n_classes: int, codes: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Each class's weight in integer buckets, which add up alike however the rows are divided."""
    places, sizes = bucket_term(np.asarray(1.0 if weights is None else weights, np.float64))
    buckets = np.zeros((n_classes, TOTAL_SIZE), np.int64)
    np.add.at(buckets, (codes, places), sizes)
    return buckets


def class_weights(class_weight: Any, classes: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """By class, given the `class_buckets` of all the rows."""
    if isinstance(class_weight, Mapping):
        return compute_class_weight(dict(class_weight), classes=classes, y=classes)
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = total_of(buckets)
        return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, np.inf))
    raise XGBoostError(f"class_weight is 'balanced' or a dict, not {class_weight!r}.")
