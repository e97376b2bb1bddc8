"""Device-dependent behavior. The meta device stands in for an absent accelerator; `TestCUDA` needs a GPU."""

import gc
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import create_test_image
from model_helpers import perturb_weights
from safetensors.torch import load_file
from skimage.metrics import structural_similarity
from torch import distributed, nn
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

import lowlight
from lowlight import fourier, metrics, runtime
from lowlight.config.imports import ARCHITECTURES
from lowlight.config.recipe import Recipe
from lowlight.errors import InputError
from lowlight.inference import enhancement
from lowlight.losses.dual_space import DualSpaceLoss
from lowlight.metrics import perceptual
from lowlight.metrics.pixel import compute_psnr, compute_ssim
from lowlight.models.base import EnhancementModel
from lowlight.models.cidnet import ReplicatePadConv2d
from lowlight.models.fournet import FourBlock
from lowlight.models.layers import to_channels_last
from lowlight.ops import tiling, vgg
from lowlight.ops.batch import Batch, create_thumbnail
from lowlight.ops.conversion import to_tensor
from lowlight.ops.resizing import resize_antialiased
from lowlight.training import loop
from lowlight.training.learner import Learner

CPU = torch.device("cpu")
CUDA = torch.device("cuda")
SHORT_RECIPE = Recipe(options={"width": 8}, steps=6, batch=2, crop=32, check_every=2, precision="float32")


class PaddedFourierModel(EnhancementModel):
    """The layers that are difficult to compile, in a model that compiles quickly."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(ReplicatePadConv2d(3, 8), FourBlock(8), ReplicatePadConv2d(8, 3))

    def forward_padded(self, images):
        return images + 0.1 * self.layers(images)


class AllocatingModel(nn.Module):
    """Allocates `byte_count` bytes in each forward pass."""

    def __init__(self, byte_count):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(()))
        self.byte_count = byte_count

    def forward(self, images):
        images.new_empty(self.byte_count, dtype=torch.uint8)
        return images * self.gain


class OperatorRecorder(TorchDispatchMode):
    """Records the name of each ATen operator, and the TF32 settings under which convolutions run."""

    def __init__(self):
        super().__init__()
        self.operator_names = set()
        self.convolution_precisions = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.operator_names.add(operator.overloadpacket.__name__)
        if "conv" in operator.__name__:
            self.convolution_precisions.add(get_fp32_precisions())
        return operator(*args, **(kwargs or {}))


def get_fp32_precisions():
    return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision


def train_model(recipe, dataset, directory, device, **options):
    return loop.train_model(recipe, dataset, directory / "model.safetensors", directory / "resume", device, **options)


def get_losses(result):
    return [row["loss"] for row in result.state.history]


@pytest.fixture
def tf32_enabled():
    """The settings of a user who enabled TF32 for matrix products as well as convolutions."""
    convolution = torch.backends.cudnn.conv
    matmul = torch.backends.cuda.matmul
    previous_precisions = get_fp32_precisions()
    convolution.fp32_precision = matmul.fp32_precision = "tf32"
    yield
    convolution.fp32_precision, matmul.fp32_precision = previous_precisions


@pytest.fixture
def uniform_lpips_weights(monkeypatch):
    """Replace the `lpips` package's linear layers, which a GPU image lacks."""
    weights = {f"lin{depth}.model.1.weight": torch.ones(width) for depth, width in enumerate(vgg.WIDTHS[1:])}
    monkeypatch.setattr(perceptual, "_load_package_weights", lambda package, file: weights)


