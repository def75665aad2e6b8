"""The room viewer with an editor: it turns clicks and drags into edits of a draft, and draws the result."""

import logging
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import viser
from jaxtyping import Float, Int
from torch import Tensor
from viser.transforms import SO3

from nerfdets_ns.data.frames import ImageSize, load_views
from nerfdets_ns.geometry.boxes import Boxes
from nerfdets_ns.messages import DataError
from nerfdets_ns.scene import Inspector, Views
from nerfdets_ns.viz.close_ups import best_views, close_up
from nerfdets_ns.viz.colors import box_colors
from nerfdets_ns.viz.display import Display
from nerfdets_ns.viz.draft import Box, class_name, packed, unpacked
from nerfdets_ns.viz.edit_panel import EditPanel, offer
from nerfdets_ns.viz.gizmo import Gizmo
from nerfdets_ns.viz.labelling import Labelling
from nerfdets_ns.viz.placing import boxes_on_ray, clicked_point, floor_height, new_box, tightened
from nerfdets_ns.viz.room_viewer import MAX_BOXES, RoomViewer, class_choices
from nerfdets_ns.viz.viewer import plain_theme

log = logging.getLogger(__name__)
PHOTOS, PHOTO_SIZE = 3, ImageSize(640, 480)
SAME_PHOTOS_METRES = 0.4
SETTLE_SECONDS = 0.2
BACKDROP_METRES = 20_000
SELECTED_LINE = 6


