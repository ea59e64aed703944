"""`weakmed evaluate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .predictor_options import add_predictor_options, predictor_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN", type=Path, help="the output folder of `weakmed train`")
    parser.add_argument("dataset_dir", metavar="DATA", type=Path, help="a folder of images with masks or boxes")
    parser.add_argument(
        "--output", dest="output_dir", metavar="DIR", type=Path, required=True, help="a folder for the results"
    )
    parser.add_argument(
        "--split",
        choices=("test", "val", "all"),
        help="the cases marked test, those that the run validated on, or all (default: test if there are any)",
    )
    parser.add_argument("--complete", action="store_true", help="declare that whatever has no label is background")
    parser.add_argument("--tolerance", metavar="MM", type=float, help="for surface Dice; in pictures, pixels (2)")
    add_predictor_options(parser)


def run(arguments: Namespace) -> None:
    given = vars(arguments) | predictor_options(arguments)

    from ..bundle.packaged import run_packaged

    run_packaged("evaluate", **given)
