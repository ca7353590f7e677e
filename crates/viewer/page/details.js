// The panel beside the timeline, for the chosen event.

import { button, element, note } from "page/dom.js";
import * as format from "page/format.js";

/** @param {Section} section */
function fields({ title, fields }) {
  const rows = fields.map(([key, cell]) =>
    element("tr", "", element("th", "", key), element("td", "", format.spell(cell))),
  );
  return element("section", "", element("h3", "", title), element("table", "", ...rows));
}

/**
 * @param {Spot} spot
 * @param {Detail | null} detail
 * @param {(spot: Spot | null) => void} choose
 */
export function details(spot, detail, choose) {
  const launch = detail?.launch;
  const when = `${format.time(spot.length)}, from ${format.moment(spot.start)}`;
  return [
    element(
      "div",
      "tools",
      element("b", "", when),
      button("×", () => choose(null), "Close"),
    ),
    launch && button("Go to its launch", () => choose(launch)),
    ...(detail?.sections.map(fields) ?? [
      note("There was no room for this event's details. `acceltrace view` has them all."),
    ]),
  ];
}
