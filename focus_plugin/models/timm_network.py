"""A timm network as a backbone."""

from typing import Any

from mmengine.model import BaseModule
from mmpretrain.registry import MODELS
from torch import Tensor

from ..errors import FocusError


@MODELS.register_module()
class TimmNetwork(BaseModule):
    """Gives timm's pooled features, or class token, so the classifier needs no neck.

    The stock `TIMMBackbone` drops the pooling, and no stock neck picks out a class token.

    Args:
        model_name: A timm architecture, such as 'densenet121'.
        dynamic_img_size: Let a vision transformer take images of any size.
        init_cfg: `dict(type='Pretrained', checkpoint=...)`, with a file or an `hf://` name.
    """

    def __init__(
        self, model_name: str, dynamic_img_size: bool = False, init_cfg: dict | None = None
    ) -> None:
        import timm

        super().__init__(init_cfg)
        # timm would fetch from a name with a source in front, also out of a stored config.
        if ':' in model_name or not timm.is_model(model_name):
            raise FocusError(f'timm has no network {model_name!r}. See timm.list_models().')
        options: dict[str, Any] = {'dynamic_img_size': True} if dynamic_img_size else {}
        self.timm_model = timm.create_model(model_name, num_classes=0, **options)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.timm_model(images),)
