import gzip
import io

import numpy as np
import openpyxl
import pytest

from focus_plugin import text_files
from focus_plugin.errors import FocusError
from focus_plugin.tables import read_numbers, read_table

CLEAN = 'image,x,duration_ms\ngenou é.png,1.5,200\n007,2,\n'
ROWS = [['genou é.png', '1.5', '200'], ['007', '2', '']]
CELLS = [['image', 'x', 'Duration\n(ms)'], ['genou é.png', 1.5, 200], ['007', 2]]


def workbook(**sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def read(tmp_path, content, **options):
    path = tmp_path / 'table.csv'
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, lambda names: {'image', 'x'} <= set(names), **options)


@pytest.mark.parametrize(
    ('content', 'lines'),
    [
        (CLEAN, [2, 3]),
        (CLEAN.rstrip(), [2, 3]),
        *[(CLEAN.replace(',', mark), [2, 3]) for mark in (';', '\t', '|', ', ', ' ;')],
        *[(CLEAN.replace('\n', end), [2, 3]) for end in ('\r\n', '\r', ',\n')],
        *[(CLEAN.encode(name), [2, 3]) for name in ('utf-8-sig', 'utf-16', 'cp1252')],
        *[(gzip.compress(CLEAN.encode(name)), [2, 3]) for name in ('utf-8', 'utf-16', 'cp1252')],
        (workbook(labels=CELLS), [2, 3]),
        (workbook(notes=[['See the image']], labels=[['A title'], [], *CELLS], empty=[]), [4, 5]),
        (CLEAN.replace('image,x,duration_ms', '"IMAGE",X ,Duration (ms)'), [2, 3]),
        ('Image x study, "first\n\n' + CLEAN, [4, 5]),
        (CLEAN.replace('200\n', '200\n\n  \n,,\n') + '\n\n', [2, 6]),
        (CLEAN.replace('200\n', '200,\n'), [2, 3]),
        ('image x duration_ms\n"genou é.png"  1.5 200\n007 2\n', [2, 3]),
    ],
    ids=type,
)
def test_a_saved_table_reads_as_the_clean_one(tmp_path, content, lines):
    table = read(tmp_path, content)
    assert list(table.columns) == ['image', 'x', 'duration_ms']
    assert table.to_numpy().tolist() == ROWS
    assert list(table.index) == lines


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-16', 'utf-16-be'])
def test_a_file_longer_than_the_sample_of_its_encoding(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(text_files, 'SAMPLE_BYTES', 200)
    mark = '\ufeff' if encoding == 'utf-16-be' else ''
    table = read(tmp_path, (mark + 'image,x\n' + '膝关节.png,1\n' * 50).encode(encoding))
    assert list(table['image']) == ['膝关节.png'] * 50


def test_lines_count_a_cell_that_spans_two(tmp_path):
    table = read(tmp_path, 'image,x,note\na,1,"two\nlines"\nb,2,\n', keep=lambda n: n != 'note')
    assert table.to_dict('index') == {2: {'image': 'a', 'x': '1'}, 4: {'image': 'b', 'x': '2'}}


def test_the_titles_are_kept_as_written(tmp_path):
    table = read(tmp_path, 'Image,x, Pleural Effusion \na,1,0\n')
    assert table.attrs['titles']['pleural_effusion'] == 'Pleural Effusion'


def test_a_header_alone_is_an_empty_table(tmp_path):
    assert read(tmp_path, 'image,x\n').shape == (0, 2)


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        ('', 'is empty'),
        ('a,b\n1,2\n', 'no header row'),
        (b'PK\x03\x04abc', 'damaged workbook'),
        (b'\xd0\xcf\x11\xe0abc', 'Save it as .xlsx or CSV'),
        (workbook(first=CELLS, second=CELLS), 'sheets first, second'),
        (gzip.compress(CLEAN.encode())[:-9], 'damaged gzip'),
        (CLEAN.encode('utf-16-le'), 'Save it as UTF-8'),
        ('image,x\n正常,1\n'.encode('gbk'), 'Save it as UTF-8'),
        (CLEAN.replace('genou é', 'колено').encode('cp1251'), 'Save it as UTF-8'),
        ('image,x,X\n', 'two columns are named x'),
        ('image,x\na,1\nb,1,5\n', 'line 3: more cells'),
        ('image,x\nb,1,5,6\n', 'line 2: more cells'),
        ('image,x\na,1\n"b,1\nc,2\n', 'line 3: a quote'),
        ('image,x\n"a,1\n"b,1\nc,2\n', 'line 2: a quote'),
        ('image,x\na,1\nb,1\0\0\n', 'line 3: a NUL'),
    ],
    ids=type,
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(FocusError, match=f'table.csv.*{message}'):
        read(tmp_path, content)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / 'huge.csv', 'wb') as file:
        file.truncate(text_files.MAX_BYTES + 1)
    with pytest.raises(FocusError, match='past the limit of 4 GiB'):
        read_table(tmp_path / 'huge.csv', bool)


def numbers(tmp_path, cells):
    table = read(tmp_path, 'image;x\n' + ''.join(f'a;{cell}\n' for cell in cells))
    return read_numbers(table, ['x'], 'table.csv')['x'].to_numpy()


def test_numbers_as_people_type_them(tmp_path):
    cells = ['1,5', '1,250', '2e2', '\N{MINUS SIGN}3', '\uff17', '', '.', 'NaN']
    np.testing.assert_equal(numbers(tmp_path, cells), [1.5, 1.25, 200, -3, 7] + [np.nan] * 3)


def test_a_workbooks_numbers_are_not_doubted(tmp_path):
    table = read(tmp_path, workbook(gaze=[['image', 'x'], ['a', 330], ['a', 1.301]]))
    assert list(read_numbers(table, ['x'], 'table.csv')['x']) == [330, 1.301]


@pytest.mark.parametrize(
    ('cells', 'message'),
    [
        (['12', '1,250'], 'thousands'),
        (['1,5', '1.250'], 'thousands'),
        (['330', '1.301'], 'thousands'),
        (['1', '#DIV/0!'], 'not a number'),
        (['1', 'inf'], 'not a number'),
        (['1', '1,250.5'], 'not a number'),
    ],
)
def test_an_unclear_number_is_refused_with_its_line(tmp_path, cells, message):
    with pytest.raises(FocusError, match=f'line 3: x is .*{message}'):
        numbers(tmp_path, cells)


@pytest.mark.parametrize('name', ['é', 'éé', 'üñ', 'Åøç', 'колено', 'ол_1', '€', '肺炎'])
def test_a_short_utf8_table_is_not_taken_for_another_encoding(tmp_path, name):
    for count in range(1, 7):
        names = [f'{name * count}.png'] * count
        table = read(tmp_path, 'image,x,y\n' + ''.join(f'{each},1,2\n' for each in names))
        assert list(table['image']) == names
