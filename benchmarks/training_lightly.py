"""lightly's arm of training.py: its own views, heads and losses, with AMP and channels-last."""

import copy
import os
import sys

os.environ['LIGHTLY_DID_VERSION_CHECK'] = 'True'  # or importing it calls home

import torch
import torchvision
from lightly import loss, transforms
from lightly.models import modules
from lightly.models.utils import deactivate_requires_grad, update_momentum
from lightly.utils.lars import LARS
from torch import nn
from training_clock import now, peak_gib, rates, say, wait_for_turn

from focus_plugin.heap import keep_freed_memory

EPOCHS, SKIPPED = 3, 1


class Method(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        backbone = torchvision.models.resnet50()
        backbone.fc = nn.Identity()
        head, self.criterion, self.views = {
            'byol': (
                modules.BYOLProjectionHead(),
                loss.NegativeCosineSimilarity(),
                transforms.BYOLTransform(),
            ),
            'mocov2': (
                modules.MoCoProjectionHead(),
                loss.NTXentLoss(0.2, (3072, 128)),
                transforms.MoCoV2Transform(),
            ),
            'simclr': (
                modules.SimCLRProjectionHead(),
                loss.NTXentLoss(0.1),
                transforms.SimCLRTransform(),
            ),
        }[name]
        self.name, self.online = name, nn.Sequential(backbone, head)
        self.target, self.predictor = copy.deepcopy(self.online), modules.BYOLPredictionHead()
        deactivate_requires_grad(self.target)

    def forward(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        if self.name == 'simclr':
            return self.criterion(self.online(first), self.online(second))
        update_momentum(self.online, self.target, 0.99)
        if self.name == 'mocov2':
            return self.criterion(self.online(first), self.target(second))
        pairs = (first, second), (second, first)
        return sum(self.criterion(self.predictor(self.online(a)), self.target(b)) for a, b in pairs)


def main(name: str, data_root: str, batch: str, workers: str, keep_memory: str = '') -> None:
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    torch.backends.cudnn.benchmark = True
    model = Method(name).to(device, memory_format=torch.channels_last)
    kind = torch.optim.SGD if name == 'mocov2' else LARS
    optimizer = kind(model.parameters(), lr=0.03, momentum=0.9, weight_decay=1e-6)
    images = torchvision.datasets.ImageFolder(f'{data_root}/train', model.views)
    # One pass over several epochs' worth, so that its workers never stop at an epoch's end.
    steps = len(images) // int(batch)
    loader = torch.utils.data.DataLoader(
        images,
        int(batch),
        sampler=torch.utils.data.RandomSampler(images, num_samples=EPOCHS * steps * int(batch)),
        num_workers=int(workers),
        pin_memory=device == 'cuda',
    )
    wait_for_turn()
    if keep_memory:
        keep_freed_memory()
    ends = []
    for step, (views, _) in enumerate(loader, 1):
        views = [v.to(device, non_blocking=True, memory_format=torch.channels_last) for v in views]
        with torch.autocast(device, torch.bfloat16):
            value = model(*views)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % steps == 0:
            ends.append(now())
    say(images_per_s=rates(ends[SKIPPED - 1 :], steps * int(batch)), peak_gib=peak_gib())


if __name__ == '__main__':
    main(*sys.argv[1:])
