"""Class activation maps of any PyTorch classifier, without a full backward pass."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import FocusError, format_list
from ..ops.guided_boxes import upsample
from .cam_layers import SpatialLayer, spatial_layers

METHODS = ('cam', 'gradcam')
CANDIDATES_LISTED = 8

Forward = Callable[[], Any]


class ClassActivationMapper:
    """Computes maps and leaves the model's weights, buffers, gradients and modes as they were.

    Only the layers after the target are differentiated.

    Args:
        model: An MMPretrain classifier, or any module that gives class scores for images.
        target_layer: A name from `model.named_modules()`. By default, the last
            feature map that the scores depend on. If the scores depend on several outputs of
            that module, such as two stages of a backbone, their maps are summed.
        method: 'cam' is gradient x activation, which is `sum_k W[c,k] A_k` for a
            pooled linear head and also serves a class token. 'gradcam' averages the
            gradient over the feature map first, and drops negative values.
    """

    def __init__(
        self, model: nn.Module, target_layer: str | None = None, method: str = 'cam'
    ) -> None:
        if method not in METHODS:
            raise FocusError(f'Unknown map method {method!r}. Choose {" or ".join(METHODS)}.')
        self.model = _unwrapped(model)
        self.target_layer = target_layer
        self.method = method
        is_mm_model = hasattr(self.model, 'data_preprocessor')
        self._arguments = {'mode': 'tensor'} if is_mm_model else {}
        self._layers: dict[torch.Size, list[SpatialLayer]] = {}

    def __call__(
        self, inputs: Tensor, class_weights: Tensor | int | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return float32 maps on the target layer's grid, and the class scores.

        A map is that of the predicted class, unless `class_weights` gives the index of a
        class, one index for each image, or BxK weights by which to sum the maps of all classes.
        """
        grid = self.layer_for(inputs).grid
        with self._undisturbed(inputs.device.type):
            forward = partial(self.model, inputs, **self._arguments)
            pairs, scores = _differentiate(forward, self._layers[inputs.shape[1:]], class_weights)
            finest, *others = (self._map(*pair) for pair in pairs)
        return sum((upsample(other, grid) for other in others), finest), scores

    def _map(self, features: Tensor, gradient: Tensor) -> Tensor:
        if self.method == 'gradcam':
            pooled = gradient.mean((2, 3), keepdim=True, dtype=torch.float32)
            return (features * pooled).sum(1).relu()
        return (features.float() * gradient).sum(1)

    def layer_for(self, inputs: Tensor) -> SpatialLayer:
        """Find the target layer for images of this size, or raise and list the candidates."""
        if not (isinstance(inputs, Tensor) and inputs.ndim == 4 and inputs.is_floating_point()):
            given = (
                f'{inputs.dtype} {list(inputs.shape)}' if hasattr(inputs, 'dtype') else type(inputs)
            )
            raise FocusError(
                'Class activation maps need a B x C x H x W tensor of floats, as the model takes '
                f'it, but got {given}.'
            )
        size = inputs.shape[1:]
        if size not in self._layers:
            device = inputs.device.type
            with self._undisturbed(device), torch.autocast(device, enabled=False):
                self._layers[size] = self._find_layer(inputs)
        return self._layers[size][0]

    @contextmanager
    def _undisturbed(self, device: str) -> Iterator[None]:
        modes = {module: module.training for module in self.model.modules()}
        # Weights cast without gradients must not stay in autocast's cache for the training pass.
        uncached = torch.autocast(
            device, enabled=torch.is_autocast_enabled(device), cache_enabled=False
        )
        self.model.eval()
        try:
            # A compiled module would not see the hook on the target layer.
            with torch.no_grad(), uncached, torch.compiler.set_stance('force_eager'):
                yield
        finally:
            # Some attention layers drop their evaluation caches in train().
            self.model.train(modes[self.model])
            for module, mode in modes.items():
                if module.training != mode:
                    module.training = mode

    def _find_layer(self, inputs: Tensor) -> list[SpatialLayer]:
        """The target's outputs that the scores depend on, with the finest grid first."""
        generator = torch.Generator().manual_seed(0)

        def noise_like(tensor: Tensor) -> Tensor:
            return torch.randn(tensor.shape, generator=generator).to(tensor)

        # Two images, because a model that calls squeeze() loses the batch dimension of one.
        trial = noise_like(inputs[:1].expand(2, -1, -1, -1))
        # A head that starts at zero, as ViT's does, would hide every dependence.
        stand_ins = {
            name: 0.02 * noise_like(weights)
            for name, weights in self.model.named_parameters()
            if not name.endswith('bias') and not weights.any()
        }
        forward = partial(
            torch.func.functional_call, self.model, stand_ins, (trial,), self._arguments
        )
        layers = spatial_layers(self.model, lambda: _class_scores(forward(), 2), trial.shape)[::-1]

        if self.target_layer is None:
            # The last feature map may have no effect. After the last attention, only a class
            # token matters, so take the norm before it. A neck that predicts its own pooling
            # weights passes no gradient to them, so take the backbone.
            choices = layers[:1] + [
                layer for layer in layers[1:] if layer.name == 'backbone' or _is_norm(layer.module)
            ]
            problem = 'No layer for class activation maps was found'
        else:
            choices = [layer for layer in layers if layer.name == self.target_layer]
            problem = (
                f'target_layer {self.target_layer!r} is not a layer that runs once and '
                'gives a feature map that the class scores depend on'
            )
        for name in dict.fromkeys(layer.name for layer in choices):
            outputs = [layer for layer in layers if layer.name == name]
            if used := [layer for layer in outputs if _scores_depend_on(layer, forward)]:
                return sorted(used, key=lambda layer: -layer.cells)

        usable = (layer.name for layer in layers if _scores_depend_on(layer, forward))
        names = dict.fromkeys(islice(usable, CANDIDATES_LISTED))
        if names:
            fix = f'Set target_layer to one of these (last first): {", ".join(names)}.'
        else:
            modules = [name for name, _ in self.model.named_modules() if name]
            fix = (
                'A target_layer must give a grid of 2 cells or more, which may need larger '
                'images. The layers are (last first): '
                f'{format_list(modules[::-1], CANDIDATES_LISTED)}.'
            )
        height, width = inputs.shape[-2:]
        raise FocusError(f'{problem} in {type(self.model).__name__} at {width}x{height} px. {fix}')


