"""MiniLM-L6, ResNet-50 and ViT-base in plain PyTorch, with random weights."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TOKENS = 128
VOCABULARY = 30522
HEADS = 12


class EncoderLayer(nn.Module):
    def __init__(self, width: int, norm_first: bool) -> None:
        super().__init__()
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.expand = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-12), nn.LayerNorm(width, 1e-12)
        self.norm_first = norm_first

    def attend(self, x: Tensor, mask: Tensor | None) -> Tensor:
        batch, length, width = x.shape
        q, k, v = (
            project(x).view(batch, length, HEADS, width // HEADS).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        heads = F.scaled_dot_product_attention(q, k, v, mask)
        return self.merge(heads.transpose(1, 2).reshape(batch, length, width))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if self.norm_first:
            x = x + self.attend(self.norm1(x), mask)
            return x + self.expand(self.norm2(x))
        x = self.norm1(x + self.attend(x, mask))
        return self.norm2(x + self.expand(x))


class MiniLM(nn.Module):
    def __init__(self, small: bool) -> None:
        super().__init__()
        self.words, self.places, self.kinds = (nn.Embedding(n, 384) for n in (VOCABULARY, 512, 2))
        self.norm = nn.LayerNorm(384, 1e-12)
        self.layers = nn.ModuleList(EncoderLayer(384, norm_first=False) for _ in range(1 if small else 6))
        self.tokens = 8 if small else TOKENS

    def example(self, batch: int) -> dict[str, Tensor]:
        ids = torch.randint(VOCABULARY, (batch, self.tokens))
        return {"ids": ids, "mask": torch.ones_like(ids), "kinds": torch.zeros_like(ids)}

    def forward(self, ids: Tensor, mask: Tensor, kinds: Tensor) -> Tensor:
        x = self.norm(self.words(ids) + self.kinds(kinds) + self.places.weight[: ids.shape[1]])
        penalty = (1 - mask[:, None, None].to(x.dtype)) * torch.finfo(torch.float32).min
        for layer in self.layers:
            x = layer(x, penalty)
        return x


class ImageModel(nn.Module):
    def __init__(self, small: bool) -> None:
        super().__init__()
        self.side = 32 if small else 224

    def example(self, batch: int) -> dict[str, Tensor]:
        return {"x": torch.randn(batch, 3, self.side, self.side)}


class ViT(ImageModel):
    def __init__(self, small: bool) -> None:
        super().__init__(small)
        self.patches = nn.Conv2d(3, 768, 16, stride=16)
        self.token = nn.Parameter(torch.randn(1, 1, 768))
        self.places = nn.Parameter(torch.randn(1, (self.side // 16) ** 2 + 1, 768))
        self.layers = nn.Sequential(*(EncoderLayer(768, norm_first=True) for _ in range(1 if small else 12)))
        self.norm, self.head = nn.LayerNorm(768, 1e-12), nn.Linear(768, 1000)

    def forward(self, x: Tensor) -> Tensor:
        patches = self.patches(x).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.token.expand(x.shape[0], -1, -1), patches], 1) + self.places
        return self.head(self.norm(self.layers(tokens))[:, 0])


def folded_conv(channels: int, filters: int, size: int, stride: int = 1) -> nn.Conv2d:
    """The bias stands for a batch norm, which both sides would fold."""
    conv = nn.Conv2d(channels, filters, size, stride, size // 2)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="linear")
    return conv


class Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.path = nn.Sequential(
            folded_conv(channels, width, 1),
            nn.ReLU(),
            folded_conv(width, width, 3, stride),
            nn.ReLU(),
            folded_conv(width, 4 * width, 1),
        )
        self.shortcut = (
            nn.Identity() if channels == 4 * width else folded_conv(channels, 4 * width, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.path(x) + self.shortcut(x))


class ResNet50(ImageModel):
    def __init__(self, small: bool) -> None:
        super().__init__(small)
        layers, channels = [folded_conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
        for width, count in [(64, 1), (128, 1)] if small else [(64, 3), (128, 4), (256, 6), (512, 3)]:
            for block in range(count):
                layers.append(Bottleneck(channels, width, 2 if block == 0 and width > 64 else 1))
                channels = 4 * width
        self.layers = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


ARCHITECTURES = {"minilm": MiniLM, "resnet50": ResNet50, "vit": ViT}
