"""Every format, through `focus gaze import`."""

import csv
import gzip
import random
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from focus_plugin.cli import main
from focus_plugin.errors import FocusError
from focus_plugin.gaze.manifest import read_fixations
from focus_plugin.gaze.maps import read_map
from focus_plugin.gaze.trackers.importing import import_gaze
from focus_plugin.gaze.trackers.options import FORMAT_NAMES, ImportOptions
from focus_plugin.gaze.trackers.readings import RowStatus
from focus_plugin.gaze.trackers.recording import read_recording
from focus_plugin.images import write_png

# One fixation of 300 ms at (100, 60) of a 400 x 300 image. Fitted on a 1600 x 900 screen, the
# image is 1200 x 900 at (200, 0), and the fixation is at (500, 180).
FIT = dict(screen=(1600, 900), placement='fit')
PRO_LAB = 'Presented Media name\tEye movement type\tEye movement type index\tGaze event duration'
ASC = '** CONVERTED FROM a.edf\nMSG\t1 DISPLAY_COORDS 0 0 1599 899\nMSG\t10 TRIALID 1\n'
EFIX = 'EFIX L   100\t399\t300\t  {}\t  {}\t 800\n'
STUDIO_3 = (
    'MediaName\tMediaWidth\tMediaHeight\tFixationIndex\tGazeEventDuration\t'
    'FixationPointX (MCSpx)\tFixationPointY (MCSpx)\nknee.png\t800\t600\t\t30\t\t\n'
    + 'knee.png\t800\t600\t1\t300\t200\t120\n'
    * 2
)


def samples(row, first=0, stop=30):
    return ''.join(row.format(ms=10 * t, us=10_000 * t) for t in range(first, stop))


