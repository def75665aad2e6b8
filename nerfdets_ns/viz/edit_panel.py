"""The editor's controls in the side panel. They show a draft, and know nothing of what they do to it."""

import base64
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import viser

from nerfdets_ns.formats.images import encode_image
from nerfdets_ns.viz.draft import Box, Draft, Vector
from nerfdets_ns.viz.drawing import Picture

NO_BOX = "none"
DIGITS = 2


class EditPanel:
    def __init__(self, gui: viser.GuiApi) -> None:
        with gui.add_folder("Labels"):
            self.editing = gui.add_checkbox("Edit boxes", False)
            history = gui.add_button_group("Room", ["Save", "Undo", "Redo"])
            sources = gui.add_button_group("Bring in", ["Detections", "Reload"])
            self.boxes = gui.add_dropdown("Box", [NO_BOX])
            boxes = gui.add_button_group("", ["Next", "Add", "Copy", "Delete"])
            self.label = gui.add_dropdown("Label", [NO_BOX])
            self.new_label = gui.add_text("New label", "")
            naming = gui.add_button_group("", ["Use new label"])
            self.center = gui.add_vector3("Centre (m)", (0.0, 0.0, 0.0), step=10**-DIGITS)
            self.size = gui.add_vector3("Size (m)", (1.0, 1.0, 1.0), step=10**-DIGITS)
            self.turn = gui.add_slider("Turn (°)", -180.0, 180.0, 1.0, 0.0)
            self._fitting = gui.add_button_group("Fit", ["Floor", "Shrink", "Zoom"])
            # These change in height, so they come last, where they push no button from under the mouse.
            self._note = gui.add_markdown("")
            self._photos = gui.add_markdown("", image_root=Path())  # No file is read, but viser warns without a root.
        self._buttons: list[viser.GuiButtonGroupHandle[str]] = [history, sources, boxes, naming, self._fitting]
        self.show(None, [])

    def on_press(self, action: Callable[[str, viser.ClientHandle], None]) -> None:
        """`action` takes the button's text."""

        def pressed(event: viser.GuiEvent) -> None:
            if event.client and (button := event.target.value):
                event.target.value = ""
                action(button, event.client)

        for group in self._buttons:
            # viser reports a press only if it changes the group's value, so the value is kept empty.
            group.value = ""
            group.on_click(pressed)

    def show(self, draft: Draft | None, classes: Sequence[str], held: str = "") -> None:
        """The field that is `held` is being typed in, and keeps its text."""
        box = draft.box if draft else None
        for control in (*self._buttons, self._note, self.boxes, self.label, self.new_label):
            control.visible = draft is not None
        for control in (self.center, self.size, self.turn, self._fitting, self._photos):
            control.visible = box is not None
        if draft is None:
            return
        names = [f"{index + 1}: {box.label}" for index, box in enumerate(draft.boxes)]
        offer(self.boxes, [NO_BOX, *names], NO_BOX if draft.selected is None else names[draft.selected])
        offer(self.label, sorted(classes, key=str.casefold), box.label if box else None)
        if box:
            values = {"center": _shown(box.center), "size": _shown(box.size), "turn": _degrees(box)}
            for name, value in values.items():
                if name != held and getattr(self, name).value != value:
                    getattr(self, name).value = value

    def chosen_box(self) -> int | None:
        names = self.boxes.options[1:]
        return names.index(self.boxes.value) if self.boxes.value in names else None

    def typed(self, field: str, box: Box) -> Box:
        """The box with what was typed in a field. Numbers that were only rounded for show keep their digits."""
        if field == "center":
            return replace(box, center=_merged(box.center, self.center.value))
        if field == "size":
            return box if (size := _merged(box.size, self.size.value)) == box.size else box.resized(size)
        return box if self.turn.value == _degrees(box) else replace(box, yaw=math.radians(self.turn.value))

    def say(self, text: str) -> None:
        # viser runs markdown as code (MDX), so paths and names go in as character references. Paths may break at "/".
        self._note.content = "".join(f"&#{ord(char)};" for char in text.replace("/", "/\u200b"))

    def show_photos(self, pictures: Sequence[Picture]) -> None:
        self._photos.content = "\n\n".join(map(as_markdown, pictures)) or "No photo sees this box."


def as_markdown(picture: Picture) -> str:
    return f"![The box on a photo](data:image/jpeg;base64,{base64.b64encode(encode_image(picture, '.jpg')).decode()})"


def offer(dropdown: viser.GuiDropdownHandle[str], options: Sequence[str], value: str | None = None) -> None:
    """Sends only what changed, since a drag redraws many times a second."""
    if dropdown.options != tuple(options):
        dropdown.options = options
    if value is not None and dropdown.value != value:
        dropdown.value = value


def _shown(vector: Vector) -> Vector:
    x, y, z = (round(value, DIGITS) + 0.0 for value in vector)
    return x, y, z


def _merged(exact: Vector, typed: Vector) -> Vector:
    x, y, z = (old if new == shown else new for old, shown, new in zip(exact, _shown(exact), typed, strict=True))
    return x, y, z


def _degrees(box: Box) -> float:
    return float(round(math.remainder(math.degrees(box.yaw), 360)))
