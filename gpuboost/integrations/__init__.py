"""Ways to other tools: callbacks for Optuna, MLflow and W&B, and models for other runtimes."""

from gpuboost.integrations.export import encode, portable
from gpuboost.integrations.mlflow import MLflowCallback
from gpuboost.integrations.optuna import PruningCallback
from gpuboost.integrations.wandb import WandbCallback

__all__ = ["MLflowCallback", "PruningCallback", "WandbCallback", "encode", "portable"]
