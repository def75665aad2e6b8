"""The rows of the papers' tables: the flags of `ns-train` that give each, and the figures that were published."""

from dataclasses import dataclass

from nerfdets_ns.sparse.config import FineTuneMode

D, N, S = "--pipeline.model.detector", "--pipeline.model.network", "--pipeline.datamanager.sampling"


@dataclass(frozen=True)
class Row:
    name: str
    """That of its folder too."""
    method: str
    flags: str = ""
    published: tuple[float, ...] | None = None


ROOM_SCORES = {"mAP_0.25": "mAP@.25", "mAP_0.50": "mAP@.50", "mAP_0.70": "mAP@.70"}
# NeRF-DetS, tables 3 to 5, in per cent. Its flip and its levels come on top of the rows before them.
NERFDET = Row("nerf-det", "nerfdet", f"{S}.epochs 18", (52.56, 29.69, 9.80))
NERFDETS = Row("two-offset-stages", "nerfdets", "", (57.58, 35.61, 13.47))


def room_rows(grid_side: int) -> tuple[Row, ...]:
    return (
        NERFDET,
        Row("corrected-field", "nerfdets", f"{D}.offset-stages 0 {S}.flip False {D}.fusion mean"),
        Row("weighted-fusion", "nerfdets", f"{D}.offset-stages 0 {S}.flip False", (55.69, 32.07, 10.20)),
        Row("flip", "nerfdets", f"{D}.offset-stages 0", (56.73, 34.49, 12.35)),
        Row("one-offset-stage", "nerfdets", f"{D}.offset-stages 1", (57.39, 34.71, 12.62)),
        NERFDETS,
        Row("stages-without-offsets", "nerfdets", f"{D}.max-offset 0", (51.57, 28.37, 11.01)),
        Row("half-resolution", "nerfdets", f"{D}.grid {grid_side} {grid_side} 8", (54.31, 28.86, 10.60)),
    )


# NeRF-DetS, table 2: AP at the three thresholds.
NERFDETS_CLASSES = {
    "toilet": (93.10, 83.60, 45.26), "bed": (83.84, 72.57, 43.76), "bathtub": (83.34, 76.18, 30.47),
    "sofa": (83.07, 63.13, 29.85), "chair": (78.31, 53.52, 16.39), "desk": (69.65, 45.61, 22.60),
    "table": (56.84, 43.36, 15.32), "refrigerator": (59.39, 40.81, 3.23), "sink": (52.39, 33.74, 17.42),
    "bookshelf": (51.95, 28.58, 5.04), "showercurtrain": (61.64, 10.84, 0.00), "counter": (70.50, 22.67, 0.58),
    "cabinet": (43.71, 18.61, 4.85), "door": (43.15, 15.76, 2.05), "garbagebin": (44.51, 21.74, 3.83),
    "curtain": (28.47, 3.57, 0.50), "window": (28.77, 5.71, 1.26), "picture": (3.79, 0.97, 0.02),
}  # fmt: skip

OBJECT_SCORES = {
    f"{key}_{views}view": f"{title} {views}"
    for key, title in (("psnr", "PSNR"), ("chamfer", "Chamfer"))
    for views in (1, 2, 3)
}
TEN_CATEGORIES = f"{S}.categories toy_train bread cake toy_boat hot_dog wallet pitaya squash handbag apple"
NO_DEPTH, NO_ANNEALING, NO_TUNING = f"{N}.depth-weight 0", f"{N}.annealing 0", "--pipeline.pretune-epochs 0"


def _sparse(name: str, flags: list[str], *published: float) -> Row:
    return Row(name, "sparse-pixelnerf", " ".join(flags), published)


# The challenge's report, table 2. Its first row is also table 1's row for 10 categories.
PIXELNERF = _sparse("pixelnerf", [NO_DEPTH, NO_ANNEALING, NO_TUNING], 19.436, 24.409, 24.471, 0.0393, 0.0349, 0.0303)
WINNER = _sparse("all-three", [], 19.304, 24.877, 25.119, 0.0384, 0.0312, 0.0275)
OBJECT_ROWS = (
    PIXELNERF,
    _sparse("depth", [NO_ANNEALING, NO_TUNING], 19.188, 24.459, 24.958, 0.0368, 0.0318, 0.0280),
    _sparse("annealing", [NO_DEPTH, NO_TUNING], 18.610, 24.773, 24.692, 0.0398, 0.0349, 0.0304),
    _sparse("tuned-encoder", [NO_DEPTH, NO_ANNEALING], 19.757, 24.490, 24.687, 0.0390, 0.0360, 0.0307),
    WINNER,
)
# Table 3, on half of the validation set. There, no fine-tuning gives 21.645, 23.362 and 24.757 dB.
FINE_TUNING: dict[FineTuneMode, tuple[float, ...]] = {
    "frozen-encoder": (25.081, 26.249, 28.603, 0.0344, 0.0264, 0.0210),
    "frozen-renderer": (23.279, 25.829, 28.937, 0.0387, 0.0277, 0.0202),
    "everything": (25.116, 25.881, 28.679, 0.0353, 0.0279, 0.0207),
}


def with_second_seeds(rows: tuple[Row, ...], *repeated: Row) -> list[Row]:
    """Each repeat follows its row."""
    again = {row: Row(f"{row.name}-again", row.method, f"{row.flags} --machine.seed 1") for row in repeated}
    return [one for row in rows for one in (row, again.get(row)) if one]
