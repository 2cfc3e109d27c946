"""`focus gaze predict`: a map for every image, from a checkpoint alone."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from ..checkpoints import read_checkpoint
from ..errors import FocusError
from ..evaluation.inference import device_of, load_batches, run_network
from ..evaluation.predictor_score import PredictorScore
from ..files import PathLike
from ..gaze.heat import fitted_shape
from ..gaze.predicted_folder import Predicted, claim_predicted_folder
from ..lineage import Lineage
from ..models.gaze_predictor import FLOOR, GazeHeadPredictor, GazePredictor
from ..models.preprocessing import Preprocessing
from ..models.stored import model_from
from ..parallel import usable_cores

GPU_BATCH, CPU_BATCH = 64, 4
_WAITING_WRITERS = 16  # threads start only when needed, as on a slow file system


class Predictor:
    """A trained gaze predictor, with the preprocessing that it was trained with."""

    def __init__(self, path: PathLike) -> None:
        checkpoint = read_checkpoint(path)
        model, config = model_from(checkpoint, path)
        if not isinstance(model, GazePredictor | GazeHeadPredictor):
            raise FocusError(
                f'{path} holds a {type(model).__name__}, not a gaze predictor. Give a file from '
                '`focus gaze fit`, or a checkpoint from `focus train gaze_unet_knee`.'
            )
        self.path, self.model = path, model.to(memory_format=torch.channels_last)
        self.preprocessing = Preprocessing.of_model(model, config, path)
        self.score = PredictorScore.stored_in(checkpoint)
        self.lineage = Lineage.of_checkpoint(checkpoint, str(path))
        self.guidance = checkpoint['meta'].get('focus', {}).get('guidance')

    def maps(self, images: Sequence[Path], batch_size: int | None = None) -> Iterator[np.ndarray]:
        """Each image's map, with the image's aspect ratio and the network's resolution."""
        device = device_of(self.model)
        batch_size = batch_size or (GPU_BATCH if device.type == 'cuda' else CPU_BATCH)
        batches = load_batches(images, self.preprocessing, device, 'Predicting', batch_size)
        for batch, output in run_network(self.model, batches, device):
            maps = output.float().cpu().numpy()
            if not np.isfinite(maps).all():
                raise FocusError(
                    f'{self.path} predicts NaN, so its training diverged. Train again.'
                )
            for heat, placement in zip(maps, batch.placements, strict=True):
                height, width = placement.image_shape
                shape = fitted_shape((height, width), max(heat.shape))
                yield np.maximum(placement.to_image(heat, shape), FLOOR)


def predict_maps(
    checkpoint: PathLike,
    images: PathLike,
    out: PathLike,
    recorded: PathLike | None = None,
    batch_size: int | None = None,
    *,
    ignore_score: bool = False,
    overwrite: bool = False,
) -> Predicted:
    """Write or complete a map folder. A map that has been corrected by hand is kept.

    Args:
        checkpoint: A file from `fit_predictor`, or a checkpoint of a `GazePredictor`.
        images: The images, at any depth.
        out: The map folder.
        recorded: A folder of recorded maps, which are copied in place of predictions.
        batch_size: By default, 64 on a GPU and 4 on a CPU.
        ignore_score: Use a predictor that scored no better than its mean training map.
        overwrite: Replace another predictor's maps, and corrected ones.

    Example:
        >>> predict_maps('predictor.pth', 'data/polyps', 'data/polyps_predicted').predicted
        1000
    """
    if batch_size is not None and batch_size < 1:
        raise FocusError(f'--batch-size is 1 or more, not {batch_size}.')
    with claim_predicted_folder(out, images, recorded, checkpoint, overwrite) as folder:
        predictor = Predictor(checkpoint)
        if predictor.score and predictor.score.is_poor and not ignore_score:
            raise FocusError(
                f'{checkpoint} is no better than one fixed map: it has {predictor.score}. Train it '
                'on more maps, or add --ignore-score to use it anyway.'
            )
        lineage = predictor.lineage | (Lineage.of_maps(recorded) if recorded else Lineage())
        try:
            folder.settle_doubts(lambda files: predictor.maps(files, batch_size))
            missing = folder.begin(lineage=lineage.to_dict(), guidance=predictor.guidance)
            maps = predictor.maps([Path(images, name) for name in missing], batch_size)
            pending: deque[Future[None]] = deque()
            # Encoding a PNG releases the interpreter's lock, so threads keep up with a GPU.
            with ThreadPoolExecutor(max(usable_cores(), _WAITING_WRITERS)) as writers:
                for name, heat in zip(missing, maps, strict=True):
                    pending.append(writers.submit(folder.write, name, heat))
                    while pending and (len(pending) > 4 * GPU_BATCH or pending[0].done()):
                        pending.popleft().result()
                for written in pending:
                    written.result()
        except torch.OutOfMemoryError as error:
            raise FocusError(
                'The GPU ran out of memory. Run again with a smaller --batch-size: it continues.'
            ) from error
        return folder.counts(len(missing))
