"""The lineage record, and the one leak check."""

import json
import shutil
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest

from focus_plugin.checkpoints import read_checkpoint
from focus_plugin.datasets.index import load_index
from focus_plugin.datasets.leaks import check_leaks
from focus_plugin.errors import FocusError
from focus_plugin.evaluation.data import LabelledData
from focus_plugin.gaze.manifest import write_manifest
from focus_plugin.images import write_png
from focus_plugin.images.digests import content_digests, find_copies
from focus_plugin.lineage import Lineage
from tests.dicoms import write_dicom

PATTERN = r'phantom(\d+)'
TEST_IMAGE = 'data/test/0/phantom00031.png'


@pytest.fixture
def here(knees, tmp_path, monkeypatch):
    shutil.copytree(knees / 'images', tmp_path / 'data')
    monkeypatch.chdir(tmp_path)


def check(lineage=None, pattern=PATTERN, **settings):
    return LabelledData.of_folder('data', patient_pattern=pattern).check(lineage, **settings)


def learnt(root, **options):
    """As a checkpoint stores it."""
    lineage = load_index(root, **options).split(with_label=False).lineage('pre-training')
    return Lineage.from_dict(json.loads(json.dumps(lineage.to_dict())))


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (16, 16), np.uint8)


def test_clean_data_passes_and_says_what_it_could_not_check(here):
    assert check(pattern=None).notes()[0].startswith('The patients of 41 of 41 images')
    (note,) = check(learnt('data')).notes()
    assert 'every image its own patient' in note
    assert 'x.pth does not list' in check(Lineage.of_checkpoint({}, 'x.pth')).unchecked[0]


@pytest.mark.parametrize(('side', 'suffix'), [(48, 'jpg'), (36, 'png'), (100, 'jpg')])
def test_a_resized_or_re_encoded_copy_is_found(here, side, suffix):
    copy = cv2.resize(cv2.imread(TEST_IMAGE), (side, side))
    cv2.imwrite(f'data/train/1/phantom99.{suffix}', copy)
    with pytest.raises(FocusError, match=r'(?s)re-encoded copy.*phantom99.* = test/0/phantom00031'):
        check()
    (sentence,) = check(allow_overlap=True).overlap
    assert 'test split shares 1 resized or re-encoded images with train' in sentence


