import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image, ImageOps

from tests.scan_files import phantom
from weakmed_monai import limits
from weakmed_monai.errors import WeakMedError
from weakmed_monai.io import open_scan, read_label_values, read_voxels, write_mask

RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
LABELS = phantom()[1][:, :, 4]
WHITE = (LABELS > 0) * np.uint8(255)


def saved(image, path, **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return open_scan(path)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.TIF", "a.webp"])
def test_colour_keeps_its_axes(tmp_path, name):
    scan = saved(RGB, tmp_path / name, lossless=True)
    assert (scan.name, scan.grid.shape, scan.channels) == ("a", (12, 20), 3)
    np.testing.assert_array_equal(read_voxels(scan), RGB.transpose(2, 0, 1))


@pytest.mark.parametrize("mode", ["RGBA", "P", "CMYK", "LA", "L"])
def test_other_modes_give_what_is_displayed(tmp_path, mode):
    image = Image.fromarray(RGB).convert(mode)
    expected = np.atleast_3d(image.convert("L" if "L" in mode else "RGB")).transpose(2, 0, 1)
    np.testing.assert_array_equal(read_voxels(saved(image, tmp_path / "a.tif")), expected)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_16_bits_are_kept(tmp_path, name, channels):
    deep = RGB[..., :channels].astype(np.uint16) * 13
    sitk.WriteImage(sitk.GetImageFromArray(deep.squeeze(), isVector=channels > 1), tmp_path / name)
    np.testing.assert_array_equal(read_voxels(open_scan(tmp_path / name)), deep.transpose(2, 0, 1))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_and_the_mask_is_upright(tmp_path, name, mode, orientation):
    image = Image.fromarray(RGB).convert(mode)
    image.getexif()[0x0112] = orientation
    scan = saved(image, tmp_path / name, exif=image.getexif())
    upright = np.atleast_3d(ImageOps.exif_transpose(Image.open(scan.path) if name == "a.jpg" else image))
    assert scan.exif_orientation == orientation and scan.grid.shape == upright.shape[:2]
    np.testing.assert_array_equal(read_voxels(scan), upright.transpose(2, 0, 1))
    mask = Image.open(write_mask(upright[..., 0] // 100, scan, tmp_path / "out"))
    np.testing.assert_array_equal(ImageOps.exif_transpose(mask), upright[..., 0] // 100)


def palette():
    image = Image.fromarray(LABELS)
    image.putpalette([0, 0, 0, 200, 0, 0, 0, 90, 0])
    return image


@pytest.mark.parametrize(
    "image, expected",
    [
        (palette(), LABELS),
        (LABELS > 0, LABELS > 0),
        (LABELS * np.uint16(1000), LABELS * np.uint16(1000)),
        (np.dstack([LABELS] * 3), LABELS),
        (np.dstack([LABELS, LABELS, LABELS, WHITE | 255]), LABELS),
        (np.dstack([WHITE * 0, WHITE, WHITE * 0]), WHITE),
        (np.dstack([WHITE | 255] * 3 + [WHITE]), WHITE),
        (np.dstack([WHITE * 0] * 3 + [WHITE]), WHITE),
    ],
    ids=["palette", "1-bit", "16-bit", "grey RGB", "opaque RGBA", "green", "white on clear", "alpha alone"],
)
def test_mask_values(tmp_path, image, expected):
    np.testing.assert_array_equal(read_label_values(saved(image, tmp_path / "a.png")), expected)


@pytest.mark.parametrize("colour", [(1, 1, 1), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0)])
def test_a_jpeg_mask_in_one_colour_keeps_its_shape(tmp_path, colour):
    shape = np.kron(WHITE, np.ones((5, 5), np.uint8))
    values = read_label_values(saved(shape[..., None] * np.uint8(colour), tmp_path / "a.jpg"))
    assert ((values > 127) != (shape > 0)).sum() < 0.03 * (shape > 0).sum()


@pytest.mark.parametrize("second", [(0, 90, 0), (200, 60, 0), (200, 200, 200), (0, 0, 40)])
@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_mask_in_several_colours_is_refused(tmp_path, second, name):
    labels = LABELS.repeat(8, 0).repeat(8, 1)
    with pytest.raises(WeakMedError, match="several colours"):
        read_label_values(saved(np.uint8([(0, 0, 0), (200, 0, 0), second])[labels], tmp_path / name))


def test_a_stack_is_refused_but_a_thumbnail_is_ignored(tmp_path):
    with pytest.raises(WeakMedError, match="stack of pages"):
        saved(RGB, tmp_path / "a.tif", save_all=True, append_images=[Image.fromarray(RGB)])
    scan = saved(RGB, tmp_path / "b.tif", save_all=True, append_images=[Image.fromarray(RGB[:4, :4])])
    np.testing.assert_array_equal(read_voxels(scan), RGB.transpose(2, 0, 1))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif"])
def test_a_truncated_picture_is_an_error(tmp_path, name):
    path = saved(RGB, tmp_path / name).path
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(WeakMedError, match=name):
        read_voxels(open_scan(path))


def test_too_many_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS", 239)
    with pytest.raises(WeakMedError, match="12x20 pixels, and the limit is 239"):
        saved(RGB, tmp_path / "a.png")
