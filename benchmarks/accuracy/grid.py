"""Which runs the accuracy benchmark makes."""

from typing import NamedTuple

from weakmed_monai.settings import RECIPES

SETS = {
    "ct_lits": ("lits", "Liver CT"),
    "mr_chaos": ("custom", "MR organs"),
    "polyp_kvasir": ("polyp", "Kvasir"),
    "wbc": ("wbc", "WBC"),
    "nuclei_dsb2018": ("nuclei", "Nuclei"),
    "skin_ham10000": ("isic", "Skin"),
    "xray_lungs": ("xray", "Lungs"),
    "fundus_refuge": ("refuge", "Fundus"),
}
"""Each set's folder, its task and its heading."""

QUARTER = "quarter"
VARIANTS = {name: {"recipe": name} for name in RECIPES} | {
    "no-teacher": {"teacher_weight": 0},
    "no-edges": {"edge_rounds": 0},
    "resnet34": {"encoder": "resnet34"},
    QUARTER: {},
}
"""The settings of each row. `quarter` is the default recipe on every fourth training patient."""


class Cell(NamedTuple):
    data: str
    variant: str
    seed: int = 0

    def __str__(self) -> str:
        return f"{self.data}.{self.variant}.{self.seed}"


ABLATED = ("polyp_kvasir", "wbc", "xray_lungs")
STANDARD = [
    *(Cell(data, variant) for variant in ("default", "masks", "paper", "filled") for data in SETS),
    *(Cell(data, variant) for variant in ("m2b", "sc", "boxinst", "boxlevelset", "discobox") for data in ABLATED),
    *(Cell("wbc", "default", seed) for seed in (1, 2)),
    *(Cell("wbc", variant) for variant in ("resnet34", QUARTER)),
    *(Cell(data, variant) for variant in ("no-edges", "no-teacher") for data in ABLATED),
]
