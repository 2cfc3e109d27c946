// Shows one image with zoom, pan and window/level. A point is [x, y] in fractions of the image.

const HEADER_LENGTH = 5;
const LEAST_ZOOM = 0.5;
const MOST_ZOOM = 64;

export const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);

/** An image's 16-bit pixels, as pixels.py sends them. */
export class Picture {
  #windowed = document.createElement('canvas');
  #frame = document.createElement('canvas');
  #windowKey;
  #frameKey;

  constructor(buffer) {
    const header = new Float64Array(buffer, 0, HEADER_LENGTH);
    [this.height, this.width, this.channels, this.black, this.white] = header;
    this.values = new Uint16Array(buffer, header.byteLength);
    Object.assign(this.#windowed, { width: this.width, height: this.height });
  }

  firstView() {
    const range = this.white - this.black;
    return { zoom: 1, centre: [0.5, 0.5], level: this.black + range / 2, range };
  }

  /** The rectangle [left, top, width, height] that the image takes in a stage of this size. */
  place({ zoom, centre }, { width, height }) {
    const scale = zoom * Math.min(width / this.width, height / this.height);
    const size = [scale * this.width, scale * this.height];
    return [width / 2 - centre[0] * size[0], height / 2 - centre[1] * size[1], ...size];
  }

  /** Render the first view ahead of time. Browsers put drawing off until its result is asked for. */
  async prepare(bounds) {
    (await createImageBitmap(this.frame(this.firstView(), bounds))).close();
  }

  /** The whole stage as a canvas, with one pixel for each of the display's. */
  frame(view, bounds) {
    const key = JSON.stringify([view, bounds.width, bounds.height, devicePixelRatio]);
    if (key !== this.#frameKey) {
      this.#applyWindow(view);
      const canvas = this.#frame;
      [canvas.width, canvas.height] = [bounds.width, bounds.height].map((side) => Math.round(side * devicePixelRatio));
      const context = canvas.getContext('2d', { alpha: false });
      context.scale(canvas.width / bounds.width, canvas.height / bounds.height);
      context.imageSmoothingQuality = 'medium';
      context.drawImage(this.#windowed, ...this.place(view, bounds));
      this.#frameKey = key;
    }
    return this.#frame;
  }

  #applyWindow({ level, range }) {
    const key = `${level} ${range}`;
    if (key === this.#windowKey) return;
    const greys = new Uint8ClampedArray(2 ** 16).map((_, value) => 255 * ((value - level) / range + 0.5));
    const image = new ImageData(this.width, this.height);
    const words = new Uint32Array(image.data.buffer);
    const { values } = this;
    if (this.channels === 1) {
      for (let i = 0; i < words.length; i++) words[i] = 0xff000000 | (greys[values[i]] * 0x010101);
    } else {
      for (let i = 0, j = 0; i < words.length; i++, j += 3) {
        words[i] = 0xff000000 | (greys[values[j]] << 16) | (greys[values[j + 1]] << 8) | greys[values[j + 2]];
      }
    }
    this.#windowed.getContext('2d').putImageData(image, 0, 0);
    this.#windowKey = key;
  }
}

export class Viewer {
  picture = null;
  view = null;
  #frameRequest = 0;

  /** `onDraw` is called whenever the image may have moved. */
  constructor(stage, onDraw) {
    Object.assign(this, { stage, onDraw });
    new ResizeObserver(() => this.draw()).observe(stage);
    stage.addEventListener('contextmenu', (event) => event.preventDefault());
    stage.addEventListener('wheel', (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-clamp(event.deltaY, -100, 100) / 500), this.pointAt(event));
    }, { passive: false });
  }

  get bounds() {
    return this.stage.getBoundingClientRect();
  }

  get rectangle() {
    return this.picture.place(this.view, this.bounds);
  }

  pointAt({ clientX, clientY }) {
    const [left, top, width, height] = this.rectangle;
    return [(clientX - this.bounds.left - left) / width, (clientY - this.bounds.top - top) / height];
  }

  show(picture) {
    this.picture = picture;
    this.view = picture.firstView();
    this.draw();
  }

  draw() {
    if (!this.picture) return;
    const frame = this.picture.frame(this.view, this.bounds);
    if (!frame.isConnected) this.stage.querySelector('canvas').replaceWith(frame);
    this.onDraw();
  }

  #change(changes) {
    Object.assign(this.view, changes);
    cancelAnimationFrame(this.#frameRequest);
    this.#frameRequest = requestAnimationFrame(() => this.draw());
  }

  reset() {
    this.#change(this.picture.firstView());
  }

  /** The point `around` stays where it is on the screen. */
  zoom(factor, around = this.view.centre) {
    const zoom = clamp(this.view.zoom * factor, LEAST_ZOOM, MOST_ZOOM);
    const shrink = this.view.zoom / zoom;
    this.#change({ zoom, centre: this.view.centre.map((c, i) => clamp(around[i] + (c - around[i]) * shrink)) });
  }

  /** Move the image by so many CSS pixels. */
  pan(right, down) {
    const [, , width, height] = this.rectangle;
    const [x, y] = this.view.centre;
    this.#change({ centre: [clamp(x - right / width), clamp(y - down / height)] });
  }

  /** To the right widens the window, and downwards darkens the image. */
  adjustWindow(right, down) {
    const { level, range } = this.view;
    this.#change({
      range: clamp(range * Math.exp(right / 300), 1, 2 ** 18),
      level: clamp(level + (range * down) / 600, 0, 2 ** 16),
    });
  }
}
