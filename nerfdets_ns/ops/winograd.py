"""3x3 convolution with a quarter of the products: F(4x4, 3x3) of "Fast Algorithms for Convolutional Neural Networks".

A tile of 4x4 outputs takes 36 matrix products, between a transform of its 6x6 inputs and one of the kernel. The
transforms of inputs and outputs are sparse weighted sums of pixels, which `embedding_bag` makes in one pass, along
with the padding and the tiling. A 3x3x3 kernel is three taps of 3x3, on neighbouring slices of a volume.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

TILE, SPAN = 4, 6
PRODUCTS = SPAN**2
POINTS = (0, 3 / 4, -3 / 4, 3 / 2, -3 / 2)
"""Where the polynomials are evaluated, besides infinity. The paper's 1 and 2 would double the rounding error."""
VALUES_PER_CHUNK = 6_000_000
"""Transformed inputs held at once. The allocator would fetch fresh pages for every larger block."""

Slices = Float[Tensor, "slice height width channel"]
Kernel = Float[Tensor, "tap 9 out channel"]


def winograd(slices: Slices, kernel: Kernel) -> Float[Tensor, "slice height width out"]:
    """Padded with zeros to keep the size. With one tap, the slices are a batch of images."""
    return _Convolution.apply(slices.contiguous(), kernel.contiguous())  # pyright: ignore[reportReturnType]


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
            _convolved(gradient, kernel.flip(0, 1), backwards=True) if ctx.needs_input_grad[0] else None,
            _kernel_gradient(slices, gradient, len(kernel)) if ctx.needs_input_grad[1] else None,
        )


def _convolved(slices: Slices, kernel: Kernel, *, backwards: bool) -> Slices:
    """`backwards` swaps the kernel's inputs and outputs."""
    _, height, width, _ = slices.shape
    outputs, parts = kernel.shape[3 if backwards else 2], []
    from_kernel, spread = _KERNEL_TRANSFORM.to(kernel), kernel.new_empty(PRODUCTS, *kernel.shape[2:])
    for chunk, taps in _chunks(slices, len(kernel)):
        products = slices.new_empty(len(chunk) * tile_count(height, width), PRODUCTS, outputs)
        for order, (tap, inputs, tiles) in enumerate(taps):
            torch.mm(from_kernel, kernel[tap].flatten(1), out=spread.flatten(1))
            products[tiles].transpose(0, 1).baddbmm_(inputs, spread if backwards else spread.mT, beta=min(order, 1))
        parts.append(_transforms(len(chunk), height, width, slices.dtype).outputs.of(products))
    return (parts[0] if len(parts) == 1 else torch.cat(parts)).view(-1, height, width, outputs).detach()


def _kernel_gradient(slices: Slices, gradient: Slices, tap_count: int) -> Kernel:
    (_, height, width, channels), outputs = slices.shape, gradient.shape[-1]
    to_kernel, spread = _KERNEL_TRANSFORM.T.to(slices), slices.new_empty(PRODUCTS, outputs, channels)
    total = slices.new_zeros(tap_count, 9, outputs, channels)
    for chunk, taps in _chunks(slices, tap_count):
        transform = _transforms(len(chunk), height, width, slices.dtype).output_gradients
        products = transform.of(gradient[chunk.start : chunk.stop]).view(-1, PRODUCTS, outputs)
        for tap, inputs, tiles in taps:
            torch.bmm(products[tiles].permute(1, 2, 0), inputs, out=spread)
            total[tap].flatten(1).addmm_(to_kernel, spread.flatten(1))
    return total


def _chunks(
    slices: Slices, tap_count: int
) -> Iterator[tuple[range, list[tuple[int, Float[Tensor, "36 tile channel"], slice]]]]:
    """A few output slices, and for each tap its transformed inputs and the tiles that they reach.

    The middle tap comes first, since it reaches them all.
    """
    count, height, width, channels = slices.shape
    tiles, reach = tile_count(height, width), tap_count // 2
    chunk_count = -(count // -max(1, VALUES_PER_CHUNK // (tiles * PRODUCTS * channels)))
    for index in range(chunk_count):
        start, stop = count * index // chunk_count, count * (index + 1) // chunk_count
        first = max(0, start - reach)
        read = slices[first : stop + reach]
        inputs = _transforms(len(read), height, width, slices.dtype).inputs.of(read).view(-1, PRODUCTS, channels)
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

    def of(self, values: Float[Tensor, "*column channel"]) -> Float[Tensor, "row channel"]:
        table = values.detach().flatten(0, -2)
        return F.embedding_bag(self.columns, table, self.row_starts, mode="sum", per_sample_weights=self.weights)


class _Transforms(NamedTuple):
    inputs: _Sums
    """From pixels to the 36 terms of each tile."""
    outputs: _Sums
    """From the tiles' products to pixels."""
    output_gradients: _Sums
    """The transpose of that."""


@lru_cache(maxsize=32)
def _transforms(count: int, height: int, width: int, dtype: torch.dtype) -> _Transforms:
    pixels = torch.arange(count * height * width, dtype=torch.int32).view(count, height, width)
    terms = count * tile_count(height, width) * PRODUCTS

    def entries(along_axis: Float[Tensor, "6 side"]) -> tuple[Tensor, Tensor, Tensor]:
        """The term, the pixel and the weight of each, in order of the terms."""
        side = along_axis.shape[1]
        margin = (side - TILE) // 2
        padded = F.pad(pixels, (margin, margin + -width % TILE, margin, margin + -height % TILE), value=-1)
        windows = padded.unfold(1, side, TILE).unfold(2, side, TILE).reshape(-1, side**2)
        matrix = torch.kron(along_axis, along_axis).to(dtype)
        term, place = (matrix.abs() > 1e-9).nonzero(as_tuple=True)
        pixel = windows[:, place]
        inside = pixel >= 0
        terms = torch.arange(len(windows))[:, None] * PRODUCTS + term
        return terms[inside].int(), pixel[inside], matrix[term, place].expand_as(pixel)[inside]

    def sums(rows: Tensor, columns: Tensor, weights: Tensor, row_count: int) -> _Sums:
        return _Sums(columns, torch.searchsorted(rows, torch.arange(row_count).int(), out_int32=True), weights)

    term, pixel, weight = entries(_evaluation(TILE))
    pixel_order = pixel.argsort(stable=True)
    return _Transforms(
        inputs=sums(*entries(_evaluation(SPAN).inverse().T.contiguous()), terms),
        outputs=sums(pixel[pixel_order], term[pixel_order], weight[pixel_order], pixels.numel()),
        output_gradients=sums(term, pixel, weight, terms),
    )


def _evaluation(coefficients: int) -> Float[Tensor, "6 coefficient"]:
    """From a polynomial's coefficients to its values. That at infinity is the last coefficient."""
    powers = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(coefficients)
    return torch.cat([powers, torch.eye(coefficients, dtype=torch.float64)[-1:]])


_KERNEL_TRANSFORM = torch.kron(_evaluation(3), _evaluation(3))
