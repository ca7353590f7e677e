// Lays out the timeline's tracks and paints them.

import { AXIS_HEIGHT, drawAxis, drawLevels } from "page/chart.js";
import * as format from "page/format.js";

export const LABELS_WIDTH = 190;
export const LANE_HEIGHT = 19;
export const LEAST_TRACK_HEIGHT = 36;
const PADDING = 4;

/** @typedef {import("page/chart.js").Plot} Plot */
/** @typedef {{row: number, spans: Span[], top: number}} Lane */
/** @typedef {{index: number, track: Track, top: number, height: number, lanes: Lane[], memory?: Memory}} Band */
/** @typedef {{bands: Band[], names: string[], scroll: number, end: number, untimed: Stretch[][], search: string, chosen: Spot | null, launch: Spot | null, mark: number[] | null}} Scene */

/** The same name has the same colour everywhere. Red is kept for trouble. */
export function hue(name = "") {
  let hash = 7;
  for (let index = 0; index < name.length; index++)
    hash = Math.imul(hash ^ name.charCodeAt(index), 0x9e3779b1) >>> 1;
  return 40 + ((hash >>> 8) % 280);
}

/**
 * @param {Track[]} tracks
 * @param {Picture} picture
 * @param {Map<number, Map<number, number>>} depths The most lanes seen in each row of each track.
 *   It only grows, so that tracks stay put during a zoom.
 * @param {Memory[]} memories
 */
export function layOut(tracks, picture, depths, memories) {
  /** @type {Map<number, Span[][]>} */
  const rows = new Map();
  for (const [row, spans] of picture.lanes) rows.set(row, [...(rows.get(row) ?? []), spans]);
  for (const [row, lanes] of rows) {
    const known = depths.get(row >> 8) ?? new Map();
    depths.set(row >> 8, known.set(row, Math.max(lanes.length, known.get(row) ?? 0)));
  }
  /** @type {Band[]} */
  const bands = [];
  let top = 0;
  tracks.forEach((track, index) => {
    /** @type {Lane[]} */
    const lanes = [];
    for (const [row, depth] of [...(depths.get(index) ?? [])].sort(
      ([one], [other]) => one - other,
    )) {
      for (let lane = 0; lane < depth; lane++) {
        lanes.push({
          row,
          spans: rows.get(row)?.[lane] ?? [],
          top: top + PADDING + lanes.length * LANE_HEIGHT,
        });
      }
    }
    if (track.kind === "optional" && lanes.length === 0) return;
    const height = Math.max(LEAST_TRACK_HEIGHT, lanes.length * LANE_HEIGHT + 2 * PADDING);
    bands.push({ index, track, top, height, lanes });
    top += height;
  });
  for (const memory of memories) {
    /** @type {Track} */
    const track = {
      kind: "counter",
      name: "device memory",
      owner: `process ${memory.pid}`,
      unit: "",
      trace: 0,
    };
    bands.push({ index: tracks.length, track, top, height: 48, lanes: [], memory });
    top += 48;
  }
  return bands;
}

/** The index of the last span that starts by then, or zero. */
export function spanAt(/** @type {Span[]} */ spans, time = 0) {
  let [low, high] = [0, spans.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (spans[middle][0] <= time) low = middle;
    else high = middle;
  }
  return low;
}

/** As much of the text as fits. */
function fit(/** @type {CanvasRenderingContext2D} */ pen, text = "", room = 0) {
  let kept = text.slice(0, Math.ceil(room / 3));
  const width = pen.measureText(kept).width;
  if (width <= room && kept === text) return text;
  kept = kept.slice(0, Math.max(0, Math.floor((kept.length * Math.min(room, width)) / width) - 2));
  return kept.length > 1 ? `${kept}…` : "";
}

/**
 * Spans within a pixel are drawn as one, and a block is as strong as it is busy.
 * @param {Plot} plot
 * @param {Span[]} spans
 * @param {number} y
 * @param {string[]} names
 * @param {(name: number) => string} colour
 */
function paintLane({ pen, theme, x, left, width, from, to }, spans, y, names, colour) {
  const [ink, red, pixel] = [theme("text"), theme("error"), (to - from) / (width - left)];
  for (let index = spanAt(spans, from); index < spans.length && spans[index][0] <= to;) {
    let [start, length, name, count, busy, trouble] = spans[index++];
    for (
      let most = busy;
      index < spans.length && spans[index][0] + spans[index][1] - start < pixel;
      index++
    ) {
      const next = spans[index];
      if (next[4] > most) [most, name] = [next[4], next[2]];
      [length, count, busy, trouble] = [
        next[0] + next[1] - start,
        count + next[3],
        busy + next[4],
        trouble | next[5],
      ];
    }
    if (start + length < from) continue;
    const begin = Math.max(left, x(start));
    const room = Math.max(1, Math.min(width + 1, x(start + length)) - begin);
    pen.globalAlpha = count === 1 ? 1 : 0.45 + 0.55 * Math.min(1, busy / Math.max(pixel, length));
    pen.fillStyle = colour(name);
    pen.fillRect(begin, y, count === 1 && room > 4 ? room - 0.7 : room + 0.4, LANE_HEIGHT - 2);
    pen.globalAlpha = 1;
    if (trouble) {
      pen.fillStyle = red;
      pen.fillRect(begin, y + LANE_HEIGHT - 6, Math.max(3, room), 4);
    }
    if (room > 28) {
      pen.fillStyle = ink;
      pen.fillText(
        fit(pen, count === 1 ? names[name] : `${format.count(count)} events`, room - 6),
        begin + 3,
        y + LANE_HEIGHT / 2 - 0.5,
      );
    }
  }
}

