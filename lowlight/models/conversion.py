"""Conversion of official CIDNet and Retinexformer checkpoints to this package's `state_dict` keys."""

import re
from typing import Any

from torch import Tensor

Weights = dict[str, Tensor]

RETINEXFORMER_KEY_RULES = [
    (r"^body\.0\.", ""),
    (r"^estimator\.conv1", "illumination.expand"),
    (r"^estimator\.depth_conv", "illumination.spread"),
    (r"^estimator\.conv2", "illumination.to_map"),
    (r"^denoiser\.embedding", "stem"),
    (r"^denoiser\.mapping", "head"),
    (r"^denoiser\.bottleneck\.blocks", "levels.inner.inner.encode"),
    *(
        (rf"^denoiser\.{section}_layers\.{index}\.{part}", f"{level}.{new_name}")
        for level, encoder, decoder in (("levels", 0, 1), ("levels.inner", 1, 0))
        for section, index, parts in (
            ("encoder", encoder, {r"0\.blocks": "encode", "1": "down", "2": "light_down"}),
            ("decoder", decoder, {"0": "up", "1": "fuse", r"2\.blocks": "decode"}),
        )
        for part, new_name in parts.items()
    ),
    (r"\.0\.to_q", ".query"),
    (r"\.0\.to_k", ".key"),
    (r"\.0\.to_v", ".value"),
    (r"\.0\.rescale", ".temperature"),
    (r"\.0\.proj", ".project"),
    (r"\.0\.pos_emb\.0", ".position_in"),
    (r"\.0\.pos_emb\.2", ".position_out"),
    (r"\.1\.norm", ".norm"),
    (r"\.1\.fn\.net\.0", ".expand"),
    (r"\.1\.fn\.net\.2", ".spread"),
    (r"\.1\.fn\.net\.4", ".contract"),
]

CIDNET_KEY_RULES = [
    (r"^trans\.density_k", "inverse_k"),
    (r"^HV", "colour."),
    (r"^I", "intensity."),
    (r"E_block0\.1", "stem"),
    (r"D_block0\.1", "head"),
    *((f"E_block{level + 1}", f"downs.{level}") for level in range(3)),
    *((f"D_block{level + 1}", f"ups.{level}") for level in range(3)),
    *((f"_LCA{index + 1}", f"attend.{index}") for index in range(6)),
    (r"\.(down|up_scale)\.0", ".conv"),
    (r"\.up\.", ".fuse."),
    (r"\.prelu", ".activation"),
    (r"ffn\.temperature", "temperature"),
    (r"ffn\.project_out", "project"),
    (r"ffn\.q\.", "query.0."),
    (r"ffn\.q_dwconv", "query.1"),
    (r"gdfn\.project_out", "contract"),
    (r"gdfn\.dwconv1", "gates.0.refine"),
    (r"gdfn\.dwconv2", "gates.1.refine"),
]

# Official layers that are split into two layers along the output channels.
CIDNET_STACKED_KEYS = {
    "ffn.kv.": ("key.0.", "value.0."),
    "ffn.kv_dwconv.": ("key.1.", "value.1."),
    "gdfn.project_in.": ("gates.0.expand.", "gates.1.expand."),
    "gdfn.dwconv.": ("gates.0.spread.", "gates.1.spread."),
}


def convert_official_checkpoint(checkpoint: dict[str, Any]) -> tuple[dict[str, Any], Weights]:
    """Return the `model_config` and the `state_dict` of the model that is equivalent to an official `checkpoint`."""
    weights = {name.removeprefix("module."): tensor for name, tensor in checkpoint.get("params", checkpoint).items()}
    if "trans.density_k" in weights:
        return _convert_cidnet(_rename_keys(weights, CIDNET_KEY_RULES))
    if "body.0.estimator.conv1.weight" in weights:
        return _convert_retinexformer(_rename_keys(weights, RETINEXFORMER_KEY_RULES))
    raise ValueError("it has neither CIDNet's layers nor Retinexformer's")


def _convert_cidnet(weights: Weights) -> tuple[dict[str, Any], Weights]:
    for stacked, halves in CIDNET_STACKED_KEYS.items():
        for name in [name for name in weights if stacked in name]:
            weights |= zip((name.replace(stacked, half) for half in halves), weights.pop(name).chunk(2), strict=True)
    return {"name": "cidnet", "options": {"width": len(weights["colour.stem.weight"])}}, weights


def _convert_retinexformer(weights: Weights) -> tuple[dict[str, Any], Weights]:
    blocks = [
        sum(name.startswith(f"levels{'.inner' * depth}.encode") and name.endswith("temperature") for name in weights)
        for depth in range(3)
    ]
    conv_weights = {name: tensor[..., None, None] if tensor.ndim == 2 else tensor for name, tensor in weights.items()}
    return {
        "name": "retinexformer",
        "options": {"width": len(weights["stem.weight"]), "blocks": blocks},
    }, conv_weights


def _rename_keys(weights: Weights, rules: list[tuple[str, str]]) -> Weights:
    for pattern, replacement in rules:
        weights = {re.sub(pattern, replacement, name): tensor for name, tensor in weights.items()}
    return weights
