import numpy as np
import pytest

from weakmed_monai.metrics.summary import ClassScore, summarise


def scored(case, patient, dice, name="organ", outcome="present", **more):
    return ClassScore(case, patient, name, "mask", outcome, values={} if dice is None else {"dice": dice}, **more)


def test_false_positives_count_and_empty_pairs_do_not():
    scores = [scored(case, case, 0.9) for case in "abc"]
    scores += [scored("a", "a", 0.6, "lesion"), scored("b", "b", 0.0, "lesion", "false_positive", predicted_size=3.0)]
    scores += [scored("c", "c", None, "lesion", "both_empty"), scored("a", "a", None, "cyst", "both_empty")]
    summary = summarise(scores, ["organ", "lesion", "cyst"])
    lesion = summary["classes"]["lesion"]
    assert lesion["dice"] == pytest.approx({"mean": 0.3, "low": 0, "high": 0.6, "cases": 2})
    assert lesion["false_positive_size"] == {"mean": 1.5, "most": 3.0}
    assert [lesion["outcomes"][key] for key in ("present", "false_positive", "both_empty")] == [1, 1, 1]
    assert "dice" not in summary["classes"]["cyst"]
    assert summary["mean"]["dice"] == pytest.approx({"mean": 0.6, "low": 0.45, "high": 0.75, "cases": 3})


def test_more_scans_of_the_same_patients_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(0.8, 0.05, 40)

    def width(scans):
        scores = [scored(f"{n}-{scan}", str(n), value) for n, value in enumerate(values) for scan in range(scans)]
        dice = summarise(scores, ["organ"])["mean"]["dice"]
        return dice["high"] - dice["low"]

    assert width(1) == pytest.approx(2 * 1.96 * values.std() / 40**0.5, rel=0.1)
    assert width(9) == pytest.approx(width(1))


def test_one_patient_gives_no_interval():
    summary = summarise([scored("a", "p", 0.5), scored("b", "p", 1.0)], ["organ"])
    assert summary["mean"]["dice"] == {"mean": 0.75, "low": None, "high": None, "cases": 2}


def test_pieces_are_binned_by_diameter():
    score = scored("a", "a", 0.9, pieces=[(4, 0.0), (9.9, 0.5), (10, 0.7), (150, 0.9)])
    bins = summarise([score], ["organ"])["classes"]["organ"]["dice_by_size"]
    assert [tuple(one.values()) for one in bins] == [(0, 10, 2, 1, 0.25), (10, 20, 1, 1, 0.7), (100, None, 1, 1, 0.9)]
