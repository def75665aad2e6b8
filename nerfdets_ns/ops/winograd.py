"""3x3 convolution with a quarter of the products: F(4x4, 3x3) of "Fast Algorithms for Convolutional Neural Networks".

A tile of 4x4 outputs takes 36 matrix products, between a transform of its 6x6 inputs and one of the kernel. The
transforms of inputs and outputs are sparse weighted sums of pixels, which `embedding_bag` makes in one pass, along
with the padding and the tiling. A 3x3x3 kernel is three taps of 3x3, on neighbouring slices of a volume.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

TILE, SPAN = 4, 6
PRODUCTS = SPAN**2
POINTS = (0, 3 / 4, -3 / 4, 3 / 2, -3 / 2)
"""Where the polynomials are evaluated, besides infinity. The paper's 1 and 2 would double the rounding error."""
VALUES_PER_CHUNK = 4_000_000
"""Of the transformed inputs or kernel. Blocks of this size stay in the cache, and the allocator reuses them."""

Slices = Float[Tensor, "slice height width channel"]
Kernel = Float[Tensor, "out tap 9 channel"]


def winograd(slices: Slices, kernel: Kernel) -> Float[Tensor, "slice height width out"]:
    """Padded with zeros to keep the size. With one tap, the slices are a batch of images."""
    return _Convolution.apply(slices.contiguous(), kernel)  # pyright: ignore[reportReturnType]


def tile_count(height: int, width: int) -> int:
    return -(height // -TILE) * -(width // -TILE)


class _Convolution(torch.autograd.Function):
    """Autograd would keep the transformed inputs and kernel, which are several times as large as the plain ones."""

    @staticmethod
    def forward(ctx: Any, slices: Slices, kernel: Kernel) -> Slices:
        ctx.save_for_backward(slices, kernel)
        return _convolved(slices, kernel, backwards=False)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Slices | None, Kernel | None]:
        (slices, kernel), gradient = ctx.saved_tensors, gradients[0].contiguous()
        return (
            _convolved(gradient, kernel, backwards=True) if ctx.needs_input_grad[0] else None,
            _kernel_gradient(slices, gradient, kernel) if ctx.needs_input_grad[1] else None,
        )


def _convolved(slices: Slices, kernel: Kernel, *, backwards: bool) -> Slices:
    """`backwards` mirrors the kernel, and swaps its inputs and outputs."""
    (_, height, width, _), (outputs, tap_count, _, channels) = slices.shape, kernel.shape
    made, parts = channels if backwards else outputs, []
    for chunk, taps in _chunks(slices, tap_count):
        products = slices.new_empty(len(chunk) * tile_count(height, width), PRODUCTS, made)
        for order, (tap, inputs, tiles) in enumerate(taps):
            totals = products[tiles].transpose(0, 1)
            for block in _blocks(kernel):
                weights = kernel[block, tap_count - 1 - tap if backwards else tap].contiguous()
                terms = (
                    _from_kernel(len(weights), backwards, kernel.dtype)
                    .of(weights)
                    .view(-1, PRODUCTS, channels)
                    .transpose(0, 1)
                )
                if backwards:
                    totals.baddbmm_(inputs[..., block], terms, beta=order + block.start > 0)
                else:
                    totals[..., block].baddbmm_(inputs, terms.mT, beta=order > 0)
        parts.append(_from_products(len(chunk), height, width, slices.dtype).of(products))
    return (parts[0] if len(parts) == 1 else torch.cat(parts)).view(-1, height, width, made).detach()


def _kernel_gradient(slices: Slices, gradient: Slices, kernel: Kernel) -> Kernel:
    (_, height, width, _), (outputs, tap_count, _, channels) = slices.shape, kernel.shape
    total = torch.zeros_like(kernel)
    for chunk, taps in _chunks(slices, tap_count):
        transform = _to_products(len(chunk), height, width, slices.dtype)
        products = transform.of(gradient[chunk.start : chunk.stop]).view(-1, PRODUCTS, outputs)
        for (tap, inputs, tiles), block in product(taps, _blocks(kernel)):
            terms = slices.new_empty(block.stop - block.start, PRODUCTS, channels)
            torch.bmm(products[tiles, :, block].permute(1, 2, 0), inputs, out=terms.transpose(0, 1))
            total[block, tap] += _to_kernel(len(terms), kernel.dtype).of(terms).view(-1, 9, channels)
    return total


