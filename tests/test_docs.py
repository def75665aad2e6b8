"""The manual's commands run, at small sizes, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import nerfdets_ns
from nerfdets_ns.cli import app
from nerfdets_ns.jobs import view
from tests.host.commands import DETECTOR, SMALL, SMALL_SPARSE, in_process, newest_run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OURS = "nerfdets |ns-eval |ns-train (METHOD|nerfdets|sparse)"
ELSEWHERE = "--machine.|--crop-for|--assets|arkitscenes-data"
"""Examples that need other processes, methods or data. Their flags have tests of their own."""
ROOM_NAMES = "kitchen", "my-rooms", "more-rooms"
SMALLER = {
    "nerfdets reconstruct": "--turntable-frames 0 --mesh-resolution 24 --dataset-views 2 --dataset-size 16",
    "nerfdets synth rooms": "--count 2 --frames 8 --width 64 --height 48",
    "nerfdets synth objects": "--count 2 --views 4 --size 32",
}
SMALLER_METHODS = {
    "nerfdets-tiny": SMALL,
    "nerfdets-fast": f"{DETECTOR}.images.long-side 56 {DETECTOR}.images.short-side 42".split(),
    "sparse-pixelnerf-tiny": SMALL_SPARSE,
    "sparse-pixelnerf-fast": ["--pipeline.model.network.mesh-resolution", "24", "--pipeline.scored-views", "2"],
}
SHORT = "--max-num-iterations 1 --vis tensorboard --steps-per-eval-all-images 0 --pipeline.datamanager.workers 0"


def examples():
    for page in PAGES:
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
            lines = [line.strip() for line in re.sub(r"\\\n|#.*", "", block).splitlines()]
            ours = [line for line in lines if re.match(OURS, line)]
            if ours and not re.search(ELSEWHERE, block):
                yield pytest.param(ours, id=f"{page.stem}: {ours[0]}")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    nerfdets_ns.synth_rooms(folder / "rooms", count=2, frames=6, width=64, height=48)
    nerfdets_ns.synth_objects(folder / "objects", count=2, views=4, size=32)
    return folder


@pytest.mark.parametrize("commands", list(examples()))
def test_the_commands_run(commands, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(view, "serve", lambda build: None)
    own = data / ("objects" if "reconstruct" in str(commands) or "sparse" in str(commands) else "rooms")
    for name in ("DATA", "DIR", "SCANS", *ROOM_NAMES):
        Path(name).symlink_to(own)
    for command in commands:
        if "RUN" in command:
            command = command.replace("RUN", str(newest_run(Path("outputs"))))
        sizes = next((flags for start, flags in SMALLER.items() if command.startswith(start)), "")
        program, *words = shlex.split(f"{command} {sizes}".replace("METHOD", "nerfdets-tiny").replace("5000", "2"))
        if program == "nerfdets":
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output
        elif program == "ns-train":
            in_process("train", [words[0], *SMALLER_METHODS[words[0]], *SHORT.split(), *words[1:]])
            assert (newest_run(Path("outputs")) / "config.yml").exists()
        else:
            in_process("eval", words)
            assert Path("output.json").exists()


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("nerfdets_ns/weights/*.md")], ids=lambda page: page.name
)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], name
