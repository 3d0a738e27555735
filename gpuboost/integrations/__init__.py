"""Callbacks for Optuna, MLflow and Weights & Biases. Each imports its tool when it is made."""

from gpuboost.integrations.mlflow import MLflowCallback
from gpuboost.integrations.optuna import PruningCallback
from gpuboost.integrations.wandb import WandbCallback

__all__ = ["MLflowCallback", "PruningCallback", "WandbCallback"]
