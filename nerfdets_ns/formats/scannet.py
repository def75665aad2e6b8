"""Finds ScanNet v2's scenes, whether raw, exported by SensReader or prepared by MMDetection3D, and their splits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from nerfdets_ns.dataset import RoomDataset, RoomEntry, Split
from nerfdets_ns.formats.findings import Finding, summarise
from nerfdets_ns.formats.mmdetection3d import INSTANCE_DATA, INTRINSICS_FILE, POSED_IMAGES, read_infos, read_posed_scene
from nerfdets_ns.formats.reading import find_file, names_in, subfolders, upwards
from nerfdets_ns.formats.scannet_labels import CLASSES, LABEL_TABLE, MeshLabels
from nerfdets_ns.formats.scannet_scans import EXPORT_DEPTH, EXPORT_PARTS, read_scan
from nerfdets_ns.formats.splits import SplitList, assign_splits, missing_scenes, read_split_list

SCANS, TEST_SCANS = "scans", "scans_test"
META_FOLDERS = (".", "meta_data", "tasks", "Tasks/Benchmark")
"""Where, under a root, the split lists and the label table may be."""
LABEL_SUFFIXES = ("_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json", ".aggregation.json")


def find_scannet(path: Path) -> RoomDataset | None:
    single = _is_scene(path)
    folders = [path] if single else _scene_folders(path)
    if not folders:
        return None
    around = upwards(folders[0].parent, 1)
    root = folders[0].parent.parent if folders[0].parent.name in (SCANS, TEST_SCANS, POSED_IMAGES) else path
    meta = [folder / inner for folder in [path, *around] for inner in META_FOLDERS if (folder / inner).is_dir()]
    scans = [folder / name for folder in around for name in (SCANS, TEST_SCANS) if (folder / name).is_dir()]

    infos: dict[Split, Path] = {}
    if _is_posed(folders[0]):
        infos = _per_split(around, "scannet_infos_{}_new.pkl", "scannet_infos_{}.pkl")
        infos_of = {name: file for file in infos.values() for name in read_infos(file)}
        instance_data = [folder / INSTANCE_DATA for folder in around]
        findings = [_posed_scene(folder, infos_of.get(folder.name), instance_data, scans) for folder in folders]
    else:
        table = find_file(meta, LABEL_TABLE)
        findings = [_scan(folder, table, scans) for folder in folders]
    entries = [finding.entry for finding in findings if finding.entry]
    ids = [entry.id for entry in entries]

    lists = [SplitList(split, file.name, list(read_infos(file))) for split, file in infos.items()]
    texts = _per_split(meta, "scannetv2_{}.txt")
    lists += [read_split_list(file, split) for split, file in texts.items() if split not in infos]
    lists.append(SplitList("test", TEST_SCANS, [e.id for e in entries if e.sources[0].parent.name == TEST_SCANS]))
    splits, problems = assign_splits(ids, lists)
    if not single:
        problems += missing_scenes(ids, lists)
        if absent := [f"scannetv2_{split}.txt" for split in ("train", "val") if split not in infos | texts]:
            problems.append(
                f"Put {' and '.join(absent)}, from Tasks/Benchmark in the ScanNet repository, in {root}. "
                "Until then the split is not the official one, and scores do not compare with the paper's."
            )
    tests = {name for each in lists if each.split == "test" for name in each.ids}
    problems += summarise([found for found in findings if not (found.entry and found.name in tests)])
    entries = tuple(replace(entry, split=splits[entry.id]) for entry in entries)
    return RoomDataset(path, "scannetv2", classes=CLASSES, oriented=False, entries=entries, problems=tuple(problems))


def _scene_folders(path: Path) -> list[Path]:
    """MMDetection3D's frames where there are any, since its root holds the raw scans too."""
    for parents in ([path / POSED_IMAGES], [path / SCANS, path / TEST_SCANS], [path]):
        folders = {folder.name: folder for parent in parents for folder in subfolders(parent) if _is_scene(folder)}
        if folders:
            return list(folders.values())
    return []


def _is_posed(folder: Path) -> bool:
    return folder.parent.name == POSED_IMAGES or (folder / INTRINSICS_FILE).is_file()


def _is_scene(folder: Path) -> bool:
    if _is_posed(folder) or all((folder / part).is_dir() for part in EXPORT_PARTS[:2]):
        return True
    return any(name.endswith((".sens", *LABEL_SUFFIXES)) for name in names_in(folder))


def _per_split(folders: Sequence[Path], *patterns: str) -> dict[Split, Path]:
    files = {split: find_file(folders, *(name.format(split) for name in patterns)) for split in get_args(Split)}
    return {split: file for split, file in files.items() if file}


def _scan(folder: Path, table: Path | None, scans: Sequence[Path]) -> Finding:
    sens = next((folder / name for name in names_in(folder) if name.endswith(".sens")), None)
    if not sens and (absent := [part for part in EXPORT_PARTS if not (folder / part).exists()]):
        return Finding(folder.name, None, ["<id>.sens"] if len(absent) == len(EXPORT_PARTS) else absent)
    stem = sens.stem if sens else folder.name
    homes = [folder, *(parent / stem for parent in scans)]  # Frames are often exported to another tree.
    files = {f"<id>{suffix}": find_file(homes, stem + suffix) for suffix in (".txt", *LABEL_SUFFIXES)}
    files[LABEL_TABLE] = table
    present, lacks = [file for file in files.values() if file], [name for name, file in files.items() if not file]
    labels = None if lacks else MeshLabels(*present[1:])
    footage = [sens] if sens else [folder / part for part in (*EXPORT_PARTS, EXPORT_DEPTH) if (folder / part).exists()]
    read = partial(read_scan, folder, sens, files["<id>.txt"], labels)
    return Finding(folder.name, RoomEntry(folder.name, None, not lacks, (folder, *footage, *present), read), lacks)


def _posed_scene(folder: Path, infos: Path | None, instance_data: Sequence[Path], scans: Sequence[Path]) -> Finding:
    name = folder.name
    listed = read_infos(infos)[name] if infos else None
    if not (folder / INTRINSICS_FILE).is_file() and (listed is None or listed.intrinsics is None):
        return Finding(name, None, [INTRINSICS_FILE])
    arrays = {end: find_file(instance_data, name + end) for end in ("_aligned_bbox.npy", "_axis_align_matrix.npy")}
    labelled = all(arrays.values()) or (listed is not None and listed.boxes is not None)
    lacks = [] if labelled else [f"{INSTANCE_DATA}/<id>{end}" for end, file in arrays.items() if not file]
    files = (infos, *arrays.values(), find_file([folder, *(parent / name for parent in scans)], f"{name}.txt"))
    read = partial(read_posed_scene, folder, *files)
    return Finding(name, RoomEntry(name, None, labelled, (folder, *filter(None, files)), read), lacks)
