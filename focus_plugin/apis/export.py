"""A backbone as safetensors for timm and torchvision, with the preprocessing that it needs."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from ..checkpoints import FORMAT_VERSION, read_checkpoint
from ..errors import FocusError
from ..files import PathLike
from ..models.backbones import EXPORT_KEY, TIMM_HUB, load_backbone, pooled, stored_backbone
from ..models.preprocessing import Preprocessing
from ..models.stored_pipeline import loads_grey
from ..models.timm_network import TimmNetwork
from ..outputs import claim_file

_DESCRIPTION_FORMAT = 2


def export_backbone(checkpoint: PathLike, out: PathLike, overwrite: bool = False) -> dict[str, Any]:
    """Write a backbone's weights, and beside them a JSON description, which is also returned.

    Nothing is written unless timm's network loads the weights strictly and gives equal features.

    Args:
        checkpoint: A pre-trained model, a classifier or `hf://timm/NAME`.
        out: The safetensors file to write.
        overwrite: Replace the two files even if they are not this model's unedited export.
    """
    out = Path(out)
    if out.suffix != '.safetensors':
        raise FocusError(f'{out} must end in .safetensors, by which loaders know the format.')
    if out.resolve() == Path(checkpoint).resolve():
        raise FocusError(f'{out} is the checkpoint itself. Choose another name.')
    rule: dict[str, Any] = dict(source=dict(model=checkpoint), overwrite=overwrite)
    with (
        claim_file(out.with_suffix('.json'), 'export', **rule) as description_file,
        claim_file(out, 'export', **rule) as weights_file,
    ):
        if str(checkpoint).startswith(TIMM_HUB):
            backbone = load_backbone(checkpoint)
        else:
            backbone = stored_backbone(read_checkpoint(checkpoint), checkpoint)
        network = _in_timm(backbone.module.cpu(), checkpoint)
        description = _describe(network, backbone.preprocessing)
        text = json.dumps(description, indent=1)
        meta = dict(focus=dict(format=FORMAT_VERSION, lineage=backbone.lineage.to_dict()))
        weights = {name: w.contiguous() for name, w in network.timm_model.state_dict().items()}
        metadata = {'format': 'pt', EXPORT_KEY: text, 'focus_meta': json.dumps(meta)}
        weights_file.write_bytes(save(weights, metadata))
        description_file.write_text(text, encoding='utf-8')
    return description


def _describe(network: TimmNetwork, preprocessing: Preprocessing) -> dict[str, Any]:
    return dict(
        format=_DESCRIPTION_FORMAT,
        architecture=network.model_name,
        timm_options=network.size_options,
        size_multiple=network.size_multiple,
        # For intensities from 0 to 1, as torchvision's `Normalize` and timm's configs take them.
        mean=[value / 255 for value in preprocessing.mean],
        std=[value / 255 for value in preprocessing.std],
        channel_order='RGB' if preprocessing.to_rgb else 'BGR',
        greyscale=loads_grey(preprocessing.pipeline[0]),
        preprocessing=dict(steps=preprocessing.pipeline, **preprocessing.normalisation()),
    )


@torch.no_grad()
def _in_timm(module: Any, checkpoint: PathLike) -> TimmNetwork:
    """The timm network that computes the same as a backbone."""
    if isinstance(module, TimmNetwork):
        return module
    upstream = getattr(module, 'timm_model', None)
    if upstream is None:
        name = f'resnet{getattr(module, "depth", "")}'
    else:
        name = upstream.pretrained_cfg['architecture']
    try:
        network = TimmNetwork(name).eval()
        network.timm_model.load_state_dict((upstream or module).state_dict(), strict=True)
        size = upstream.pretrained_cfg['input_size'] if upstream else (3, 64, 64)
        images = torch.randn(1, *size, generator=torch.Generator().manual_seed(0))
        if torch.allclose(pooled(module(images)), pooled(network(images)), rtol=1e-3, atol=1e-4):
            return network
    except (FocusError, RuntimeError):  # An unknown network, or other names or shapes.
        pass
    raise FocusError(
        f'The {type(module).__name__} in {checkpoint} has no equal in timm. Whole standard ResNets '
        'and timm networks can be exported; load any other with MMPretrain.'
    )
