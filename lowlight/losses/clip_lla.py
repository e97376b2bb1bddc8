"""CLIP-LLA (its paper's Eqs. 3 to 6): one minus the mean probability that CLIP assigns to the positive anchor.

    p = softmax(100 · [cos(image, positive), cos(image, negative)])[0]      L = 1 − mean of p over the anchor pairs

The anchors are prompt pairs (textual), the mean embeddings of training targets and inputs (visual), or both.
"""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from lowlight.errors import InputError, validate_choice
from lowlight.files import hash_json
from lowlight.io.array_cache import load_cached_array
from lowlight.ops.hub import HubFile
from lowlight.ops.resizing import resize_antialiased
from lowlight.ops.vgg import normalize_images
from lowlight.runtime import create_autocast_context

PROMPTS = (
    ("Good image", "bad image"),
    ("Sharp image", "blurry image"),
    ("sharp edges", "blurry edges"),
    ("High resolution image", "low resolution image"),
    ("Noise-free image", "noisy image"),
    ("A well lit image", "A low light image"),
)
TEMPERATURE = 100


def get_clip_hub_file(name: str) -> HubFile:
    """Return the Hub file that holds OpenAI's weights for the `open_clip` model `name`."""
    import open_clip

    # OpenAI's weights also load under the names without "-quickgelu", and then give wrong scores.
    valid_names = [
        model for model, tag in open_clip.list_pretrained() if tag == "openai" and model.endswith("quickgelu")
    ]
    validate_choice("clip_model", name, valid_names)
    return HubFile(open_clip.get_pretrained_cfg(name, "openai")["hf_hub"].rstrip("/"), "open_clip_model.safetensors")


@cache
def _load_tokenizer(name: str) -> Any:
    import open_clip

    return open_clip.get_tokenizer(name)


def validate_clip_config(name: str, size: int, prompts: Sequence[Sequence[str]]) -> None:
    """Raise `InputError` if the model `name` is unknown or cannot take this image size or these prompt pairs."""
    import open_clip

    get_clip_hub_file(name)
    if size % 32 or (name.startswith("RN") and size != open_clip.get_model_config(name)["vision_cfg"]["image_size"]):
        raise InputError(f"Parameter 'clip_size' must be a multiple of 32, and a ResNet's native size; got {size}.")
    tokenizer = _load_tokenizer(name)
    for prompt in (prompt for pair in prompts for prompt in pair):
        if len(tokenizer.encode(prompt)) + 2 > tokenizer.context_length:  # with the start and the end token
            raise InputError(f"In 'clip_prompts', {prompt!r} is longer than CLIP's {tokenizer.context_length} tokens.")


