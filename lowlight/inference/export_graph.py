"""Conversion of a model to an ONNX graph with a dynamic height and width."""

import gc
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import onnx
import torch
from onnx_ir.passes import Sequential
from onnx_ir.passes import common as passes
from onnxscript.optimizer import fold_constants
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.fx import GraphModule

from lowlight.inference.export_operators import OPSET_VERSION, create_translation_table

INPUT_NAME = "image"
OUTPUT_NAME = "enhanced"
TRACED_SIZE = (203, 299)
# With this bound the tracer knows that no feature map has length 1. The ONNX graph does not depend on it.
MIN_TRACED_LENGTH = 128


class ClippedModel(nn.Module):
    """Clip the output of `model` to the range 0 to 1."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images).clamp(0, 1)


def convert_model(model: nn.Module) -> onnx.ModelProto:
    """Return the graph of a float32 CPU `model`, from a (1, 3, H, W) image to the clipped output of that shape."""
    with _pause_garbage_collection(), _suppress_diagnostics():
        program = torch.onnx.export(
            _trace_model(model),
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            opset_version=OPSET_VERSION,
            custom_translation_table=create_translation_table(),
            optimize=False,  # its pattern rewriting is slow, and a runtime fuses operators itself
            verbose=False,
        )
        assert program is not None
        passes.InlinePass()(program.model)
        fold_constants(program.model, onnx_shape_inference=True)
        Sequential(
            passes.RemoveUnusedNodesPass(),
            passes.RemoveUnusedOpsetsPass(),
            passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
            passes.DeduplicateInitializersPass(),
            passes.CommonSubexpressionEliminationPass(),
            passes.NameFixPass(),
            passes.ClearMetadataAndDocStringPass(),  # stack traces, with the paths of this machine
        )(program.model)
        proto = program.model_proto
    _declare_image_shapes(proto.graph)
    return proto


@torch.no_grad()
def _trace_model(model: nn.Module) -> ExportedProgram:
    length = Dim.DYNAMIC(min=MIN_TRACED_LENGTH)
    program = torch.export.export(
        ClippedModel(model).eval(),
        (torch.zeros(1, 3, *TRACED_SIZE),),
        dynamic_shapes=({2: length, 3: length},),
        strict=False,
    )
    _convert_clamp_bounds(program)
    return program


def _convert_clamp_bounds(program: ExportedProgram) -> None:
    """Make both bounds of a `clamp` floats if one is. The exporter's type promotion fails on `clamp(-1, 0.5)`."""
    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.clamp.default):
                if any(isinstance(bound, float) for bound in node.args):
                    node.args = tuple(float(bound) if isinstance(bound, int) else bound for bound in node.args)
            module.recompile()


def _declare_image_shapes(graph: onnx.GraphProto) -> None:
    """Name the dynamic axes of the input and the output, and drop the tracer's expressions for all other shapes."""
    graph.ClearField("value_info")
    for value in *graph.input, *graph.output:
        shape = 1, 3, "height", "width"
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, onnx.TensorProto.FLOAT, shape))


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector, which would repeatedly scan the millions of live objects that tracing creates."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _suppress_diagnostics() -> Iterator[None]:
    """Discard the exporter's warnings about its own internals, and the partial graph that it prints on failure."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(previous_level)
