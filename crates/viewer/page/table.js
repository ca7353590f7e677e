// Sortable tables.

import { button, card, element, fill, note, percent } from "page/dom.js";
import * as format from "page/format.js";
import * as state from "page/state.js";

/** @typedef {(link: Link) => void} Follow */

const SEVERITIES = ["advice", "warning", "error"];

/** @param {Cell} cell */
function sortKey(cell) {
  if (cell?.severity) return SEVERITIES.indexOf(cell.severity);
  if (cell?.spread) return cell.spread[4] / Math.max(1, cell.spread[1]);
  return cell
    ? (cell.name?.[0] ?? /** @type {string | number} */ (Object.values(cell)[0]))
    : -Infinity;
}

/**
 * On a logarithmic scale that a table's rows share.
 * @param {number[]} spread
 * @param {Stretch} scale
 */
function distribution(spread, [least, most]) {
  const log = (nanos = 0) => Math.log(Math.max(1, nanos) / Math.max(1, least));
  const [min, median, p90, p99, max] = spread.map((nanos) => log(nanos) / (log(most) || 1));
  const mark = (kind = "", from = 0, to = from) => {
    const made = element("i", kind);
    Object.assign(made.style, { left: percent(from), width: percent(to - from) });
    return made;
  };
  const plot = element(
    "div",
    "spread",
    mark("all", min, max),
    mark("tail", p90, p99),
    mark("body", median, p90),
    mark("median", median),
  );
  plot.title = ["min", "median", "p90", "p99", "max"]
    .map((name, index) => `${name} ${format.time(spread[index])}`)
    .join(", ");
  return plot;
}

/**
 * @param {Cell} cell
 * @param {Stretch} scale
 */
function content(cell, scale) {
  if (cell?.spread) return distribution(cell.spread, scale);
  if (cell?.severity) return element("span", `badge ${cell.severity}`, cell.severity);
  if (!cell?.name) return format.spell(cell);
  return Object.assign(element("span", "", cell.name[0]), { title: cell.name[1] });
}

/**
 * @param {Table} table
 * @param {string} id Names its state in the URL.
 * @param {Follow} follow
 */
export function grid(table, id, follow, firstRows = 25) {
  const whole = element("div", "grid");
  const isNumeric = table.columns.map((_, column) =>
    table.rows.some(([cells]) => {
      const cell = cells[column];
      return cell && !cell.severity && !cell.spread && typeof sortKey(cell) === "number";
    }),
  );
  const spreads = table.rows.flatMap(([cells]) => cells.flatMap((cell) => cell?.spread ?? []));
  /** @type {Stretch} */
  const scale = [Math.min(...spreads), Math.max(...spreads)];

  /** @param {[Cell[], Link | null]} row */
  function line([cells, link]) {
    const made = element(
      "tr",
      link ? "link" : "",
      ...cells.map((cell, column) =>
        element(
          "td",
          isNumeric[column] ? "number" : format.spell(cell).length > 24 ? "long" : "",
          content(cell, scale),
        ),
      ),
    );
    if (link) {
      made.tabIndex = 0;
      // A drag that selects text is no click.
      made.onclick = () => getSelection()?.isCollapsed !== false && follow(link);
      made.onkeydown = (event) => (event.key === "Enter" ? follow(link) : undefined);
    }
    return made;
  }

  function draw() {
    const [sorted, descending] = state.getNumbers(`sort-${id}`, 2) ?? [-1, 0];
    const rows =
      sorted < 0
        ? table.rows
        : [...table.rows].sort(([one], [other]) => {
            const [a, b] = [sortKey(one[sorted]), sortKey(other[sorted])];
            const order =
              typeof a === "string" || typeof b === "string"
                ? `${a}`.localeCompare(`${b}`, "en", { numeric: true })
                : a - b || 0;
            return descending ? -order : order;
          });
    const heads = table.columns.map((name, column) => {
      const label =
        name === "distribution" ? `${name}, ${scale.map(format.time).join(" to ")}` : name;
      const head = element(
        "th",
        isNumeric[column] ? "number" : "",
        button(label, () => {
          state.set({
            [`sort-${id}`]: [
              column,
              column === sorted ? 1 - descending : Number(isNumeric[column]),
            ],
          });
          draw();
          whole.querySelectorAll("button")[column].focus();
        }),
      );
      if (column === sorted) head.ariaSort = descending ? "descending" : "ascending";
      return head;
    });
    const shown = state.get(`all-${id}`) ? rows : rows.slice(0, firstRows);
    fill(
      whole,
      element(
        "table",
        "",
        element("thead", "", element("tr", "", ...heads)),
        element("tbody", "", ...shown.map(line)),
      ),
      shown.length < rows.length &&
        button(`Show all ${format.count(rows.length)}`, () => {
          state.set({ [`all-${id}`]: "1" });
          draw();
        }),
      shown.length === rows.length &&
        table.left_out > 0 &&
        note(`${format.count(table.left_out)} more rows are left out.`),
    );
  }

  whole.dataset.table = id;
  draw();
  return whole;
}

/**
 * @param {Table[]} tables
 * @param {Follow} follow
 */
export function cards(tables, follow) {
  const filled = tables.filter((table) => table.rows.length > 0);
  return filled.map((table) =>
    card(table.title, grid(table, table.title.toLowerCase().replaceAll(" ", "-"), follow)),
  );
}
