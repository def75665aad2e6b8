"""Finds the videos of ARKitScenes' 3DOD or raw download, and their splits."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from nerfdets_ns.dataset import RoomDataset, RoomEntry, Split
from nerfdets_ns.formats.arkit_videos import CLASSES, COLOR, DEPTH, INTRINSICS, TRAJECTORY, read_video
from nerfdets_ns.formats.findings import Finding, summarise
from nerfdets_ns.formats.reading import find_file, names_in, read_columns, subfolders, such_as, upwards
from nerfdets_ns.formats.splits import SplitList, assign_splits, missing_scenes
from nerfdets_ns.messages import DataError

DOWNLOADS = ("3dod", "raw")
FOLDS: dict[str, Split] = {"training": "train", "validation": "val"}
SPLIT_TABLES = ("3dod_train_val_splits.csv", "threedod/3dod_train_val_splits.csv", "metadata.csv")
FRAMES_SUFFIX, ANNOTATION_SUFFIX = "_frames", "_3dod_annotation.json"


def find_arkitscenes(path: Path) -> RoomDataset | None:
    video = path.parent if path.name.endswith(FRAMES_SUFFIX) and (path / COLOR).is_dir() else path
    single = _is_video(video)
    parents = [] if single else _video_parents(path)
    folders = [video] if single else [each for parent in parents for each in subfolders(parent) if _is_video(each)]
    archives = [name for parent in parents if _fold(parent) for name in names_in(parent) if name.endswith(".zip")]
    if not folders and not archives:
        return None
    findings: dict[str, Finding] = {}
    for finding in map(_video, folders):  # A video that is in both downloads is read once.
        if finding.name not in findings or not findings[finding.name].entry:
            findings[finding.name] = finding
    entries = [finding.entry for finding in findings.values() if finding.entry]
    ids = [entry.id for entry in entries]

    problems, tabled = summarise(findings.values()), []
    if packed := [name for name in archives if name.removesuffix(".zip") not in findings]:
        problems.append(f"Videos that are not unpacked yet are left out: {such_as(packed)}.")
    unplaced = {entry.id for entry in entries if entry.split is None}
    if table := find_file(upwards(folders[0].parent if folders else path, 2), *SPLIT_TABLES):
        try:
            tabled = _read_split_table(table)
        except DataError as error:
            if unplaced:
                raise
            problems.append(str(error))
    # The fold that a video lies in outranks the table.
    lists = [replace(each, ids=unplaced.intersection(each.ids)) for each in tabled]
    lists += [SplitList(entry.split, "its folder", [entry.id]) for entry in entries if entry.split]
    splits, unlisted = assign_splits(ids, lists)
    problems += unlisted
    if not single:
        problems += missing_scenes(ids, [each for each in tabled if _fold(path) in (None, each.split)])
    entries = tuple(replace(entry, split=splits[entry.id]) for entry in entries)
    return RoomDataset(path, "arkitscenes", classes=CLASSES, oriented=True, entries=entries, problems=tuple(problems))


def _fold(folder: Path) -> Split | None:
    return FOLDS.get(folder.name.lower())


def _video_parents(path: Path) -> list[Path]:
    downloads = [*(path / name for name in DOWNLOADS), path]
    return [*(fold for download in downloads for fold in subfolders(download) if _fold(fold)), *downloads]


def _is_video(folder: Path) -> bool:
    names = names_in(folder)
    nested = any(name.endswith(FRAMES_SUFFIX) and (folder / name / COLOR).is_dir() for name in names)
    return nested or any(name.startswith(COLOR) or name.endswith(ANNOTATION_SUFFIX) for name in names)


def _video(folder: Path) -> Finding:
    names = names_in(folder)
    frames = next((folder / name for name in names if name.endswith(FRAMES_SUFFIX)), folder)
    annotation = next((folder / name for name in names if name.endswith(ANNOTATION_SUFFIX)), None)
    parts = [frames / part for part in (COLOR, INTRINSICS, TRAJECTORY)]
    if absent := [part.name for part in parts if not part.exists()]:
        return Finding(folder.name, None, absent)
    sources = tuple(path for path in (folder, *parts, frames / DEPTH, annotation) if path and path.exists())
    read = partial(read_video, folder.name, frames, annotation)
    entry = RoomEntry(folder.name, _fold(folder.parent), annotation is not None, sources, read)
    return Finding(folder.name, entry, [] if annotation else [f"<id>{ANNOTATION_SUFFIX}"])


def _read_split_table(path: Path) -> list[SplitList]:
    # A table that has been through pandas may give the ids as floats.
    rows = [(video.removesuffix(".0"), fold) for video, fold in read_columns(path, "video_id", "fold")]
    return [
        SplitList(split, f"the {fold} fold of {path.name}", {video for video, its_fold in rows if its_fold == fold})
        for fold, split in FOLDS.items()
    ]
