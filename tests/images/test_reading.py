import pathlib

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom.uid import JPEG2000Lossless, RLELossless

from focus_plugin.errors import FocusError
from focus_plugin.images import (
    any_colour,
    content_digest,
    find_images,
    has_colour,
    image_size,
    read_image,
)
from focus_plugin.images.checks import image_problem
from tests.dicoms import write_dicom

RAMP = np.linspace(0, 255, 48 * 64).round().astype(np.uint8).reshape(48, 64)
TWELVE_BITS = RAMP.astype(np.uint16) * 16


def grey(path, **settings):
    return read_image(path, channels=1, **settings)[..., 0]


@pytest.mark.parametrize(
    ('name', 'pixels'),
    [
        ('膝 é.PNG', RAMP),
        ('a.bmp', np.dstack([RAMP] * 3)),
        ('a.png', np.dstack([RAMP] * 3 + [RAMP * 0 + 255])),
        ('a.png', TWELVE_BITS),
        ('a.png', np.dstack([TWELVE_BITS] * 3)),
        ('a.png', np.dstack([TWELVE_BITS] * 3 + [TWELVE_BITS * 0 + 65535])),
        ('a.TIFF', RAMP.astype(np.uint16) * 257),
        ('a.tif', np.dstack([TWELVE_BITS] * 3)),
        ('a.tif', RAMP.astype(np.float32) / 255 - 3),
    ],
)
def test_every_way_of_saving_gives_the_same_image(name, pixels, tmp_path):
    path = tmp_path / name
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1])
    assert np.array_equal(read_image(path), np.dstack([RAMP] * 3))
    assert np.array_equal(grey(path), RAMP) and image_size(path) == (48, 64)


def test_colour_is_bgr_and_floats_keep_every_intensity(tmp_path):
    Image.new('RGB', (4, 4), (200, 10, 30)).quantize().save(tmp_path / 'red.png')
    assert read_image(tmp_path / 'red.png')[0, 0].tolist() == [30, 10, 200]
    Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)).save(tmp_path / 'a.png')
    intensities = read_image(tmp_path / 'a.png', to_float32=True)
    assert intensities.dtype == np.float32 and len(np.unique(intensities)) == 4096
    assert (intensities.min(), intensities.max()) == (0, pytest.approx(255))


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'tif'])
@pytest.mark.parametrize(('orientation', 'quarters'), [(3, 2), (6, 1), (8, -1)])
def test_exif_rotation_is_applied_once(suffix, orientation, quarters, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(RAMP, quarters)).save(
        path := tmp_path / f'a.{suffix}', exif=exif, quality=98
    )
    assert image_size(path) == (48, 64)
    assert np.abs(grey(path).astype(int) - RAMP).max() <= 2


