import json

import pytest
import torch

import nerfdets_ns
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.metrics.boxes import score_boxes
from nerfdets_ns.metrics.images import psnr


def cubes(*places, scores=None, label=0):
    return Boxes.of([[x, 0, 0] for x in places], [[1, 1, 1]] * len(places), [label] * len(places), score=scores)


def test_scoring_gives_the_released_evaluators_figures(test_data, tmp_path):
    cases = json.loads((test_data / "known-answers/indoor-eval.json").read_text())["cases"]
    assert len(cases) == 9
    for case in cases:
        for index, room in enumerate(case["rooms"]):
            for side in ("truth", "detections"):
                folder = tmp_path / case["name"] / side / f"room{index}"
                folder.mkdir(parents=True)
                (folder / "boxes.json").write_text(json.dumps({"boxes": room[side]}))
        expected = {}
        for threshold, known in case["expected"].items():
            for metric in ("AP", "AR"):
                key = f"{metric}_{float(threshold):.2f}"
                expected |= {f"{name}_{key}": value for name, value in known[metric].items() if value is not None}
                expected[f"m{key}"] = known[f"m{metric}"]
        found = nerfdets_ns.score(tmp_path / case["name"] / "truth", tmp_path / case["name"] / "detections")
        assert found == pytest.approx(expected, abs=1e-6), case["name"]


def test_precision_is_pooled_over_rooms_by_score():
    rooms = [(cubes(0, 9, scores=[0.9, 0.8]), cubes(0)), (cubes(0, scores=[0.7]), cubes(0, 5))]
    scores = score_boxes(rooms, ["bed"])
    assert (scores["mAP_0.50"], scores["mAR_0.50"]) == pytest.approx(((1 + 2 / 3) / 3, 2 / 3))


def test_a_detection_does_not_fall_back_to_its_second_best_box():
    assert score_boxes([(cubes(0, 0.1, scores=[0.9, 0.8]), cubes(0, 0.3))], ["bed"])["mAR_0.25"] == 0.5


def test_a_class_without_truth_is_left_out_and_one_without_detections_scores_zero():
    scores = score_boxes([(cubes(0, label=1), cubes(0))], ["bed", "sofa"])
    assert scores["mAP_0.25"] == scores["bed_AP_0.25"] == 0 and "sofa_AP_0.25" not in scores


def test_yaw_counts():
    truth, across = (Boxes.of([[0, 0, 0]], [[3, 1, 1]], [0], [yaw]) for yaw in (0.5, 2.0))
    assert [score_boxes([(found, truth)], ["bed"])["mAP_0.25"] for found in (truth, across)] == [1, 0]


def test_psnr_is_in_decibels_and_finite():
    photo = torch.zeros(5, 3)
    assert (psnr(photo + 0.1, photo), psnr(photo, photo)) == pytest.approx((20, 100))
