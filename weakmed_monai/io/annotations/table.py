"""The rows of a CSV file, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ...errors import WeakMedError
from .records import number

HEADER_WITHIN_LINES = 30
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}(?P<mark>[.,\s])[0-9]{3}(?P<decimals>(?!(?P=mark))[.,][0-9]+)?")
_DECIMAL_POINT = re.compile(r";-?(?![1-9]\.[0-9]{3}[;\s])[0-9]+\.[0-9]+(?=[;\s])")


@dataclass(frozen=True)
class Table:
    text: str
    """From the header on."""
    header_line: int
    delimiter: str
    columns: list[str]
    """In lower case, with letters and digits only: `X min (mm)` is `xminmm`."""

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line number, but for blank rows, comments and repeats of the header."""
        reader = csv.reader(io.StringIO(self.text, newline=None), delimiter=self.delimiter, skipinitialspace=True)
        header = next(reader)
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and row != header and not cells[0].startswith("# "):
                yield self.header_line + reader.line_num - 1, cells

    def named(self, cells: list[str]) -> dict[str, str]:
        """A row's cells by column. Spreadsheets leave out empty cells at the end."""
        if any(cells[len(self.columns) :]):
            raise WeakMedError(
                f"it has {len(cells)} cells, and the header has {len(self.columns)}. "
                f"Put quotes round a value that holds `{self.delimiter}`."
            )
        return dict(zip(self.columns, cells + [""] * len(self.columns), strict=False))

    def number(self, cell: str, column: str) -> float:
        """A number with a decimal point or a decimal comma, and perhaps a mark between its thousands."""
        cell = cell.replace("\N{MINUS SIGN}", "-")
        if grouped := _GROUPED.fullmatch(cell):
            mark = grouped["mark"]
            if grouped["decimals"] or mark.isspace():
                cell = cell.replace(mark, "")
            elif (mark == "." and self._may_group_by_point) or (mark == "," and self.delimiter != ";"):
                raise WeakMedError(f"`{column}` is {cell}, whose `{mark}` may mark decimals or thousands. Reformat it.")
        return number(cell.replace(",", ".") if re.fullmatch(r"[-+]?[0-9]+,[0-9]+", cell) else cell, f"`{column}`")

    @cached_property
    def _may_group_by_point(self) -> bool:
        """Semicolons come from the locales that write 1.234 for 1234, unless another number shows a decimal point."""
        return self.delimiter == ";" and not _DECIMAL_POINT.search(self.text)


def find_table(text: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The table under the first line that `is_header` accepts, whatever its delimiter and the titles above it."""
    lines = list(islice(io.StringIO(text[:100_000], newline=""), HEADER_WITHIN_LINES))
    for place, line in enumerate(lines):
        for delimiter in ",;\t|":
            columns = [re.sub(r"[\W_]+", "", cell.casefold()) for cell in next(csv.reader([line], delimiter=delimiter))]
            if is_header(columns):
                return Table(text[sum(map(len, lines[:place])) :], place + 1, delimiter, columns)
    return None
