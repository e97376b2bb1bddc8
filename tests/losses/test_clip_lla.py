import open_clip
import pytest
import torch
from torch.nn import functional as F
from torchvision.transforms.functional import normalize

from lowlight.config.recipe import Recipe
from lowlight.data.synthetic import load_sample_image, simulate_low_light
from lowlight.errors import InputError
from lowlight.losses.clip_lla import PROMPTS, ClipEncoder, ClipLLALoss, PatchEmbedding, validate_clip_config
from lowlight.losses.composite import CompositeLoss


def test_each_mode_matches_open_clip():
    model = open_clip.create_model("ViT-B-32-quickgelu", pretrained="openai").eval().requires_grad_(False)
    targets = torch.cat([load_sample_image(name)[..., :224, :224] for name in ("astronaut", "coffee")])
    inputs = simulate_low_light(targets, 5)
    outputs = simulate_low_light(targets, 2).requires_grad_()

    def encode_images(images):
        normalized_images = normalize(images.detach(), open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
        return model.encode_image(normalized_images, normalize=True)

    anchors = [model.encode_text(open_clip.tokenize(list(pair)), normalize=True) for pair in PROMPTS]
    anchors.append(F.normalize(torch.stack([encode_images(targets).mean(0), encode_images(inputs).mean(0)])))
    embeddings = encode_images(outputs)
    probabilities = torch.stack([(100 * embeddings @ pair.T).softmax(1)[:, 0].mean() for pair in anchors])
    encoder = ClipEncoder()
    for mode, anchor_slice in ("textual", slice(6)), ("visual", slice(6, 7)), ("mixed", slice(7)):
        loss = ClipLLALoss(encoder, mode, [(inputs, targets)])(outputs)
        assert loss.item() == pytest.approx(1 - probabilities[anchor_slice].mean().item(), abs=1e-3), mode
    assert torch.autograd.grad(loss, outputs)[0].norm() > 0


def test_model_name_without_quickgelu_is_rejected():
    with pytest.raises(InputError, match="ViT-B-32-quickgelu"):
        ClipEncoder("ViT-B-32")


def test_recipe_prompts_replace_the_papers_pairs():
    prompts = [["a daylight photo", "a night photo"], ["clean", "grainy"]]
    config = Recipe(steps=1, l1=0, clip="textual", clip_prompts=prompts).loss_config
    images = load_sample_image("astronaut")[..., :224, :224]
    actual = CompositeLoss(config, [], torch.device("cpu"), torch.float32)(images, images, 5.0)["clip"]
    model = open_clip.create_model("ViT-B-32-quickgelu", pretrained="openai").eval().requires_grad_(False)
    normalized_images = normalize(images, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
    probabilities = [
        model.get_logits(normalized_images, open_clip.tokenize(pair))[0].softmax(1)[0, 0] for pair in prompts
    ]
    assert actual.item() == pytest.approx(1 - torch.stack(probabilities).mean().item(), abs=1e-3)


@pytest.mark.parametrize("prompts", [["bright", "dark"], [["bright"]], [["bright", 1]], [["Dark", " dark"]]])
def test_malformed_prompt_pairs_are_refused(prompts):
    with pytest.raises(InputError, match="'clip_prompts'"):
        Recipe(steps=1, clip="textual", clip_prompts=prompts)


def test_prompt_that_clip_would_truncate_is_refused():
    validate_clip_config("ViT-B-32-quickgelu", 224, [["light " * 75, "dark"]])
    with pytest.raises(InputError, match=r"'clip_prompts'.*77 tokens"):
        validate_clip_config("ViT-B-32-quickgelu", 224, [["light " * 76, "dark"]])


def test_clamp_hides_values_outside_the_range_from_clip():
    config = Recipe(steps=1, l1=0, clip="textual", clip_size=64, clip_clamp=True).loss_config
    loss_function = CompositeLoss(config, [], torch.device("cpu"), torch.float32)
    outputs = (3 * load_sample_image("astronaut")[..., :64, :64] - 1).requires_grad_()
    actual = loss_function(outputs, outputs, 5.0)["clip"]
    assert actual == loss_function.clip_lla(outputs.clamp(0, 1)) != loss_function.clip_lla(outputs)
    [gradient] = torch.autograd.grad(actual, outputs)
    assert gradient.any()
    assert not gradient[(outputs < 0) | (outputs > 1)].any()


@pytest.mark.parametrize(("patch_size", "image_size"), [(32, (64, 96)), (14, (32, 64))])
def test_patch_embedding_equals_the_convolution(patch_size, image_size):
    convolution = torch.nn.Conv2d(3, 8, patch_size, patch_size, bias=False)
    images = torch.rand(2, 3, *image_size)
    torch.testing.assert_close(PatchEmbedding(convolution, torch.float32)(images), convolution(images))


def test_bfloat16_gradient_points_in_the_direction_of_float32():
    images = load_sample_image("astronaut")[..., :64, :64].clone().requires_grad_()
    losses = [
        ClipLLALoss(ClipEncoder(size=64, dtype=dtype), "textual", []) for dtype in (torch.float32, torch.bfloat16)
    ]
    expected, actual = (torch.autograd.grad(loss(images), images)[0].flatten() for loss in losses)
    assert F.cosine_similarity(actual, expected, 0) > 0.95
