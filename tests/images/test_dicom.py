"""DICOM against the standard's formulas and, where it is installed, against dcmtk."""

import itertools
import shutil
import subprocess

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid

from focus_plugin.errors import FocusError
from focus_plugin.images import content_digest, display_size, image_size, read_image
from focus_plugin.images.checks import image_problem
from tests.dicoms import look_up_table, write_dicom, write_words

SLOPE = np.linspace(0, 1, 48 * 64).reshape(48, 64)
RAMP = np.rint(SLOPE * 4095).astype(np.uint16)
SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian)
FULL_WINDOW = dict(WindowCenter=2048, WindowWidth=4096)


def grey(path, **settings):
    return read_image(path, channels=1, to_float32=True, **settings)[..., 0]


def assert_shows(path, expected, tolerance=1):
    assert np.abs(grey(path) - 255 * expected).max() <= tolerance, path.name


def table_forms(folder):
    """Each legal form of a table: its file, what it shows (0-1), and dcmtk's option for that."""
    ranges = [(np.uint8, 8, 0, 256), (np.uint16, 12, 0, 4096), (np.uint16, 12, 1000, 2001)]
    ranges += [(np.int16, 12, -2048, 4096), (np.int16, 16, -1000, 256)]
    ranges += [(np.uint16, 16, 0, 65536), (np.uint16, 16, 40000, 4096)]
    for keyword, syntax, (dtype, stored_bits, first, count), depth, form in itertools.product(
        ('VOILUTSequence', 'ModalityLUTSequence'),
        SYNTAXES,
        ranges,
        (8, 9, 10, 12, 14, 16),
        ('OW', 'US', 'packed'),
    ):
        modality = keyword == 'ModalityLUTSequence'
        if (form == 'packed' and depth > 8) or (form == 'US' and count > 2001):
            continue
        if modality and depth not in (8, 16):
            continue
        lowest = -(2 ** (stored_bits - 1)) if dtype is np.int16 else 0
        stored = np.rint(first - 50 + SLOPE * (count + 100))
        stored = np.clip(stored, lowest, lowest + 2**stored_bits - 1)
        entries = np.rint(np.linspace(0, 1, count) ** 2 * (2**depth - 1)).astype(int)
        table = look_up_table(entries, first, depth, form, syntax)
        name = f'{keyword}-{syntax}-{stored_bits}-{first}-{count}-{depth}-{form}.dcm'
        write_words(folder / name, stored.astype(dtype), stored_bits, syntax, **{keyword: [table]})
        shown = entries[np.clip(stored - first, 0, count - 1).astype(int)] / (2**depth - 1)
        yield folder / name, shown, ['+Wm'] if modality else ['+Wl', '1']


def bit_depth_forms(folder):
    """The same for each stored bit depth, with other data in the unused bits."""
    noise = np.random.default_rng(0).integers(0, 2**32, SLOPE.shape)
    depths = [(8, bits) for bits in (1, 4, 6, 7, 8)] + [(16, bits) for bits in range(8, 17)]
    for (size, bits), signed, at_top, syntax in itertools.product(
        [*depths, (32, 20), (32, 32)], (False, True), (False, True), SYNTAXES[:2]
    ):
        if (at_top and bits == size) or (signed and bits == 1):
            continue
        steps = np.rint(SLOPE * (2**bits - 1)).astype(np.int64)
        shift = (size - bits) * at_top
        words = ((steps - 2 ** (bits - 1) * signed) % 2**bits) << shift
        words |= noise & ~((2**bits - 1) << shift)
        words = words.astype(f'u{size // 8}').view(f'{"ui"[signed]}{size // 8}')
        path = folder / f'{size}-{bits}-{signed}-{at_top}-{syntax}.dcm'
        write_words(path, words, bits, syntax, HighBit=shift + bits - 1)
        yield path, steps / (2**bits - 1), ['+Wm']


@pytest.fixture(scope='module')
def legal_forms(tmp_path_factory):
    folder = tmp_path_factory.mktemp('forms')
    return [*table_forms(folder), *bit_depth_forms(folder)]


def test_legal_forms_follow_the_standard(legal_forms):
    for path, shown, _ in legal_forms:
        assert_shows(path, shown, 0.01)


