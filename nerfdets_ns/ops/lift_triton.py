"""The Triton kernels behind `lift`: projection, sampling and pooling in one pass, with sums in float32.

One warp takes one point and walks through the views, skipping those that do not see it. Nothing is kept for a
point-view pair: the backward pass samples again. Cameras get no gradient.
"""

# Triton's language is not typed: a number in a kernel is a tensor.
# pyright: reportArgumentType=false, reportCallIssue=false, reportIndexIssue=false, reportGeneralTypeIssues=false

from typing import Any

import torch
import triton
import triton.language as tl
from jaxtyping import Float, Int
from torch import Tensor
from torch.autograd.function import once_differentiable

from nerfdets_ns.geometry.cameras import MIN_DEPTH_METRES, Cameras
from nerfdets_ns.ops.lookup import FeatureMaps

MIN_DEPTH = tl.constexpr(MIN_DEPTH_METRES)
CAMERA_SIZE = tl.constexpr(16)
"""A camera is four rows of four: its projection, then its position."""
ROUNDER = tl.constexpr(2.0**23)
"""Adding this leaves a float32 no bits for a fraction, so it rounds as torch does: halves go to the even side."""

# Only the numbers of channels lead to a new compilation.
kernel = triton.jit(do_not_specialize=["views", "rows", "columns", "nearest", "maps_learn"])


def moments(
    points: Float[Tensor, "point 3"], cameras: Cameras, maps: FeatureMaps
) -> tuple[Float[Tensor, "point channel"], Float[Tensor, "point channel"], Int[Tensor, " point"]]:
    """Mean and variance over the views that see each point, and the number of those views."""
    return _Moments.apply(points.contiguous(), maps.values.contiguous(), cameras, maps)  # pyright: ignore[reportReturnType]


def weighted_means(
    points: Float[Tensor, "point 3"],
    cameras: Cameras,
    maps: FeatureMaps,
    frequencies: Float[Tensor, " code"],
    phases: Float[Tensor, " code"],
    logits_from_code: Float[Tensor, "head code"],
) -> tuple[Float[Tensor, "point head channel"], Float[Tensor, "point head code"], Int[Tensor, " point"]]:
    """NeRF-DetS equation 1: each head's weighted mean of its values and of the distance code, and the view count."""
    learnt = (tensor.contiguous() for tensor in (points, maps.values, frequencies, phases, logits_from_code))
    return _WeightedMeans.apply(*learnt, cameras, maps)  # pyright: ignore[reportReturnType]


class _Launcher:
    """The arguments that all kernels begin with. It holds no tensor that has a gradient."""

    def __init__(self, cameras: Cameras, maps: FeatureMaps, **sizes: int) -> None:
        self.cameras = torch.cat([cameras.image_from_world, cameras.world_from_camera[:, None, :, 3]], dim=1)
        lengths = cameras.width, cameras.height, *maps.scale, *maps.shift
        self.numbers = *maps.values.shape[:3], int(maps.nearest), *map(float, lengths)
        self.sizes = sizes | {f"{name}_BLOCK": triton.next_power_of_2(size) for name, size in sizes.items()}

    def __call__(self, kernel: triton.JITFunction, points: Tensor, values: Tensor, *others: Tensor | int) -> None:
        with torch.cuda.device_of(points):
            kernel[(len(points),)](points, values, self.cameras, *self.numbers, *others, **self.sizes, num_warps=1)


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, values: Tensor, cameras: Cameras, maps: FeatureMaps) -> tuple[Tensor, ...]:
        ctx.launch = _Launcher(cameras, maps, WIDTH=values.shape[-1])
        mean, variance = (points.new_empty(len(points), values.shape[-1]) for _ in range(2))
        count = points.new_empty(len(points), dtype=torch.long)
        ctx.launch(_moments_forward, points, values, mean, variance, count)
        ctx.save_for_backward(points, values, mean, count)
        return mean, variance, count

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, mean_grad: Tensor, variance_grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        points, values, *results = ctx.saved_tensors
        maps_learn = ctx.needs_input_grad[1]
        points_grad, values_grad = torch.empty_like(points), _zeros_if(maps_learn, values)
        given = mean_grad.contiguous(), variance_grad.contiguous()
        ctx.launch(_moments_backward, points, values, *results, *given, points_grad, values_grad, int(maps_learn))
        return points_grad, values_grad if maps_learn else None, None, None


