"""Medical image segmentation trained from bounding boxes."""

__version__ = "0.1.0"
