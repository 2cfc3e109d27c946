// Making and drawing marks. A brush's radius is a fraction of the image's height.

import { clamp } from './viewer.js';

// In CSS pixels.
const SMALLEST_BOX = 3;
const BRUSH_STEP = 2;

export class Marker {
  tool = 'click';
  /** On the screen, as a fraction of the stage's height, so that zooming in paints finer. */
  brushSize = 0.025;
  /** The mark that is being made. */
  open = null;
  /** Where the pointer is, to show the brush's size. */
  pointer = null;

  constructor(viewer, svg) {
    Object.assign(this, { viewer, svg });
  }

  get #radius() {
    return clamp((this.brushSize * this.viewer.bounds.height) / this.viewer.rectangle[3], 1e-4);
  }

  resizeBrush(factor) {
    this.brushSize = clamp(this.brushSize * factor, 0.003, 0.2);
  }

  #pixelsApart(a, b) {
    return this.viewer.rectangle.slice(2).map((side, i) => side * Math.abs(a[i] - b[i]));
  }

  /** Only a box may start beside the image. */
  begin(point) {
    const inside = point.map((value) => clamp(value));
    if (this.tool !== 'box' && point.some((value, i) => value !== inside[i])) return;
    this.open = { tool: this.tool, points: this.tool === 'box' ? [inside, inside] : [inside] };
    if (this.tool === 'brush') this.open.radius = this.#radius;
  }

  extend(point) {
    const { tool, points } = this.open ?? {};
    const inside = point.map((value) => clamp(value));
    if (tool === 'box') points[1] = inside;
    if (tool === 'brush' && Math.hypot(...this.#pixelsApart(inside, points.at(-1))) >= BRUSH_STEP) points.push(inside);
  }

  /** The finished mark, or null. */
  finish() {
    const mark = this.open;
    this.open = null;
    return mark?.tool === 'box' && Math.min(...this.#pixelsApart(...mark.points)) < SMALLEST_BOX ? null : mark;
  }

  draw(marks) {
    const [left, top, width, height] = this.viewer.rectangle;
    const onStage = ([x, y]) => [left + x * width, top + y * height];
    const circle = ([cx, cy], r) => shape('circle', { cx, cy, r });
    const shapes = (this.open ? [...marks, this.open] : marks).map(({ tool, points, radius }) => {
      const [first, ...rest] = points.map(onStage);
      if (tool === 'click') return circle(first, '0.6rem');
      if (tool === 'box') return shape('path', { d: `M${first} H${rest[0][0]} V${rest[0][1]} H${first[0]} Z` });
      return shape('polyline', { points: [first, first, ...rest].join(' '), 'stroke-width': 2 * radius * height });
    });
    if (this.tool === 'brush' && this.pointer) {
      shapes.push(circle(onStage(this.viewer.pointAt(this.pointer)), this.#radius * height));
    }
    this.svg.replaceChildren(...shapes);
  }
}

function shape(name, attributes) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', name);
  for (const entry of Object.entries(attributes)) element.setAttribute(...entry);
  return element;
}