class RoomEditor(RoomViewer):
    """`label` opens a room's labels, in the same frame as the display that `load` gives."""

    labelling: Labelling

    def __init__(
        self,
        server: viser.ViserServer,
        room_ids: Sequence[str],
        load: Callable[[str], Display],
        label: Callable[[str], Labelling],
        *,
        min_score: float,
        inspector: Inspector | None = None,
    ) -> None:
        super().__init__(server, room_ids, (), load, min_score=min_score, inspector=inspector, listen=False)
        self._label, self._opened = label, dict[str, Labelling]()
        self.classes: list[str] = []
        self._floor, self._adding, self._drawn = 0.0, False, None
        self._photographed: tuple[Box, list[Views]] | None = None
        self._settling = threading.Timer(0, self._settle)
        plain_theme(server, "large")
        self.panel, self.gizmo = EditPanel(server.gui), Gizmo(server.scene, self._edit)
        # Clickable boxes would take the mouse from handles behind them. So one block, too far away to be drawn, takes
        # all clicks, and the box is found from the ray.
        self._backdrop = server.scene.add_mesh_simple("/backdrop", *_tetrahedron(BACKDROP_METRES), side="double")
        self._backdrop.on_click(lambda click: self._act(partial(self._click, click)))
        self._backdrop.visible = False
        self._connect()
        self.listen()

    def close(self) -> None:
        with self._lock:
            self._settling.cancel()
            for room_id, labelling in self._opened.items():
                if kept := labelling.keep_unsaved():
                    log.warning("%s has edits that are not saved. They are kept in %s.", room_id, kept)

    def _connect(self) -> None:
        panel = self.panel

        def on_input(control: viser.GuiInputHandle, action: Callable[[], None]) -> None:
            # viser calls back for the values that we set too, and those come from no client.
            control.on_update(lambda event: action() if event.client else None)

        on_input(panel.editing, lambda: self._redraw(self._begin))
        on_input(panel.boxes, lambda: self._act(lambda: self.labelling.draft.select(panel.chosen_box())))
        on_input(panel.label, lambda: self._act(lambda: self._relabel(panel.label.value)))
        for field in ("center", "size", "turn"):
            on_input(getattr(panel, field), partial(self._edit, partial(panel.typed, field), field))
        panel.on_press(lambda button, client: self._act(partial(self._press, button, client)))

    def _load_and_draw(self) -> None:
        room_id = self.picker.value
        self._settle()
        self._show_tools(False)  # They stay hidden if the room cannot be read.
        self._load_display()
        # A room that was only looked at is read again.
        self._opened = {name: held for name, held in self._opened.items() if held.draft.touched or held.unsaved}
        self.labelling = self._opened[room_id] = self._opened.get(room_id) or self._label(room_id)
        self._floor, self._photographed = floor_height(self.display.points), None
        self._learn([*self.display.classes, *self.labelling.room.classes])
        self._begin()
        self._draw_room()

    def _begin(self) -> None:
        labelling, self._adding = self.labelling, False
        if labelling.unsaved:
            origin = "Your unsaved edits are back."
        elif labelling.labels is None:
            origin = "These are the detections above Min score."
        else:
            origin = "These are the room's labels."
        self.panel.say(f"{origin} Click a box to edit it. Save writes {labelling.path}.")
        self._draw_boxes()

    def _learn(self, names: Sequence[str]) -> None:
        """Classes are only ever appended, so each keeps its colour."""
        self.classes = list(dict.fromkeys([*self.classes, *names]))
        offer(self.only_class, class_choices(self.classes))

    def _act(self, action: Callable[[], None], held: str = "") -> None:
        with self._lock:
            if not (self.loaded and self.panel.editing.value):
                return
            try:
                action()
            except DataError as error:
                log.warning("%s", error)
                self.panel.say(str(error))
            self._draw_draft(held)

    def _edit(self, change: Callable[[Box], Box], control: str) -> None:
        self._act(lambda: self.labelling.draft.change(change, control), held=control)

    def _press(self, button: str, client: viser.ClientHandle) -> None:
        draft, was_adding = self.labelling.draft, self._adding
        if button != "Use new label":  # It may name the box that is about to be added.
            self._adding = False
            self.panel.say("")
        actions: dict[str, Callable[[], None]] = {
            "Save": self._save,
            "Undo": draft.undo,
            "Redo": draft.redo,
            "Detections": lambda: self.panel.say(f"Added {draft.add_missing(self._detections())} detections."),
            "Reload": self.labelling.reload,
            "Next": lambda: draft.select_next(self._shown()),
            "Add": lambda: None if was_adding else self._start_adding(),
            "Copy": draft.duplicate,
            "Delete": draft.delete,
            "Use new label": self._name,
            "Floor": lambda: draft.change(lambda box: box.with_face_at(2, -1, (0, 0, self._floor))),
            "Shrink": lambda: draft.change(lambda box: tightened(box, self.display.points, self._floor)),
            "Zoom": lambda: _zoom(client, draft.box) if draft.box else None,
        }
        actions[button]()

    def _save(self) -> None:
        backup, count = self.labelling.save(), len(self.labelling.draft.boxes)
        message = f"Saved {count} boxes to {self.labelling.path}."
        message += f" The file that was there is now {backup.name}." if backup else ""
        log.info("%s", message)
        self.panel.say(message)

    def _start_adding(self) -> None:
        self._adding = True
        self.labelling.draft.select(None)
        self.panel.say("Choose a label, then click the object. Add again cancels.")

    def _name(self) -> None:
        if name := class_name(self.panel.new_label.value, self.classes):
            self._learn([name])
            offer(self.panel.label, [*{*self.panel.label.options, name}], name)
            self._relabel(name)
            self.panel.new_label.value = ""
        else:
            self.panel.say("Type a name in New label first.")

    def _relabel(self, name: str) -> None:
        self.labelling.draft.change(lambda box: replace(box, label=name))

    def _click(self, click: viser.SceneNodePointerEvent) -> None:
        draft, (origin, direction) = self.labelling.draft, _ray(click)
        if not self._adding:
            shown = self._shown()
            met = boxes_on_ray([draft.boxes[index] for index in shown], origin, direction)
            draft.select_next([shown[index] for index in met])
        elif (point := clicked_point(self.display.points, self._floor, origin, direction)) is not None:
            draft.add(new_box(self.panel.label.value, point, self._floor, draft.boxes))
            self._adding = False
            self.panel.say("")

    def _detections(self) -> tuple[Box, ...]:
        return unpacked(self._chosen_boxes(), self.display.classes)

    def _shown(self) -> list[int]:
        return [index for index, box in enumerate(self.labelling.draft.boxes) if self._wanted(box.label)]

    def _truth(self) -> tuple[Boxes, Sequence[str]]:
        """As last saved, and with the classes that the detector lacks."""
        return packed(self.labelling.labels or (), self.classes), self.classes

    def _show_tools(self, shown: bool) -> None:
        self._backdrop.visible = shown
        if not shown:
            self._drawn = None
            self._cleared("selected")
            self.gizmo.show(None)
            self.panel.show(None, self.classes)

    def _draw_boxes(self) -> None:
        editing, labelling = self.panel.editing.value, self.labelling
        self._show_tools(editing)
        self._learn([box.label for box in labelling.labels or ()])
        if not editing:
            return super()._draw_boxes()
        labelling.start_from(unpacked(self.display.confident(self.min_score.value)[:MAX_BOXES], self.display.classes))
        self._drawn = None
        self._draw_draft()
        self._draw_workings()

    def _draw_draft(self, held: str = "") -> None:
        labelling, draft = self.labelling, self.labelling.draft
        self._learn([box.label for box in (*draft.boxes, *(labelling.labels or ()))])
        others = [draft.boxes[index] for index in self._shown() if index != draft.selected]
        # Names are page elements, which would take the mouse from the handles.
        named = draft.box is None
        if self._drawn != (drawn := (others, named, labelling.labels)):
            self._drawn, boxes = drawn, packed(others, self.classes)
            self._add_boxes("boxes", boxes, [box.label for box in others if named], box_colors(boxes, self.classes))
            self._draw_truth()
        selected = packed([draft.box] if draft.box else [], self.classes)
        self._add_boxes("selected", selected, [], box_colors(selected, self.classes), line_width=SELECTED_LINE)
        self.gizmo.show(draft.box, held)
        self.panel.show(draft, self.classes, held)
        unsaved = labelling.unsaved or labelling.labels is None
        self.status.value = f"{len(draft.boxes)} boxes, {'not saved' if unsaved else 'saved'}"
        self._settling.cancel()
        self._settling = threading.Timer(SETTLE_SECONDS, self._settle)
        self._settling.start()

    def _settle(self) -> None:
        """The slower work, which waits for a pause in a drag."""
        with self._lock:
            if not self.loaded:
                return
            self.labelling.keep_unsaved()
            if box := self.labelling.draft.box:
                try:
                    self._show_photos(box)
                except DataError as error:
                    self.panel.say(str(error))

    def _show_photos(self, box: Box) -> None:
        room, boxes, last = self.labelling.room, packed([box], self.classes), self._photographed
        # The photos stay the same while a box is nudged, so that the eye can follow the change.
        if last is None or math.dist(last[0].center, box.center) > SAME_PHOTOS_METRES:
            views = best_views(boxes, room.cameras, self.display.points, PHOTOS)
            self._photographed = last = box, [load_views(room, [view], PHOTO_SIZE) for view in views]
        self.panel.show_photos([close_up(view, boxes, self.classes) for view in last[1]])


def _ray(click: viser.SceneNodePointerEvent) -> tuple[Float[Tensor, "3"], Float[Tensor, "3"]]:
    """From the place on the screen, since viser's own ray is wrong when the click falls on a name."""
    camera, (u, v) = click.client.camera, click.screen_pos
    reach = 2 * math.tan(camera.fov / 2)
    direction = SO3(camera.wxyz).as_matrix() @ np.array([(u - 0.5) * reach * camera.aspect, (v - 0.5) * reach, 1])
    return torch.tensor(camera.position).float(), torch.tensor(direction / np.linalg.norm(direction)).float()


def _zoom(client: viser.ClientHandle, box: Box) -> None:
    """Closes in on a box from the same side, and makes it what the view turns about."""
    backwards = -SO3(client.camera.wxyz).as_matrix()[:, 2]
    client.camera.position = box.center + backwards * (0.5 + 1.2 * math.hypot(*box.size))
    client.camera.look_at = box.center


def _tetrahedron(reach: float) -> tuple[Float[np.ndarray, "4 3"], Int[np.ndarray, "4 3"]]:
    corners = reach * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    return corners, np.array([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]])
