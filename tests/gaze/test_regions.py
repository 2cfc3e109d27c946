"""Boxes and polygons as guidance."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.path import Path as Polygon

from focus_plugin.cli import main
from focus_plugin.gaze.manifest import read_fixations, read_manifest
from focus_plugin.gaze.maps import read_map
from focus_plugin.images import find_images, write_png

BOX = np.zeros((100, 160))
BOX[20:50, 40:120] = 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in 'ab':
        write_png(f'images/{name}.png', np.zeros((100, 160), np.uint8))


def run(*texts, options=''):
    names = [f'reader{number}.txt' for number in range(len(texts))]
    for name, text in zip(names, texts, strict=True):
        Path(name).write_text(text)
    return main(['gaze', 'import', *names, '--images', 'images', '--out', 'maps', *options.split()])


def coco(*annotations, width=160, height=100):
    images = [dict(id=7, file_name='a.jpg', width=width, height=height), dict(id=8, file_name='c')]
    return json.dumps(dict(images=images, annotations=[dict(image_id=7) | a for a in annotations]))


@pytest.mark.parametrize(
    ('text', 'options'),
    [
        ('image,x,y,w,h\na,40,20,80,30\n', ''),
        ('x,y,w,h\n40,20,80,30\n', '--image a'),
        ('Image Index,Finding Label,Bbox [x,y,w,h],,,\na.png,Mass,40,20,80,30,,,\n', ''),
        ('patientId,x,y,width,height,Target\nb,,,,,0\na,40.0,20.0,80.0,30.0,1\n', ''),
        ('image_id,rad_id,x_min,y_min,x_max,y_max\na,R1,40,20,120,50\nb,R1,0,0,1,1\n', ''),
        ('filename,width,height,xmin,ymin,xmax,ymax\na,1600,1000,400,200,1200,500\n', ''),
        ('image,x1,y1,x2,y2,width,height\na,40,20,120,50,80,30\n', ''),
        ('image,x0,y0,x1,y1\na,40,20,120,50\n', ''),
        ('image,x_center,y_center,width,height\na,0.5,0.35,0.5,0.3\n', ''),
        ('image,x,y,w,h,image_width,image_height\na,80,40,160,60,320,200\n', ''),
        ('image,u,v,w,h\na,40,20,80,30\n', '--column x=u --column y=v'),
        ('image,x,y,w,h\na,40,20,60,30\na,70,20,50,30\n', ''),
        (coco(dict(bbox=[40, 20, 80, 30], segmentation=[])), ''),
        (
            coco(dict(bbox=[80, 40, 160, 60], segmentation={'counts': 'x'}), width=320, height=200),
            '',
        ),
    ],
)
def test_a_box_fills_its_pixels(text, options):
    assert run(text, options=options) == 0
    assert find_images('maps') == ['a.png']
    np.testing.assert_equal(read_map('maps/a.png'), BOX)
    assert read_manifest('maps')['guidance'] == ['boxes']
    assert read_fixations('maps') == {}


def test_a_polygon_is_used_instead_of_its_box():
    parts = [[10, 10, 90, 15, 40, 40, 30, 90], [120, 20, 150, 30, 130, 80]]
    assert run(coco(dict(bbox=[10, 10, 140, 80], segmentation=parts))) == 0
    y, x = np.indices((100, 160)).reshape(2, -1) + 0.5
    inside = sum(Polygon(np.reshape(p, (-1, 2))).contains_points(np.c_[x, y]) for p in parts)
    assert np.mean((read_map('maps/a.png').ravel() > 0.5) != inside) < 0.005
    assert read_manifest('maps')['guidance'] == ['polygons']
    assert 'made of polygons' in Path('maps/report.html').read_text()


def test_readers_count_equally_and_gaze_mixes_with_boxes():
    boxes = ['image,x,y,w,h\na,40,20,80,30\n', 'image,x,y,w,h\na,40,20,10,10\n']
    assert run(*boxes, 'image,x,y\na,20.5,80.5\nb,9,9\n') == 0
    assert read_map('maps/a.png')[[25, 40, 80], [45, 100, 20]] == pytest.approx([1, 0.5, 0.5], 0.01)
    assert read_manifest('maps')['guidance'] == ['boxes', 'gaze']


def test_a_box_smaller_than_a_pixel_of_the_map_still_shows():
    assert run('image,x,y,w,h,image_width,image_height\na,2001,1001,3,3,4000,2500\n') == 0
    assert read_map('maps/a.png')[40, 80] == 1


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('image,x,y,w,h\na,40,20,80,30\na,400,200,80,30\n', 'line 3: the region lies outside'),
        ('image,x,y,w,h\na,40,20,80,\n', 'line 2: the region lacks a number'),
        ('image,x,y,w,h\na,40,20,-8,5\n', 'line 2: the region lacks a number, or has no area'),
        ('image,x,y,w,h,duration_ms\na,40,20,80,30,200\n', '--format boxes or --format plain'),
        ('image,x,y,w\na,40,20,80\n', 'lack a width or a height'),
        ('image,x,y,w,h\na,,,,\n', '1 without a box'),
        (coco(dict(bbox=[1, 2, 3])), 'annotation 1: it has no image, or no valid bbox'),
        (coco(dict(bbox=[1, 2, 3, 4], image_id=8)), "annotation 1: no image is named 'c'"),
        (coco()[:-5], 'not valid JSON'),
        ('{"shapes": []}', 'Export it as COCO'),
    ],
)
def test_an_unclear_region_is_refused(capsys, text, message):
    assert run(text) == 1
    assert message in capsys.readouterr().err
    assert not Path('maps').exists()