def _blocks(kernel: Kernel) -> list[slice]:
    """Of output channels."""
    return _even_parts(len(kernel), VALUES_PER_CHUNK // (PRODUCTS * kernel.shape[-1]))


def _even_parts(count: int, most: int) -> list[slice]:
    parts = -(count // -max(1, most))
    return [slice(count * index // parts, count * (index + 1) // parts) for index in range(parts)]


def _chunks(
    slices: Slices, tap_count: int
) -> Iterator[tuple[range, list[tuple[int, Float[Tensor, "36 tile channel"], slice]]]]:
    """A few output slices, and for each tap its transformed inputs and the tiles that they reach.

    The middle tap comes first, since it reaches them all.
    """
    count, height, width, channels = slices.shape
    tiles, reach = tile_count(height, width), tap_count // 2
    for part in _even_parts(count, VALUES_PER_CHUNK // (tiles * PRODUCTS * channels)):
        start, stop = part.start, part.stop
        first = max(0, start - reach)
        read = slices[first : stop + reach]
        inputs = _from_pixels(len(read), height, width, slices.dtype).of(read).view(-1, PRODUCTS, channels)
        taps = []
        for shift in sorted(range(-reach, reach + 1), key=abs):
            low, high = max(start, -shift), min(stop, count - shift)
            shifted = inputs[(low + shift - first) * tiles : (high + shift - first) * tiles]
            taps.append((shift + reach, shifted.transpose(0, 1), slice((low - start) * tiles, (high - start) * tiles)))
        yield range(start, stop), taps


class _Sums(NamedTuple):
    """A sparse matrix, row by row."""

    columns: Int[Tensor, " entry"]
    row_starts: Int[Tensor, " row"]
    weights: Float[Tensor, " entry"]

    @staticmethod
    def repeating(matrix: Tensor, columns: Int[Tensor, "repeat column"], dtype: torch.dtype) -> "_Sums":
        """A small matrix, applied to each set of columns in turn. Column -1 stands for zeros."""
        row, place = (matrix.abs() > 1e-9).nonzero(as_tuple=True)
        rows, chosen = torch.arange(len(columns))[:, None] * len(matrix) + row, columns.int()[:, place]
        real = chosen >= 0
        row_starts = torch.searchsorted(rows[real], torch.arange(len(columns) * len(matrix)), out_int32=True)
        return _Sums(chosen[real], row_starts, matrix[row, place].to(dtype).expand_as(chosen)[real])

    def transposed(self) -> "_Sums":
        lengths = self.row_starts.diff(append=self.row_starts.new_tensor([len(self.columns)]))
        columns, order = self.columns.sort(stable=True)
        row_starts = torch.searchsorted(columns, torch.arange(int(columns[-1]) + 1).int(), out_int32=True)
        return _Sums(torch.repeat_interleave(lengths)[order], row_starts, self.weights[order])

    def of(self, values: Float[Tensor, "*column channel"]) -> Float[Tensor, "row channel"]:
        table = values.detach().flatten(0, -2)
        return F.embedding_bag(self.columns, table, self.row_starts, mode="sum", per_sample_weights=self.weights)


@lru_cache(maxsize=32)
def _from_pixels(count: int, height: int, width: int, dtype: torch.dtype) -> _Sums:
    return _Sums.repeating(_evaluation(SPAN).inverse().T, _windows(count, height, width, SPAN), dtype)


@lru_cache(maxsize=32)
def _to_products(count: int, height: int, width: int, dtype: torch.dtype) -> _Sums:
    return _Sums.repeating(_evaluation(TILE), _windows(count, height, width, TILE), dtype)


@lru_cache(maxsize=32)
def _from_products(count: int, height: int, width: int, dtype: torch.dtype) -> _Sums:
    return _to_products(count, height, width, dtype).transposed()


@lru_cache(maxsize=32)
def _from_kernel(outputs: int, mirrored: bool, dtype: torch.dtype) -> _Sums:
    places = torch.arange(outputs * 9).view(outputs, 9)
    return _Sums.repeating(_evaluation(3), places.flip(1) if mirrored else places, dtype)


@lru_cache(maxsize=32)
def _to_kernel(outputs: int, dtype: torch.dtype) -> _Sums:
    return _from_kernel(outputs, False, dtype).transposed()


def _windows(count: int, height: int, width: int, side: int) -> Int[Tensor, "tile pixel"]:
    """The pixels of a square around each tile, with -1 beyond the border."""
    pixels, margin = torch.arange(count * height * width).view(count, height, width), (side - TILE) // 2
    padded = F.pad(pixels, (margin, margin + -width % TILE, margin, margin + -height % TILE), value=-1)
    return padded.unfold(1, side, TILE).unfold(2, side, TILE).reshape(-1, side**2)


def _evaluation(side: int) -> Float[Tensor, "36 coefficient"]:
    """From the side x side coefficients of a polynomial in x and y to its values. At infinity, the last one counts."""
    powers = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(side)
    along_axis = torch.cat([powers, torch.eye(side, dtype=torch.float64)[-1:]])
    return torch.kron(along_axis, along_axis)
