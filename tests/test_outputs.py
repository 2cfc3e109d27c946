import errno
import os
import shutil
import time
from pathlib import Path

import filelock
import pytest

from focus_plugin.errors import FocusError
from focus_plugin.outputs import InUse, claim_file, claim_folder, locked


def content(folder, hidden=False):
    files = (path for path in Path(folder).rglob('*') if path.is_file())
    named = {path.relative_to(folder).as_posix(): path for path in files}
    return {name: p.read_bytes() for name, p in named.items() if hidden or name[0] != '.'}


def write(out, files, command='probe', **options):
    with claim_folder(out, command, **options) as output, output.replacing() as draft:
        for name, data in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)


def test_own_output_is_replaced_whole(tmp_path):
    write(tmp_path, {'a/old.png': b'1', 'b.png': b'1'})
    (tmp_path / 'Thumbs.db').touch()
    write(tmp_path, {'b.png': b'2'})
    assert sorted(os.listdir(tmp_path)) == ['.focus-output', 'Thumbs.db', 'b.png']
    assert (tmp_path / 'b.png').read_bytes() == b'2'


@pytest.mark.parametrize(
    ('change', 'options', 'cause'),
    [
        ('mine.png', {}, 'did not write'),
        ('a.png', {}, 'has been edited'),
        (None, dict(source=dict(model='other')), 'another model'),
        (None, dict(source=dict(pool='gaze')), 'different pool'),
        (None, dict(command='cam'), 'output of `focus probe`'),
    ],
)
def test_a_refusal_changes_nothing_and_overwrite_goes_on(tmp_path, change, options, cause):
    write(tmp_path, {'a.png': b'1', 'b.png': b'1'}, source=dict(model='one', pool='mean'))
    if change:
        (tmp_path / change).write_bytes(b'x')
    before = content(tmp_path, hidden=True)
    with pytest.raises(FocusError, match=f'{cause}.*--overwrite'):
        write(tmp_path, {'a.png': b'2'}, **options)
    assert content(tmp_path, hidden=True) == before
    write(tmp_path, {'a.png': b'2'}, overwrite=True, **options)
    assert content(tmp_path) == {'a.png': b'2'} | ({change: b'x'} if change == 'mine.png' else {})


def test_a_model_is_known_by_its_content_and_other_files_are_kept(tmp_path):
    model, out = tmp_path / 'model.pth', tmp_path / 'out'
    model.write_bytes(b'1')
    write(out, {'t.md': b'1'}, writes=['t.md'], source=dict(model=model))
    (out / 'notes.txt').write_bytes(b'mine')
    model = model.rename(tmp_path / 'moved.pth')
    write(out, {'t.md': b'2'}, writes=['t.md'], source=dict(model=model))
    assert content(out) == {'t.md': b'2', 'notes.txt': b'mine'}
    model.write_bytes(b'2')
    with pytest.raises(FocusError, match='another model'):
        write(out, {}, writes=['t.md'], source=dict(model=model))


def test_a_file_that_appears_during_the_work_is_kept_and_a_failure_leaves_nothing(tmp_path):
    out = tmp_path / 'new' / 'a[1].csv'
    with pytest.raises(KeyError), claim_file(out, 'predict') as temporary:
        temporary.write_text('half')
        raise KeyError
    assert not os.listdir(tmp_path)
    with pytest.raises(FocusError, match='did not write'), claim_file(out, 'predict') as temporary:
        temporary.write_text('new')
        out.write_text('mine')
    assert content(out.parent, hidden=True) == {out.name: b'mine'}


