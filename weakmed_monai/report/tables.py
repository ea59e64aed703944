"""A summary of scores in words and tables, for the terminal and the page alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..metrics.box_scores import MATCH_IOU
from ..metrics.summary import METRICS, OUTCOMES

_SPLITS = {"test": "the test split", "val": "the run's validation cases", "all": "all labelled cases"}
_NONE = "-"


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[list[str]]
    """The headings come first."""
    note: str = ""

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in self.rows]
        return "\n".join([self.title, *(f"  {line}" for line in lines)])


def summary_text(summary: dict[str, Any]) -> str:
    return "\n\n".join(["\n".join(facts(summary)), *(table.text() for table in tables(summary))])


def facts(summary: dict[str, Any]) -> Iterator[str]:
    """What was scored, and how."""
    cases, patients = counted(summary["cases"], "case"), counted(summary["patients"], "patient")
    yield f"Scored on {_SPLITS[summary['split']]}: {cases} of {patients}."
    left_out = summary["training_cases_left_out"]
    if left_out is None:
        yield "A model keeps no record of its training cases, so some of them may be among these."
    elif left_out:
        yield f"Left out, as images or patients that the model trained on: {counted(left_out, 'case')}."
    if count := summary["validation_cases"]:
        yield f"Validation cases among them: {count}. They chose the checkpoint and thresholds, so they may flatter it."
    if count := summary.get("placeholder_spacing_cases"):
        yield f"The spacing of {counted(count, 'case')} looks like a placeholder, so mm and ml are not to be trusted."
    yield f"Post-processing: {summary['post_processing']}."
    if "box_iou" in summary["mean"]:
        yield "Cases without masks get box scores, which judge place and extent but not shape."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def tables(summary: dict[str, Any]) -> Iterator[Table]:
    classes, unit = summary["classes"], summary["length_unit"]
    if "dice" in summary["mean"]:
        note = (
            "A false positive on empty truth, like a miss, scores 0. Neither has an HD95, so its mean leaves them "
            "out. Where truth and prediction are both empty there is no score."
        )
        yield _score_table("Scores against masks", summary, "dice", ["iou", "hd95", "surface_dice"], note)
    if "box_iou" in summary["mean"]:
        note = (
            "Box IoU compares the filled boxes of the prediction with the filled true ones, on labelled slices. Box "
            f"recall is the share of true boxes that a predicted box matches at an IoU of {MATCH_IOU} or more."
        )
        yield _score_table("Scores against boxes", summary, "box_iou", ["box_recall"], note)

    rows = [["class", *(outcome.replace("_", " ") for outcome in OUTCOMES)]]
    rows[0].append(f"{summary['size_unit']} on empty truth: mean (most)")
    for name, about in classes.items():
        size = about["false_positive_size"]
        sizes = f"{size['mean']:.2f} ({size['most']:.2f})" if size else _NONE
        rows.append([name, *(str(about["outcomes"][outcome]) for outcome in OUTCOMES), sizes])
    yield Table("Cases by outcome", rows, "Present: the class is in both the truth and the prediction.")

    rows = [["class", f"diameter ({unit})", "pieces", "found", "Dice"]]
    for name, about in classes.items():
        for one in about.get("dice_by_size", ()):
            span = f"{one['from']} to {one['to']}" if one["to"] else f"{one['from']} or more"
            rows.append([name, span, str(one["pieces"]), str(one["found"]), f"{one['dice']:.3f}"])
    if rows[1:]:
        note = "Each connected piece of the truth is scored alone. It is found if the prediction overlaps it at all."
        yield Table("Dice by target size", rows, note)


def _score_table(title: str, summary: dict[str, Any], first: str, others: list[str], note: str) -> Table:
    metrics = [metric for metric in (first, *others) if metric in summary["mean"]]
    unit = summary["length_unit"]
    units = {"hd95": f" ({unit})", "surface_dice": f" at {summary['surface_tolerance'] or 0:g} {unit}"}
    rows = [["class", "cases", *(METRICS[metric] + units.get(metric, "") for metric in metrics)]]
    named = list(summary["classes"].items())
    for name, about in [*named, ("mean", summary["mean"])] if named[1:] else named:
        cases = about[first]["cases"] if first in about else 0
        rows.append([name, str(cases), *(_cell(about.get(metric), metric, cases) for metric in metrics)])
    return Table(f"{title}: mean [95% interval]", rows, f"Intervals are from resampling whole patients. {note}")


def _cell(score: dict[str, Any] | None, metric: str, cases: int) -> str:
    if score is None:
        return _NONE
    mean, low, high = (f"{score[key] or 0:.{1 if metric == 'hd95' else 3}f}" for key in ("mean", "low", "high"))
    interval = "" if score["low"] is None else f" [{low}, {high}]"
    return mean + interval + ("" if score["cases"] == cases else f" in {score['cases']}")