class PatchEmbedding(nn.Module):
    """A frozen convolution whose stride is its size, as a matrix product, whose gradient is much faster on a CPU."""

    weight: Tensor

    def __init__(self, convolution: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        self.patch_size = convolution.stride[0]
        self.register_buffer("weight", convolution.weight.detach().flatten(1).to(dtype))

    def forward(self, images: Tensor) -> Tensor:
        height, width = (length - length % self.patch_size for length in images.shape[2:])
        patches = F.pixel_unshuffle(images[..., :height, :width], self.patch_size)
        return F.linear(patches.permute(0, 2, 3, 1), self.weight).permute(0, 3, 1, 2)


class ClipEncoder(nn.Module):
    """OpenAI's frozen image encoder and the prompt embeddings. `keep_text_encoder` retains the text encoder too."""

    prompts: Tensor  # (pairs, 2, D), the positive prompt first

    def __init__(
        self,
        name: str = "ViT-B-32-quickgelu",
        size: int = 224,
        dtype: torch.dtype = torch.float32,
        keep_text_encoder: bool = False,
        prompts: Sequence[Sequence[str]] = PROMPTS,
    ) -> None:
        import open_clip

        super().__init__()
        validate_clip_config(name, size, prompts)
        model = open_clip.create_model(name, pretrained=get_clip_hub_file(name).fetch_path(), force_image_size=size)
        model.eval().requires_grad_(False)
        self.full_model = model
        self.tokenizer = _load_tokenizer(name)
        self.register_buffer("prompts", self.encode_prompts(prompts))
        if not keep_text_encoder:
            del self.full_model
        self.image_encoder = model.visual
        self.name = name
        self.size = size
        self.dtype = dtype
        self.mean_and_std = open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD
        # Cast once what autocast would cast at every step. Norms and the residual stream stay float32.
        if hasattr(self.image_encoder, "transformer"):
            self.image_encoder.conv1 = PatchEmbedding(self.image_encoder.conv1, dtype)
            for parameter in self.image_encoder.transformer.parameters():
                if parameter.ndim > 1:
                    parameter.data = parameter.data.to(dtype)

    def encode_prompts(self, pairs: Sequence[Sequence[str]]) -> Tensor:
        """Return unit embeddings of (positive, negative) prompts, as (pairs, 2, D). Requires the text encoder."""
        tokens = self.tokenizer([prompt for pair in pairs for prompt in pair])
        return self.full_model.encode_text(tokens, normalize=True).unflatten(0, (-1, 2))

    def forward(self, images: Tensor) -> Tensor:
        """Return unit-length float32 (N, D) embeddings of (N, 3, H, W) images in [0, 1]."""
        if images.shape[-2:] != (self.size, self.size):
            images = resize_antialiased(images, (self.size, self.size), "bicubic")
        # On a CPU, the fused attention kernel's backward pass is slow in bfloat16.
        is_unfused = images.device.type == "cpu" and self.dtype == torch.bfloat16
        attention_context = sdpa_kernel(SDPBackend.MATH) if is_unfused else nullcontext()
        with create_autocast_context(images.device, self.dtype), attention_context:
            embeddings = self.image_encoder(normalize_images(images, *self.mean_and_std))
        return F.normalize(embeddings.float(), dim=-1)


def compute_positive_probability(embeddings: Tensor, anchors: Tensor) -> Tensor:
    """Return the (N, pairs) probabilities of the positive anchors, for (N, D) `embeddings` and (pairs, 2, D) `anchors`.

    A softmax over two classes equals the sigmoid of the difference of their logits.
    """
    return torch.sigmoid(TEMPERATURE * embeddings @ (anchors[:, 0] - anchors[:, 1]).T)


@torch.no_grad()
def compute_visual_anchors(encoder: ClipEncoder, reference_pairs: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """Return R⁺ and R⁻ as (1, 2, D): the normalized mean embeddings of batches of (inputs, targets)."""
    embedding_sums = [
        torch.stack([encoder(targets).sum(0), encoder(inputs).sum(0)]) for inputs, targets in reference_pairs
    ]
    return F.normalize(torch.stack(embedding_sums).sum(0), dim=-1)[None]


def _load_visual_anchors(
    encoder: ClipEncoder, reference_pairs: Iterable[tuple[Tensor, Tensor]], cache_directory: Path | None
) -> Tensor:
    if cache_directory is None:
        return compute_visual_anchors(encoder, reference_pairs)
    device, revision = encoder.prompts.device, get_clip_hub_file(encoder.name).resolve_revision()
    key = hash_json([encoder.name, revision, encoder.size, str(encoder.dtype), device.type])
    anchors = load_cached_array(
        cache_directory / f"{key}.npy", lambda: compute_visual_anchors(encoder, reference_pairs).cpu().numpy()
    )
    return torch.tensor(anchors, device=device)


class ClipLLALoss(nn.Module):
    anchors: Tensor

    def __init__(
        self,
        encoder: ClipEncoder,
        mode: str,
        reference_pairs: Iterable[tuple[Tensor, Tensor]],
        cache_directory: Path | None = None,
    ) -> None:
        """`cache_directory` stores the visual anchors, and must belong to these `reference_pairs` alone."""
        super().__init__()
        self.encoder = encoder
        textual_anchors = [encoder.prompts] if mode in ("textual", "mixed") else []
        has_visual_anchors = mode in ("visual", "mixed")
        visual_anchors = [_load_visual_anchors(encoder, reference_pairs, cache_directory)] if has_visual_anchors else []
        self.register_buffer("anchors", torch.cat(textual_anchors + visual_anchors))

    def forward(self, outputs: Tensor) -> Tensor:
        return 1 - compute_positive_probability(self.encoder(outputs), self.anchors).mean()
