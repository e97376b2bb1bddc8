import pytest
import torch
from model_helpers import perturb_weights

import lowlight
from lowlight.config.imports import ARCHITECTURES
from lowlight.inference import graph_cache

pytestmark = pytest.mark.gpu


def capture_model(name, image, precision):
    model = perturb_weights(lowlight.build_model(name, width=12)).cuda()
    for _ in range(graph_cache.EAGER_CALL_COUNT + 1):
        lowlight.enhance(image, model, precision=precision)
    assert graph_cache._entries[model].graph
    return model


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_replay_follows_new_images_and_updated_weights(name, precision):
    images = torch.rand(3, 3, 61, 97) / 4
    model = capture_model(name, images[:1], precision)
    perturb_weights(model)
    actual = lowlight.enhance(images[1:], model, precision=precision)
    del graph_cache._entries[model]
    torch.testing.assert_close(actual, lowlight.enhance(images[1:], model, precision=precision), atol=1e-4, rtol=0)


def test_replay_follows_new_tone():
    images = torch.rand(graph_cache.EAGER_CALL_COUNT + 1, 3, 61, 97) / 4
    model = perturb_weights(lowlight.build_model("gainnet", width=12)).cuda()
    lowlight.enhance(images, model, lock_exposure=True)
    assert graph_cache._entries[model].graph
    actual = lowlight.enhance(images[:2] / 3, model, lock_exposure=True)
    del graph_cache._entries[model]
    torch.testing.assert_close(actual, lowlight.enhance(images[:2] / 3, model, lock_exposure=True), atol=1e-4, rtol=0)


def test_hook_runs_after_capture():
    image = torch.rand(1, 3, 32, 32)
    model = capture_model("gainnet", image, "auto")
    model.register_forward_hook(lambda module, inputs, output: torch.zeros_like(output))
    assert not lowlight.enhance(image, model).any()
