"""NRRD and MetaImage, through SimpleITK."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import WeakMedError, reading
from .affines import LPS_TO_RAS, is_identity, volume_grid, volume_shape
from .scan import Scan

_KIND = "NRRD or MetaImage"


def open_itk(path: Path) -> Scan:
    with reading(path, _KIND):
        reader = _reader(path)
        reader.ReadImageInformation()
        shape = volume_shape(path, reader.GetSize())
        if reader.GetNumberOfComponents() != 1:
            raise WeakMedError(
                f"{path} has {reader.GetNumberOfComponents()} values in each voxel, but a volume has one. "
                "Save each time point, channel or layer as a file of its own."
            )
        axes = min(reader.GetDimension(), 3)
        steps = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1)) * reader.GetSpacing()
        lps = np.eye(4)
        lps[:axes, :axes] = steps[:axes, :axes]
        lps[:axes, 3] = reader.GetOrigin()[:axes]
        affine = LPS_TO_RAS @ lps
        placed = reader.GetImageIO() == "MetaImageIO" or reader.HasMetaDataKey("NRRD_space")
        grid = volume_grid(path, shape, affine)
    return Scan(path.name, (path,), grid, has_orientation=placed and not is_identity(affine), format="itk")


def read_itk(scan: Scan) -> np.ndarray:
    """`(1, I, J, K)`."""
    import SimpleITK as sitk

    with reading(scan.path, _KIND):
        return sitk.GetArrayFromImage(_reader(scan.path).Execute()).T.reshape(1, *scan.grid.shape)


def _reader(path: Path) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO")
    reader.SetFileName(str(path))
    return reader
