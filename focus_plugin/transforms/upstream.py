"""What each built-in transform does to an image, by its exact class."""

_MMCV = 'mmcv.transforms.processing'
_PROCESSING = 'mmpretrain.datasets.transforms.processing'
_AUTO = 'mmpretrain.datasets.transforms.auto_augment'
_FORMATTING = 'mmpretrain.datasets.transforms.formatting'
_VISION = 'torchvision.transforms.transforms'


def _classes(by_module: dict[str, str]) -> set[str]:
    return {f'{module}.{name}' for module, names in by_module.items() for name in names.split()}


# They move pixels, by random choices that do not depend on the pixels' values.
GEOMETRIC = _classes(
    {
        _MMCV: 'CenterCrop Pad RandomFlip Resize',
        _AUTO: 'Rotate Shear Translate',
        _PROCESSING: 'EfficientNetCenterCrop EfficientNetRandomCrop MAERandomResizedCrop '
        'RandomCrop RandomResizedCrop RandomResizedCropAndInterpolationWithTwoPic '
        'RandomTranslatePad ResizeEdge',
        _VISION: 'CenterCrop Pad RandomAffine RandomCrop RandomHorizontalFlip RandomPerspective '
        'RandomResizedCrop RandomRotation RandomVerticalFlip Resize',
    }
)

# They leave every pixel where it is.
PHOTOMETRIC = _classes(
    {
        _MMCV: 'Normalize RandomGrayscale',
        _AUTO: 'AutoContrast Brightness ColorTransform Contrast Cutout Equalize GaussianBlur '
        'Invert Posterize Sharpness Solarize SolarizeAdd',
        _PROCESSING: 'ColorJitter Lighting RandomErasing',
        _FORMATTING: 'NumpyToPIL PILToNumpy',
        _VISION: 'ColorJitter GaussianBlur Grayscale RandomAdjustSharpness RandomAutocontrast '
        'RandomEqualize RandomGrayscale RandomInvert RandomPosterize RandomSolarize',
    }
)
