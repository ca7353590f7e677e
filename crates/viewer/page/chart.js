// What the timeline and the memory chart both draw.

import * as format from "page/format.js";

export const AXIS_HEIGHT = 22;

/** Sizes a canvas for the screen, and gives its pen and the theme's colours. */
export function prepare(/** @type {HTMLCanvasElement} */ canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const style = getComputedStyle(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width, height, theme: (name = "") => style.getPropertyValue(`--${name}`) };
}

/** @typedef {ReturnType<typeof prepare> & {left: number, from: number, to: number, x: (time: number) => number}} Plot */

/**
 * @param {ReturnType<typeof prepare>} surface
 * @param {number} left Where time starts.
 * @param {Stretch} stretch
 * @returns {Plot}
 */
export function plot(surface, left, [from, to]) {
  const scale = (surface.width - left) / Math.max(1, to - from);
  return { ...surface, left, from, to, x: (time) => left + (time - from) * scale };
}

/** Round times across the top, each with a line down. */
export function drawAxis(/** @type {Plot} */ { pen, width, height, theme, left, from, to, x }) {
  const least = Math.max(1, ((to - from) * 120) / Math.max(1, width - left));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  // Counted, since at the largest times adding a step may change nothing.
  for (let tick = 0; tick <= (to - from) / step; tick++) {
    const time = (Math.ceil(from / step) + tick) * step;
    pen.fillStyle = theme("line");
    pen.fillRect(Math.round(x(time)), 4, 1, height);
    pen.fillStyle = theme("faint");
    const label = format.moment(time, step, to);
    if (x(time) + 4 + pen.measureText(label).width < width)
      pen.fillText(label, x(time) + 4, AXIS_HEIGHT / 2);
  }
}

/**
 * A quantity that keeps each level until the next.
 * @param {Plot} plot
 * @param {Level[]} levels
 * @param {{top: number, height: number, most: number, end: number}} frame
 */
export function drawLevels({ pen, theme, x, left, width }, levels, { top, height, most, end }) {
  if (levels.length === 0) return;
  const y = (value = 0) => top + height * (1 - Math.max(0, value) / (most || 1));
  const across = (time = 0) => Math.min(width + 2, Math.max(left - 2, x(time)));
  pen.beginPath();
  pen.moveTo(across(levels[0][0]), y(0));
  levels.forEach(([time, peak, last], index) => {
    pen.lineTo(across(time), y(peak));
    pen.lineTo(across(time), y(last));
    pen.lineTo(across(levels[index + 1]?.[0] ?? end), y(last));
  });
  pen.lineTo(across(end), y(0));
  pen.fillStyle = pen.strokeStyle = theme("accent");
  pen.globalAlpha = 0.22;
  pen.fill();
  pen.globalAlpha = 1;
  pen.stroke();
}
