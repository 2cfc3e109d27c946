// The course of a reading, and what each key does.

import { Draft } from './draft.js';
import { Marker } from './marks.js';
import { describeCheck, describeFault, element, keyButton, showScreen } from './screens.js';
import { request } from './server.js';
import { fillsScreen, Tracker } from './tracker.js';
import { Picture, Viewer } from './viewer.js';

const FETCHED_AHEAD = 2;
const ARROW_PIXELS = 40;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const session = await request('state');
const { readings, classes } = session;
const tracker = session.tracker ? new Tracker() : null;
const viewer = new Viewer(element('stage'), onDraw);
const marker = new Marker(viewer, element('marks'));
const pictures = new Map();
const drafts = new Map();
/** The skipped images that the reader has chosen to see again. */
const reopened = new Set();

/** 'reading', 'busy', or the name of the screen that is up. */
let state;
let choices = {};
/** The open image, or `readings.length` at the end. */
let number = -1;
let draft = null;
let shownSince = 0;
let drag = null;

// ---- States

function setState(next) {
  if (state === 'reading') {
    draft.seconds += (performance.now() - shownSince) / 1000;
    if (tracker) draft.views.push(tracker.view(null));
  }
  state = document.body.dataset.state = next;
  choices = {};
  drag = marker.open = null;
  shownSince = performance.now();
}

function cover(name, content) {
  setState(name);
  choices = content.choices ?? {};
  showScreen(content);
}

const isRead = (reading) => Boolean(reading) && reading.status !== 'skipped';
const progress = () => `${readings.filter(isRead).length} of ${readings.length} images are read.`;

function pause(title = 'Paused', text = progress()) {
  const more = tracker ? { k: ['Check the tracker', askGeometry] } : { f: ['Full screen', toggleFullScreen] };
  cover('paused', { title, text, part: 'help', choices: { Enter: ['Continue', resume], ...more } });
}

function finish() {
  const skipped = [...readings.keys()].filter((each) => !isRead(readings[each]));
  const reopen = () => {
    for (const each of skipped) reopened.add(each);
    open(skipped[0]);
  };
  cover('finished', {
    title: 'Finished. Thank you.',
    text: `${progress()} Everything is saved.\nYou can close this page, and stop the command with Ctrl-C.`,
    choices: {
      ...(skipped.length && { Enter: [`Read the ${skipped.length} skipped`, reopen] }),
      Backspace: ['Back', back],
    },
  });
}

// ---- Moving between images

/** The images that are still to read, in order from the one after the open one. */
function upcoming() {
  const left = [...readings.keys()].filter((each) => each !== number && (!readings[each] || reopened.has(each)));
  return [...left.filter((each) => each > number), ...left.filter((each) => each < number)];
}

function fetchPicture(wanted) {
  if (!pictures.has(wanted)) {
    const loading = request(`images/${wanted}`).then((buffer) => new Picture(buffer));
    loading.catch(() => pictures.delete(wanted));
    pictures.set(wanted, loading);
  }
  return pictures.get(wanted);
}

function fetchAhead() {
  const ahead = upcoming().slice(0, FETCHED_AHEAD);
  for (const each of pictures.keys()) if (![number - 1, number, ...ahead].includes(each)) pictures.delete(each);
  // A failure is reported when the image's turn comes.
  for (const each of ahead) fetchPicture(each).then((picture) => picture.prepare(viewer.bounds)).catch(() => {});
}

async function open(wanted = readings.length) {
  setState('busy');
  number = wanted;
  if (number === readings.length) return finish();
  if (!drafts.has(number)) drafts.set(number, new Draft(readings[number]));
  draft = drafts.get(number);
  element('message').textContent = 'Loading…';
  let picture;
  try {
    picture = await fetchPicture(number);
  } catch (error) {
    const isBadFile = error.status === 500;
    return cover('fault', {
      title: `Image ${number + 1} cannot be shown`,
      text: isBadFile ? 'Its file cannot be read. The terminal says why.' : describeFault(error),
      choices: { Enter: ['Try again', () => open(number)], ...(isBadFile && { s: ['Skip it', skip] }) },
    });
  }
  if (tracker && !canTrack()) return interrupt();
  element('screen').hidden = true;
  setState('reading');
  refresh();
  if (picture === viewer.picture) viewer.draw();
  else viewer.show(picture);
  requestAnimationFrame(() => setTimeout(fetchAhead)); // once this image is on the screen
}

async function resume() {
  if (tracker || number < 0) await enterFullScreen();
  if (tracker && !canTrack()) return interrupt();
  if (tracker && !tracker.check) return askGeometry();
  return open(number < 0 ? upcoming()[0] : number);
}

function moveOn() {
  drafts.delete(number);
  reopened.delete(number);
  return open(upcoming()[0]);
}

