"""Match the names that files give their classes to the classes of a task."""

import re

from ..tasks import Task


def plain_name(name: str) -> str:
    """A name without case, spacing or punctuation: `Left_Kidney` and `left kidney` are both `leftkidney`."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def match_class(name: str, task: Task) -> int | None:
    """The channel of the class that has this name or, failing that, this alias."""
    wanted = plain_name(name)
    names = [(channel, item.name) for channel, item in enumerate(task.classes)]
    aliases = [(channel, alias) for channel, item in enumerate(task.classes) for alias in item.aliases]
    return next((channel for channel, known in names + aliases if plain_name(known) == wanted), None)
