import base64

import cv2
import numpy as np

from focus_plugin.reports.page import data_uri, write_page


def test_text_stays_text(tmp_path):
    write_page(tmp_path / 'page.html', 'base.html', '<b>膝</b>')
    assert '<h1>&lt;b&gt;膝&lt;/b&gt;</h1>' in (tmp_path / 'page.html').read_text('utf-8')


def test_an_embedded_picture_decodes_to_itself():
    picture = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    kind, _, payload = data_uri(picture).partition(',')
    decoded = cv2.imdecode(np.frombuffer(base64.b64decode(payload), np.uint8), cv2.IMREAD_COLOR)
    assert kind == 'data:image/png;base64'
    np.testing.assert_array_equal(decoded, picture)
