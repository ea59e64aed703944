"""Tiny data sets in the layouts and mask encodings that the public ones ship in.

Each builder takes `(folder, count)` and returns the truth of the labelled cases by name, as label maps in the slice
frame `(S, H, W)`: 0 is background and class `c` is `c + 1`. For nuclei they hold instance numbers. The targets stand
out from the background, so that a few training steps learn them. `LAYOUTS[name]` is `(task, builder)`.
"""

import json
from functools import partial

import nibabel as nib
import numpy as np
from PIL import Image

VOLUME, PICTURE = (8, 40, 48), (1, 48, 64)
_SLICE_FRAME = np.array([[0, 0, -1.4, 40.0], [0, -1.6, 0, 25.0], [3.0, 0, 0, -210.0], [0, 0, 0, 1]])


def blobs(seed, classes, shape):
    """An off-centre organ (1) with the other classes inside it. A volume's first and last slices are empty."""
    random = np.random.default_rng(seed)
    position = (np.moveaxis(np.indices(shape), 0, -1) + 0.5) / shape
    centre = np.array([0.5, *random.uniform([0.36, 0.32], [0.5, 0.45])])
    radii = np.array([0.36, 0.28, 0.24])
    labels = np.zeros(shape, np.uint8)
    for value, (shift, scale) in enumerate([(0, 1), (-0.1, 0.42), (0.13, 0.3)][:classes], 1):
        labels[(((position - centre - [0, shift, 0]) / (radii * [1, scale, scale])) ** 2).sum(axis=-1) < 1] = value
    return labels


def nuclei(seed):
    """Four instances, of which the first two touch."""
    rows, columns = np.indices(PICTURE[1:])
    shift = np.random.default_rng(seed).integers(0, 5, 2)
    labels = np.zeros(PICTURE, np.uint16)
    for number, (row, column) in enumerate(np.array([(10, 10), (12, 20), (30, 16), (28, 46)]) + shift, 1):
        labels[0, (rows - row) ** 2 + (columns - column) ** 2 < 36] = number
    return labels


def hounsfield(labels, seed):
    return (np.array([-100, 150, 40, 0])[labels] + np.random.default_rng(seed).normal(0, 8, labels.shape)).astype("i2")


def photograph(labels, seed):
    colours = np.array([(60, 40, 50), (210, 150, 130), (120, 90, 220)])[labels[0]]
    return (colours + np.random.default_rng(seed).integers(-8, 8, colours.shape)).astype(np.uint8)


def save_volume(path, slices, axes="LPS", *, placed=True):
    """Store `(S, H, W)` with its axes in the order `axes`. Unless `placed`, the affine is the identity."""
    change = nib.orientations.ornt_transform(nib.io_orientation(_SLICE_FRAME), nib.orientations.axcodes2ornt(axes))
    image = nib.Nifti1Image(slices, _SLICE_FRAME).as_reoriented(change)
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image if placed else nib.Nifti1Image(np.asarray(image.dataobj), np.eye(4)), path)
    return path


def save_picture(path, pixels, mode=None, **options):
    image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels)
    path.parent.mkdir(parents=True, exist_ok=True)
    (image.convert(mode) if mode else image).save(path, **options)
    return path


def greys(labels, *levels):
    return np.array(levels, np.uint8)[labels]


def write_kits(folder, count=4, year=23):
    truth = {f"case_{number:05}": blobs(number, 2 if year == 19 else 3, VOLUME) for number in range(count)}
    for seed, (name, labels) in enumerate(truth.items()):
        save_volume(folder / name / "imaging.nii.gz", hounsfield(labels, seed).astype(np.float32), "IPL")
        save_volume(folder / name / f"{'aggregated_MAJ_seg' if year == 21 else 'segmentation'}.nii.gz", labels, "IPL")
        extras = {
            19: [],
            21: ["aggregated_AND_seg", "aggregated_OR_seg", "segmentations/kidney_instance-1_annotation-1"],
            23: ["instances/kidney_instance-1_annotation-1"],
        }
        for extra in extras[year]:
            save_volume(folder / name / f"{extra}.nii.gz", np.ones_like(labels), "IPL")
    if year == 19:
        save_volume(folder / "case_00210/imaging.nii.gz", hounsfield(blobs(210, 2, VOLUME), 210), "IPL")
    return truth


