"""What the headers say about one volume or picture. Its voxels stay on disk until `read_voxels` is called."""

from dataclasses import dataclass, field
from pathlib import Path

from ..geometry import Grid


@dataclass(frozen=True, eq=False)
class Scan:
    name: str
    """What outputs are called: the file's stem, the case folder for KiTS, or a folder-based name for DICOM."""
    files: tuple[Path, ...]
    """One file, or the files of a DICOM series in the order of the grid's `K` axis."""
    grid: Grid
    channels: int = 1
    """1 for grey values, 3 for RGB."""
    modality: str | None = None
    """DICOM's code, such as `CT`, `MR` or `CR`. Other formats do not say."""
    patient: str | None = None
    """A one-way hash that is equal for scans of one patient, where the format names the patient."""
    instance_uids: tuple[str, ...] = ()
    """The SOPInstanceUID of each file."""

    @property
    def path(self) -> Path:
        """What a message calls the scan: its file, or the folder of its series."""
        return self.files[0] if len(self.files) == 1 else self.files[0].parent


@dataclass
class FoundScans:
    scans: list[Scan] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Files that are rightly passed over, such as localisers and reports, each with the reason."""
    problems: list[str] = field(default_factory=list)
    """Files that should be scans and cannot be read, each with the cause and the remedy."""