class _WeightedMeans(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, values: Tensor, *others: Any) -> tuple[Tensor, ...]:
        *code, cameras, maps = others
        heads, code_width = code[-1].shape
        width = values.shape[-1] // heads - 1
        ctx.launch = _Launcher(cameras, maps, HEADS=heads, WIDTH=width, CODE=code_width)
        means, codes, log_totals = (points.new_empty(len(points), heads, last) for last in (width, code_width, 1))
        count = points.new_empty(len(points), dtype=torch.long)
        ctx.launch(_weighted_forward, points, values, *code, means, codes, log_totals, count)
        ctx.save_for_backward(points, values, *code, means, codes, log_totals)
        return means, codes, count

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, means_grad: Tensor, codes_grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        saved = ctx.saved_tensors
        points, values, *code = saved[:5]
        maps_learn = ctx.needs_input_grad[1]
        points_grad, values_grad = torch.empty_like(points), _zeros_if(maps_learn, values)
        # Each point writes its own share, since all of them would queue to add to the same few numbers.
        shares = [part.new_empty(len(points), *part.shape) for part in code]
        given, wanted = (means_grad.contiguous(), codes_grad.contiguous()), (points_grad, values_grad, *shares)
        ctx.launch(_weighted_backward, *saved, *given, *wanted, int(maps_learn))
        return points_grad, values_grad if maps_learn else None, *(share.sum(0) for share in shares), None, None


def _zeros_if(wanted: bool, like: Tensor) -> Tensor:
    return like.new_zeros(like.shape if wanted else 1, dtype=torch.float32)


# fmt: off
@kernel
def _moments_forward(
    points, maps, cameras, views, rows, columns, nearest, width, height, scale_x, scale_y, shift_x, shift_y,
    means, variances, counts,
    WIDTH: tl.constexpr, WIDTH_BLOCK: tl.constexpr,
):
    point, x, y, z = _own_point(points)
    channel = tl.arange(0, WIDTH_BLOCK)
    real = channel < WIDTH
    mean, squares, count = tl.zeros([WIDTH_BLOCK], tl.float32), tl.zeros([WIDTH_BLOCK], tl.float32), 0.0
    for view in range(views):
        u, v, _depth, visible = _project(cameras + view * CAMERA_SIZE, x, y, z, width, height)
        if visible:
            at, right, below, across, down = _locate(
                view, u * scale_x + shift_x, v * scale_y + shift_y, rows, columns, nearest, WIDTH
            )
            value, _by_x, _by_y = _sample(maps + at + channel, real, right, below, across, down)
            # Welford's update.
            count += 1.0
            surprise = value - mean
            mean += surprise / count
            squares += surprise * (value - mean)
    tl.store(means + point * WIDTH + channel, mean, real)
    tl.store(variances + point * WIDTH + channel, squares / tl.maximum(count, 1.0), real)
    tl.store(counts + point, count)


@kernel
def _moments_backward(
    points, maps, cameras, views, rows, columns, nearest, width, height, scale_x, scale_y, shift_x, shift_y,
    means, counts, means_grad, variances_grad, points_grad, maps_grad, maps_learn,
    WIDTH: tl.constexpr, WIDTH_BLOCK: tl.constexpr,
):
    point, x, y, z = _own_point(points)
    channel, axis = tl.arange(0, WIDTH_BLOCK), tl.arange(0, 4)
    real, own = channel < WIDTH, point * WIDTH + channel
    share = 1.0 / tl.maximum(tl.load(counts + point).to(tl.float32), 1.0)
    mean = tl.load(means + own, real, 0.0)
    mean_grad = share * tl.load(means_grad + own, real, 0.0)
    surprise_grad = 2.0 * share * tl.load(variances_grad + own, real, 0.0)
    point_grad = tl.zeros([4], tl.float32)
    for view in range(views):
        camera = cameras + view * CAMERA_SIZE
        u, v, depth, visible = _project(camera, x, y, z, width, height)
        if visible:
            at, right, below, across, down = _locate(
                view, u * scale_x + shift_x, v * scale_y + shift_y, rows, columns, nearest, WIDTH
            )
            value, by_x, by_y = _sample(maps + at + channel, real, right, below, across, down)
            value_grad = mean_grad + surprise_grad * (value - mean)
            if maps_learn != 0:
                _spread(maps_grad + at + channel, real, right, below, across, down, value_grad)
            u_grad, v_grad = scale_x * tl.sum(value_grad * by_x), scale_y * tl.sum(value_grad * by_y)
            point_grad += _through_projection(camera, u, v, depth, u_grad, v_grad)
    tl.store(points_grad + point * 3 + axis, point_grad, axis < 3)


