"""Both methods in plain PyTorch, with no config and no Runner.

It pre-trains a ResNet-18 by SimCLR on Focus views, then fine-tunes it with Guided Random Mask:

    python examples/plain_pytorch.py IMAGES MAPS

IMAGES holds train/CLASS/ and val/CLASS/. MAPS holds a PNG map for each training image, at the
image's own relative path. After `focus demo`, use work_dirs/demo/images and work_dirs/demo/maps.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision.datasets import ImageFolder
from torchvision.models import resnet18
from torchvision.transforms import v2

from focus_plugin import FocusViews, GuidedRandomMasker

DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'
TO_INPUT = v2.Compose(
    [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.25])]
)


class ViewPairs(Dataset):
    """Two views of each training image, both of which keep its gaze."""

    def __init__(self, images: Path, maps: Path, size: int) -> None:
        self.images, self.maps = ImageFolder(images / 'train'), maps / 'train'
        self.views = FocusViews(scale=size, saturation=0.2, hue=0.02)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        image, _ = self.images[index]
        name = Path(self.images.samples[index][0]).relative_to(self.images.root)
        gaze_map = Image.open(self.maps / name.with_suffix('.png'))
        return [TO_INPUT(view) for view in self.views.apply(image, gaze_map)]


def pretrain(model: nn.Module, loader: DataLoader, epochs: int) -> None:
    """SimCLR: each view must find the other view of its image in the batch."""
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    for epoch in range(epochs):
        for first, second in loader:
            embeddings = F.normalize(model(torch.cat([first, second]).to(DEVICE)))
            similarity = (embeddings @ embeddings.T / 0.2).fill_diagonal_(-torch.inf)
            partners = torch.arange(len(similarity), device=DEVICE).roll(len(first))
            loss = F.cross_entropy(similarity, partners)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f'Pre-training epoch {epoch + 1}: loss {loss.item():.3f}')


def finetune(model: nn.Module, loader: DataLoader, epochs: int) -> None:
    """Train on images in which a part of what the model relies on most is hidden."""
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
    masker = GuidedRandomMasker(model)
    for epoch in range(epochs):
        for images, labels in loader:
            loss = F.cross_entropy(model(masker(images.to(DEVICE))), labels.to(DEVICE))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f'Fine-tuning epoch {epoch + 1}: loss {loss.item():.3f}')


@torch.no_grad()
def accuracy(model: nn.Module, loader: DataLoader) -> float:
    model.eval()
    right = [model(images.to(DEVICE)).argmax(1).cpu() == labels for images, labels in loader]
    return torch.cat(right).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('images', type=Path)
    parser.add_argument('maps', type=Path)
    parser.add_argument('--size', type=int, default=96)
    parser.add_argument('--epochs', type=int, default=10)
    parser.add_argument('--batch-size', type=int, default=16)
    parser.add_argument('--workers', type=int, default=2)
    args = parser.parse_args()
    torch.manual_seed(0)
    training = dict(
        batch_size=args.batch_size, shuffle=True, drop_last=True, num_workers=args.workers
    )

    model = resnet18()
    model.fc = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 128))
    pairs = ViewPairs(args.images, args.maps, args.size)
    pretrain(model.to(DEVICE), DataLoader(pairs, **training), args.epochs)

    whole_image = v2.Compose([v2.Resize((args.size, args.size)), TO_INPUT])
    train, val = (ImageFolder(args.images / split, whole_image) for split in ('train', 'val'))
    if val.classes != train.classes:
        raise SystemExit('train/ and val/ must hold the same class folders.')
    model.fc = nn.Linear(512, len(train.classes))
    finetune(model.to(DEVICE), DataLoader(train, **training), args.epochs)
    print(f'Validation accuracy: {accuracy(model, DataLoader(val, args.batch_size)):.1%}')


if __name__ == '__main__':
    main()
