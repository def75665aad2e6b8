import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nerfdets_ns.viz.draft import Box, Draft, class_name, packed, unpacked

CHAIR = Box("chair", (1.0, 2.0, 0.5), (0.4, 0.6, 1.0), math.pi / 2)
TABLE = Box("стол", (-1.0, 0.0, 0.4), (1.0, 2.0, 0.8))


def moved_to(x):
    return lambda box: replace(box, center=(x, *box.center[1:]))


def selected_chair(**options):
    draft = Draft([CHAIR, TABLE], **options)
    draft.select(0)
    return draft


def test_boxes_survive_packing():
    assert unpacked(packed([TABLE, CHAIR], ["chair", "стол"]), ["chair", "стол"]) == (TABLE, CHAIR)


@pytest.mark.parametrize(
    ("sign", "y", "center_y", "side"), [(1, 2.6, 2.2, 0.8), (-1, 1.0, 1.6, 1.2), (1, -5.0, 1.805, 0.01)]
)
def test_dragging_a_face_leaves_the_opposite_one(sign, y, center_y, side):
    box = CHAIR.with_face_at(0, sign, (7.0, y, 9.0))
    assert box.center == pytest.approx((1.0, center_y, 0.5))
    assert box.size == pytest.approx((side, 0.6, 1.0))


def test_a_resized_box_keeps_its_bottom():
    assert CHAIR.resized((1.0, 1.0, 3.0)).center == (1.0, 2.0, 1.5)


def test_a_drag_is_one_step_until_it_pauses():
    draft = selected_chair(clock=iter([0.0, 0.1, 0.2, 5.0]).__next__)
    for x in (2.0, 3.0, 4.0, 5.0):
        draft.change(moved_to(x), "drag")
    draft.undo()
    assert draft.box.center[0] == 4.0
    draft.undo()
    assert draft.boxes == (CHAIR, TABLE)


@pytest.mark.parametrize(
    "edit", [moved_to(math.nan), lambda box: box.resized((0.0, 1.0, 1.0)), lambda box: replace(box, label="")]
)
def test_half_typed_values_change_nothing(edit):
    draft = selected_chair()
    draft.change(edit)
    assert draft.boxes == (CHAIR, TABLE)
    assert not draft.touched


def test_a_copy_stands_beside_the_original_and_is_selected():
    draft = selected_chair()
    draft.duplicate()
    assert draft.selected == 2
    assert draft.box.center == pytest.approx((1.0, 2.4, 0.5))


def test_undoing_a_deletion_selects_the_box_again_and_a_new_edit_ends_redo():
    draft = selected_chair()
    draft.delete()
    assert (draft.boxes, draft.box) == ((TABLE,), None)
    draft.undo()
    assert draft.box == CHAIR
    draft.change(moved_to(3.0))
    draft.redo()
    assert [box.center[0] for box in draft.boxes] == [3.0, -1.0]


@given(st.lists(st.sampled_from(["add", "duplicate", "delete", "move", "next"]), max_size=12))
def test_any_edits_can_be_undone_and_redone(steps):
    draft = selected_chair()
    special = {
        "add": lambda: draft.add(TABLE),
        "move": lambda: draft.change(moved_to(len(draft.boxes))),
        "next": lambda: draft.select_next(range(len(draft.boxes))),
    }
    for step in steps:
        (special.get(step) or getattr(draft, step))()
    edited = draft.boxes
    for step, expected in ((draft.undo, (CHAIR, TABLE)), (draft.redo, edited)):
        for _ in steps:
            step()
        assert draft.boxes == expected


def test_clicking_again_goes_through_the_boxes_under_the_mouse():
    draft, order = Draft([CHAIR, TABLE]), []
    for _ in range(4):
        draft.select_next([1, 0])
        order.append(draft.selected)
    assert order == [1, 0, None, 1]


def test_detections_do_not_double_a_box_that_was_relabelled():
    draft = Draft([CHAIR])
    assert draft.add_missing([replace(moved_to(1.05)(CHAIR), label="stool"), TABLE, TABLE]) == 1
    assert draft.boxes == (CHAIR, TABLE)
    assert Draft().add_missing([TABLE]) == 1


def test_names_that_look_the_same_are_the_same():
    assert class_name("  Canape\u0301 \t lit ", ["chair"]) == "Canapé lit"
    assert class_name("СТОЛ", ["chair", "стол"]) == "стол"