@kernel
def _weighted_forward(
    points, maps, cameras, views, rows, columns, nearest, width, height, scale_x, scale_y, shift_x, shift_y,
    frequencies, phases, logits_from_code, means, codes, log_totals, counts,
    HEADS: tl.constexpr, WIDTH: tl.constexpr, CODE: tl.constexpr,
    HEADS_BLOCK: tl.constexpr, WIDTH_BLOCK: tl.constexpr, CODE_BLOCK: tl.constexpr,
):
    point, x, y, z = _own_point(points)
    channel, real_channel = _tile(HEADS, WIDTH, HEADS_BLOCK, WIDTH_BLOCK)
    entry, real_entry = _tile(HEADS, CODE, HEADS_BLOCK, CODE_BLOCK)
    head, real_head = _tile(HEADS, 1, HEADS_BLOCK, 1)
    wave, real_wave = _tile(1, CODE, 1, CODE_BLOCK)
    frequency, phase = tl.load(frequencies + wave, real_wave, 0.0), tl.load(phases + wave, real_wave, 0.0)
    from_code = tl.load(logits_from_code + entry, real_entry, 0.0)

    # A running softmax: the sums are relative to the highest logit so far.
    highest, total = tl.full([HEADS_BLOCK, 1], -3e38, tl.float32), tl.zeros([HEADS_BLOCK, 1], tl.float32)
    value_sum = tl.zeros([HEADS_BLOCK, WIDTH_BLOCK], tl.float32)
    code_sum, count = tl.zeros([HEADS_BLOCK, CODE_BLOCK], tl.float32), 0.0
    for view in range(views):
        camera = cameras + view * CAMERA_SIZE
        u, v, _depth, visible = _project(camera, x, y, z, width, height)
        if visible:
            at, right, below, across, down = _locate(
                view, u * scale_x + shift_x, v * scale_y + shift_y, rows, columns, nearest, HEADS * (WIDTH + 1)
            )
            value, _by_x, _by_y = _sample(maps + at + channel, real_channel, right, below, across, down)
            logit, _dx, _dy = _sample(maps + at + HEADS * WIDTH + head, real_head, right, below, across, down)
            code = tl.sin(_distance(camera, x, y, z) * frequency + phase)
            logit += tl.sum(from_code * code, 1)[:, None]
            higher = tl.maximum(highest, logit)
            fading, weight = tl.exp(highest - higher), tl.exp(logit - higher)
            total = fading * total + weight
            value_sum = fading * value_sum + weight * value
            code_sum = fading * code_sum + weight * code
            highest = higher
            count += 1.0
    total = tl.where(count > 0, total, 1.0)
    tl.store(means + point * (HEADS * WIDTH) + channel, value_sum / total, real_channel)
    tl.store(codes + point * (HEADS * CODE) + entry, code_sum / total, real_entry)
    tl.store(log_totals + point * HEADS + head, highest + tl.log(total), real_head)
    tl.store(counts + point, count)