def test_compiled_padding_matches_eager_gradient():
    model = EnhancementModel()
    convolution = ReplicatePadConv2d(3, 3).requires_grad_(False)
    loss = DualSpaceLoss({"edge": 1})

    def compute_loss(images):  # 3 rows are too few to reflect, so they are replicated
        outputs = convolution(model.pad_to_multiple(images))
        return loss.compute_edge_loss(outputs, torch.zeros_like(outputs)).mean()

    images = to_channels_last(torch.rand(2, 3, 3, 6)).requires_grad_()
    expected = torch.autograd.grad(compute_loss(images), images)
    actual = torch.autograd.grad(torch.compile(compute_loss, fullgraph=True)(images), images)
    torch.testing.assert_close(actual, expected, atol=1e-8, rtol=1e-4)


def test_thumbnail_avoids_antialiasing_kernel_on_accelerator(monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.no_grad())  # the meta device has no autocast
    with OperatorRecorder() as recorder:
        create_thumbnail(torch.empty(1, 3, 6000, 8000, device="meta"))
    assert "_upsample_bilinear2d_aa" not in recorder.operator_names


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (6, 8), (7, 8), (6, 9), (7, 9)])
def test_symmetrized_spectrum_is_spectrum_of_numpy_inverse(size):
    bins = torch.randn(2, size[0], size[1] // 2 + 1, dtype=torch.complex64)
    expected = np.fft.rfft2(np.fft.irfft2(bins.numpy(), size))
    np.testing.assert_allclose(fourier.symmetrize_spectrum(bins, size[1]).numpy(), expected, atol=1e-5)


def test_inverse_fft_receives_symmetrized_spectrum_on_accelerator(monkeypatch):
    monkeypatch.setattr(fourier, "symmetrize_spectrum", symmetrize := Mock())
    monkeypatch.setattr(torch.fft, "irfft2", inverse_fft := Mock())
    fourier.spectrum_to_image(torch.empty(6, 5, dtype=torch.complex64, device="meta"), (6, 8))
    assert inverse_fft.call_args.args == (symmetrize.return_value,)


@pytest.mark.parametrize(("fraction", "expected_bytes"), [(1.0, 500 + 300 - 100), (0.25, 250 - 100)])
def test_free_memory_counts_cached_cuda_blocks_within_process_fraction(fraction, expected_bytes, monkeypatch):
    statistics = {"reserved_bytes": {"all": {"current": 300}}, "allocated_bytes": {"all": {"current": 100}}}
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda index: (500, 1000))
    monkeypatch.setattr(torch.cuda, "memory_stats_as_nested_dict", lambda index: statistics)
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda index: fraction)
    assert runtime.get_available_memory(CUDA) == expected_bytes


def test_enhance_reports_failed_allocation():
    with pytest.raises(InputError, match=r"Out of memory .* resolution"):
        lowlight.enhance(create_test_image(0), AllocatingModel(2**60))


def test_training_reports_failed_allocation(dataset, tmp_path):
    recipe = replace(SHORT_RECIPE, model="test_devices:AllocatingModel", options={"byte_count": 2**60})
    with pytest.raises(InputError, match=r"Out of memory .* 'batch' or 'crop'"):
        train_model(recipe, dataset, tmp_path, CPU)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        MemoryError(),
        RuntimeError("MPS backend out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_scoring_reports_failed_allocation(error, monkeypatch):
    monkeypatch.setattr(perceptual, "compute_perceptual_metrics", Mock(side_effect=error))
    with pytest.raises(InputError, match=r"out of memory .* 'metrics'"):
        metrics.compute_metrics(create_test_image(0), create_test_image(1), ["dists"])


def test_other_runtime_errors_are_not_translated():
    with pytest.raises(RuntimeError, match="negative dimension"):
        lowlight.enhance(create_test_image(0), AllocatingModel(-1))


@pytest.mark.usefixtures("tf32_enabled")
class TestTF32:
    def test_disabled_in_enhance(self):
        with OperatorRecorder() as recorder:
            lowlight.enhance(create_test_image(0), precision="float32")
        assert recorder.convolution_precisions == {("ieee", "ieee")}

    @pytest.mark.usefixtures("uniform_lpips_weights")
    @pytest.mark.parametrize("metric_name", ["ssim", "lpips_vgg"])
    def test_disabled_in_metrics(self, metric_name):
        with OperatorRecorder() as recorder:
            metrics.compute_metrics(create_test_image(0), create_test_image(1), [metric_name])
        assert recorder.convolution_precisions == {("ieee", "ieee")}

    def test_disabled_in_forward_loss_and_backward(self, dataset, tmp_path):
        recipe = replace(SHORT_RECIPE, model="gainnet", steps=1, ssim=1, validations=0)
        with OperatorRecorder() as recorder:
            train_model(recipe, dataset, tmp_path, CPU)
        assert recorder.convolution_precisions == {("ieee", "ieee")}

    def test_restored_after_error(self):
        with pytest.raises(InputError):
            lowlight.enhance(torch.full((1, 3, 8, 8), 2.0))
        assert get_fp32_precisions() == ("tf32", "tf32")


@pytest.fixture
def init_process_group(monkeypatch):
    """A mock of `init_process_group`, in the environment that torchrun sets."""
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "set_device", Mock())
    monkeypatch.setattr(distributed, "destroy_process_group", Mock())
    monkeypatch.setattr(distributed, "init_process_group", mock := Mock())
    return mock


