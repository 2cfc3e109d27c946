// Making and drawing marks. A brush's radius is a fraction of the image's height.

import { clamp, cleared } from './viewer.js';

const COLOUR = '#35d0ff';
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

  constructor(viewer, canvas) {
    Object.assign(this, { viewer, canvas });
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
    const context = cleared(this.canvas, this.viewer.bounds);
    const [left, top, width, height] = this.viewer.rectangle;
    const onStage = ([x, y]) => [left + x * width, top + y * height];
    const unit = parseFloat(getComputedStyle(document.documentElement).fontSize) / 14;
    context.lineCap = context.lineJoin = 'round';
    const stroke = (colour, lineWidth) => {
      Object.assign(context, { strokeStyle: colour, lineWidth });
      context.stroke();
    };
    // The dark edge shows a mark on white too.
    const outline = (lineWidth) => {
      stroke('#000a', (lineWidth + 2) * unit);
      stroke(COLOUR, lineWidth * unit);
    };
    for (const { tool, points, radius } of this.open ? [...marks, this.open] : marks) {
      const [[x, y], ...rest] = points.map(onStage);
      context.beginPath();
      if (tool === 'brush') {
        context.moveTo(x, y);
        for (const point of [[x + 0.01, y], ...rest]) context.lineTo(...point);
        stroke(`${COLOUR}50`, 2 * radius * height);
        continue;
      }
      if (tool === 'box') context.rect(x, y, rest[0][0] - x, rest[0][1] - y);
      else context.arc(x, y, 9 * unit, 0, 2 * Math.PI);
      outline(2);
    }
    if (this.tool === 'brush' && this.pointer) {
      context.beginPath();
      context.arc(...onStage(this.viewer.pointAt(this.pointer)), this.#radius * height, 0, 2 * Math.PI);
      outline(1);
    }
  }
}