@kernel
def _weighted_backward(
    points, maps, cameras, views, rows, columns, nearest, width, height, scale_x, scale_y, shift_x, shift_y,
    frequencies, phases, logits_from_code, means, codes, log_totals, means_grad, codes_grad,
    points_grad, maps_grad, frequencies_grad, phases_grad, logits_from_code_grad, maps_learn,
    HEADS: tl.constexpr, WIDTH: tl.constexpr, CODE: tl.constexpr,
    HEADS_BLOCK: tl.constexpr, WIDTH_BLOCK: tl.constexpr, CODE_BLOCK: tl.constexpr,
):
    point, x, y, z = _own_point(points)
    channel, real_channel = _tile(HEADS, WIDTH, HEADS_BLOCK, WIDTH_BLOCK)
    entry, real_entry = _tile(HEADS, CODE, HEADS_BLOCK, CODE_BLOCK)
    head, real_head = _tile(HEADS, 1, HEADS_BLOCK, 1)
    wave, real_wave = _tile(1, CODE, 1, CODE_BLOCK)
    frequency, phase = tl.load(frequencies + wave, real_wave, 0.0), tl.load(phases + wave, real_wave, 0.0)
    from_code = tl.load(logits_from_code + entry, real_entry, 0.0)
    axis = tl.arange(0, 4)
    place = tl.load(points + point * 3 + axis, axis < 3, 0.0)

    own_channel, own_entry = point * (HEADS * WIDTH) + channel, point * (HEADS * CODE) + entry
    mean, mean_code = tl.load(means + own_channel, real_channel, 0.0), tl.load(codes + own_entry, real_entry, 0.0)
    mean_grad = tl.load(means_grad + own_channel, real_channel, 0.0)
    mean_code_grad = tl.load(codes_grad + own_entry, real_entry, 0.0)
    log_total = tl.load(log_totals + point * HEADS + head, real_head, 0.0)

    point_grad, from_code_grad = tl.zeros([4], tl.float32), tl.zeros([HEADS_BLOCK, CODE_BLOCK], tl.float32)
    frequency_grad, phase_grad = tl.zeros([1, CODE_BLOCK], tl.float32), tl.zeros([1, CODE_BLOCK], tl.float32)
    for view in range(views):
        camera = cameras + view * CAMERA_SIZE
        u, v, depth, visible = _project(camera, x, y, z, width, height)
        if visible:
            at, right, below, across, down = _locate(
                view, u * scale_x + shift_x, v * scale_y + shift_y, rows, columns, nearest, HEADS * (WIDTH + 1)
            )
            at_logits = at + HEADS * WIDTH + head
            value, value_by_x, value_by_y = _sample(maps + at + channel, real_channel, right, below, across, down)
            logit, logit_by_x, logit_by_y = _sample(maps + at_logits, real_head, right, below, across, down)
            distance = _distance(camera, x, y, z)
            angle = distance * frequency + phase
            code = tl.sin(angle)
            weight = tl.exp(logit + tl.sum(from_code * code, 1)[:, None] - log_total)

            # A higher logit draws the means towards this view's values and code.
            pull = tl.sum(mean_grad * (value - mean), 1) + tl.sum(mean_code_grad * (code - mean_code), 1)
            value_grad, logit_grad = weight * mean_grad, weight * pull[:, None]
            if maps_learn != 0:
                _spread(maps_grad + at + channel, real_channel, right, below, across, down, value_grad)
                _spread(maps_grad + at_logits, real_head, right, below, across, down, logit_grad)
            angle_grad = tl.cos(angle) * tl.sum(weight * mean_code_grad + logit_grad * from_code, 0)[None, :]
            from_code_grad += logit_grad * code
            frequency_grad += angle_grad * distance
            phase_grad += angle_grad

            u_grad = scale_x * (_total(value_grad * value_by_x) + _total(logit_grad * logit_by_x))
            v_grad = scale_y * (_total(value_grad * value_by_y) + _total(logit_grad * logit_by_y))
            away = (place - tl.load(camera + 12 + axis)) / distance
            point_grad += _through_projection(camera, u, v, depth, u_grad, v_grad)
            point_grad += _total(angle_grad * frequency) * away
    tl.store(points_grad + point * 3 + axis, point_grad, axis < 3)
    tl.store(frequencies_grad + point * CODE + wave, frequency_grad, real_wave)
    tl.store(phases_grad + point * CODE + wave, phase_grad, real_wave)
    tl.store(logits_from_code_grad + own_entry, from_code_grad, real_entry)
# fmt: on


