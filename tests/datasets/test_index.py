import pytest

from focus_plugin.datasets.index import load_index
from focus_plugin.errors import FocusError


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def list_split(root, split='train', with_label=True, classes=None, fold=None, **options):
    return load_index(root, **options).split(split, fold, with_label, classes)


def labelled(root, split='train', **settings):
    found = list_split(root, split, **settings)
    return dict(zip(found.paths, found.labels.tolist(), strict=True))


def test_class_folders_share_one_order_across_splits(tmp_path):
    make(tmp_path, 'train/10/a.DCM', 'train/2/deep/b.tiff', 'train/1/c.png', 'Validation/10/d.jpg')
    make(tmp_path, 'train/.ipynb_checkpoints/e.png', 'train/2/._b.tiff', 'train/2/Thumbs.db')
    assert labelled(tmp_path) == {'train/1/c.png': 0, 'train/2/deep/b.tiff': 1, 'train/10/a.DCM': 2}
    assert labelled(tmp_path, 'val') == {'Validation/10/d.jpg': 2}
    assert labelled(tmp_path, 'val', classes=['10', '2', '1']) == {'Validation/10/d.jpg': 0}
    with pytest.raises(FocusError, match='not in `classes`'):
        list_split(tmp_path, classes=['mild', 'severe'])
    with pytest.raises(FocusError, match='no test/ folder'):
        list_split(tmp_path, 'test')


def test_a_flat_folder_is_for_pre_training_only(tmp_path):
    make(tmp_path, 'b10.png', 'b9.png')
    (tmp_path / 'loop').symlink_to(tmp_path)
    assert list_split(tmp_path, with_label=False).paths == ['b9.png', 'b10.png']
    with pytest.raises(FocusError, match='no class folder'):
        list_split(tmp_path)


@pytest.mark.parametrize(
    ('text', 'encoding'),
    [
        ('image,label\né 1.dcm,0\nb.dcm,10\nc.dcm,2\n', 'utf-8'),
        (
            'Grades\r\n\r\nKL Grade;File Name\r\n0,0;É 1\r\n;\r\n10;C:\\x\\B.DCM\r\n2;c\r\n',
            'utf-16',
        ),
        ('path\tlabel\tnote\né 1.dcm\t0.0\t\nb.dcm\t1E+01\tx\nc.dcm\t2\t\nd.dcm\t\t\n', 'cp1252'),
        ('é 1.dcm 0\n\nb.dcm\t10\r\nc.dcm  2', 'utf-8-sig'),
    ],
)
def test_tables_as_people_save_them(text, encoding, tmp_path):
    make(tmp_path, 'train/é 1.dcm', 'train/b.dcm', 'train/c.dcm', 'train/d.dcm')
    (tmp_path / 'labels.csv').write_bytes(text.encode(encoding))
    assert labelled(tmp_path) == {'train/b.dcm': 2, 'train/c.dcm': 1, 'train/é 1.dcm': 0}
    assert '1 images of the train split have no label' in load_index(tmp_path).describe()
    assert len(list_split(tmp_path, with_label=False).paths) == 4


def test_a_split_column_keeps_test_images_out_of_pre_training(tmp_path):
    make(tmp_path, 'a.png', 'b.png', 'c.png')
    rows = 'image,label,split,patient\na,Ill,train,7\nb,,Train,8\nc,ill,test,9\n'
    (tmp_path / 'labels.csv').write_text(rows)
    listing = list_split(tmp_path, with_label=False)
    assert (listing.paths, listing.patients) == (['a.png', 'b.png'], ['7', '8'])
    assert list_split(tmp_path, 'test').classes == ['Ill']


def test_a_table_for_each_split_keeps_its_numbers(tmp_path):
    make(tmp_path, 'train/1.png', 'val/1.png')
    (tmp_path / 'val.txt').write_text('1.png 3\n')
    assert labelled(tmp_path, 'val', ann_file='val.txt') == {'val/1.png': 3}


@pytest.mark.parametrize(
    ('rows', 'message'),
    [
        ('image,label\nx/a,1\nz,1', "line 3: no image .* 'z'"),
        ('image,label\na,1', 'line 2: .*x/a.png, y/a.png'),
        ('image,label\nx/a,1\nx/a.png,2', 'lines 2 and 3 disagree'),
        ('image,label,split\nx/a,1,tset', "line 2: the split is 'tset'"),
        ('image,grade,diagnosis\nx/a,1,2', 'grade or diagnosis'),
        ('image,label\nx/a,1\ny/a,#REF!', "line 3: the label is '#REF!'"),
        ('picture,result\nx/a,1', 'header row'),
    ],
)
def test_unclear_tables_are_refused(rows, message, tmp_path):
    make(tmp_path, 'x/a.png', 'y/a.png')
    (tmp_path / 'labels.csv').write_text(rows)
    with pytest.raises(FocusError, match=message):
        list_split(tmp_path)
