"""Run the packaged configs. The command line does all its training, prediction and scoring this way."""

import json
from importlib.resources import files
from typing import Any

from monai.bundle import ConfigParser

from ..errors import user_error


def template(name: str) -> dict[str, Any]:
    return dict(json.loads((files(__package__) / "templates" / f"{name}.json").read_bytes()))


def run_packaged(name: str, **overrides: Any) -> ConfigParser:
    """Run `templates/<name>.json` with overrides, as `python -m monai.bundle run` would, and return its parser."""
    parser = ConfigParser(template(name))
    parser.update(overrides)
    try:
        parser.get_parsed_content("run")
    except RuntimeError as error:
        if cause := user_error(error):
            raise cause from cause.__cause__
        raise
    return parser
