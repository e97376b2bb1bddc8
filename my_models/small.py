from torch import Tensor, nn


class SmallNet(nn.Module):
    """Maps RGB images (N, 3, H, W), from 0 to 1, to the same shape and range. An example of a custom model."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, 3, 3, padding=1),
        )

    def forward(self, images: Tensor) -> Tensor:
        brightened = images.sqrt()
        return brightened + self.layers(brightened)
