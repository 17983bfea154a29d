"""TensorFlow fed from a store. Importing this module imports TensorFlow.

`dataset` and `queue` need no compiler. `Ops` needs the custom ops that `make tensorflow` builds.
"""

from ._datasets import dataset, queue
from ._ops import Ops

__all__ = ["Ops", "dataset", "queue"]