def test_images_that_only_look_alike_are_no_copies(tmp_path):
    rng = np.random.default_rng(0)
    shape = np.full((128, 128), 60.0)
    shape[30:70, 40:90] = 200
    images = [(shape + rng.normal(0, 3, shape.shape)).astype(np.uint8) for _ in range(6)]
    images += [np.full((32, 32), level, np.uint8) for level in (10, 11, 200)]
    # Red and green of one luminance, on one texture.
    for tint in ((0, -30, 59), (0, 30, -59)):
        images.append((noise(0)[..., None] // 4 + 100 + np.array(tint)).astype(np.uint8))
    files = [tmp_path / f'{number}.png' for number in range(len(images))]
    for file, image in zip(files, images, strict=True):
        write_png(file, image)
    assert find_copies(files) == []
    assert find_copies(files[:1], files) == [(0, 0, True)]


def test_a_test_patients_unlabelled_image_is_found_through_the_lineage(here):
    write_png('data/train/other_knee.png', noise(0))
    rows = [f'{file.name},{file.parent.name},P{file.stem}' for file in Path('data').glob('*/*/*')]
    rows.append('other_knee.png,,pPHANTOM00031')
    Path('data/labels.csv').write_text('\n'.join(['image,label,patient', *rows]))
    assert check(pattern=None).notes() == []
    with pytest.raises(FocusError, match=r'(?s)same patient.*other_knee.png \(pre-training\)'):
        check(learnt('data'), pattern=None)


def test_header_ids_of_another_folder_are_compared_but_never_stored(tmp_path):
    names = ['data/train/a/1', 'data/train/b/2', 'data/test/a/3', 'pool/4', 'pool/5']
    for seed, (name, patient) in enumerate(zip(names, 'ABCcD', strict=True)):
        write_dicom(tmp_path / name, noise(seed), PatientID=f'Secret-{patient}')
    test, lineage = (
        dict(test=load_index(tmp_path / 'data').split('test')),
        learnt(tmp_path / 'pool'),
    )
    with pytest.raises(FocusError, match='same patient') as error:
        check_leaks(test, lineage)
    allowed = check_leaks(test, lineage, allow_overlap=True)
    assert 'secret' not in f'{error.value}{lineage.to_dict()}{allowed.to_dict()}'.lower()


def test_the_record_outlives_the_files_and_holds_no_names(here):
    write_png('pool/phantom31_right.png', noise(0))
    write_png('pool/phantom00031_left.png', noise(1))
    patient = learnt('pool')
    assert 'phantom' not in json.dumps(patient.to_dict())
    with pytest.raises(FocusError, match='same patient'):
        check(patient)
    cv2.imwrite('pool/copy.jpg', cv2.imread(TEST_IMAGE), [cv2.IMWRITE_JPEG_QUALITY, 98])
    shutil.copy('data/val/0/phantom00020.png', 'pool')
    copies = learnt('pool')
    shutil.rmtree('pool')
    assert '2 images of pre-training are no longer where' in check(patient).unchecked[0]
    with pytest.raises(FocusError, match=r'(?s)same image.*val/0/phantom00020.*copy.*phantom00031'):
        check(learnt('data') | copies | learnt('data'))


def test_maps_pass_on_their_lineage_through_subfolders_and_links(here):
    train = load_index('data').split()
    classifier = train.select(range(8)).lineage('a classifier')
    write_manifest('maps', 'cam', [], lineage=classifier.to_dict())
    Path('maps/train').mkdir()
    Path('link').symlink_to('maps/train')
    assert Lineage.of_maps('link') == Lineage.of_maps('maps') == classifier
    assert not check(classifier, label_subsets=[range(8), range(12)]).overlap
    with pytest.raises(FocusError, match='learnt 8 training labels'):
        check(classifier, label_subsets=[range(12), range(1, 9)])
    assert 'do not say how they were made' in Lineage.of_maps('data').unchecked[0]


def test_records_of_format_1_are_read_as_partial(format1):
    data = LabelledData.of_folder('images')
    for folder, has_labels in (('pretrained', False), ('classifier', True)):
        file = max(Path(folder).glob('*.pth'))
        lineage = Lineage.of_checkpoint(read_checkpoint(file), file)
        assert lineage.digests == set(data.splits['train'].digests)
        assert bool(lineage.label_digests) == has_labels
        assert 'is partial' in data.check(lineage).unchecked[0]
    assert Lineage.of_maps('recorded') == Lineage()
    assert Lineage.of_maps('predicted/train').map_digests < set(data.splits['train'].digests)
    shutil.move(data.files('train')[0], 'images/test/0/moved.png')
    with pytest.raises(FocusError, match=r'same image.*\n.* = test/0/moved.png'):
        check_leaks(dict(test=load_index('images').split('test')), lineage)


def test_digests_write_no_pixels_to_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv('FOCUS_CACHE_DIR', str(tmp_path / 'cache'))
    monkeypatch.setattr('focus_plugin.images.memory._MANY_FILES', 1)
    monkeypatch.setattr('focus_plugin.images.memory._SETTLED_NS', 0)
    write_png(tmp_path / 'a.png', np.random.default_rng(0).integers(0, 256, (700, 700), np.uint8))
    first = content_digests([tmp_path / 'a.png'])
    assert max(file.stat().st_size for file in tmp_path.glob('cache/**/*.npy')) < 300
    monkeypatch.setattr('focus_plugin.images.digests.reference_pixels', None)
    monkeypatch.setattr('focus_plugin.images.memory._facts', defaultdict(dict))
    assert content_digests([tmp_path / 'a.png']) == first