@triton.jit
def _own_point(points):
    point = tl.program_id(0).to(tl.int64)
    return point, tl.load(points + 3 * point), tl.load(points + 3 * point + 1), tl.load(points + 3 * point + 2)


@triton.jit
def _tile(ROWS: tl.constexpr, COLUMNS: tl.constexpr, ROWS_BLOCK: tl.constexpr, COLUMNS_BLOCK: tl.constexpr):
    """The offsets of a matrix within a block whose sides are powers of two, and which of them are real."""
    row, column = tl.arange(0, ROWS_BLOCK)[:, None], tl.arange(0, COLUMNS_BLOCK)[None, :]
    return row * COLUMNS + column, (row < ROWS) & (column < COLUMNS)


@triton.jit
def _total(tile):
    return tl.sum(tl.sum(tile, 1), 0)


@triton.jit
def _dot(row, x, y, z):
    return tl.load(row) * x + tl.load(row + 1) * y + tl.load(row + 2) * z + tl.load(row + 3)


@triton.jit
def _project(camera, x, y, z, width, height):
    """`project` and `in_view`."""
    depth = _dot(camera + 8, x, y, z)
    ahead = tl.maximum(depth, MIN_DEPTH)
    u, v = _dot(camera, x, y, z) / ahead, _dot(camera + 4, x, y, z) / ahead
    return u, v, depth, (depth > MIN_DEPTH) & (u >= 0) & (u <= width) & (v >= 0) & (v <= height)


@triton.jit
def _through_projection(camera, u, v, depth, u_grad, v_grad):
    """A pixel position's gradient as that of its point, in the first three of four places."""
    row = camera + tl.arange(0, 4)
    forward = tl.load(row + 8)
    return (u_grad * (tl.load(row) - u * forward) + v_grad * (tl.load(row + 4) - v * forward)) / depth


@triton.jit
def _distance(camera, x, y, z):
    x, y, z = x - tl.load(camera + 12), y - tl.load(camera + 13), z - tl.load(camera + 14)
    return tl.sqrt(x * x + y * y + z * z)


@triton.jit
def _between(position, cells, nearest):
    """The cell before a position, the step to the next one, and that one's share. Where the map is flat, no step."""
    place = tl.minimum(tl.maximum(position - 0.5, 0.0), cells - 1.0)
    place = tl.where(nearest != 0, (place + ROUNDER) - ROUNDER, place)
    cell = place.to(tl.int32)
    return cell, ((position > 0.5) & (cell < cells - 1) & (nearest == 0)).to(tl.int32), place - cell


@triton.jit
def _locate(view, x, y, rows, columns, nearest, CHANNELS: tl.constexpr):
    """The offset of the first of four cells, the offsets from it to the right and down, and their shares."""
    column, right, across = _between(x, columns, nearest)
    row, below, down = _between(y, rows, nearest)
    first = (view * rows + row).to(tl.int64) * columns + column
    return first * CHANNELS, right * CHANNELS, below * columns * CHANNELS, across, down


@triton.jit
def _sample(first, real, right, below, across, down):
    """The bilinear sample, and its slopes along the map's x and y."""
    top_left, bottom_left = tl.load(first, real, 0.0).to(tl.float32), tl.load(first + below, real, 0.0).to(tl.float32)
    top_slope = tl.load(first + right, real, 0.0).to(tl.float32) - top_left
    bottom_slope = tl.load(first + below + right, real, 0.0).to(tl.float32) - bottom_left
    top, bottom = top_left + across * top_slope, bottom_left + across * bottom_slope
    return top + down * (bottom - top), top_slope + down * (bottom_slope - top_slope), bottom - top


@triton.jit
def _spread(first, real, right, below, across, down, gradient):
    """Adds a sample's gradient to those of its cells."""
    top, bottom = (1.0 - down) * gradient, down * gradient
    tl.atomic_add(first, (1.0 - across) * top, real, sem="relaxed")
    if right + below != 0:
        tl.atomic_add(first + right, across * top, real, sem="relaxed")
        tl.atomic_add(first + below, (1.0 - across) * bottom, real, sem="relaxed")
        tl.atomic_add(first + below + right, across * bottom, real, sem="relaxed")