/**
 * @param {Plot} plot
 * @param {Band} band
 * @param {number} end
 */
function paintCounter(plot, { track, top, height, lanes, memory }, end) {
  /** @type {(sample: Span) => Level} */
  const level = ([time, , , , value]) => [time, value, value];
  const levels = memory?.levels ?? lanes.flatMap(({ spans }) => spans.map(level));
  if (levels.length === 0) return;
  const most = levels.reduce((most, level) => Math.max(most, level[1]), 0);
  drawLevels(plot, levels, {
    top: top + PADDING,
    height: height - PADDING - 1,
    most,
    end: memory ? end : levels[levels.length - 1][0],
  });
  plot.pen.fillStyle = plot.theme("faint");
  plot.pen.fillText(
    `up to ${memory || track.unit === "B" ? format.bytes(most) : `${format.count(most)} ${track.unit}`}`,
    plot.left + 4,
    top + 12,
  );
}

/**
 * Greys a queue where the device was not timed, so that it does not look idle.
 * @param {Plot} plot
 * @param {Band} band
 * @param {Stretch[]} stretches
 */
function paintUntimed({ pen, theme, x, left, width, from, to }, { top, height }, stretches) {
  const [ground, ink] = [theme("dimmed"), theme("faint")];
  for (const [start, end] of stretches) {
    if (end < from || start > to) continue;
    const begin = Math.max(left, x(start));
    const room = Math.min(width, x(end)) - begin;
    pen.fillStyle = ground;
    pen.fillRect(begin, top, room, height);
    pen.fillStyle = ink;
    if (room > 70) pen.fillText("not timed", begin + 6, top + height - 8);
  }
}

/** Outlines the chosen event and its launch, and joins them. */
function paintChoice(
  /** @type {Plot} */ { pen, theme, x, left, width },
  /** @type {Scene} */ { bands, chosen, launch },
) {
  const across = (time = 0) => Math.min(width + 4, Math.max(left - 4, x(time)));
  pen.strokeStyle = theme("text");
  pen.lineWidth = 1.5;
  const points = [launch, chosen].flatMap((spot) => {
    const lanes = bands.flatMap((band) => band.lanes).filter((lane) => lane.row === spot?.row);
    const lane =
      lanes.find(({ spans }) => spans[spanAt(spans, spot?.start)]?.[0] === spot?.start) ?? lanes[0];
    if (!spot || !lane) return [];
    pen.strokeRect(
      across(spot.start),
      lane.top,
      Math.max(2, across(spot.start + spot.length) - across(spot.start)),
      LANE_HEIGHT - 2,
    );
    return [[Math.max(-1e6, Math.min(1e6, x(spot.start))), lane.top + LANE_HEIGHT / 2]];
  });
  pen.lineWidth = 1;
  pen.beginPath();
  for (const [across, down] of points) pen.lineTo(across, down);
  pen.stroke();
}

/**
 * @param {Plot} plot
 * @param {Scene} scene
 */
export function paint(plot, scene) {
  const { pen, theme, width, height, left, x } = plot;
  const { names, scroll, mark } = scene;
  const [search, tone, dimmed] = [scene.search.toLowerCase(), theme("tone"), theme("dimmed")];
  /** @type {string[]} */
  const colours = [];
  const colour = (name = 0) =>
    (colours[name] ??= names[name].toLowerCase().includes(search)
      ? `hsl(${hue(names[name])} ${tone})`
      : dimmed);
  const bands = scene.bands.filter(
    (band) => band.top + band.height > scroll && band.top < scroll + height,
  );
  /** @type {(start: number, draw: () => void) => void} */
  const clipped = (start, draw) => {
    pen.save();
    pen.beginPath();
    pen.rect(start, AXIS_HEIGHT, width, height);
    pen.clip();
    pen.translate(0, AXIS_HEIGHT - scroll);
    draw();
    pen.restore();
  };

  drawAxis(plot);
  clipped(left, () => {
    if (mark) {
      const [begin, end] = mark.map((time) => Math.max(0, Math.min(width + 2, x(time))));
      pen.fillStyle = theme("mark");
      pen.fillRect(begin, scroll, Math.max(2, end - begin), height);
    }
    for (const band of bands) {
      if (band.track.kind === "queue") paintUntimed(plot, band, scene.untimed[band.track.trace]);
      if (band.track.kind === "counter") paintCounter(plot, band, scene.end);
      else for (const lane of band.lanes) paintLane(plot, lane.spans, lane.top, names, colour);
    }
    paintChoice(plot, scene);
  });
  clipped(0, () => {
    for (const { track, top, height } of bands) {
      const y = Math.max(top, Math.min(scroll, top + height - LEAST_TRACK_HEIGHT));
      pen.fillStyle = theme("line");
      pen.fillRect(0, top + height, width, 1);
      pen.fillStyle = theme("text");
      pen.fillText(fit(pen, track.name, left - 16), 10, y + 12);
      pen.fillStyle = theme("faint");
      pen.fillText(fit(pen, track.owner, left - 16), 10, y + 26);
    }
  });
  pen.fillStyle = theme("line");
  pen.fillRect(0, AXIS_HEIGHT - 1, width, 1);
  pen.fillRect(left - 1, 0, 1, height);
}