/** The next image shows only once this one is on the disk. */
async function save(isSkipped) {
  setState('busy');
  element('message').textContent = 'Saving…';
  let answer;
  try {
    answer = await request(`readings/${number}`, { ...draft.toSend(isSkipped), check: tracker?.check });
  } catch (error) {
    if (error.status === 409) {
      return cover('conflict', {
        title: 'This image was saved in another tab',
        text: 'That reading is kept. Close this tab, or continue here from where the other one is.',
        choices: { Enter: ['Continue here', () => location.reload()] },
      });
    }
    return cover('fault', {
      title: `Image ${number + 1} is not saved yet`,
      text: `${describeFault(error)}\nAll earlier images are saved.`,
      choices: { Enter: ['Try again', () => save(isSkipped)], Backspace: ['Back to the image', resume] },
    });
  }
  readings[number] = answer.reading;
  if (!answer.untracked) return moveOn();
  drafts.delete(number);
  return cover('untracked', {
    title: 'The eyes were hardly tracked',
    text: `Image ${number + 1} is saved, but has little gaze. Check your seat and the tracker.`,
    choices: { Enter: ['Read it again', resume], s: ['Go on', moveOn], k: ['Check the tracker', askGeometry] },
  });
}

function next() {
  const { marks, grades, nothing } = draft.answer;
  if (!tracker && !marks.length && !nothing) return refresh('Mark the finding, or press N.');
  if (classes.length && !session.multi_label && !grades.length) return refresh('Choose a grade first.');
  return save(false);
}

function skip() {
  return isRead(readings[number]) ? moveOn() : save(true);
}

function back() {
  if (number === 0) return refresh('This is the first image.');
  if (isRead(readings[number]) && draft.isChanged) return refresh('Save the change with Enter, or undo it.');
  return open(number - 1);
}

// ---- The tracker

const canTrack = () => !tracker.problem && fillsScreen() && document.hasFocus();

function interrupt() {
  if (!tracker.problem) return pause('Paused', 'Gaze is only recorded while this page is in front and fills the screen.');
  return cover('lost', {
    title: tracker.check ? "Paused: the tracker's stream is lost" : 'Waiting for the tracker',
    text: `${tracker.problem}\nYou can go on as soon as gaze arrives.`,
  });
}

function onTrackingChange() {
  if (state === 'lost' && !tracker.problem) pause('The tracker is connected');
  else if (['reading', 'dots', 'lost'].includes(state) && !canTrack()) interrupt();
}

function askGeometry() {
  cover('geometry', {
    title: 'Check the tracker',
    text: 'Five dots will show, one after another. Look at the centre of each.\nThese two measures turn the error into degrees.',
    part: 'geometry',
    choices: { Enter: ['Show the dots', checkTracker] },
  });
}

async function checkTracker() {
  const form = element('geometry');
  if (!form.reportValidity()) return;
  const geometry = Object.fromEntries([...form.elements].map((input) => [input.name, input.valueAsNumber]));
  await enterFullScreen();
  if (!canTrack()) return interrupt();
  cover('dots', { part: 'dot' });
  const thisRun = choices;
  const result = await tracker.runCheck(element('dot'), geometry, () => choices === thisRun).catch(() => pause());
  if (!result) return;
  const { isGood, ...words } = describeCheck(result);
  const again = ['Check again', checkTracker];
  const offered = isGood
    ? { Enter: ['Start reading', resume], k: again }
    : { Enter: again, ...(tracker.check && { a: ['Read anyway', resume] }) };
  cover('checked', { ...words, choices: offered });
}

// ---- The open image

function onDraw() {
  marker.draw(draft.answer.marks);
  if (tracker && state === 'reading') draft.views.push(tracker.view(viewer));
}

function refresh(message = '') {
  const { grades, nothing } = draft.answer;
  const press = (button, isPressed) => button.setAttribute('aria-pressed', isPressed);
  [...element('grades').children].forEach((button, i) => press(button, grades.includes(classes[i])));
  for (const button of document.querySelectorAll('[data-tool]')) press(button, button.dataset.tool === marker.tool);
  press(element('nothing'), nothing);
  element('position').textContent = `${number + 1} of ${readings.length}`;
  element('progress').value = readings.filter(Boolean).length / readings.length;
  element('message').textContent = message;
}

function grade(name) {
  const { grades } = draft.answer;
  const toggled = classes.filter((each) => grades.includes(each) !== (each === name));
  draft.change({ grades: session.multi_label ? toggled : [name] });
}

async function enterFullScreen() {
  if (!document.fullscreenElement) await document.documentElement.requestFullscreen().catch(() => {});
}

function toggleFullScreen() {
  return document.fullscreenElement ? document.exitFullscreen() : enterFullScreen();
}

// ---- Input

