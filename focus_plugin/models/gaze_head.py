"""A small head that predicts a gaze map from a backbone's feature maps."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .precision import fastest_dtype

# Maps are kept at this side until a head resizes them to its own grid.
TARGET_SIDE = 128
_UPSCALE = 2
_CC_WEIGHT = 2
_STEPS, _BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY = 300, 16, 3e-3, 0.05
_IMAGES_FOR_STATISTICS = 64


def kl_cc_losses(logits: Tensor, gaze: Tensor) -> dict[str, Tensor]:
    """KL(gaze || softmax of the logits), and 1 - their correlation. An empty map adds nothing."""
    log_density, gaze = logits.flatten(1).log_softmax(dim=1), gaze.flatten(1)
    total = gaze.sum(dim=1, keepdim=True)
    target = gaze / total.clamp(min=1e-12)
    divergence = (torch.xlogy(target, target) - target * log_density).sum(dim=1)
    # Scaled to a mean of 1, well clear of the similarity's epsilon.
    ours, theirs = (density * gaze.shape[1] - 1 for density in (log_density.exp(), target))
    correlation = functional.cosine_similarity(ours, theirs)
    return dict(loss_kl=divergence.mean(), loss_cc=((1 - correlation) * (total[:, 0] > 0)).mean())


def on_grid(maps: Tensor, grid: Sequence[int]) -> Tensor:
    """Resize B x H x W maps by averaging, which loses no small region."""
    return functional.adaptive_avg_pool2d(maps[:, None].float(), (grid[0], grid[1]))[:, 0]


class _Projection(nn.Module):
    """Standardises each channel of one feature map, drops some, and mixes the rest."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer('mean', torch.zeros(channels))
        self.register_buffer('deviation', torch.ones(channels))
        self.dropout = nn.Dropout(dropout)
        self.linear = nn.Linear(channels, width)

    def measure(self, features: Tensor) -> None:
        deviation, mean = torch.std_mean(features.float(), dim=(0, 2, 3), correction=0)
        self.mean.copy_(mean)
        # A channel that is almost constant in these images must not be amplified in others.
        self.deviation.copy_(deviation.clamp(min=0.1 * deviation.mean().item() + 1e-12))

    def forward(self, features: Tensor) -> Tensor:
        scale = self.dropout((1 / self.deviation).expand(len(features), 1, 1, -1))
        shift, scale = (-self.mean * scale).to(features.dtype), scale.to(features.dtype)
        standard = torch.addcmul(shift, features.permute(0, 2, 3, 1), scale)
        return self.linear(standard).permute(0, 3, 1, 2)


class GazeHead(nn.Module):
    """Gives the logits of a map, on a grid twice as fine as the first feature map.

    Args:
        in_channels: The channels of each feature map.
        width: The channels of the head's two residual convolutions.
        dropout: The fraction of the input channels that each training image loses.
    """

    def __init__(self, in_channels: Sequence[int], width: int = 32, dropout: float = 0.3) -> None:
        super().__init__()
        self.projections = nn.ModuleList(_Projection(c, width, dropout) for c in in_channels)
        self.blocks = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.output = nn.Conv2d(width, _UPSCALE**2, 3, padding=1)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        hidden, *others = (p(layer) for p, layer in zip(self.projections, features, strict=True))
        for other in others:
            if other.shape != hidden.shape:
                other = functional.interpolate(other, hidden.shape[2:], mode='bilinear')
            hidden = hidden + other
        hidden = functional.gelu(hidden)
        for block in self.blocks:
            hidden = hidden + functional.gelu(block(hidden))
        return functional.pixel_shuffle(self.output(hidden), _UPSCALE)[:, 0].float()

    def density(self, features: Sequence[Tensor]) -> Tensor:
        """B x H x W maps, each of which sums to 1."""
        logits = self(features)
        return logits.flatten(1).softmax(dim=1).view_as(logits)

    @staticmethod
    def loss(logits: Tensor, maps: Tensor) -> Tensor:
        """The mean over those images whose map is not empty. Maps may have any resolution."""
        losses = kl_cc_losses(logits, on_grid(maps, logits.shape[1:]))
        with_map = maps.flatten(1).any(dim=1).sum().clamp(min=1)
        return (losses['loss_kl'] + _CC_WEIGHT * losses['loss_cc']) * len(maps) / with_map

    @torch.enable_grad()
    def fit(self, features: Sequence[Tensor], maps: Tensor, seed: int = 0) -> None:
        """Learn from the frozen N x C x H x W features of N images, and from their maps.

        The features may stay in main memory. The global random numbers are left as they were.
        """
        device, was_training = self.output.weight.device, self.training
        for projection, layer in zip(self.projections, features, strict=True):
            assert isinstance(projection, _Projection)
            projection.measure(layer[:: max(1, len(layer) // _IMAGES_FOR_STATISTICS)])
        optimizer = torch.optim.AdamW(
            self.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, foreach=True
        )
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, _LEARNING_RATE, _STEPS, pct_start=0.1
        )
        # float16 would need a loss scaler.
        dtype = torch.bfloat16 if fastest_dtype() == 'bfloat16' else torch.float32
        rows = [layer.detach().permute(0, 2, 3, 1) for layer in features]
        maps = on_grid(maps, [_UPSCALE * side for side in features[0].shape[2:]])
        self.train()
        with torch.random.fork_rng([device] if device.type == 'cuda' else []):
            torch.manual_seed(seed)
            for step in range(_STEPS):
                chosen = torch.randint(len(maps), (_BATCH_SIZE,))
                batch = [r[chosen].to(device, dtype).permute(0, 3, 1, 2) for r in rows]
                targets = maps[chosen].to(device)
                if step % 2:  # Mirrored features regularise the head, and cost no backbone pass.
                    batch, targets = [layer.flip(3) for layer in batch], targets.flip(2)
                with torch.autocast(device.type, torch.bfloat16, dtype == torch.bfloat16):
                    logits = self(batch)
                self.loss(logits, targets).backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
        self.train(was_training)