EXPORTS = {
    'plain': ('Y;Image;X;duration_ms\n60;knee;100;300\n60;knee;100;300\n', {}),
    'plain/samples': (
        'image,x,y,time_ms\n' + ''.join(f'knee.png,100,60,{t * 10}\n' for t in range(30)),
        {},
    ),
    'plain/renamed': (
        'stimulus,gx,gy,dur\nknee.png,500,180,300\n',
        dict(FIT, columns=dict(image='Stimulus', x='gx', y='gy'), coordinates='screen-pixels'),
    ),
    'miceye': (
        'C:\\knees\\2\\knee.png;3;[[200, 120], [800, 12], [5, 600], [0, 7]];[];(-1, -1)\n'
        'C:\\knees\\2\\other.png;0;[];[];(-1, -1)\n',
        dict(shown_height=600),
    ),
    'tobii-pro-lab': (
        f'\ufeff{PRO_LAB} [ms]\tFixation point X [DACS px]\tFixation point Y [DACS px]\t\n'
        + 'knee.png\tFixation\t1\t300\t500\t180\t\n' * 3
        + 'knee.png\tSaccade\t1\t20\t\t\t\n\tFixation\t2\t200\t900\t500\t\n',
        FIT,
    ),
    'tobii-pro-lab/fractions': (
        f'{PRO_LAB}\tFixation point X\tFixation point Y\tFixation point X (MCSnorm)\t'
        'Fixation point Y (MCSnorm)\n' + 'knee.png\tFixation\t1\t300\t9\t9\t0,25\t0,2\n' * 3,
        {},
    ),
    'tobii-pro-lab/placed': (
        f'{PRO_LAB}\tFixation point X\tFixation point Y\tPresented Media width\t'
        'Presented Media height\tPresented Media position X (DACSpx)\t'
        'Presented Media position Y (DACSpx)\n'
        + 'knee.png\tFixation\t1\t300\t210\t140\t800\t600\t10\t20\n'
        * 2,
        FIT,
    ),
    'tobii-studio': (
        'Recording date:\t1.2.2012\n\nFixationIndex\tStimuliName\tMediaWidth\tMediaHeight\t'
        'MediaPosX\tMediaPosY\tMappedFixationPointX\tMappedFixationPointY\tFixationDuration\n'
        '0\tNo media\t1280\t1024\t0\t0\t456\t532\t259\n\t\t\t\t\t\t\t\t\n'
        + '1\tknee.png\t800\t600\t40\t0\t200\t120\t300\n'
        * 3,
        {},
    ),
    'eyelink-viewer': (
        'RECORDING_SESSION_LABEL\tTRIAL_INDEX\tCURRENT_FIX_X\tCURRENT_FIX_Y\t'
        'CURRENT_FIX_DURATION\tpic\nr\t1\t700.0\t360.0\t300\tknee.png\nr\t1\t.\t.\t.\tknee.png\n',
        dict(screen=(1600, 900), placement='centre', columns=dict(image='pic')),
    ),
    'gazemedseg': (
        'IMAGE,CURRENT_FIX_X,CURRENT_FIX_Y,CURRENT_FIX_DURATION,IMAGE_WIDTH,IMAGE_HEIGHT\n'
        'knee.jpg,0.25,0.2,300,400,300\n',
        {},
    ),
    'eyelink-asc': (
        ASC
        + 'MSG\t20 !V IMGLOAD CENTER cross.png 800 450\n'
        + 'MSG\t900 810 !V IMGLOAD CENTER ..\\pics\\knee.png 800 450\n'
        + EFIX.format(696, 357)
        + EFIX.format(704, 363).replace('L', 'R'),
        {},
    ),
    'eyelink-asc/filling': (
        ASC + 'MSG\t20 !V IMGLOAD FILL knee.png\n' + EFIX.format(400, 180) + EFIX.format(-5, 9),
        {},
    ),
    'eyelink-asc/corner': (
        ASC + 'MSG\t20 !V IMGLOAD TOP_LEFT knee.png 10 20 800 600\n' + EFIX.format(210, 140),
        {},
    ),
    'eyelink-asc/variable': (
        ASC + EFIX.format(500, 180) + 'MSG 500 TRIAL_RESULT 0\nMSG 501 !V TRIAL_VAR Pic knee\n',
        dict(placement='fit', columns=dict(image='pic')),
    ),
    'gazepoint': (
        'MEDIA_NAME,FPOGX,FPOGY,FPOGD,FPOGID,FPOGV,\nknee,0.31,0.21,0.1,1,1,\n'
        'knee,0.3125,0.2,0.3,1,1,\nknee,0.9,0.9,0.4,1,0,\n',
        FIT,
    ),
    'gazepoint/no-id': (
        'TIME(2020/01/02 10:00:00.000),FPOGX,FPOGY,FPOGD,FPOGV,\n'
        '1.1,0.24,0.21,0.1,1,\n1.3,0.25,0.2,0.3,1,\n',
        dict(screen=(1600, 900), placement='stretch', image='knee'),
    ),
    'pupil-core': (
        'fixation_id,duration,norm_pos_x,norm_pos_y,on_surf\n'
        + '4,300,0.25,0.8,True\n' * 2
        + '5,100,-0.1,0.5,False\n',
        dict(image='knee.png'),
    ),
    'pupil-core/samples': (
        'gaze_timestamp,x_norm,y_norm,on_surf,confidence\n'
        + ''.join(f'{t / 100},0.25,0.8,True,0.9\n' for t in range(30))
        + ''.join(f'{t / 100},0.7,0.7,True,0.2\n' for t in range(30, 60)),
        dict(image='knee.png'),
    ),
    'reflacx': (
        'timestamp_start_fixation,timestamp_end_fixation,x_position,y_position,'
        'xmin_shown_from_image,ymin_shown_from_image,xmax_shown_from_image,ymax_shown_from_image\n'
        '1.0,1.3,100,60,0,0,200,150\n1.4,1.9,300,60,0,0,200,150\n',
        dict(image='knee'),
    ),
    'egd-cxr': (
        'DICOM_ID,FPOGX,FPOGY,FPOGD,FPOGID,FPOGV,X_ORIGINAL,Y_ORIGINAL\n'
        'knee,0.5,0.5,0.1,1,1,100,60\nknee,0.5,0.5,0.3,1,1,100,60\n'
        'knee,0.1,0.5,0.3,2,1,0,80\nknee,0.1,0.5,0.3,3,1,-9,80\n',
        {},
    ),
    'plain/resized': ('image,x,y,dur,image_width,image_height\nknee,1000,600,0.3,4000,3000\n', {}),
    'tobii-pro-lab/glasses': (
        'Eye movement type\tEye movement type index\tGaze event duration\tFixation point X\t'
        'Fixation point Y\tMapped fixation X [knee]\tMapped fixation Y [knee]\t'
        'Media width [knee]\tMedia height [knee]\n'
        + 'Fixation\t1\t400\t960\t540\t200\t120\t800\t600\n' * 3
        + 'Fixation\t1\t400\t960\t540\t\t\t800\t600\nSaccade\t1\t20\t\t\t\t\t800\t600\n',
        {},
    ),
    'tobii-studio/3': (STUDIO_3, {}),
    'tobii-studio/named': (
        STUDIO_3,
        dict(columns=dict(x='FixationPointX (MCSpx)', y='FixationPointY (MCSpx)')),
    ),
    'tobii-studio/no-media': (STUDIO_3.replace('knee.png', 'No media'), dict(image='knee')),
    'tobii-studio/fixations': (
        'Screen resolution: 1600 x 900\n\nFixationIndex\tTimestamp\tFixationDuration\t'
        'MappedFixationPointX\tMappedFixationPointY\t\n1\t0\t300\t300\t180\t\n',
        dict(image='knee', placement='fit'),
    ),
    'tobii-sdk': (
        'system_time_stamp,left_gaze_point_on_display_area,left_gaze_point_validity,'
        'right_gaze_point_on_display_area,right_gaze_point_validity\n'
        + samples('{us},"(0.3, 0.19)",1,"(0.325, 0.21)",1\n', 0, 10)
        + samples('{us},"(nan, nan)",0,"(0.3125, 0.2)",1\n', 10, 20)
        + samples('{us},"(0.3125, 0.2)",1,"(0.9, 0.9)",0\n', 20, 30),
        dict(FIT, image='knee'),
    ),
    'eyelink-asc/centred-origin': (
        ASC
        + 'MSG\t11 GAZE_COORDS -800.00 450.00 800.00 -450.00\nMSG\t20 !V IMGLOAD FILL knee.png\n'
        + EFIX.format(-400, 270),
        {},
    ),
    'pupil-cloud': (
        'section id,recording id,fixation id,duration [ms],fixation detected on surface,'
        'fixation x [normalized],fixation y [normalized]\n'
        's,r,1,300,true,0.25,0.2\ns,r,2,200,false,1.3,0.5\ns,r,3,200,false,,\n',
        dict(image='knee'),
    ),
    'pupil-cloud/samples': (
        'section id,timestamp [ns],gaze position in reference image x [px],'
        'gaze position in reference image y [px]\n' + samples('s,1700000000{us:06}000,100,60\n'),
        dict(image='knee'),
    ),
    'smi': (
        '## Subject:\tP1\n## Calibration Area:\t1600\t900\n##\nTime\tType\tTrial\tL Raw X [px]\t'
        'L POR X [px]\tL POR Y [px]\tR POR X [px]\tR POR Y [px]\n'
        '0\tSMP\t1\t5\t800\t450\t800\t450\n0\tMSG\t1\t# Message: knee.png\n'
        + samples('{us}\tSMP\t1\t5\t496\t178\t504\t182\n', 0, 15)
        + '145000\tMSG\t1\t# Message: key pressed\n'
        + samples('{us}\tSMP\t1\t5\t0.00\t0.00\t500\t180\n', 15, 30)
        + '300000\tMSG\t1\t# Message: pause.avi\n'
        + samples('{us}\tSMP\t1\t5\t800\t450\t800\t450\n', 30, 45),
        dict(placement='fit'),
    ),
    'smi/begaze': (
        'RecordingTime [ms]\tStimulus\tPoint of Regard Right X [px]\tPoint of Regard Right Y [px]\n'
        '0\tknee.png\t-\t-\n' + samples('{ms}\tknee.png\t500\t180\n'),
        FIT,
    ),
    'smi/events': (
        '[BeGaze]\nSubject:\tP1\n\nTable Header for Fixations:\n'
        'Event Type,Trial,Number,Start,End,Duration,Location X,Location Y\n\n'
        'Table Header for User Events:\nEvent Type,Trial,Number,Start,Description\n\n'
        'UserEvent,1,1,100000,# Message: knee.png\n'
        'Fixation L,1,1,0,400000,400000,496,178\nFixation R,1,1,0,400000,400000,504,182\n'
        'Saccade L,1,1,400000,430000,30000,496,178,900,500,3.7\n',
        FIT,
    ),
    'imotions': (
        '#Respondent Name,P1\n#Unit,,Index,Pixels,Pixels,Milliseconds\n'
        '#DATA\nRow,SourceStimuliName,Fixation Index,Fixation X,'
        'Fixation Y,Fixation Duration\n1,knee,1,500,180,300\n2,knee,,,,\n3,knee,1,500,180,300\n',
        FIT,
    ),
    'imotions/7': (
        'Name\tStimulusName\tFixationSeq\tFixationX\tFixationY\tFixationDuration\n'
        'P1\tknee\t-1\t-1\t-1\t-1\nP1\tknee\t1\t500\t180\t300\n',
        FIT,
    ),
}


