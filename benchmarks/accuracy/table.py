"""The finished cells as Markdown tables. Scores are Dice in percent on the test split."""

from statistics import mean

from .grid import DRAWINGS, SETS, SHAPES, VARIANTS, Cell
from .shapes import KINDS


def _table(heading: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *rows])


def _dice(summary: dict) -> float:
    return 100 * summary["mean"]["dice"]["mean"]


def _row(name: str, values: list[float | None]) -> list[str]:
    overall = None if None in values else mean(values)
    return [name, *("" if value is None else f"{value:.1f}" for value in (*values, overall))]


def tables(results: dict[Cell, dict]) -> str:
    sets = [data for data in SETS if any(cell.data == data for cell in results)]

    def scores(variant: str, seed: int = 0, key: str = "test") -> list[float | None]:
        summaries = (results.get(Cell(data, variant, seed), {}).get(key) for data in sets)
        return [summary and _dice(summary) for summary in summaries]

    runs = [(name, seed) for name in VARIANTS for seed in sorted({c.seed for c in results if c.variant == name})]
    rows = [_row(f"`{name}`" + (f", seed {seed}" if seed else ""), scores(name, seed)) for name, seed in runs]
    for key, chosen in (("thresholds_by_masks", "thresholds"), ("both_by_masks", "checkpoint and thresholds")):
        for seed in (seed for name, seed in runs if name == "default" and any(scores(name, seed, key))):
            rows.append(_row(f"`default`, seed {seed}, {chosen} chosen with masks", scores("default", seed, key)))
    overall = _table(["", *(SETS[data][1] for data in sets), "Mean"], rows)

    compared = ("default", "masks", "paper", "filled")
    by_class, by_size = [], []
    for data in sets:
        if not all(Cell(data, variant) in results for variant in compared):
            continue
        summaries = [results[Cell(data, variant)]["test"] for variant in compared]
        for name in summaries[0]["classes"]:
            classes = [summary["classes"][name] for summary in summaries]
            if len(summaries[0]["classes"]) > 1:
                by_class.append([f"{SETS[data][1]}: {name}", *(f"{100 * one['dice']['mean']:.1f}" for one in classes)])
            for bins in zip(*(one.get("dice_by_size", ()) for one in classes), strict=True):
                size = f"{bins[0]['from']} to {bins[0]['to']}" if bins[0]["to"] else f"from {bins[0]['from']}"
                label = f"{SETS[data][1]}: {name}, {size} {summaries[0]['length_unit']}"
                by_size.append([label, str(bins[0]["pieces"]), *(f"{100 * one['dice']:.1f}" for one in bins)])
    names = [f"`{variant}`" for variant in compared]
    details = [_table(["Class", *names], by_class), _table(["Diameter", "Pieces", *names], by_size)]
    return "\n".join([overall, *details, _by_drawing(results), _by_shape(results)])


def _by_drawing(results: dict[Cell, dict]) -> str:
    """Each recipe on other labels, beside the default recipe on tight boxes. Liver CT counts the liver alone."""

    def score(data: str, variant: str) -> str:
        if (summary := results.get(Cell(data, variant), {}).get("test")) is None:
            return ""
        return f"{100 * summary['classes']['liver']['dice']['mean'] if data == 'ct_lits' else _dice(summary):.1f}"

    rows = []
    for drawing, labels in DRAWINGS.items():
        for data, (_, heading) in SETS.items():
            scores = [score(data, f"{recipe}+{drawing}") for recipe in ("default", "paper", "masks")]
            if any(scores):
                rows.append([labels, heading, score(data, "default"), *scores])
    return _table(["Labels", "Set", "Tight boxes", "`default`", "`paper`", "`masks`"], rows)


def _by_shape(results: dict[Cell, dict]) -> str:
    classes = {cell.variant: results[cell]["test"]["classes"] for cell in sorted(results) if cell.data == SHAPES}
    rows = [
        [f"`{name}`", *(f"{100 * one[kind]['dice']['mean']:.1f}" for kind in KINDS)] for name, one in classes.items()
    ]
    return _table(["", *KINDS], rows)
