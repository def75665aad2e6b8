import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = ("nerfdets_ns", "method_configs", "dataparsers")
SHIPPED_SUFFIXES = (".py", ".ini", ".md", ".safetensors")
ENTRY_MODULES = sorted(
    {entry.module for entry in distribution("nerfdets-ns").entry_points if entry.group != "console_scripts"}
)


def python(code):
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


@pytest.mark.parametrize("module", ENTRY_MODULES)
def test_nerfstudio_finds_the_plugin_whichever_is_imported_first(module):
    python(f"""
import {module}
from nerfstudio.configs.dataparser_configs import all_dataparsers
from nerfstudio.configs.method_configs import all_methods
assert {{"nerfdets", "nerfdet", "nerfdets-fast", "sparse-pixelnerf"}} <= set(all_methods)
assert {{"scannetv2-data", "arkitscenes-data", "captures-data", "omniobject3d-data"}} <= set(all_dataparsers)
""")


def test_the_command_starts_without_torch():
    python("import sys, nerfdets_ns.cli; assert 'torch' not in sys.modules")


def test_the_core_trains_and_detects_with_only_common_libraries():
    python("""
import sys
blocked = "nerfstudio tyro OpenEXR viser trimesh msgspec embreex platformdirs transformers"
sys.modules.update(dict.fromkeys(blocked.split()))
import nerfdets_ns.jobs.detect, nerfdets_ns.jobs.reconstruct
from nerfdets_ns.fit import Recipe, fit
from tests.samples import random_views, small_detector, small_example, small_fast_detector, with_features
detector = small_detector()
assert len(list(fit(detector, Recipe(), 2, lambda step: [small_example()]))) == 2
assert len(detector.eval().detect(detector.encode(random_views()), min_score=0))
fast, example = small_fast_detector(), with_features(small_example())
assert len(list(fit(fast, Recipe(), 2, lambda step: [example]))) == 2
fast.detect(fast.encode(example.sources))
""")


def test_the_wheel_holds_every_module_under_one_name(tmp_path):
    for name in SOURCES:
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", tmp_path], check=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    files = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    shipped = (path for name in SOURCES for path in (ROOT / name).rglob("*") if path.suffix in SHIPPED_SUFFIXES)
    modules = [path.relative_to(ROOT).as_posix() for path in shipped]
    assert 0 < (ROOT / "nerfdets_ns/weights/nerfdets-fast.safetensors").stat().st_size <= 12e6
    assert files == {f"nerfdets_ns/{path.removeprefix('nerfdets_ns/')}" for path in modules} | {"nerfdets_ns/py.typed"}