@pytest.fixture
def images(tmp_path):
    write_png(tmp_path / 'images/2/knee.png', np.zeros((300, 400), np.uint8))
    return tmp_path / 'images'


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding='utf-8')
    return path


def test_every_format_has_a_case():
    elsewhere = {'bids', 'boxes', 'coco'}
    assert {case.partition('/')[0] for case in EXPORTS} == set(FORMAT_NAMES) - elsewhere


@pytest.mark.parametrize('case', EXPORTS)
@pytest.mark.parametrize('encoding', ['utf-8', 'utf-16.gz'])
def test_a_fixation_lands_within_a_pixel_and_counts_once(tmp_path, images, case, encoding):
    text, options = EXPORTS[case]
    export = tmp_path / 'anna.txt'
    text = text.replace('\n', '\r\n')
    packed = gzip.compress(text.lstrip('\ufeff').encode('utf-16'))
    export.write_bytes(text.encode() if encoding == 'utf-8' else packed)
    recording = import_gaze([export], images, tmp_path / 'maps', ImportOptions(**options)).recording

    assert recording.files[0].format == case.partition('/')[0]
    assert len(recording.points) == 1
    if case != 'miceye':
        assert recording.points['duration_ms'][0] == pytest.approx(300)
    heat = read_map(tmp_path / 'maps/2/knee.png')
    centre = [np.average(place + 0.5, weights=heat) for place in np.indices((300, 400))]
    assert centre == pytest.approx([60, 100], abs=0.1)


