import os
import pathlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.uid import JPEG2000Lossless, RLELossless

from focus_plugin.errors import FocusError
from focus_plugin.images import content_digest, find_images, image_size, read_image, reading
from tests.dicoms import write_dicom

RAMP = np.linspace(0, 255, 48 * 64).round().astype(np.uint8).reshape(48, 64)
DEEP = RAMP.astype(np.uint16) * 16


def grey(path, **settings):
    return read_image(path, channels=1, **settings)[..., 0]


@pytest.mark.parametrize(
    ('name', 'pixels'),
    [
        ('膝 é.PNG', RAMP),
        ('a.bmp', np.dstack([RAMP] * 3)),
        ('a.png', np.dstack([RAMP] * 3 + [RAMP * 0 + 255])),
        ('a.png', DEEP),
        ('a.png', np.dstack([DEEP] * 3)),
        ('a.png', np.dstack([DEEP] * 3 + [DEEP * 0 + 65535])),
        ('a.TIFF', RAMP.astype(np.uint16) * 257),
        ('a.tif', np.dstack([DEEP] * 3)),
        ('a.tif', RAMP.astype(np.float32) / 255 - 3),
    ],
)
def test_every_way_of_saving_gives_the_same_image(name, pixels, tmp_path):
    path = tmp_path / name
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1])
    assert np.array_equal(read_image(path), np.dstack([RAMP] * 3))
    assert np.array_equal(grey(path), RAMP) and image_size(path) == (48, 64)


def test_colour_is_bgr_and_floats_keep_every_level(tmp_path):
    Image.new('RGB', (4, 4), (200, 10, 30)).quantize().save(tmp_path / 'red.png')
    assert read_image(tmp_path / 'red.png')[0, 0].tolist() == [30, 10, 200]
    Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)).save(tmp_path / 'deep.png')
    levels = read_image(tmp_path / 'deep.png', to_float32=True)
    assert levels.dtype == np.float32 and len(np.unique(levels)) == 4096
    assert (levels.min(), levels.max()) == (0, pytest.approx(255))


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'tif'])
@pytest.mark.parametrize(('orientation', 'turns'), [(3, 2), (6, 1), (8, -1)])
def test_exif_rotation_is_applied_once(suffix, orientation, turns, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(RAMP, turns)).save(
        path := tmp_path / f'a.{suffix}', exif=exif, quality=98
    )
    assert image_size(path) == (48, 64)
    assert np.abs(grey(path).astype(int) - RAMP).max() <= 2


@pytest.mark.parametrize(
    ('pixels', 'header'),
    [
        (DEEP, {}),
        (DEEP, dict(compression=RLELossless)),
        (DEEP, dict(compression=JPEG2000Lossless)),
        (DEEP, dict(PresentationLUTShape='IDENTITY', WindowCenter=None, WindowWidth=None)),
        (4080 - DEEP, dict(photometric='MONOCHROME1')),
        (4080 - DEEP, dict(photometric='MONOCHROME1', PresentationLUTShape='INVERSE')),
        (4080 - DEEP, dict(PresentationLUTShape='INVERSE')),
        (DEEP.astype(np.int16) - 2000, {}),
        (4080 - DEEP, dict(RescaleSlope=-2, RescaleIntercept=50)),
        (np.dstack([RAMP] * 3), dict(photometric='RGB')),
    ],
)
def test_dicom_variants_give_the_same_image(pixels, header, tmp_path):
    write_dicom(tmp_path / '1.2.840.99', pixels, **header)
    assert find_images(tmp_path) == ['1.2.840.99']
    assert np.array_equal(grey(tmp_path / '1.2.840.99'), RAMP)
    Image.fromarray(RAMP).save(tmp_path / 'export.png')
    assert content_digest(tmp_path / 'export.png') == content_digest(tmp_path / '1.2.840.99')


