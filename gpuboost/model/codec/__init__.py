"""XGBoost's model format, read and written. `gpuboost.model.files` is the way in."""
