// The first screen: health, the devices' time, findings and the top kernels.

import { card, element, note, percent, waiting } from "page/dom.js";
import * as format from "page/format.js";
import { grid } from "page/table.js";

/** @typedef {import("page/table.js").Follow} Follow */

/**
 * @param {Outline} outline
 * @param {Answers} answers
 */
function headline(outline, { health, gaps }) {
  const { wall_ns, exit } = outline.files[0];
  const facts = [
    outline.files.length > 1
      ? `${outline.files.length} traces`
      : wall_ns && `ran for ${format.time(wall_ns)}`,
    outline.files.length === 1 &&
      exit &&
      (exit.signal ? `killed by signal ${exit.signal}` : `exit status ${exit.status}`),
    outline.is_narrowed
      ? "narrowed by filters or a window"
      : `${format.count(outline.events)} events`,
    health?.clock_error_ns && `device times right to within ${format.time(health.clock_error_ns)}`,
  ];
  const badge =
    health &&
    element(
      "span",
      `badge health ${health.complete ? "good" : "error"}`,
      health.complete ? "complete" : "incomplete",
    );
  return card(
    "",
    gaps
      ? element("h1", "", gaps.headline)
      : element("h1", "note waiting", "Finding the idle time…"),
    element("p", "note", badge, facts.filter(Boolean).join(" · ")),
    health &&
      health.notices.length > 0 &&
      element("ul", "notices", ...health.notices.map((line) => element("li", "", line))),
  );
}

/**
 * @param {DeviceGaps} device
 * @param {number} index
 * @param {Follow} follow
 */
function deviceCard(device, index, follow) {
  const slices = [
    ...device.busy.map((slice) => ({ ...slice, colour: slice.label })),
    ...device.idle.map((slice, place) => ({
      ...slice,
      label: `idle: ${slice.label}`,
      colour: `idle-${Math.min(place, 3)}`,
    })),
  ];
  const bar = slices.map(({ label, share, colour }) => {
    const piece = element("i", colour);
    piece.style.width = percent(share);
    piece.title = `${label}: ${format.share(share)}`;
    return piece;
  });
  const legend = slices.map(({ label, ns, share, colour, advice }) => {
    const cells = [format.time(ns), format.share(share)].map((text) =>
      element("td", "number", text),
    );
    const row = element(
      "tr",
      "",
      element("td", "", element("i", `swatch ${colour}`), label),
      ...cells,
    );
    return Object.assign(row, { title: advice });
  });
  return card(
    `${device.name}, over ${format.time(device.span_ns)}`,
    element("div", "split", ...bar),
    element(
      "div",
      "columns",
      element(
        "div",
        "",
        element("table", "legend", ...legend),
        device.idle.length > 0 && note(`Try: ${device.idle[0].advice}.`),
      ),
      device.stalls.rows.length > 0 && grid(device.stalls, `stalls-${index}`, follow, 4),
    ),
  );
}

/**
 * @param {Outline} outline
 * @param {Answers} answers
 * @param {Follow} follow
 */
export function overview(outline, answers, follow) {
  const { gaps, findings, top, unchecked = [] } = answers;
  /** @type {(table: Table | undefined, id: string, rows: number, otherwise: string) => HTMLElement} */
  const listing = (table, id, rows, otherwise) =>
    !table ? waiting() : table.rows.length > 0 ? grid(table, id, follow, rows) : note(otherwise);
  return [
    headline(outline, answers),
    ...(gaps?.devices.map((device, index) => deviceCard(device, index, follow)) ?? []),
    card(
      "Findings",
      listing(findings, "findings", 3, "Nothing was found."),
      ...unchecked.map((what) => note(`Not checked: ${what}.`)),
    ),
    card(top?.title ?? "Top kernels", listing(top, "top", 10, "No kernel ran.")),
  ];
}