def test_formats_mix_in_one_call(tmp_path, images):
    cases = ['plain', 'miceye', 'tobii-pro-lab', 'tobii-studio', 'eyelink-asc', 'pupil-core']
    files = [str(write(tmp_path / f'{case}.txt', EXPORTS[case][0])) for case in cases]
    options = '--screen 1600x900 --placement 200,0,1200,900 --shown-height 600 --image knee'
    command = ['gaze', 'import', *files, files[0], '--images', str(images), *options.split()]
    assert main([*command, '--out', str(tmp_path / 'maps')]) == 0
    np.testing.assert_allclose(read_fixations(tmp_path / 'maps')['2/knee.png'], [[0.25, 0.2]] * 6)


@pytest.mark.parametrize(
    ('case', 'without', 'option'),
    [
        ('miceye', 'shown_height', '--shown-height'),
        ('tobii-pro-lab', 'screen', '--screen'),
        ('tobii-pro-lab', 'placement', '--placement'),
        ('gazepoint', 'screen', '--screen'),
        ('eyelink-viewer', 'columns', '--column image=NAME'),
        ('eyelink-asc/variable', 'placement', '--placement'),
        ('pupil-core', 'image', '--image NAME'),
        ('reflacx', 'image', '--image-table'),
        ('tobii-studio/fixations', 'placement', '--placement'),
        ('smi/events', 'placement', '--placement'),
    ],
)
def test_what_is_unknown_is_asked_for(tmp_path, images, case, without, option):
    text, options = EXPORTS[case]
    options = ImportOptions(**{name: value for name, value in options.items() if name != without})
    with pytest.raises(FocusError, match=f'anna.txt.*{option}'):
        read_recording([write(tmp_path / 'anna.txt', text)], images, options)


