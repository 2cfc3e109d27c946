"""`focus gaze predict`: a map for every image, from a checkpoint alone."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ..checkpoints import read_checkpoint
from ..config_tree import type_name
from ..errors import FocusError
from ..files import PathLike
from ..gaze.heat import fitted_shape
from ..gaze.maps import write_map
from ..gaze.predicted_folder import check_destination, prepare
from ..images import resize
from ..models.gaze_predictor import GazePredictor
from ..models.precision import fastest_dtype
from ..models.stored import model_from
from ..models.stored_pipeline import build_stored_pipeline, pipeline_of
from ..parallel import process_count, start_helper
from ..transforms.upstream import PHOTOMETRIC

GPU_BATCH, CPU_BATCH = 64, 4
WHOLE_IMAGE_STEPS = ('LoadMedicalImage', 'Resize', 'PackGazeInputs')


@dataclass(frozen=True)
class Predicted:
    """How many maps were predicted now, were there already, and hold recorded gaze."""

    predicted: int
    earlier: int
    recorded: int


class Predictor:
    """A trained `GazePredictor` and its pipeline, at the device's fastest precision."""

    def __init__(self, path: PathLike) -> None:
        checkpoint = read_checkpoint(path)
        model, config = model_from(checkpoint, path)
        if not isinstance(model, GazePredictor):
            raise FocusError(
                f'{path} holds a {type(model).__name__}, not a GazePredictor. Give a checkpoint '
                'from `focus train gaze_unet_knee`.'
            )
        self.path, self.model = path, model.to(memory_format=torch.channels_last)
        self.device = next(model.parameters()).device
        self.dtype = getattr(torch, fastest_dtype())
        self.steps = _image_steps(config, path)
        self.training_images = checkpoint['meta'].get('focus', {}).get('images')

    @torch.inference_mode()
    def forward(self, images: Tensor) -> Tensor:
        """The B x H x W maps, 0-1 and on the device, of a batch from the pipeline."""
        inputs = self.model.data_preprocessor(dict(inputs=images))['inputs']
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return self.model(inputs.contiguous(memory_format=torch.channels_last))

    def write_maps(
        self,
        jobs: Sequence[tuple[Path, Path]],
        batch_size: int | None = None,
        helpers: int | None = None,
    ) -> None:
        """Predict for each (image, map file), with `helpers` processes to read and write."""
        on_gpu = self.device.type == 'cuda'
        batch_size = batch_size or (GPU_BATCH if on_gpu else CPU_BATCH)
        if helpers is None:
            # On a CPU the network needs every core, and the files are a small part of the work.
            helpers = process_count(len(jobs) // batch_size) if on_gpu else 0
        writers = helpers // 3
        loader = DataLoader(
            _Images([image for image, _ in jobs], self.steps),
            batch_size,
            num_workers=helpers - writers,
            pin_memory=on_gpu,
            worker_init_fn=start_helper,
        )
        progress = tqdm(desc='Predicting', total=len(jobs), unit='map', leave=False, disable=None)
        pending: deque[Future[int]] = deque()
        with _writer_pool(writers) as pool, progress:
            for index, (levels, shapes) in enumerate(self._grey_levels(loader)):
                files = [file for _, file in jobs[index * batch_size : (index + 1) * batch_size]]
                pending.append(pool.submit(_write_batch, levels, shapes, files, self.path))
                while pending and (len(pending) > 2 * writers + 1 or pending[0].done()):
                    progress.update(pending.popleft().result())
            for written in pending:
                progress.update(written.result())

    def _grey_levels(self, batches: Iterable[list[Tensor]]) -> Iterator[tuple[np.ndarray, list]]:
        """Each batch's uint8 maps, handed over once the device has the next batch to work on."""
        previous = None
        for images, shapes in batches:
            levels = (self.forward(images) * 255).nan_to_num().round().to(torch.uint8)
            current = _start_download(levels), shapes.tolist()
            if previous:
                yield previous[0](), previous[1]
            previous = current
        if previous:
            yield previous[0](), previous[1]


def _start_download(tensor: Tensor) -> Callable[[], np.ndarray]:
    """Returns a function that waits for the copy."""
    if not tensor.is_cuda:
        return tensor.cpu().numpy
    copy, copied = tensor.to('cpu', non_blocking=True), torch.cuda.Event()
    copied.record()

    def wait() -> np.ndarray:
        copied.synchronize()
        return copy.numpy()

    return wait


def _image_steps(config: Config, path: PathLike) -> list[dict[str, Any]]:
    pipeline = pipeline_of(config, 'val_dataloader', 'test_dataloader')
    pipeline = pipeline or config.get('test_pipeline', [])
    steps = [step for step in pipeline if type_name(step) != 'LoadGazeMap']
    harmless = {*WHOLE_IMAGE_STEPS, *(name.rpartition('.')[2] for name in PHOTOMETRIC)}
    names = [type_name(step) for step in steps]
    if names[-1:] != ['PackGazeInputs'] or not harmless.issuperset(names):
        raise FocusError(
            f'{path} validates with the steps {names}, so its maps may not cover whole images. '
            'Train with a validation pipeline that neither crops nor pads, and ends in '
            'PackGazeInputs.'
        )
    return steps


class _Images(Dataset):
    def __init__(self, paths: list[Path], steps: list[dict[str, Any]]) -> None:
        self.paths = paths
        self.load, self.pack = build_stored_pipeline(steps[:-1]), build_stored_pipeline(steps[-1:])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        sample = self.load(dict(img_path=str(self.paths[index])))
        return self.pack(sample)['inputs'], torch.tensor(sample['ori_shape'])


def _writer_pool(processes: int) -> Executor:
    if not processes:
        return ThreadPoolExecutor(1)
    pool = ProcessPoolExecutor(processes, initializer=start_helper)
    pool.submit(int)  # forks them now, before the loader's threads exist
    return pool


def _write_batch(levels: np.ndarray, shapes: list, files: list[Path], checkpoint: PathLike) -> int:
    # A prediction is positive everywhere, so a zero stands for NaN.
    if not levels.all():
        raise FocusError(f'{checkpoint} predicts NaN, so its training diverged. Train again.')
    for heat, shape, file in zip(levels, shapes, files, strict=True):
        write_map(file, resize(heat, *fitted_shape(shape, max(heat.shape))))
    return len(files)


def predict_maps(
    checkpoint: PathLike,
    images: PathLike,
    out: PathLike,
    recorded: PathLike | None = None,
    batch_size: int | None = None,
) -> Predicted:
    """Write or complete the map folder `out`, copying the maps that `recorded` has."""
    if batch_size is not None and batch_size < 1:
        raise FocusError(f'--batch-size is 1 or more, not {batch_size}.')
    with open(checkpoint, 'rb') as file:
        digest = hashlib.file_digest(file, 'sha256').hexdigest()
    check_destination(out, images, digest)
    predictor = Predictor(checkpoint)
    plan = prepare(out, images, recorded, digest, predictor.training_images)
    try:
        predictor.write_maps(plan.missing, batch_size)
    except torch.OutOfMemoryError as error:
        raise FocusError(
            'The GPU ran out of memory. Run again with a smaller --batch-size: it continues.'
        ) from error
    return Predicted(len(plan.missing), plan.earlier, plan.recorded)