def test_a_kill_at_any_moment_never_mixes_two_outputs(tmp_path, monkeypatch):
    """A copy of the folder before each rename or removal is what a kill would leave."""
    out, copies = tmp_path / 'out', []
    old, new = {'a': b'1', 'd/b': b'1'}, {'a': b'2', 'e/c': b'2'}
    write(out, old)

    def copy_first(function):
        def call(*args, **kwargs):
            copies.append(shutil.copytree(out, tmp_path / str(len(copies))))
            return function(*args, **kwargs)

        return call

    with monkeypatch.context() as patch:
        for name in ('rename', 'replace', 'unlink'):
            patch.setattr(os, name, copy_first(getattr(os, name)))
        write(out, new)
    assert len(copies) > 5
    for copy in copies:
        assert len(set(content(copy).values())) <= 1
        with claim_folder(copy, 'probe'):
            assert content(copy) in (old, new)
        assert [name for name in os.listdir(copy) if name[0] == '.'] == ['.focus-output']


def test_long_work_continues_and_keeps_edits(tmp_path):
    def predict(names, model, **options):
        options |= dict(source=dict(model=model), keep_edited=True)
        with claim_folder(tmp_path, 'gaze predict', **options) as output:
            for name in set(names) - output.earlier - output.edited:
                with output.write(name) as temporary:
                    temporary.write_text(model + names)

    predict('ab', '1')
    (tmp_path / 'b').write_text('corrected')
    with (tmp_path / '.focus-output').open('a') as record:
        record.write('\n["c", "cut sho')
    predict('abc', '1')
    predict('abcd', '1')
    assert content(tmp_path) == dict(a=b'1ab', b=b'corrected', c=b'1abc', d=b'1abcd')
    predict('a', '2', overwrite=True)
    assert content(tmp_path) == dict(a=b'2a')


def test_the_lock_excludes_others_and_clears_only_our_leftovers(tmp_path):
    for name in ('.download.part', 'data.part', f'.{"a" * 32}.part'):
        (tmp_path / name).touch()
    with locked(tmp_path), pytest.raises(InUse):
        write(tmp_path, {})
    assert sorted(os.listdir(tmp_path)) == ['.download.part', 'data.part']


def test_a_file_system_without_locks(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(errno.ENOLCK, 'No locks available')

    monkeypatch.setattr(filelock.FileLock, 'acquire', refuse)
    write(tmp_path, {'a': b'1'})
    assert content(tmp_path) == {'a': b'1'}


@pytest.mark.parametrize(
    ('command', 'out', 'file', 'options'),
    [
        ('gaze import', 'recorded', 'train/0/phantom00000.png', {}),
        ('probe', 'probe', 'table.md', dict(source=dict(model='pretrained/epoch_2.pth'))),
        ('study', 'study', 'tables.tex', dict(writes=['*.*'])),
        ('cam', 'cams', 'maps/phantom00015.png', {}),
    ],
)
def test_format1_folders_are_ours_until_edited(format1, command, out, file, options):
    with claim_folder(out, command, **options) as output:
        assert file in output.earlier
    os.utime(Path(out, file), (0, max(time.time(), Path(out, file).stat().st_mtime + 600)))
    with pytest.raises(FocusError, match='edited'):
        write(out, {}, command, **options)


def test_format1_results_belong_to_their_model(format1):
    with claim_folder('predicted', 'gaze predict', source=dict(model='predictor/epoch_1.pth')):
        pass
    for out, command in (('predicted', 'gaze predict'), ('probe', 'probe'), ('cams', 'cam')):
        with pytest.raises(FocusError, match='another model'):
            write(out, {}, command, source=dict(model='classifier/epoch_1.pth'))
    write('scores', {'scores.json': b''}, 'gaze score')


def test_format1_files(format1):
    def rewrite(name, command, data):
        with claim_file(name, command) as temporary:
            temporary.write_bytes(data)

    grades = Path('grades.csv').read_bytes()
    with pytest.raises(FocusError, match='another model'):
        rewrite('grades.csv', 'predict', grades.replace(b'0.199184', b'0.1'))
    Path('edited.csv').write_bytes(grades.replace(b'"2",0.199184', b'"0",0.199184'))
    for name, command in (('edited.csv', 'predict'), ('template.png', 'preview')):
        with pytest.raises(FocusError, match='did not write'):
            rewrite(name, command, grades)
    rewrite('grades.csv', 'predict', grades)
    rewrite('preview.png', 'preview', b'new')