@pytest.mark.parametrize(
    ('case', 'old', 'new', 'message'),
    [
        ('plain', '60;knee;100;300\n', '60;knee;1OO;300\n', 'line 2: x is .1OO.'),
        ('plain', '60;knee;100', '0.2;knee;0.25', 'look like fractions.*--coordinates'),
        ('plain', ';knee;', ';;', "line 2: no image is named ''"),
        ('plain', 'duration_ms', 'timestamp', 'unit of the column timestamp'),
        ('gazemedseg', '0.25,0.2', '100,60', 'look like pixels.*--format'),
        ('tobii-pro-lab', 'type index', 'kind', 'no column eye_movement_type_index'),
        ('miceye', '[5, 600]', '[5, 800]', 'line 1: .*Correct --shown-height'),
        ('miceye', ';0;[];', ';0;[[1, 2;', 'line 2: not a MicEye line'),
        ('eyelink-asc', '696', 'x', 'line 6: cannot read'),
        ('eyelink-asc', 'EFIX', 'SFIX', 'no EFIX line'),
        ('smi/events', ',504,', ',5O4,', 'line 12: cannot read'),
        ('plain', ';300', ';0.3', 'would last 0.3 ms.*duration_s=NAME'),
        ('plain', ';300', ';300000', 'would last 300000 ms'),
        ('plain/samples', 'time_ms', 'time_s', '10000 ms apart.*time_ms=NAME'),
        ('plain/samples', 'time_ms', 'time_us', '0.01 ms apart'),
        ('plain/samples', '100,60', '1000,600', 'line 2: .*400 x 300 px.*resized copies'),
        ('reflacx', '200,150', '2000,1500', 'line 2: .*resized copies'),
        ('tobii-pro-lab/glasses', 'Mapped fixation X [knee]', 'Gyro X', 'onto a snapshot'),
        ('pupil-cloud/samples', 'position in reference image ', '', 'scene video'),
    ],
)
def test_a_bad_export_is_refused_with_its_place(tmp_path, images, case, old, new, message):
    text, options = EXPORTS[case]
    export = write(tmp_path / 'anna.txt', text.replace(old, new))
    with pytest.raises(FocusError, match=f'anna.txt.*{message}'):
        read_recording([export], images, ImportOptions(**options))


def test_a_table_names_the_image_of_a_file_or_a_trial(tmp_path, images):
    write_png(images / 'chest.png', np.zeros((300, 400), np.uint8))
    files = [write(tmp_path / id / 'fixations.csv', EXPORTS['reflacx'][0]) for id in ('P1', 'P2')]
    table = write(tmp_path / 'meta.csv', 'id,image\nP1,files/p10/chest.dcm\nP2,files/knee.dcm\n')
    points = read_recording(files, images, ImportOptions(image_table=table)).points
    assert list(points['image']) == ['chest.png', '2/knee.png']
    assert points['reader'].nunique() == 2

    asc = ASC + EFIX.format(500, 180) + 'MSG 500 TRIALID 2\n' + EFIX.format(500, 180)
    files, options = [write(tmp_path / 'a.asc', asc)], ImportOptions(image_table=table, **FIT)
    write(table, 'trial,image\n2,chest\n1,knee\n')
    assert (
        list(read_recording(files, images, options).points['image']) == list(points['image'])[::-1]
    )
    write(table, 'trial,image\n1,knee\n')
    with pytest.raises(FocusError, match=r'a.asc, line 6: .*no image for this trial'):
        read_recording(files, images, options)


def test_reflacx_gaze_is_in_the_pixels_of_the_original(tmp_path, images):
    export = write(tmp_path / 'P1/fixations.csv', EXPORTS['reflacx'][0])
    table = write(tmp_path / 'meta.csv', 'id,image,image_size_x,image_size_y\nP1,knee,2000,1500\n')
    points = read_recording([export], images, ImportOptions(image_table=table)).points
    assert points[['x', 'y']].to_numpy().tolist() == [[0.05, 0.04]]


@pytest.mark.parametrize('case', ['egd-cxr', 'tobii-pro-lab', 'eyelink-viewer', 'eyelink-asc'])
def test_a_table_of_sizes_places_gaze_on_resized_copies(tmp_path, images, case):
    write_png(images / '2/knee.png', np.zeros((224, 224), np.uint8))
    table = write(tmp_path / 'sizes.csv', 'image,image_width,image_height\nknee.dcm,400,300\n')
    text, options = EXPORTS[case]
    export, options = write(tmp_path / 'anna.txt', text), dict(options, image_table=table)
    points = read_recording([export], images, ImportOptions(**options)).points
    assert points[['x', 'y']].to_numpy().tolist() == [[0.25, 0.2]]


