// The page's side of gaze: the tracker's clock, where things are on the screen, and the check.

import { request } from './server.js';

const POLL_MS = 200;
const POLL_TIMEOUT_MS = 5000;
const CLOCK_SAMPLES = 25;
const DOTS = [[0.5, 0.5], [0.15, 0.15], [0.85, 0.15], [0.85, 0.85], [0.15, 0.85]];
// The eyes get time to reach a dot before they are measured.
const SETTLE_MS = 800;
const MEASURE_MS = 800;
const TALLEST_NOTCH = 0.05;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The screen in CSS pixels. A full-screen page fills it, but for a camera's notch at the top. */
function wholeScreen() {
  const height = (innerWidth * screen.height) / screen.width;
  return { width: innerWidth, height, above: height - innerHeight };
}

/** Full screen is not enough: a window manager or a side panel can leave the page smaller. */
export function fillsScreen() {
  const { height, above } = wholeScreen();
  return Boolean(document.fullscreenElement) && above > -2 && above < TALLEST_NOTCH * height;
}

/** A rectangle of the page, in fractions of the screen. */
function onScreen(left, top, width, height) {
  const whole = wholeScreen();
  return [left / whole.width, (top + whole.above) / whole.height, width / whole.width, height / whole.height];
}

export class Tracker {
  /** Why no gaze arrives, or ''. */
  problem = 'Looking for the tracker.';
  /** The last check's result. */
  check = null;
  #clocks = [];
  #latest = -Infinity;

  /** Calls `onChange` whenever `problem` changes. Never returns. */
  async watch(onChange) {
    for (;;) {
      const sent = performance.now();
      let problem = 'The station does not answer. If its command has ended, run it again.';
      const status = await request('tracker', null, POLL_TIMEOUT_MS).catch(() => null);
      if (status) {
        const delay = performance.now() - sent;
        this.#clocks = [...this.#clocks, { delay, offset: status.now - (sent + delay / 2) / 1000 }].slice(-CLOCK_SAMPLES);
        ({ problem } = status);
      }
      if (problem !== this.problem) {
        this.problem = problem;
        onChange();
      }
      await sleep(POLL_MS);
    }
  }

  /** Seconds on the samples' clock. The quickest recent answer tells it best. */
  now() {
    const { offset } = this.#clocks.reduce((best, clock) => (clock.delay < best.delay ? clock : best));
    this.#latest = Math.max(this.#latest, performance.now() / 1000 + offset);
    return this.#latest;
  }

  /** Where the viewer shows its image from now on. Without a viewer, nothing is shown. */
  view(viewer) {
    if (!viewer) return { time: this.now(), image: null, stage: null };
    const { bounds, rectangle: [left, top, width, height] } = viewer;
    return {
      time: this.now(),
      image: onScreen(bounds.left + left, bounds.top + top, width, height),
      stage: onScreen(bounds.left, bounds.top, bounds.width, bounds.height),
    };
  }

  /** Show the five dots. Gives up, and returns null, once `goesOn()` is false. */
  async runCheck(dot, geometry, goesOn) {
    const dots = [];
    this.check = null;
    for (const [x, y] of DOTS) {
      Object.assign(dot.style, { left: `${100 * x}%`, top: `${100 * y}%` });
      await sleep(SETTLE_MS);
      const start = this.now();
      await sleep(MEASURE_MS);
      if (!goesOn()) return null;
      dots.push({ start, end: this.now(), place: onScreen(x * innerWidth, y * innerHeight, 0, 0).slice(0, 2) });
    }
    const { width, height } = wholeScreen();
    const screenPixels = [width, height].map((side) => Math.round(side * devicePixelRatio));
    const result = await request('check', { ...geometry, screen: screenPixels, dots });
    if (!result.degrees.includes(null)) this.check = result;
    return result;
  }
}