def write_lits(folder, count=4):
    """The odd cases have a label with an identity affine, though their image is flipped."""
    truth = {f"volume-{number}": blobs(number, 2, VOLUME) for number in range(8, 8 + count)}
    for number, labels in enumerate(truth.values(), 8):
        batch = folder / f"Training Batch {1 + number % 2}"
        save_volume(batch / f"volume-{number}.nii", hounsfield(labels, number), "LAS")
        save_volume(batch / f"segmentation-{number}.nii", labels, "LAS", placed=number % 2 == 0)
    return truth


def write_decathlon(folder, count=4, names=("spleen",), modality="CT", nnunet=False):
    truth = {f"organ_{number}": blobs(number, len(names), VOLUME) for number in range(8, 8 + count)}
    channel = "_0000" if nnunet else ""
    for seed, (name, labels) in enumerate(truth.items()):
        image = hounsfield(labels, seed) + (0 if modality == "CT" else 300)
        save_volume(folder / f"imagesTr/{name}{channel}.nii.gz", image, "RAS")
        save_volume(folder / f"labelsTr/{name}.nii.gz", labels.astype(np.float32), "RAS")
        (folder / f"imagesTr/._{name}.nii.gz").write_bytes(b"\0\5\26\7")
    save_volume(folder / f"imagesTs/organ_1{channel}.nii.gz", hounsfield(blobs(1, len(names), VOLUME), 99), "RAS")
    numbered = list(enumerate(["background", *names]))
    if nnunet:
        described = {"channel_names": {"0": modality}, "labels": {name: value for value, name in numbered}}
    else:
        described = {"modality": {"0": modality}, "labels": dict(numbered)}
    (folder / "dataset.json").write_text(json.dumps(described, indent=1))
    return truth


def write_pictures(
    folder, count=6, *, image="images/{}.png", mask="masks/{}.png", levels=(0, 255), name="p{}", first=0
):
    """`image` and `mask` are paths with a place for the case's name. `levels` are the stored value of each class."""
    truth = {name.format(number): blobs(number, len(levels) - 1, PICTURE) for number in range(first, first + count)}
    for seed, (case, labels) in enumerate(truth.items(), first):
        save_picture(folder / image.format(case), photograph(labels, seed))
        mode = "RGB" if mask.endswith(".jpg") else None
        save_picture(folder / mask.format(case), greys(labels, *levels), mode)
    return truth


