"""ScanNet's .sens recordings, read in place. They have no index, so opening one seeks from frame to frame."""

import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from nerfdets_ns.formats.frames import HALF_PIXEL, Footage, keep_posed, make_cameras
from nerfdets_ns.formats.images import decode_color, decode_halved
from nerfdets_ns.formats.limits import MAX_FRAME_BYTES, MAX_FRAMES, require_at_most
from nerfdets_ns.formats.reading import FETCH_AGAIN, accessing, parsing
from nerfdets_ns.messages import DataError

VERSION = 4
MAX_NAME_BYTES = 4096
MAX_IMAGE_SIDE = 16384
RAW, PNG, JPEG = 0, 1, 2
ZLIB = 1

_START = struct.Struct("<IQ")  # The version, and the length of the sensor's name.
_CALIBRATION = struct.Struct("<64s192x2i4IfQ")  # The fields of _Header, skipping three unused matrices.
_FRAME = struct.Struct("<64s16x2Q")  # The pose, then the lengths of colour and depth, skipping two times.


class _Header(NamedTuple):
    intrinsics: bytes
    color_codec: int
    depth_codec: int
    color_width: int
    color_height: int
    depth_width: int
    depth_height: int
    depth_units_per_metre: float
    frame_count: int

    @property
    def depth_is_readable(self) -> bool:
        sized = all(0 < side <= MAX_IMAGE_SIDE for side in (self.depth_width, self.depth_height))
        return self.depth_codec in (RAW, ZLIB) and sized and 1 <= self.depth_units_per_metre < np.inf


class _Record(NamedTuple):
    number: int
    offset: int
    color_bytes: int
    depth_bytes: int


@dataclass(frozen=True)
class SensFrames:
    path: Path
    header: _Header
    records: list[_Record]

    @property
    def names(self) -> list[str]:
        return [str(record.number) for record in self.records]

    @property
    def has_depth(self) -> bool:
        return self.header.depth_is_readable and any(record.depth_bytes for record in self.records)

    def color(self, index: int) -> UInt8[np.ndarray, "height width 3"]:
        record, header = self.records[index], self.header
        data = self._read(record.offset, record.color_bytes)
        if header.color_codec != RAW:
            return decode_color(data, f"{self.path}, frame {record.number}")
        with parsing(self.path, f"a recording with sound colour in frame {record.number}"):
            return np.frombuffer(data, np.uint8).reshape(header.color_height, header.color_width, 3).copy()

    def halved(self, index: int) -> UInt8[np.ndarray, "half_height half_width 3"] | None:
        record = self.records[index]
        if self.header.color_codec != JPEG:
            return None
        return decode_halved(self._read(record.offset, record.color_bytes), f"{self.path}, frame {record.number}")

    def depth(self, index: int) -> Float[np.ndarray, "depth_height depth_width"] | None:
        record, header = self.records[index], self.header
        if not (header.depth_is_readable and record.depth_bytes):
            return None
        data = self._read(record.offset + record.color_bytes, record.depth_bytes)
        with parsing(self.path, f"a recording with sound depth in frame {record.number}"):
            if header.depth_codec == ZLIB:
                data = zlib.decompressobj().decompress(data, 2 * header.depth_width * header.depth_height)
            depth = np.frombuffer(data, "<u2").reshape(header.depth_height, header.depth_width)
        return depth.astype(np.float32) / np.float32(header.depth_units_per_metre)

    def _read(self, offset: int, length: int) -> bytes:
        require_at_most(length, MAX_FRAME_BYTES, "bytes in one frame", self.path)
        with accessing(self.path), self.path.open("rb") as file:
            file.seek(offset)
            return file.read(length)


def read_sens(path: Path) -> Footage:
    """The frames that are whole and posed, with cameras in the scan's own, unaligned frame."""
    records, poses = [], []
    with accessing(path), path.open("rb", buffering=0) as file:
        header, end = _read_header(file, path), path.stat().st_size
        while len(records) < header.frame_count and len(start := file.read(_FRAME.size)) == _FRAME.size:
            pose, color_bytes, depth_bytes = _FRAME.unpack(start)
            record = _Record(len(records), file.tell(), color_bytes, depth_bytes)
            # An unfinished download ends early or, where space was set aside for it, in zeros.
            if color_bytes == 0 or record.offset + color_bytes + depth_bytes > end:
                break
            records.append(record)
            poses.append(pose)
            file.seek(record.offset + color_bytes + depth_bytes)
    names = [str(record.number) for record in records]
    kept, world_from_camera, problems = keep_posed(records, names, _matrices(b"".join(poses)), path)
    if len(records) < header.frame_count:
        problems.append(f"{path.name} is cut short after {len(records)} of {header.frame_count} frames. {FETCH_AGAIN}")
    if not header.depth_is_readable:
        problems.append(f"The depth in {path.name} is neither raw nor zlib data of a valid size, and is left out.")
    size, intrinsics = (header.color_width, header.color_height), _matrices(header.intrinsics)[0, :3, :3]
    cameras = make_cameras(world_from_camera, intrinsics, size, path, pixel_shift=HALF_PIXEL)
    return Footage(SensFrames(path, header, kept), cameras, problems)


def _read_header(file: BinaryIO, path: Path) -> _Header:
    with parsing(path, "a whole .sens recording"):
        version, name_bytes = _START.unpack(file.read(_START.size))
        if version != VERSION or name_bytes > MAX_NAME_BYTES:
            raise DataError(f"{path}: this is not a .sens recording of version {VERSION}. {FETCH_AGAIN}")
        file.seek(_START.size + name_bytes)
        header = _Header(*_CALIBRATION.unpack(file.read(_CALIBRATION.size)))
    if header.color_codec not in (RAW, PNG, JPEG) or max(header.color_width, header.color_height) > MAX_IMAGE_SIDE:
        raise DataError(f"{path}: the header gives an unknown colour codec or an impossible size. {FETCH_AGAIN}")
    require_at_most(header.frame_count, MAX_FRAMES, "frames", path)
    return header


def _matrices(data: bytes) -> Float[np.ndarray, "matrix 4 4"]:
    with np.errstate(invalid="ignore"):
        return np.frombuffer(data, "<f4").reshape(-1, 4, 4).astype(np.float64)
