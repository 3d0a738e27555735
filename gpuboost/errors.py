"""The errors that gpuboost raises besides Python's own."""


class XGBoostError(ValueError):
    """Bad input or a bad model file, under the name that XGBoost programs catch."""


class DeviceError(XGBoostError):
    """The requested device cannot do the job; the message says why and what to change."""
