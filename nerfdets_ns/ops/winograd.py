"""Convolution with fewer products: F(4, 3) of "Fast Algorithms for Convolutional Neural Networks", along each axis.

A tile of 4x4 outputs takes 36 matrix products in place of 144, between a transform of its 6x6 inputs and one of the
kernel. The transforms are sparse weighted sums of rows of channels, which `embedding_bag` makes in one pass, along
with the padding and the tiling. A volume's slices are transformed likewise, which leaves six such convolutions.
"""

from collections.abc import Iterator
from functools import lru_cache, reduce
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
"""Of the transformed inputs or kernel, so that they stay in the cache."""
ACROSS_SLICES, WITHIN_SLICES = (0,), (1, 2)

Slices = Float[Tensor, "slice height width _channel"]
Kernel = Float[Tensor, "*tap out 9 channel"]


def winograd(slices: Slices, kernel: Kernel) -> Slices:
    """Padded with zeros to keep the size. The slices are a volume if the kernel has 3 taps, and otherwise a batch."""
    return _Convolution.apply(slices.contiguous(), kernel)  # pyright: ignore[reportReturnType]


def tiles_along(length: int) -> int:
    return -(length // -TILE)


class _Convolution(torch.autograd.Function):
    """Autograd would keep the transformed inputs and kernel, which are several times as large as the plain ones."""

    @staticmethod
    def forward(ctx: Any, slices: Slices, kernel: Kernel) -> Slices:
        ctx.save_for_backward(slices, kernel)
        return _convolved(slices, kernel, backwards=False).detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Slices | None, Kernel | None]:
        (slices, kernel), gradient = ctx.saved_tensors, gradients[0].contiguous()
        return (
            _convolved(gradient, kernel, backwards=True) if ctx.needs_input_grad[0] else None,
            _kernel_gradient(slices, gradient, volume=kernel.ndim == 4) if ctx.needs_input_grad[1] else None,
        )


def _convolved(slices: Slices, kernel: Kernel, *, backwards: bool) -> Slices:
    """`backwards` mirrors the kernel, and swaps its inputs and outputs."""
    kernel = kernel.contiguous()
    if kernel.ndim == 4:
        from_taps = _evaluation(3, axes=1).to(kernel)
        parts = [
            _convolved(inputs, torch.tensordot(shares, kernel, 1), backwards=backwards)
            for inputs, shares in zip(_across(slices, SPAN), from_taps.flip(1) if backwards else from_taps, strict=True)
        ]
        return _from_products(torch.stack(parts, dim=-2), slices, ACROSS_SLICES)
    (outputs, _, channels), parts = kernel.shape, []
    for some in _chunks(slices):
        inputs = _within(slices[some], SPAN)
        products = slices.new_empty(inputs.shape[1], PRODUCTS, channels if backwards else outputs)
        for block in _even_parts(outputs, PRODUCTS * channels):
            terms = _kernel_sums(block.stop - block.start, backwards, kernel.dtype).of(kernel[block])
            terms = terms.view(-1, PRODUCTS, channels).transpose(0, 1)
            if backwards:
                products.transpose(0, 1).baddbmm_(inputs[..., block], terms, beta=block.start > 0)
            else:
                products.transpose(0, 1)[..., block].baddbmm_(inputs, terms.mT, beta=0)
        parts.append(_from_products(products, slices[some], WITHIN_SLICES))
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _kernel_gradient(slices: Slices, gradient: Slices, *, volume: bool) -> Kernel:
    if volume:
        pairs = zip(_across(slices, SPAN), _across(gradient, TILE), strict=True)
        terms = torch.stack([_kernel_gradient(*pair, volume=False) for pair in pairs])
        return torch.tensordot(_evaluation(3, axes=1).T.to(terms), terms, 1)
    outputs, channels = gradient.shape[-1], slices.shape[-1]
    total = slices.new_zeros(outputs, 9, channels)
    for some in _chunks(slices):
        inputs, products = _within(slices[some], SPAN), _within(gradient[some], TILE)
        for block in _even_parts(outputs, PRODUCTS * channels):
            terms = slices.new_empty(block.stop - block.start, PRODUCTS, channels)
            torch.bmm(products[..., block].mT, inputs, out=terms.transpose(0, 1))
            total[block] += _kernel_gradient_sums(len(terms), terms.dtype).of(terms).view(-1, 9, channels)
    return total


def _within(slices: Slices, side: int) -> Float[Tensor, "36 tile channel"]:
    """The terms of each tile: of inputs if `side` is SPAN, and of the outputs' gradients if it is TILE."""
    terms = _pixel_sums(slices.shape[:3], WITHIN_SLICES, side, slices.dtype).of(slices)
    return terms.view(-1, PRODUCTS, slices.shape[-1]).transpose(0, 1)


def _across(slices: Slices, side: int) -> Iterator[Slices]:
    """Likewise, the six terms of every four slices."""
    terms = _pixel_sums(slices.shape[:3], ACROSS_SLICES, side, slices.dtype).of(slices)
    return (term.contiguous() for term in terms.view(-1, *slices.shape[1:3], SPAN, slices.shape[-1]).unbind(-2))


def _from_products(products: Float[Tensor, "*tile product out"], like: Slices, axes: tuple[int, ...]) -> Slices:
    return _product_sums(like.shape[:3], axes, like.dtype).of(products).unflatten(0, like.shape[:3])


def _chunks(slices: Slices) -> list[slice]:
    count, height, width, channels = slices.shape
    return _even_parts(count, tiles_along(height) * tiles_along(width) * PRODUCTS * channels)


def _even_parts(count: int, values_each: int) -> list[slice]:
    parts = -(count // -max(1, VALUES_PER_CHUNK // values_each))
    return [slice(count * index // parts, count * (index + 1) // parts) for index in range(parts)]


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


@lru_cache(maxsize=64)
def _pixel_sums(shape: torch.Size, axes: tuple[int, ...], side: int, dtype: torch.dtype) -> _Sums:
    windows, margin = torch.arange(shape.numel()).view(shape), (side - TILE) // 2
    for axis in axes:
        padded = F.pad(windows.movedim(axis, -1), (margin, margin + -shape[axis] % TILE), value=-1)
        windows = padded.movedim(-1, axis).unfold(axis, side, TILE)
    matrix = _evaluation(side, len(axes))
    return _Sums.repeating(matrix.inverse().T if side == SPAN else matrix, windows.flatten(3).flatten(0, 2), dtype)


@lru_cache(maxsize=32)
def _product_sums(shape: torch.Size, axes: tuple[int, ...], dtype: torch.dtype) -> _Sums:
    return _pixel_sums(shape, axes, TILE, dtype).transposed()


@lru_cache(maxsize=32)
def _kernel_sums(outputs: int, mirrored: bool, dtype: torch.dtype) -> _Sums:
    places = torch.arange(outputs * 9).view(outputs, 9)
    return _Sums.repeating(_evaluation(3, axes=2), places.flip(1) if mirrored else places, dtype)


@lru_cache(maxsize=32)
def _kernel_gradient_sums(outputs: int, dtype: torch.dtype) -> _Sums:
    return _kernel_sums(outputs, False, dtype).transposed()


def _evaluation(side: int, axes: int) -> Float[Tensor, "point coefficient"]:
    """From a polynomial's coefficients, `side` along each axis, to its values. At infinity, the last one counts."""
    powers = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(side)
    return reduce(torch.kron, [torch.cat([powers, torch.eye(side, dtype=torch.float64)[-1:]])] * axes)