@pytest.mark.parametrize(
    ('pixels', 'header'),
    [
        (TWELVE_BITS, {}),
        (TWELVE_BITS, dict(compression=RLELossless)),
        (TWELVE_BITS, dict(compression=JPEG2000Lossless)),
        (TWELVE_BITS, dict(PresentationLUTShape='IDENTITY', WindowCenter=None, WindowWidth=None)),
        (4080 - TWELVE_BITS, dict(photometric='MONOCHROME1')),
        (4080 - TWELVE_BITS, dict(photometric='MONOCHROME1', PresentationLUTShape='INVERSE')),
        (4080 - TWELVE_BITS, dict(PresentationLUTShape='INVERSE')),
        (TWELVE_BITS.astype(np.int16) - 2000, {}),
        (4080 - TWELVE_BITS, dict(RescaleSlope=-2, RescaleIntercept=50)),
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
    write_dicom(tmp_path / 'a.dcm', TWELVE_BITS, **header)
    expected = np.clip(((TWELVE_BITS * 0.5 - 1000 - 39.5) / 399 + 0.5) * 255, 0, 255)
    np.testing.assert_allclose(grey(tmp_path / 'a.dcm', to_float32=True), expected, atol=1e-3)


def test_volumes_and_huge_images_are_refused(tmp_path):
    write_dicom(tmp_path / 'cine.dcm', np.stack([TWELVE_BITS] * 3))
    pages = [Image.fromarray(RAMP)] * 2
    pages[0].save(tmp_path / 'stack.tif', save_all=True, append_images=pages[1:])
    (tmp_path / 'brain.nii.gz').touch()
    for name in find_images(tmp_path):
        with pytest.raises(FocusError, match=f'{name} is a volume'):
            read_image(tmp_path / name)
    write_dicom(tmp_path / 'huge.dcm', TWELVE_BITS, Rows=20000, Columns=20000)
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


@pytest.mark.parametrize(
    ('pixels', 'settings'),
    [
        (RAMP * 1e-9 + 1, {}),
        (RAMP.astype(np.float16), {}),
        (RAMP.astype(np.uint32) * 2**24, dict(bigtiff=True)),
        (TWELVE_BITS, dict(compression='lzw', byteorder='>', tile=(16, 16))),
        (4080 - TWELVE_BITS, dict(photometric='miniswhite')),
        (np.dstack([RAMP / 255] * 3).astype(np.float32), dict(photometric='rgb')),
        (np.stack([TWELVE_BITS] * 3), dict(photometric='rgb', planarconfig='separate')),
    ],
)
def test_tiff_number_formats(pixels, settings, tmp_path):
    tifffile.imwrite(tmp_path / 'a.tif', pixels, **settings)
    assert np.array_equal(grey(tmp_path / 'a.tif'), RAMP)
    assert image_size(tmp_path / 'a.tif') == (48, 64)


@pytest.mark.parametrize('orientation', range(1, 9))
def test_a_tiff_is_upright_at_any_bit_depth(orientation, tmp_path):
    for name, pixels in (('8.tif', RAMP), ('16.tif', TWELVE_BITS)):
        tifffile.imwrite(tmp_path / name, pixels, extratags=[(274, 'H', 1, orientation)])
    assert np.array_equal(grey(tmp_path / '16.tif'), grey(tmp_path / '8.tif'))
    assert image_size(tmp_path / '16.tif') == grey(tmp_path / '8.tif').shape


@pytest.mark.parametrize('pixels', [RAMP, TWELVE_BITS])
def test_a_tiffs_preview_page_is_passed_over(pixels, tmp_path):
    pages = [(pixels, 0), (RAMP[:8, :8], 1), (RAMP[::4, ::4], 0)]
    for order in (pages, pages[::-1]):
        with tifffile.TiffWriter(tmp_path / 'a.tif') as writer:
            for page, reduced in order:
                writer.write(page, subfiletype=reduced)
        assert np.array_equal(grey(tmp_path / 'a.tif'), RAMP)
        assert image_size(tmp_path / 'a.tif') == (48, 64)


@pytest.mark.parametrize('suffix', ['jp2', 'ppm', 'tif'])
def test_colour_of_high_bit_depth_keeps_its_intensities_and_order(suffix, tmp_path):
    bgr = np.dstack([RAMP, RAMP // 2, RAMP[::-1]])
    rgb, path = (
        np.ascontiguousarray(bgr[..., ::-1]).astype(np.uint16) * 16,
        tmp_path / f'a.{suffix}',
    )
    if suffix == 'jp2':
        path.write_bytes(imagecodecs.jpeg2k_encode(rgb, reversible=True))
    else:
        cv2.imwrite(str(path), rgb[..., ::-1])
    assert np.array_equal(read_image(path), bgr)


def test_colour_is_told_from_grey_saved_as_colour(tmp_path):
    as_rgb = np.dstack([RAMP] * 3)
    spotted = as_rgb.copy()
    spotted[20:24, 20:24, 0] += 30
    for name, pixels in dict(grey=RAMP, rgb=as_rgb, spot=spotted).items():
        Image.fromarray(pixels).save(tmp_path / f'{name}.jpg')
        Image.fromarray(pixels).convert('RGB').quantize().save(tmp_path / f'{name}.png')
        write_dicom(tmp_path / f'{name}.dcm', pixels, 'RGB' if pixels.ndim == 3 else 'MONOCHROME2')
    files = sorted(tmp_path.iterdir())
    assert [has_colour(file) for file in files] == [False] * 6 + [True] * 3
    assert any_colour(files, most=3) and not any_colour(files[:6]) and not any_colour([])


def test_the_upstream_loader_is_refused_only_where_it_loses_the_image(tmp_path):
    def kind(name, pixels, loader='LoadImageFromFile', **settings):
        path = tmp_path / name
        write_dicom(path, pixels) if name.endswith('dcm') else cv2.imwrite(str(path), pixels)
        message, kind = image_problem(path, dict(type=loader, **settings)) or (name, None)
        assert name in message
        return kind

    assert kind('a.png', TWELVE_BITS) == kind('a.tif', RAMP.astype(np.float32)) == 'bit depth'
    assert kind('a.dcm', RAMP, 'mmcv.LoadImageFromFile') == 'DICOM'
    assert kind('a.png', RAMP) is kind('a.png', TWELVE_BITS * 16) is None
    assert kind('a.png', TWELVE_BITS, color_type='unchanged') is None
    assert kind('a.png', TWELVE_BITS, 'LoadMedicalImage') is None
    assert kind('a.png', RAMP * 0, 'LoadMedicalImage') is None
    only_in_alpha = np.dstack([RAMP * 0] * 3 + [RAMP])
    assert (
        kind('a.png', only_in_alpha, 'LoadMedicalImage') == kind('a.png', only_in_alpha) == 'blank'
    )
