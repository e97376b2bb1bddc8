"""ONNX forms of the operators that the exporter lacks, or translates inexactly or inefficiently.

Each function has the signature of its PyTorch operator, and appends nodes to the graph that is being built.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from onnx import TensorProto
from onnxscript import opset20

from lowlight.ops import fft  # noqa: F401 (it registers the operators of `torch.ops.lowlight`)

type Value = Any  # a tensor of the ONNX graph

op: Any = opset20  # its annotations reject the Python constants that it converts
OPSET_VERSION = opset20.version


def create_translation_table() -> dict[Any, Callable[..., Any]]:
    """Return the `custom_translation_table` of `torch.onnx.export`."""
    return {
        torch.ops.lowlight.compute_spectrum.default: _translate_compute_spectrum,
        torch.ops.lowlight.spectrum_to_image.default: _translate_spectrum_to_image,
        torch.ops.aten.atan2.default: _translate_atan2,
        torch.ops.aten.lerp.Tensor: _translate_lerp,
        torch.ops.aten.median.dim: _translate_median,
    }


def _translate_compute_spectrum(images: Value) -> Value:
    """Return the (..., H, W // 2 + 1, 2) half spectrum of (..., H, W) `images`, by matrix products.

    Unless a length is a power of two, ONNX Runtime's DFT is several times slower and 100 times less precise.
    """
    height, width = _get_length(images, -2), _get_length(images, -1)
    cosines, sines = _create_dft_matrices(width, op.Add(op.Div(width, 2), 1))
    real, imaginary = _transform_columns(
        op.MatMul(images, cosines), op.MatMul(images, op.Neg(sines)), height, is_inverse=False
    )
    return op.Concat(op.Unsqueeze(real, [-1]), op.Unsqueeze(imaginary, [-1]), axis=-1)


def _translate_spectrum_to_image(bins: Value, width: Value) -> Value:
    """Invert `_translate_compute_spectrum`, for images of this `width`."""
    real, imaginary = (op.Squeeze(part, [-1]) for part in op.Split(bins, axis=-1, num_outputs=2))
    real, imaginary = _transform_columns(real, imaginary, _get_length(bins, -3), is_inverse=True)
    column_count = _get_length(bins, -2)
    # Every column but DC and Nyquist stands for two conjugate bins.
    weights = op.Where(_is_dc_or_nyquist(op.Range(0, column_count, 1), width), 1.0, 2.0)
    cosines, sines = (op.Transpose(op.Mul(matrix, weights)) for matrix in _create_dft_matrices(width, column_count))
    return op.Sub(op.MatMul(real, cosines), op.MatMul(imaginary, sines))


def _transform_columns(real: Value, imaginary: Value, height: Value, is_inverse: bool) -> tuple[Value, Value]:
    """Return the real and the imaginary part of the orthonormal DFT along axis −2, whose length is `height`."""
    cosines, sines = _create_dft_matrices(height, height)
    if not is_inverse:
        sines = op.Neg(sines)
    return (
        op.Sub(op.MatMul(cosines, real), op.MatMul(sines, imaginary)),
        op.Add(op.MatMul(cosines, imaginary), op.MatMul(sines, real)),
    )


def _create_dft_matrices(length: Value, frequency_count: Value) -> tuple[Value, Value]:
    """Return cos and sin of 2π · position · frequency / `length`, over √`length`, as (length, frequency_count)."""
    positions = op.Unsqueeze(op.Range(0, length, 1), [1])
    # Reduced as integers, so that the angles keep their precision at any length.
    steps = op.Mod(op.Mul(positions, op.Range(0, frequency_count, 1)), length)
    float_length = op.Cast(length, to=TensorProto.FLOAT)
    angles = op.Mul(op.Cast(steps, to=TensorProto.FLOAT), op.Div(math.tau, float_length))
    # sin π must be exactly 0: rounding would flip the phase of a real bin between π and −π.
    sines = op.Where(_is_dc_or_nyquist(steps, length), 0.0, op.Sin(angles))
    norm = op.Sqrt(float_length)
    return op.Div(op.Cos(angles), norm), op.Div(sines, norm)


def _is_dc_or_nyquist(frequencies: Value, length: Value) -> Value:
    return op.Equal(op.Mod(op.Mul(frequencies, 2), length), 0)


def _get_length(tensor: Value, axis: int) -> Value:
    return op.Gather(op.Shape(tensor), axis)


def _translate_atan2(y: Value, x: Value) -> Value:
    """Return the angle of (`x`, `y`). On the negative x axis it is π, where the exporter's own form gives −π."""
    angle = op.Where(op.Equal(y, 0.0), 0.0, op.Atan(op.Div(y, op.Abs(x))))
    half_turn = op.CastLike(op.Where(op.Less(y, 0.0), -math.pi, math.pi), y)
    return op.Where(op.Less(x, 0.0), op.Sub(half_turn, angle), angle)


def _translate_lerp(start: Value, end: Value, weight: Value) -> Value:
    """Interpolate from `start` only. The exporter's own form also does so from `end`, and selects one result."""
    return op.Add(start, op.Mul(weight, op.Sub(end, start)))


def _translate_median(tensor: Value, dim: int, keepdim: bool = False) -> tuple[Value, Value]:
    """Return the values and indices of the lower median along `dim`."""
    count = op.Div(op.Add(_get_length(tensor, dim), 1), 2)
    smallest = op.TopK(tensor, op.Unsqueeze(count, [0]), axis=dim, largest=0)
    values, indices = (op.Gather(part, [-1] if keepdim else -1, axis=dim) for part in smallest)
    return values, indices