@pytest.mark.skipif(not shutil.which('dcmj2pnm'), reason='needs dcmtk')
def test_legal_forms_agree_with_dcmtk(legal_forms, tmp_path):
    differing = []
    for path, _, options in legal_forms:
        subprocess.run(['dcmj2pnm', '-q', *options, path, tmp_path / 'shown.pgm'], check=True)
        if np.abs(grey(path) - np.asarray(Image.open(tmp_path / 'shown.pgm'))).max() > 1.5:
            differing.append(path.name)
    assert not differing


@pytest.mark.parametrize('syntax', SYNTAXES[:2])
@pytest.mark.parametrize('vr', ['US', 'SS'])
def test_a_table_starts_below_zero_after_a_rescale(syntax, vr, tmp_path):
    table = look_up_table(np.arange(512) * 8, -1000, 12, vr=vr)
    header = dict(RescaleSlope=1, RescaleIntercept=-1024, VOILUTSequence=[table])
    path = write_words(tmp_path / 'a', RAMP, 12, syntax, **header)
    assert_shows(path, np.clip(RAMP - 24.0, 0, 511) * 8 / 4095)


@pytest.mark.parametrize(
    ('top', 'declared', 'white'),
    [
        (4095, 16, 4095),
        (32767, 16, 32767),
        (255, 16, 255),
        (65535, 12, 65535),
        (20000, 16, 65535),
    ],
)
def test_a_table_is_scaled_by_the_bits_that_it_uses(top, declared, white, tmp_path):
    table = look_up_table(np.linspace(0, top, 4096).round(), 0, declared)
    assert_shows(write_words(tmp_path / 'a', RAMP, 12, VOILUTSequence=[table]), SLOPE * top / white)


