"""Find the cases in a folder, pair them with their labels, split them and check them."""

from .case import Case, CaseSet, Split
from .checks import Checked, check_cases
from .find import find_cases, find_inputs
from .splits import split_cases
from .truth import read_boxes, read_truth

__all__ = [
    "Case",
    "CaseSet",
    "Checked",
    "Split",
    "check_cases",
    "find_cases",
    "find_inputs",
    "read_boxes",
    "read_truth",
    "split_cases",
]
