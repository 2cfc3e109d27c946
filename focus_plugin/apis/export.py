"""A backbone as safetensors for timm and torchvision, with the preprocessing that it needs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from ..checkpoints import read_checkpoint
from ..errors import FocusError
from ..files import PathLike, atomic_write, write_text
from ..models.encoder import METADATA_KEY, Encoder, stored_encoder
from ..models.stored_pipeline import loads_grey

FORMAT_VERSION = 1


def export_backbone(checkpoint: PathLike, out: PathLike) -> dict[str, Any]:
    """Write `out` and a description beside it as JSON, which is also returned.

    Nothing is written unless timm's network loads the weights strictly and gives equal features.
    """
    out = Path(out)
    if out.suffix != '.safetensors':
        raise FocusError(f'{out} must end in .safetensors, by which loaders know the format.')
    if out.resolve() == Path(checkpoint).resolve():
        raise FocusError(f'{out} is the checkpoint itself. Choose another name.')
    encoder = stored_encoder(read_checkpoint(checkpoint), checkpoint, None).cpu()
    network: Any = getattr(encoder.backbone, 'timm_model', encoder.backbone)
    if hasattr(network, 'pretrained_cfg'):
        architecture = network.pretrained_cfg['architecture']
    else:
        architecture = f'resnet{getattr(network, "depth", "")}'
    weights = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    if not _timm_agrees(encoder, architecture, weights):
        raise FocusError(
            f'The {type(encoder.backbone).__name__} in {checkpoint} has no equal in timm. Standard '
            'ResNets and timm networks can be exported; load any other with MMPretrain.'
        )
    preprocessing = encoder.preprocessing
    description = dict(
        format=FORMAT_VERSION,
        architecture=architecture,
        # For levels 0-1, as torchvision's `Normalize` and timm's configs take them.
        mean=[value / 255 for value in preprocessing.mean],
        std=[value / 255 for value in preprocessing.std],
        channel_order='RGB' if preprocessing.to_rgb else 'BGR',
        greyscale=loads_grey(preprocessing.steps[0]),
        preprocessing=asdict(preprocessing),
    )
    text = json.dumps(description, indent=1)
    with atomic_write(out) as temporary:
        temporary.write_bytes(save(weights, {'format': 'pt', METADATA_KEY: text}))
        write_text(out.with_suffix('.json'), text)
    return description


def _timm_agrees(encoder: Encoder, architecture: str, weights: dict[str, torch.Tensor]) -> bool:
    import timm

    generator = torch.Generator().manual_seed(0)
    images = torch.randint(256, (1, 224, 224, encoder.channels), generator=generator)
    try:
        network = timm.create_model(architecture, num_classes=0)
        network.load_state_dict(weights, strict=True)
        with torch.inference_mode():
            ours, theirs = encoder(images), Encoder(network.eval(), encoder.preprocessing)(images)
        return torch.allclose(ours, theirs, rtol=1e-3, atol=1e-4)
    except RuntimeError:  # an unknown network, or other names or shapes
        return False
