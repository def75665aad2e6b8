"""A Nerfstudio capture of one object."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from nerfdets_ns.dataset import Dataset, ObjectEntry, RoomDataset
from nerfdets_ns.formats.capture_frames import CaptureFrames
from nerfdets_ns.formats.captures import TRANSFORMS_FILE, read_photos
from nerfdets_ns.formats.cutouts import cut_out
from nerfdets_ns.formats.findings import Finding, summarise
from nerfdets_ns.formats.images import write_image
from nerfdets_ns.formats.meshes import Mesh, write_mesh
from nerfdets_ns.formats.reading import subfolders
from nerfdets_ns.formats.transforms import read_transforms, write_transforms
from nerfdets_ns.geometry.cameras import Cameras
from nerfdets_ns.geometry.similarity import Vector
from nerfdets_ns.geometry.up import up_from_cameras
from nerfdets_ns.scene import Object, Shots

CLOUD_FILE = "sparse_pc.ply"


@dataclass(frozen=True)
class CutOutFrames:
    """Each photo keeps its own size and turn, since the network is shown a crop around the object in any case."""

    photos: CaptureFrames

    @property
    def has_depth(self) -> bool:
        return self.photos.has_depth

    def rgba(self, index: int) -> UInt8[np.ndarray, "height width 4"]:
        photos = self.photos.at_size_of(index)
        return cut_out(photos.color(index), photos.alpha(index), str(photos.color_paths[index]))

    def depth(self, index: int) -> Float[np.ndarray, "height width"] | None:
        """Only under a mask or alpha: a guessed outline would put some of the background into the true surface."""
        photos = self.photos.at_size_of(index)
        if (depth := photos.depth(index)) is None or (alpha := photos.alpha(index)) is None:
            return None
        return cv2.resize(depth, photos.size, interpolation=cv2.INTER_NEAREST_EXACT) * (alpha == 255)


def as_objects(captures: RoomDataset) -> Dataset[ObjectEntry]:
    folders = [entry.sources[0] for entry in captures.entries]
    entries = tuple(
        ObjectEntry(each.name, None, True, "", each, partial(read_object_capture, each)) for each in folders
    )
    others = [] if captures.path in folders else sorted(set(subfolders(captures.path)) - set(folders))
    problems = summarise(Finding(each.name, None, [TRANSFORMS_FILE]) for each in others)
    return Dataset(captures.path, captures.layout, entries, tuple(problems))


def read_object_capture(folder: Path) -> Object:
    transforms = read_transforms(folder / TRANSFORMS_FILE)
    photos, cameras, problems = read_photos(transforms, folder)
    sizes = tuple((lens.width, lens.height) for lens in photos.lenses)
    pinholes = replace(cameras, intrinsics=photos.pinhole_intrinsics(cameras))
    shots = Shots(tuple(photos.names), pinholes, CutOutFrames(photos), sizes)
    up = transforms.up or up_from_cameras(cameras)
    return Object(folder.name, shots, problems=tuple(problems), up=up, framed=False)


def write_object_capture(
    folder: Path, cameras: Cameras, images: Iterable[UInt8[np.ndarray, "height width 4"]], cloud: Mesh, up: Vector
) -> None:
    """The images are on black. transforms.json comes last, so a folder that has one is whole."""
    (folder / TRANSFORMS_FILE).unlink(missing_ok=True)
    files = [f"images/{index:04}.png" for index in range(len(cameras))]
    for file, image in zip(files, images, strict=True):
        write_image(folder / file, cv2.cvtColor(image, cv2.COLOR_mRGBA2RGBA))
    write_mesh(folder / CLOUD_FILE, cloud)
    shared = {"up": up, "ply_file_path": CLOUD_FILE}
    write_transforms(folder / TRANSFORMS_FILE, cameras, [{"file_path": file} for file in files], shared)
