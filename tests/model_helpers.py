"""Models with random weights, for tests."""

import torch

import lowlight


def perturb_weights(model):
    """Add noise to every parameter, because a layer initialized to 0 or 1 can hide an error."""
    for parameter in model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    return model.eval()


def build_small_model(name):
    return perturb_weights(lowlight.build_model(name, width=8))