def test_dicom_window_applies_after_the_rescale(tmp_path):
    header = dict(
        RescaleSlope=0.5, RescaleIntercept=-1000, WindowCenter=[40, 0], WindowWidth=[400, 9]
    )
    write_dicom(tmp_path / 'a.dcm', DEEP, **header)
    expected = np.clip(((DEEP * 0.5 - 1000 - 39.5) / 399 + 0.5) * 255, 0, 255)
    np.testing.assert_allclose(grey(tmp_path / 'a.dcm', to_float32=True), expected, atol=1e-3)


def test_volumes_and_huge_images_are_refused(tmp_path):
    write_dicom(tmp_path / 'cine.dcm', np.stack([DEEP] * 3))
    pages = [Image.fromarray(RAMP)] * 2
    pages[0].save(tmp_path / 'stack.tif', save_all=True, append_images=pages[1:])
    (tmp_path / 'brain.nii.gz').touch()
    for name in find_images(tmp_path):
        with pytest.raises(FocusError, match=f'{name} is a volume'):
            read_image(tmp_path / name)
    write_dicom(tmp_path / 'huge.dcm', DEEP, Rows=20000, Columns=20000)
    Image.new('1', (10000, 9000)).save(tmp_path / 'huge.png')
    for name in ('huge.dcm', 'huge.png'):
        with pytest.raises(FocusError, match='limit of 80 million'):
            read_image(tmp_path / name)


@pytest.mark.parametrize('suffix', ['png', 'jpg', 'tif', 'bmp', 'dcm'])
def test_cut_files_are_named_and_damaged_ones_never_crash(suffix, tmp_path, capfd, caplog):
    rng = np.random.default_rng(0)
    noise, path = rng.integers(0, 256, (48, 64), np.uint8), tmp_path / f'a.{suffix}'
    write_dicom(path, noise) if suffix == 'dcm' else Image.fromarray(noise).save(path)
    whole = path.read_bytes()
    for length in (0, 10, 140, len(whole) // 2, len(whole) - 200):
        path.write_bytes(whole[:length])
        with pytest.raises(FocusError, match=f'a.{suffix}'):
            read_image(path)
    said = ''
    for _ in range(150):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(0, 700, 3)] = rng.integers(0, 256, 3)
        path.write_bytes(damaged)
        try:
            assert read_image(path).shape[2] == 3
        except FocusError as error:
            said += str(error)
    assert 'Secret' not in said + caplog.text + ''.join(capfd.readouterr())


def test_pydicoms_own_files_load_or_are_refused():
    loaded = set()
    for path in pathlib.Path(pydicom.__file__).parent.glob('data/test_files/*.dcm'):
        try:
            assert read_image(path).shape[:2] == image_size(path)
            loaded.add(path.name)
        except FocusError as error:
            assert path.name in str(error)
    compressed = {'JPEG2000.dcm', 'JPGExtended.dcm', 'MR_small_jpeg_ls_lossless.dcm'}
    assert compressed | {'CT_small.dcm', 'SC_rgb_jpeg_gdcm.dcm', 'examples_palette.dcm'} <= loaded


def test_large_originals_are_decoded_once_until_they_change(tmp_path, monkeypatch):
    monkeypatch.setenv('FOCUS_CACHE_DIR', str(tmp_path / 'cache'))
    decoded, decode = [], reading.read_raster
    monkeypatch.setattr(reading, 'read_raster', lambda *a: decoded.append(a) or decode(*a))
    Image.fromarray(RAMP).save(path := tmp_path / 'a.bmp')
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: grey(path, max_side=16), range(8))
    assert first.shape == (12, 16) and all(np.array_equal(first, other) for other in others)
    decoded.clear()
    assert np.array_equal(grey(path, max_side=16), first) and not decoded

    before = path.stat()
    Image.fromarray(255 - RAMP).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and date
    assert np.abs(grey(path, max_side=16) - (255.0 - first)).max() <= 1
    for entry in tmp_path.glob('cache/*/*/*'):
        entry.write_bytes(entry.read_bytes()[:150])
    assert grey(path, max_side=16).shape == (12, 16)
