"""The trained model, its file formats and its descriptions."""