@pytest.mark.parametrize(
    ("device", "has_nccl", "expected_backend"), [(CUDA, True, "nccl"), (CUDA, False, "gloo"), (CPU, True, "gloo")]
)
def test_process_group_uses_available_backend(device, has_nccl, expected_backend, init_process_group, monkeypatch):
    monkeypatch.setattr(distributed, "is_nccl_available", lambda: has_nccl)
    with runtime.open_process_group(device):
        assert init_process_group.call_args.args == (expected_backend,)


def test_process_group_timeout_covers_slow_download(init_process_group):
    with runtime.open_process_group(CUDA):
        assert init_process_group.call_args.kwargs["timeout"] > timedelta(hours=6)


@contextmanager
def limit_cuda_memory(byte_count):
    """Let the process reserve `byte_count` more bytes than it has reserved now."""
    gc.collect()
    torch.cuda.empty_cache()
    total_bytes = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(min((torch.cuda.memory_reserved() + byte_count) / total_bytes, 1.0))
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def measure_peak_bytes(model, image, precision):
    baseline_bytes = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    lowlight.enhance(image, model, precision=precision)
    return torch.cuda.max_memory_allocated() - baseline_bytes


@pytest.mark.gpu
class TestCUDA:
    @pytest.mark.usefixtures("tf32_enabled")
    @pytest.mark.parametrize("tile_values", [2**16, 2**26])
    @pytest.mark.parametrize("name", ARCHITECTURES)
    def test_float32_output_matches_cpu(self, name, tile_values, monkeypatch):
        monkeypatch.setattr(tiling, "MAX_GPU_TILE_VALUES", tile_values)
        model = perturb_weights(lowlight.build_model(name, width=16))
        image = torch.rand(1, 3, 123, 155) / 4
        for block in model.modules():
            if isinstance(block, FourBlock):  # a phase jumps at ±π, so any rounding would show as a difference
                nn.init.zeros_(block.phase[0].weight)
        expected = lowlight.enhance(image, model, precision="float32")
        psnr = compute_psnr(lowlight.enhance(image, model.to(CUDA), precision="float32"), expected)
        print(f"{name}, {tile_values} values per tile: {psnr:.1f} dB from the CPU")
        assert psnr > 90  # TF32 has a relative error of 5e-4, or 66 dB

    @pytest.mark.parametrize("size", [(16, 16), (15, 20), (24, 19), (64, 64)])
    def test_four_block_matches_cpu(self, size):
        block = perturb_weights(FourBlock(8))
        features = to_channels_last(torch.randn(2, 8, *size))
        results = []
        for device in CUDA, CPU:
            inputs = features.to(device).requires_grad_()
            with runtime.disable_tf32():
                outputs = block.to(device)(inputs)
                (gradient,) = torch.autograd.grad(outputs.square().sum(), inputs)
            results.append((outputs.detach().cpu(), gradient.cpu()))
        (actual_outputs, actual_gradient), (expected_outputs, expected_gradient) = results
        torch.testing.assert_close(actual_outputs, expected_outputs, atol=2e-4, rtol=0)
        # The phase of a bin near zero has a large, ill-conditioned gradient.
        assert (actual_gradient - expected_gradient).norm() < 1e-2 * expected_gradient.norm()

    def test_compiled_steps_match_eager(self, dataset, tmp_path):
        recipe = replace(SHORT_RECIPE, model="test_devices:PaddedFourierModel", options={}, edge=1, lr=1e-2)
        expected = get_losses(train_model(replace(recipe, cuda_graph=False), dataset, tmp_path, CUDA))
        actual = get_losses(train_model(replace(recipe, compile=True), dataset, tmp_path, CUDA))
        assert actual == pytest.approx(expected, rel=1e-3)

    @pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
    def test_resize_matches_cpu_at_large_scale_factor(self, mode):
        images = torch.rand(1, 3, 700, 30_000)
        actual = resize_antialiased(images.to(CUDA), (4, 64), mode).cpu()
        torch.testing.assert_close(actual, F.interpolate(images, (4, 64), mode=mode, antialias=True), atol=2e-5, rtol=0)

    def test_default_model_enhances_48_megapixels(self):
        small_image = create_test_image(0, (400, 300)) // 6
        expected = lowlight.enhance(small_image, lowlight.load_model(enhancement.DEFAULT_MODEL)).mean()
        actual = lowlight.enhance(small_image.repeat(20, 0).repeat(20, 1)).mean()
        assert actual == pytest.approx(expected, abs=5)  # the exposure does not depend on the resolution

    @pytest.mark.parametrize("precision", ["float32", "bfloat16"])
    @pytest.mark.parametrize(
        ("name", "side_length"),
        [("gainnet", 1200), ("gainnet", 5000), ("cidnet", 2000), ("hvi-fournet", 2000), ("retinexformer", 2000)],
    )
    def test_enhance_fits_memory_estimate(self, name, side_length, precision):
        model = lowlight.build_model(name).to(CUDA)
        image = torch.full((1, 3, side_length, side_length), 0.1)
        estimated_bytes = enhancement.estimate_memory(model, side_length**2, precision)
        unlimited_ratio = measure_peak_bytes(model, image, precision) / estimated_bytes
        print(f"{name}, {side_length}² pixels, {precision}: estimate {estimated_bytes / 1e9:.2f} GB")
        print(f"  peak / estimate with all memory free: {unlimited_ratio:.2f}")
        with limit_cuda_memory(1.01 * estimated_bytes):
            limited_ratio = measure_peak_bytes(model, image, precision) / estimated_bytes
        print(f"  peak / estimate with only the estimate free: {limited_ratio:.2f}")
        assert limited_ratio > 0.2  # an estimate far too high would refuse images that fit

    def test_enhance_refuses_image_above_memory_fraction(self):
        model = lowlight.build_model("retinexformer").to(CUDA)
        with limit_cuda_memory(2**28), pytest.raises(InputError, match="12 megapixels need about"):
            lowlight.enhance(np.zeros((3000, 4000, 3), np.uint8), model)

    def test_enhance_reports_out_of_memory(self):
        with limit_cuda_memory(2**28), pytest.raises(InputError, match="Out of memory during enhancement"):
            lowlight.enhance(create_test_image(0), AllocatingModel(2**32).to(CUDA))

    def test_scoring_reports_out_of_memory(self):
        image = create_test_image(0, (2000, 2000))
        with limit_cuda_memory(2**28), pytest.raises(InputError, match="out of memory during scoring"):
            metrics.compute_metrics(image, image, ["lpips_vgg"])

    def test_training_reports_out_of_memory(self, dataset, tmp_path):
        recipe = replace(SHORT_RECIPE, options={}, batch=16, crop=256)
        with limit_cuda_memory(2**28), pytest.raises(InputError, match="'batch' or 'crop'"):
            train_model(recipe, dataset, tmp_path, CUDA)

    @pytest.mark.usefixtures("tf32_enabled")
    def test_ssim_metric_and_loss_match_scikit_image(self, dataset):
        # Bright, smooth images: their variance is a small difference of large terms, which TF32 would round away.
        output, target = (create_test_image(seed, (128, 128)) // 16 + 230 for seed in (0, 1))
        expected = structural_similarity(
            output, target, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
        )
        batch = Batch(to_tensor(output).to(CUDA), to_tensor(target).to(CUDA))
        assert compute_ssim(batch.inputs, batch.targets) == pytest.approx(expected, abs=3e-4)
        recipe = replace(SHORT_RECIPE, model="test_devices:AllocatingModel", options={"byte_count": 0}, ssim=1)
        learner = Learner(replace(recipe, precision="bfloat16"), dataset, CUDA)
        learner.batch_generator.assemble_batch = lambda tensors: batch
        result = learner.run_step(0)
        assert 1 - result.losses[result.loss_names.index("ssim")].item() == pytest.approx(expected, abs=3e-4)

    @pytest.mark.usefixtures("tf32_enabled", "uniform_lpips_weights")
    def test_lpips_features_match_float64(self, tmp_path):
        target = create_test_image(0, (96, 64))
        metrics.compute_metrics(target // 2, target, ["lpips_vgg"], tmp_path)
        actual = load_file(next(tmp_path.glob("*.safetensors")))["4.0"]
        features = vgg.normalize_images(to_tensor(target).double())
        for depth, stage in enumerate(vgg.load_stages("vgg16", 5).double()):
            features = stage(F.max_pool2d(features, 2) if depth else features).relu()
        expected = features[0].permute(1, 2, 0).half()
        # Features are stored in float16. float32 errors change the rounding of a few values, TF32 errors that of most.
        mismatch_fraction = (actual != expected)[expected > 0].float().mean().item()
        print(f"{mismatch_fraction:.1%} of the nonzero features differ from float64")
        assert mismatch_fraction < 0.2

    @pytest.mark.parametrize("name", ARCHITECTURES)
    def test_training_lowers_loss(self, name, dataset, tmp_path):
        recipe = replace(SHORT_RECIPE, model=name, steps=30, check_every=10, optimiser="muon", lr=0.005, validations=1)
        recipe = replace(recipe, precision="auto", edge=1, ssim=0.5, hvi=0.5, ema=0.9, max_gradient_norm=1)
        losses = get_losses(train_model(recipe, dataset, tmp_path, CUDA))
        assert losses[-1] < 0.9 * losses[0]

    def test_resumed_run_matches_uninterrupted_run(self, dataset, tmp_path):
        recipe = replace(SHORT_RECIPE, model="cidnet", lr=1e-3, ema=0.9, perceptual=0.01, validations=0)
        expected = train_model(recipe, dataset, tmp_path, CUDA).model
        train_model(recipe, dataset, tmp_path, CUDA, max_minutes=0)
        checked_steps = []
        resumed = train_model(
            recipe, dataset, tmp_path, CUDA, callback=lambda state, _: checked_steps.append(state.step)
        )
        assert checked_steps == [4, 6]
        parameter_pairs = zip(resumed.model.parameters(), expected.parameters(), strict=True)
        differences = torch.cat([(first - second).abs().flatten() for first, second in parameter_pairs])
        print(f"Weights after a resume differ by {differences.mean():.1e} on average, {differences.max():.1e} at most")
        assert differences.mean() < 2e-5  # each weight moves by about 2e-3; some CUDA kernels sum in no fixed order