@pytest.mark.parametrize('keyword', ['VOILUTSequence', 'ModalityLUTSequence'])
def test_an_empty_table_is_passed_over(keyword, tmp_path):
    blank = pydicom.Dataset()
    blank.add_new('LUTDescriptor', 'US', None)
    blank.add_new('LUTData', 'OW', None)
    for items in ([], [pydicom.Dataset()], [blank]):
        path = write_words(tmp_path / 'a', RAMP // 2, 12, **FULL_WINDOW, **{keyword: items})
        assert_shows(path, SLOPE / 2)


@pytest.mark.parametrize(
    'header',
    [
        dict(WindowCenter=9000, WindowWidth=100),
        dict(WindowCenter=128, WindowWidth=256),  # it shows the background alone
        dict(WindowCenter=2**23, WindowWidth=2**24),
        dict(WindowCenter=0, WindowWidth=0),
        dict(VOILUTSequence=[look_up_table(np.arange(256), 0, 8)]),
    ],
)
def test_a_window_that_misses_the_pixels_gives_way_to_their_range(header, tmp_path):
    pixels = np.where(SLOPE < 0.2, 20, RAMP)
    assert_shows(write_words(tmp_path / 'a', pixels, 12, **header), (pixels - 20) / 4075)


def test_a_decimal_comma_is_a_decimal_point(tmp_path):
    header = dict(RescaleSlope='0.25', WindowCenter=['1023.5', '7.5'], WindowWidth='2048.0')
    path = write_words(tmp_path / 'a', RAMP, 12, **header)
    data = path.read_bytes()
    for text in (b'0.25', b'1023.5', b'2048.0'):
        data = data.replace(text, text.replace(b'.', b','))
    path.write_bytes(data)
    assert_shows(path, SLOPE / 2)


def test_a_window_from_0_to_1_is_no_threshold(tmp_path):
    window = dict(WindowCenter=0.5, WindowWidth=1)
    for dtype in (np.float32, np.float64):
        assert_shows(write_words(tmp_path / 'a', (SLOPE / 2).astype(dtype), **window), SLOPE / 2)
    assert_shows(write_words(tmp_path / 'a', RAMP, 12, RescaleSlope=2**-13, **window), SLOPE / 2)
    write_words(tmp_path / 'a', np.where(SLOPE > 0.9, np.nan, SLOPE), **window)
    with pytest.raises(FocusError, match='NaN'):
        grey(tmp_path / 'a')


@pytest.mark.parametrize(
    ('dtype', 'values', 'header'),
    [
        ('i2', (-2000, -2000), dict(PixelPaddingValue=('US', 63536))),
        ('u2', (0, 50), dict(PixelPaddingValue=('US', 0), PixelPaddingRangeLimit=('US', 50))),
        (
            'u2',
            (8e3, 9e3),
            dict(PixelPaddingValue=('US', 9000), PixelPaddingRangeLimit=('US', 8000)),
        ),
        ('f4', (np.nan, np.nan), dict(FloatPixelPaddingValue=np.nan)),
        ('f8', (-5.5, -5.5), dict(DoubleFloatPixelPaddingValue=-5.5)),
    ],
)
def test_padding_is_black_and_left_out_of_the_range(dtype, values, header, tmp_path):
    padding = np.linspace(*values, RAMP.size).reshape(RAMP.shape)
    pixels = np.vstack([RAMP + 1000, padding]).astype(dtype)
    assert_shows(write_words(tmp_path / 'a', pixels, **header), np.vstack([SLOPE, SLOPE * 0]))


@pytest.mark.parametrize(
    ('header', 'size'),
    [
        (dict(PixelSpacing=[0.2, 0.1]), (96, 64)),
        (dict(ImagerPixelSpacing=[0.1, 0.15]), (48, 96)),
        (dict(PixelAspectRatio=[4, 3]), (64, 64)),
        (dict(PixelSpacing=[0, 0], PixelAspectRatio=[1, 2]), (48, 128)),
        (dict(PixelSpacing=[0.1431, 0.143], PixelAspectRatio=[2, 1]), (48, 64)),
    ],
)
def test_pixels_are_made_square(header, size, tmp_path):
    path = write_words(tmp_path / 'a', RAMP, 12, **header)
    assert grey(path).shape == display_size(path) == size
    assert grey(path, scaling='legacy').shape == image_size(path) == (48, 64)
    assert grey(path, max_side=max(size) // 2).shape == (size[0] // 2, size[1] // 2)
    assert content_digest(path) == content_digest(write_words(tmp_path / 'b', RAMP, 12))


def test_jpeg_of_every_kind(tmp_path):
    lossy = imagecodecs.jpeg8_encode(RAMP, 95, bitspersample=12)
    end = lossy.index(b'\xff\xda') + 8  # where some scanners write 0 for the last coefficient
    assert lossy[end] == 63
    frames = [
        (uid.JPEGExtended12Bit, lossy),
        (uid.JPEGExtended12Bit, lossy[:end] + b'\0' + lossy[end + 1 :]),
        (uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(RAMP, lossless=True, bitspersample=12)),
        (uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(RAMP, lossless=True, bitspersample=16)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode(RAMP)),
    ]
    for syntax, frame in frames:
        path = write_words(tmp_path / 'a', RAMP, 12, syntax, frame, **FULL_WINDOW)
        assert_shows(path, SLOPE)
        assert np.abs(grey(path, scaling='legacy') - 255 * SLOPE).max() <= 1
        write_words(path, RAMP, 12, syntax, frame[: len(frame) * 3 // 4])
        with pytest.raises(FocusError, match='cut short'):
            grey(path)


def test_images_that_legacy_scaling_leaves_blank_are_refused_and_are_no_copies(tmp_path):
    window = dict(WindowCenter=-500, WindowWidth=100)
    write_dicom(tmp_path / 'a', RAMP, **window)
    write_dicom(tmp_path / 'b', RAMP[::-1].copy(), **window)
    assert content_digest(tmp_path / 'a') != content_digest(tmp_path / 'b')
    assert image_problem(tmp_path / 'a', dict(type='LoadMedicalImage')) is None
    message, kind = image_problem(tmp_path / 'a', dict(type='LoadMedicalImage', scaling='legacy'))
    assert kind == 'blank' and str(tmp_path / 'a') in message


def test_a_wrong_high_bit_loses_no_bits(tmp_path):
    assert_shows(write_words(tmp_path / 'a', RAMP, 12, HighBit=15), SLOPE, 0.1)
