"""Training for many rounds: `train` and `cv`, over one loop of callbacks."""

from gpuboost.training.folds import cv
from gpuboost.training.single import train

__all__ = ["cv", "train"]
