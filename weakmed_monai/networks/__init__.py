"""Networks. They see tensors only."""

from .scales import ScalesInferer
from .segmenter import Segmenter

__all__ = ["ScalesInferer", "Segmenter"]