def _unwrapped(model: nn.Module) -> nn.Module:
    """The model inside DDP and `torch.compile`, whose forward talks to no other process."""
    if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
        return _unwrapped(model.module)
    return _unwrapped(model.get_submodule('_orig_mod')) if hasattr(model, '_orig_mod') else model


def _is_norm(module: nn.Module) -> bool:
    return 'Norm' in type(module).__name__


def _class_scores(output: Any, batch: int) -> Tensor:
    output = getattr(output, 'logits', output)  # Hugging Face's models
    if isinstance(output, Tensor) and output.ndim < 2:  # A binary model often squeezes its score.
        return output.reshape(batch, -1)
    # Distilled and two-branch heads give a score tensor for each branch.
    branches = output if isinstance(output, tuple | list) else [output]
    shapes = {branch.shape if isinstance(branch, Tensor) else () for branch in branches}
    if [len(shape) for shape in shapes] != [2]:
        raise FocusError(
            'Class activation maps need a model that returns only its class scores, as a B x K '
            'tensor. Use one classification head, or wrap the model in a module that returns them.'
        )
    return torch.stack(list(branches)).mean(0)


def _weights_of_classes(wanted: Tensor | int | None, scores: Tensor) -> Tensor:
    """Turn the predicted classes, class indices or weights into BxK weights."""
    batch, classes = scores.shape
    if isinstance(wanted, Tensor) and classes == 1 and wanted.shape == (batch,):
        wanted = wanted[:, None]  # With one score, a label says whether the finding is there.
    wanted = scores.argmax(1) if wanted is None else torch.as_tensor(wanted, device=scores.device)
    if wanted.shape == scores.shape:
        return wanted.clamp(min=0).to(scores)  # An unknown finding is -1.
    if wanted.shape not in ((), (batch,), (batch, 1)):
        raise FocusError(
            f'The labels have shape {list(wanted.shape)}, but the scores have {[batch, classes]}. '
            'Give one class index for each image, or one weight for each score.'
        )
    indices = torch.arange(classes, device=scores.device)
    return (indices == wanted.reshape(-1, 1)).expand_as(scores).to(scores)


class _Disconnected(FocusError):
    """No gradient leads from the scores back to the layer."""


def _scores_depend_on(layer: SpatialLayer, forward: Forward) -> bool:
    try:
        [(_, gradient)], _ = _differentiate(forward, [layer], None)
    except _Disconnected:
        return False
    return bool(gradient.any())


def _differentiate(
    forward: Forward, layers: Sequence[SpatialLayer], class_weights: Tensor | int | None
) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
    """Return each layer's BxCxHxW features with their gradient, and the class scores."""
    leaves: list[Tensor] = []

    def start_graph(item: int | None, module: nn.Module, args: Any, output: Any) -> Any:
        torch.set_grad_enabled(True)  # Until the no_grad block below ends.
        features = output if item is None else output[item]
        leaves.append(features.detach().requires_grad_())
        copy = leaves[-1].clone()  # The next layer may work in place.
        if item is None:
            return copy
        return type(output)(copy if i == item else old for i, old in enumerate(output))

    with torch.no_grad(), ExitStack() as hooks:
        for layer in layers:
            hook = partial(start_graph, layer.item)
            hooks.enter_context(layer.module.register_forward_hook(hook))
        output = forward()
    with torch.enable_grad():
        scores = _class_scores(output, len(leaves[0]))

    gradients: Sequence[Any] = [None]
    if scores.requires_grad:
        # The cell count undoes average pooling, and keeps fp16 gradients from underflowing.
        seed = _weights_of_classes(class_weights, scores) * layers[0].cells
        gradients = torch.autograd.grad(scores, leaves, seed, allow_unused=True)
    if any(gradient is None for gradient in gradients):
        name = layers[0].name
        raise _Disconnected(f'The class scores do not depend on {name}. Set target_layer.')
    pairs = [
        (
            layer.as_images(leaf.detach()),
            layer.as_images(gradient) * (layer.cells / layers[0].cells),
        )
        for layer, leaf, gradient in zip(layers, leaves, gradients, strict=True)
    ]
    return pairs, scores.detach()