def write_sun_seg(folder, count=6):
    """Clips of two frames. The first two are of one video, and a last one is for testing."""
    clips = ["TrainDataset/{}/case1_1", "TrainDataset/{}/case1_2"]
    clips += [f"TrainDataset/{{}}/case{number}" for number in range(2, count // 2)]
    truth = {}
    for place, clip in enumerate([*clips, "TestEasyDataset/Unseen/{}/case90"]):
        image, mask = clip.format("Frame") + "/{}.jpg", clip.format("GT") + "/{}.png"
        frames = write_pictures(folder, 2, image=image, mask=mask, name="case_M_image{:04}", first=2 * place)
        for name, labels in frames.items():
            save_picture(folder / clip.format("Edge") / f"{name}.png", labels)
        truth |= frames
    return truth


def write_dsb(folder, count=6, one_file=False):
    truth = {f"{number}ab{number}f": nuclei(number) for number in range(count)}
    for seed, (name, labels) in enumerate(truth.items()):
        own = folder if one_file else folder / "stage1_train" / name
        save_picture(own / f"images/{name}.png", photograph(np.minimum(labels, 1), seed), "RGBA")
        if one_file:
            save_picture(own / f"masks/{name}.png", labels * 300)
        for number in [] if one_file else range(1, labels.max() + 1):
            save_picture(own / f"masks/{number}e{seed}d.png", greys((labels == number).astype(int), 0, 255))
    return truth


def write_wbc(folder, count=6):
    """Both sources number their images from 001."""
    truth = {}
    for source in (1, 2):
        for number in range(1, count // 2 + 1):
            truth[f"Dataset {source}_{number:03}"] = labels = blobs(100 * source + number, 2, PICTURE)
            save_picture(folder / f"Dataset {source}/{number:03}.bmp", photograph(labels, 100 * source + number))
            save_picture(folder / f"Dataset {source}/{number:03}.png", greys(labels, 0, 128, 255))
    return truth


def write_isic(folder, count=6):
    image, mask = "ISIC2018_Task1-2_Training_Input/{}.jpg", "ISIC2018_Task1_Training_GroundTruth/{}_segmentation.png"
    truth = write_pictures(folder, count, image=image, mask=mask, name="ISIC_{:07}")
    save_picture(folder / "ISIC2018_Task1-2_Training_Input/ISIC_0000000_superpixels.png", nuclei(0))
    return truth


def write_shenzhen(folder, count=6):
    truth = write_pictures(folder, count, image="CXR_png/{}.png", mask="mask/{}_mask.png", name="CHNCXR_{:04}_0")
    save_picture(folder / "CXR_png/CHNCXR_0600_1.png", photograph(blobs(600, 1, PICTURE), 600))
    return truth


def write_montgomery(folder, count=6):
    truth = {}
    for number in range(count):
        name, left = f"MCUCXR_{number:04}_0", blobs(number, 1, (1, 48, 32))
        sides = {"left": np.dstack([left, 0 * left]), "right": np.dstack([0 * left, left[..., ::-1]])}
        truth[name] = sides["left"] | sides["right"]
        save_picture(folder / f"CXR_png/{name}.png", photograph(truth[name], number), "L")
        for side, labels in sides.items():
            save_picture(folder / f"ManualMask/{side}Mask/{name}.png", labels > 0)
    return truth


def write_refuge(folder, count=6):
    write = partial(write_pictures, folder, levels=(255, 128, 0))
    image, mask = "Training400/Glaucoma/{}.jpg", "Annotation-Training400/Disc_Cup_Masks/Glaucoma/{}.bmp"
    truth = write(count, image=image, mask=mask, name="g{:04}")
    save_picture(folder / "Annotation-Training400/Disc_Cup_Fovea_Illustration/Glaucoma/g0000.jpg", nuclei(0) > 0, "L")
    image, mask = "Test400/{}.jpg", "REFUGE-Test-GT/Disc_Cup_Masks/G/{}.bmp"
    return truth | write(1, image=image, mask=mask, name="T{:04}", first=count)


def write_structures(folder, count=4, names=("liver", "tumour")):
    """A file for each class, as TotalSegmentator writes them."""
    truth = {f"s{number:04}": blobs(number, len(names), VOLUME) for number in range(count)}
    for seed, (case, labels) in enumerate(truth.items()):
        save_volume(folder / case / "ct.nii.gz", hounsfield(labels, seed), "RAS")
        for value, name in enumerate(names, 1):
            save_volume(folder / case / f"segmentations/{name}.nii.gz", (labels == value).astype(np.uint8), "RAS")
    return truth


LAYOUTS = {
    "kits": ("kits", write_kits),
    "kits21": ("kits", partial(write_kits, year=21)),
    "kits19": ("kits", partial(write_kits, year=19)),
    "lits": ("lits", write_lits),
    "decathlon_liver": ("lits", partial(write_decathlon, names=("liver", "cancer"))),
    "structures": ("lits", write_structures),
    "spleen": ("spleen", write_decathlon),
    "nnunet": ("spleen", partial(write_decathlon, nnunet=True)),
    "polyp": ("polyp", partial(write_pictures, image="Kvasir-SEG/images/{}.jpg", mask="Kvasir-SEG/masks/{}.jpg")),
    "sun_seg": ("polyp", write_sun_seg),
    "nuclei": ("nuclei", write_dsb),
    "instance_maps": ("nuclei", partial(write_dsb, one_file=True)),
    "wbc": ("wbc", write_wbc),
    "isic": ("isic", write_isic),
    "xray": ("xray", write_montgomery),
    "shenzhen": ("xray", write_shenzhen),
    "refuge": ("refuge", write_refuge),
    "custom": ("custom", partial(write_decathlon, names=("prostate", "nodule"), modality="MRI")),
}
"""Each preset's own name is among the keys."""
