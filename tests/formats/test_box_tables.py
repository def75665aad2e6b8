import csv

import pytest

from nerfdets_ns.formats.box_tables import write_box_table

BOX = {"label": "chair", "center": [-1.5, 2, 0.25], "size": [0.5, 0.6, 0.9], "score": 0.75}


def table(tmp_path, *arguments):
    """Quoted cells come back as text, and the others as numbers."""
    write_box_table(tmp_path / "boxes.csv", *arguments)
    assert (tmp_path / "boxes.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "boxes.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))


def test_a_row_holds_a_box(tmp_path):
    records = [BOX | {"yaw": -0.3}, BOX | {"rotation": [0.6, 0, -0.8, 0]}]
    header, upright, tilted = table(tmp_path, "hall", records, ["--obb-a 1", "--obb-b 2"])
    assert header[:4] + header[9:11] + header[-1:] == [
        "scene",
        "label",
        "score",
        "center_x",
        "yaw",
        "rotation_w",
        "crop",
    ]
    shared = ["hall", "chair", 0.75, -1.5, 2, 0.25, 0.5, 0.6, 0.9]
    assert upright == [*shared, -0.3, "", "", "", "", " --obb-a 1"]
    assert tilted == [*shared, "", 0.6, 0, -0.8, 0, " --obb-b 2"]
    assert table(tmp_path, "hall", []) == [header[:-1]]


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@SUM(A1)", " =A1", "\tx", "007", "2024-03-01", "1e5", "1" * 16])
def test_a_name_that_a_spreadsheet_would_run_or_rewrite_is_marked_as_text(tmp_path, name):
    assert table(tmp_path, name, [BOX | {"label": name}])[1][:2] == [f"'{name}"] * 2


@pytest.mark.parametrize("name", ["椅子", 'a "b", c\nd', "41069021", "scene0000_00", "3 seater", "a; b"])
def test_other_names_are_unchanged(tmp_path, name):
    assert table(tmp_path, name, [BOX | {"label": name}])[1][:2] == [name] * 2


def test_no_formula_follows_another_languages_separator(tmp_path):
    assert table(tmp_path, "a;=1+1;", [BOX])[1][0] == "a;'=1+1;"