/** Grades named 0 to 9 have their own digit. Others count from 1, and go on with Shift. */
const gradeKeys = classes.every((name) => /^\d$/.test(name))
  ? classes
  : classes.map((_, i) => `${i < 10 ? '' : 'Shift+'}${(i + 1) % 10}`);

const moves = { Enter: next, ' ': next, s: skip, Backspace: back, p: () => pause(), Escape: () => pause() };
const edits = {
  ...Object.fromEntries(gradeKeys.map((key, i) => [key, () => grade(classes[i])])),
  u: () => draft.undo(),
  r: () => viewer.reset(),
  ...(!tracker && {
    n: () => draft.change({ nothing: !draft.answer.nothing, marks: [] }),
    c: () => (marker.tool = 'click'),
    b: () => (marker.tool = 'brush'),
    x: () => (marker.tool = 'box'),
    f: toggleFullScreen,
  }),
};
/** These repeat while their key is held. */
const adjustments = {
  '+': () => viewer.zoom(1.25),
  '=': () => viewer.zoom(1.25),
  '-': () => viewer.zoom(0.8),
  ',': () => marker.resizeBrush(0.8),
  '.': () => marker.resizeBrush(1.25),
};
for (const [key, [right, down]] of Object.entries(ARROWS)) {
  adjustments[key] = () => viewer.pan(-right * ARROW_PIXELS, -down * ARROW_PIXELS);
  adjustments[`Shift+${key}`] = () => viewer.adjustWindow(right * ARROW_PIXELS, down * ARROW_PIXELS);
}

/** Digits go by their place on the keyboard, and so do letters of other alphabets. */
function keyOf({ key, code, shiftKey, ctrlKey, metaKey, altKey }) {
  if (ctrlKey || metaKey || altKey) return key === 'z' && !altKey ? 'u' : '';
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(code)?.[1];
  if (digit && !(key in ARROWS)) return shiftKey && classes.length > 10 ? `Shift+${digit}` : digit;
  if (key in ARROWS) return shiftKey ? `Shift+${key}` : key;
  if (key.length > 1) return key;
  return (key > '~' && code.startsWith('Key') ? code.at(-1) : key).toLowerCase();
}

/** Returns whether the key means something now. */
function act(key, isRepeat = false) {
  const isReading = state === 'reading';
  const action = isReading ? moves[key] ?? edits[key] ?? adjustments[key] : choices[key]?.[1];
  if (action && (!isRepeat || key in adjustments)) {
    action();
    if (isReading && !(key in moves)) {
      refresh();
      marker.draw(draft.answer.marks);
    }
  }
  return Boolean(action);
}

addEventListener('keydown', (event) => act(keyOf(event), event.repeat) && event.preventDefault());
addEventListener('click', (event) => {
  const button = event.target.closest('button');
  button?.blur();
  if (button) act(button.dataset.key);
});

viewer.stage.addEventListener('pointerdown', (event) => {
  if (state !== 'reading' || drag) return;
  const pans = event.button === 1 || event.shiftKey || tracker;
  drag = { id: event.pointerId, last: event, kind: event.button === 2 ? 'adjustWindow' : pans ? 'pan' : 'mark' };
  viewer.stage.setPointerCapture(event.pointerId);
  if (drag.kind === 'mark') marker.begin(viewer.pointAt(event));
  marker.draw(draft.answer.marks);
});
viewer.stage.addEventListener('pointermove', (event) => {
  if (state !== 'reading') return;
  marker.pointer = event;
  if (drag?.id === event.pointerId) {
    if (drag.kind === 'mark') marker.extend(viewer.pointAt(event));
    else viewer[drag.kind](event.clientX - drag.last.clientX, event.clientY - drag.last.clientY);
    drag.last = event;
  }
  if (marker.open || marker.tool === 'brush') marker.draw(draft.answer.marks);
});
for (const type of ['pointerup', 'pointercancel']) {
  viewer.stage.addEventListener(type, (event) => {
    if (drag?.id !== event.pointerId) return;
    drag = null;
    const mark = marker.finish();
    if (mark && type === 'pointerup') draft.change({ marks: [...draft.answer.marks, mark], nothing: false });
    refresh();
    marker.draw(draft.answer.marks);
  });
}

// ---- The first screen

document.body.classList.toggle('with-tracker', Boolean(tracker));
document.body.classList.toggle('with-grades', classes.length > 0);
element('grades').append(...classes.map((name, i) => keyButton(gradeKeys[i], gradeKeys[i] === name ? '' : name)));
if (tracker) {
  for (const type of ['blur', 'resize']) addEventListener(type, onTrackingChange);
  document.addEventListener('fullscreenchange', onTrackingChange);
  tracker.watch(onTrackingChange);
}
cover('start', {
  title: 'Reading station',
  text: `Reader: ${session.reader}\n${progress()} You can stop at any time, and continue later.`,
  part: 'help',
  choices: { Enter: ['Start', resume] },
});
fetchAhead();
