"""A frozen backbone's features, extracted once for each image and then read from the cache."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from tqdm import tqdm
from xxhash import xxh3_128

from ..files import PathLike
from ..images import cache
from ..models.backbones import Backbone, pooled
from ..models.folding import folded
from ..models.precision import fastest_dtype
from ..parallel import overlapped
from .inference import check_finite, device_of, load_batches, run_network

# Raise it when a change of the code changes the features.
_VERSION = 1
_BATCH_SIZE = 32


class Features:
    """Reads one B x C x H x W feature map for each of `layers`.

    Args:
        backbone: The network and its preprocessing.
        layers: Layer numbers in ascending order. None gives the mean of the backbone's own
            output, as one feature map of 1 x 1.
        source: The backbone's name in messages.
    """

    def __init__(self, backbone: Backbone, layers: Sequence[int] | None, source: PathLike) -> None:
        self.backbone = backbone.with_layers(layers) if layers else backbone
        self.layers = list(layers) if layers else None
        self.device = device_of(self.backbone.module)
        self._source = source
        self._network: nn.Module | None = None
        # Feature maps are large. Unlike float16, bfloat16 cannot overflow.
        self._dtype = torch.bfloat16 if layers else torch.float32
        self._key = ('features', _VERSION, _identity(backbone), fastest_dtype())

    def batches(
        self, files: Sequence[PathLike], title: str = 'Features'
    ) -> Iterator[tuple[list[int], list[Tensor]]]:
        """Positions in `files`, and those images' features on the device. Cached ones are first."""
        missing: dict[int, list[tuple]] = {}
        with tqdm(desc=title, total=len(files), unit='image', leave=False, disable=None) as bar:
            looked_up = enumerate(overlapped(self._look_up, files))
            for _ in range(0, len(files), _BATCH_SIZE):
                found = []
                for position, (keys, arrays) in islice(looked_up, _BATCH_SIZE):
                    if len(arrays) == len(keys):
                        found.append((position, [torch.from_numpy(array) for array in arrays]))
                    else:
                        missing[position] = keys
                for _, run in groupby(found, lambda entry: entry[1][0].shape):
                    positions, images = zip(*run, strict=True)
                    layers = map(torch.stack, zip(*images, strict=True))
                    yield list(positions), [self._unpacked(layer) for layer in layers]
                bar.update(len(found))
            for batch in self._extract(files, missing):
                yield batch
                bar.update(len(batch[0]))

    def read(self, files: Sequence[PathLike], title: str = 'Features') -> list[Tensor]:
        """All the features in main memory, in the order of `files`, on the first image's grid."""
        whole: list[Tensor] = []
        for positions, layers in self.batches(files, title):
            whole = whole or [
                torch.empty(
                    (len(files), *layer.shape[1:]),
                    dtype=layer.dtype,
                    memory_format=torch.channels_last,
                )
                for layer in layers
            ]
            for target, layer in zip(whole, layers, strict=True):
                same = layer.shape[2:] == target.shape[2:]
                target[positions] = (layer if same else interpolate(layer, target.shape[2:])).cpu()
        return whole

    def _look_up(self, file: PathLike) -> tuple[list[tuple], list[np.ndarray]]:
        """The keys of an image's features, and those of them that are cached."""
        image = cache.file_key(file)
        keys = [(*self._key, image, layer) for layer in self.layers or [0]]
        return keys, [array for key in keys if (array := cache.load(key)) is not None]

    def _extract(
        self, files: Sequence[PathLike], keys: dict[int, list[tuple]]
    ) -> Iterator[tuple[list[int], list[Tensor]]]:
        paths, waiting = [files[position] for position in keys], iter(keys)
        batches = load_batches(paths, self.backbone.preprocessing, self.device, None)
        for _, output in run_network(self._run, batches, self.device):
            layers = output if self.layers else [pooled(output)[..., None, None]]
            positions = [next(waiting) for _ in layers[0]]
            packed: list[Tensor] = []
            entries: list[tuple[tuple, np.ndarray]] = []
            for index, layer in enumerate(layers):
                check_finite(layer, self._source)
                # NumPy has no bfloat16, so the cache holds the bits.
                packed.append(layer.to(self._dtype).permute(0, 2, 3, 1).contiguous())
                arrays = packed[-1].view(torch.int16).cpu().numpy()
                entries += zip((keys[at][index] for at in positions), arrays, strict=True)
            list(overlapped(lambda entry: cache.store(*entry), entries))
            yield positions, [self._unpacked(layer) for layer in packed]

    def _run(self, inputs: Tensor) -> Any:
        if self._network is None:
            self._network = self.backbone.module
            if inputs.is_cpu:
                with torch.autocast('cpu', enabled=False):
                    self._network = folded(self._network, inputs[:1])
        return self._network(inputs)

    def _unpacked(self, layer: Tensor) -> Tensor:
        return layer.view(self._dtype).to(self.device).permute(0, 3, 1, 2)


def _identity(backbone: Backbone) -> str:
    """A hash of everything that decides the features but the image."""
    digest = xxh3_128(ascii((backbone.settings, backbone.preprocessing)).encode())
    for tensor in backbone.module.state_dict().values():
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()
