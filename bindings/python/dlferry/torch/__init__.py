"""PyTorch fed through a store, and exported to plans. Importing this module imports PyTorch."""

from ._loader import DataLoader
from ._plan import to_plan
from ._training import training_step

__all__ = ["DataLoader", "to_plan", "training_step"]
