import torch
from torch.nn.utils import parameters_to_vector

from lowlight.config.recipe import Recipe
from lowlight.training.loop import train_model

CPU = torch.device("cpu")
SHORT_RECIPE = Recipe(
    options={"width": 8}, steps=6, batch=2, crop=16, check_every=2, validations=1, precision="float32"
)


def train_on_cpu(recipe, dataset, directory, **options):
    return train_model(recipe, dataset, directory / "model.safetensors", directory / "resume", CPU, **options)


def flatten_weights(model):
    return parameters_to_vector(parameter.detach().contiguous() for parameter in model.parameters())


def has_equal_weights(first_result, second_result):
    return torch.equal(flatten_weights(first_result.model), flatten_weights(second_result.model))