def test_a_workbook_is_read_as_its_table(tmp_path, images):
    book = openpyxl.Workbook()
    for line in STUDIO_3.splitlines():
        book.active.append([int(cell) if cell.isdigit() else cell for cell in line.split('\t')])
    book.save(tmp_path / 'anna.xlsx')
    points = read_recording([tmp_path / 'anna.xlsx'], images, ImportOptions()).points
    assert points[['x', 'y', 'duration_ms']].to_numpy().tolist() == [[0.25, 0.2, 300]]


def test_a_miceye_reader_is_the_file_name_without_its_date(tmp_path, images):
    names = ['anna_2021-03-04.csv', 'Anna20210305-1200.csv', 'ben.csv']
    files = [write(tmp_path / name, EXPORTS['miceye'][0]) for name in names]
    points = read_recording(files, images, ImportOptions(shown_height=600)).points
    assert list(points['reader']) == ['anna', 'anna', 'ben']


FUZZ_CASES = 10
JUNK = [
    '',
    '"',
    ',',
    ';',
    '\t',
    '\n',
    '\r',
    '\0',
    '.',
    '-',
    '[',
    ']',
    '0',
    'é',
    '1e999',
    'nan',
    ' ',
]


def fuzz(text, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        cut = rng.choice([0, 1, 1, 3, 20, len(text)])
        text = text[:start] + rng.choice(JUNK) + text[start + cut :]
    return text


@pytest.mark.parametrize('case', EXPORTS)
def test_damaged_exports_give_sound_points_or_a_message(tmp_path, images, case):
    text, options = EXPORTS[case]
    rng = random.Random(case)
    for _ in range(FUZZ_CASES):
        export = write(tmp_path / 'anna.txt', fuzz(text, rng))
        try:
            points = read_recording([export], images, ImportOptions(**options)).points
        except FocusError as error:
            assert 'anna.txt' in str(error) or '--column' in str(error)
        else:
            assert ((points[['x', 'y']] > 0) & (points[['x', 'y']] < 1)).all(axis=None)
            assert points['duration_ms'].between(0, np.inf, inclusive='neither').all()


TRACKERS = Path(__file__).parents[2] / 'data/trackers'


def count_with_csv(path, separator, key, keep):
    with open(path, encoding='utf-8-sig', newline='') as file:
        rows = list(csv.DictReader(file, delimiter=separator))
    return len(rows), len({row[key] if key else id(row) for row in rows if keep(row)})


@pytest.mark.skipif(not TRACKERS.is_dir(), reason='needs real exports in data/trackers')
@pytest.mark.parametrize(
    ('pattern', 'options', 'counting'),
    [
        (
            'tobii_prolab/*',
            {},
            ('\t', 'Eye movement type index', lambda r: r['Eye movement type'] == 'Fixation'),
        ),
        (
            'tobii_studio/*',
            {},
            (
                '\t',
                'FixationIndex',
                lambda r: r['FixationIndex'] and r['StimuliName'] == 'Augenblicke.jpg',
            ),
        ),
        ('eyelink_dataviewer/*', dict(columns=dict(image='page_name')), (',', None, bool)),
        ('gazepoint/*', {}, (',', None, lambda r: 0 < float(r['FPOGY']) < 1)),
        ('pupil_core/*', {}, (',', 'fixation_id', lambda r: r['on_surf'] == 'True')),
        ('eyelink_asc/*mono*', {}, (2, 2)),
        ('eyelink_asc/*bino*', {}, (4, 2)),
    ],
)
def test_real_exports_give_the_counts_of_a_plain_reading(tmp_path, pattern, options, counting):
    for name in ('blank', 'four blocks', 'Augenblicke', 'reading-dickens-1'):
        write_png(tmp_path / 'images' / f'{name}.png', np.zeros((90, 160), np.uint8))
    (export,) = TRACKERS.glob(pattern)
    options = ImportOptions(image='blank', screen=(2560, 1440), placement='stretch', **options)
    recording = import_gaze([export], tmp_path / 'images', tmp_path / 'maps', options).recording
    rows, fixations = counting if len(counting) == 2 else count_with_csv(export, *counting)
    assert recording.count(RowStatus.KEPT) == fixations
    # Tobii Studio's three event rows have no cell that is read.
    assert sum(map(recording.count, RowStatus)) == rows - 3 * ('studio' in pattern)
