// The timeline's controls. It paints what it has at once, and asks for what the screen now shows.

import { AXIS_HEIGHT, plot, prepare } from "page/chart.js";
import { details } from "page/details.js";
import { button, element, fill, note } from "page/dom.js";
import * as format from "page/format.js";
import {
  LABELS_WIDTH,
  LANE_HEIGHT,
  LEAST_TRACK_HEIGHT,
  layOut,
  paint,
  spanAt,
} from "page/paint.js";
import * as state from "page/state.js";

const SHORTEST_VIEW_NS = 100;
/** Events within this many pixels come as one block. */
const BLOCK_PIXELS = 2;
const HELP = "Drag or A/D to pan · Ctrl+wheel or W/S to zoom · F to fit";

export class Timeline {
  /** @type {Memory[]} */
  memories = [];
  /** @type {Picture} */
  #picture = { names: [], lanes: [], pending: 0 };
  /** @type {import("page/paint.js").Band[]} */
  #bands = [];
  /** @type {Map<number, Map<number, number>>} */
  #depths = new Map();
  /** @type {Spot | null} */
  #launch = null;
  #asked = "";
  #isAsking = false;
  #isPaintDue = false;
  #source;
  #outline;
  #canvas = element("canvas");
  #spacer = element("div");
  #scroller = element("div", "scroller", this.#canvas, this.#spacer);
  #panel = element("aside");
  #tip = element("div", "tip");
  #search = element("input");
  #status = note("");

  /**
   * @param {Source} source
   * @param {Outline} outline
   */
  constructor(source, outline) {
    this.#source = source;
    this.#outline = outline;
    Object.assign(this.#search, {
      type: "search",
      placeholder: "Search names (/)",
      ariaLabel: "Search names",
    });
    this.#search.oninput = () => {
      state.set({ q: this.#search.value });
      this.#status.textContent = "";
      this.refresh();
    };
    this.#search.onkeydown = this.#scroller.onkeydown = (event) =>
      event.key === "Enter" ? this.#findNext(event.shiftKey) : undefined;
    const tools = element(
      "div",
      "tools",
      this.#search,
      button("‹", () => this.#findNext(true), "Previous match"),
      button("›", () => this.#findNext(false), "Next match"),
      button("−", () => this.#zoom(2), "Zoom out"),
      button("+", () => this.#zoom(0.5), "Zoom in"),
      button("Fit", () => this.#fit()),
      this.#status,
      note(
        source.resolution
          ? `Events within ${format.time(source.resolution)} are merged in this file · ${HELP}`
          : HELP,
      ),
    );
    this.element = element(
      "div",
      "timeline",
      tools,
      element("div", "stage", this.#scroller, this.#panel),
      this.#tip,
    );
    this.#scroller.tabIndex = 0;
    this.#scroller.onscroll = () => this.refresh();
    new ResizeObserver(() => this.refresh()).observe(this.#scroller);
    this.#listenToPointer();
    addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** Takes up the state in the URL. */
  async restore() {
    this.#search.value = state.get("q");
    await this.#choose(this.#chosen(), false);
  }

  /** @param {Link} link */
  async follow({ stretch, name }) {
    state.set({ q: stretch ? null : name, mark: stretch, event: null, time: null });
    if (stretch) this.#frame(...stretch);
    await this.restore();
    if (!stretch) return this.#findNext(false);
    const spot =
      name && (await this.#source.find({ text: name, start: stretch[0], row: 0, backward: false }));
    if (!spot || spot.start !== stretch[0]) return;
    state.set({ mark: null });
    this.#frame(spot.start, spot.start + spot.length);
    await this.#choose(spot);
  }

  refresh() {
    if (this.#isPaintDue) return;
    this.#isPaintDue = true;
    requestAnimationFrame(() => {
      this.#isPaintDue = false;
      if (!this.element.isConnected) return;
      this.#paint();
      this.#ask();
    });
  }

  /** @returns {Stretch} */
  #stretch() {
    const [from, to] = state.getNumbers("time", 2) ?? this.#outline.extent;
    return [from, Math.max(to, from + SHORTEST_VIEW_NS)];
  }

  #chosen() {
    const numbers = state.getNumbers("event", 3);
    return numbers && { start: numbers[0], row: numbers[1], length: numbers[2] };
  }

  #nanosInAPixel() {
    const [from, to] = this.#stretch();
    return (to - from) / Math.max(1, this.#scroller.clientWidth - LABELS_WIDTH);
  }

  #paint() {
    const [{ clientHeight, scrollTop: scroll }, { tracks, extent }] = [
      this.#scroller,
      this.#outline,
    ];
    const bands = (this.#bands = layOut(tracks, this.#picture, this.#depths, this.memories));
    const height = bands.reduce((sum, band) => sum + band.height, AXIS_HEIGHT + 1);
    this.#canvas.style.height = `${clientHeight}px`;
    this.#spacer.style.height = `${Math.max(0, height - clientHeight)}px`;
    const choice = {
      search: state.get("q"),
      chosen: this.#chosen(),
      launch: this.#launch,
      mark: state.getNumbers("mark", 2),
    };
    paint(plot(prepare(this.#canvas), LABELS_WIDTH, this.#stretch()), {
      bands,
      names: this.#picture.names,
      scroll,
      end: extent[1],
      untimed: this.#outline.untimed,
      ...choice,
    });
  }

  /** One question is out at a time, so a drag does not queue up views that are already past. */
  async #ask() {
    const [[from, to], { scrollTop, clientHeight }] = [this.#stretch(), this.#scroller];
    const place = Math.max(
      0,
      this.#bands.findIndex((band) => band.top + band.height > scrollTop),
    );
    const below = this.#bands[place + Math.ceil(clientHeight / LEAST_TRACK_HEIGHT)];
    const tracks = {
      first_track: place && this.#bands[place - 1].index,
      last_track: below?.index ?? this.#outline.tracks.length,
    };
    const view = {
      from,
      to,
      resolution: Math.floor(BLOCK_PIXELS * this.#nanosInAPixel()),
      ...tracks,
    };
    if (this.#isAsking) return;
    this.element.ariaBusy = `${JSON.stringify(view) !== this.#asked}`;
    if (this.element.ariaBusy === "false") return;
    this.#isAsking = true;
    try {
      this.#picture = await this.#source.picture(view);
    } finally {
      this.#isAsking = false;
    }
    this.#asked = this.#picture.pending ? "" : JSON.stringify(view);
    this.refresh();
  }

  /** Shows `length` from `from`, as far as the trace reaches. */
  #move(from = 0, length = 0) {
    const [first, last] = this.#outline.extent;
    const kept = Math.round(Math.max(SHORTEST_VIEW_NS, Math.min(length, last - first)));
    const start = Math.round(Math.max(first, Math.min(from, last - kept)));
    state.set({ time: [start, start + kept] });
    this.refresh();
  }

  #pan(nanos = 0) {
    const [from, to] = this.#stretch();
    this.#move(from + nanos, to - from);
  }

  /** `around` is the share of the width that stays put. */
  #zoom(factor = 1, around = 0.5) {
    const [from, to] = this.#stretch();
    const length = Math.max(SHORTEST_VIEW_NS, (to - from) * factor);
    this.#move(from + (to - from - length) * around, length);
  }

  /** Shows a stretch with room on both sides. */
  #frame(from = 0, to = 0) {
    const length = Math.max(3 * (to - from), 20_000);
    this.#move((from + to - length) / 2, length);
  }

  #fit() {
    const spot = this.#chosen();
    if (spot) this.#frame(spot.start, spot.start + spot.length);
    else this.#move(0, Infinity);
  }

  async #findNext(backward = false) {
    const [text, chosen] = [state.get("q"), this.#chosen()];
    if (!text) return;
    // The keys are the timeline's again, and Enter still finds the next.
    this.#scroller.focus();
    const cursor = chosen
      ? { start: chosen.start, row: chosen.row + Number(!backward) }
      : { start: this.#stretch()[Number(backward)], row: 0 };
    const spot =
      (await this.#source.find({ text, backward, ...cursor })) ??
      (await this.#source.find({
        text,
        backward,
        start: backward ? Number.MAX_SAFE_INTEGER : 0,
        row: 0,
      }));
    this.#status.textContent = spot ? "" : "No match";
    if (spot) await this.#choose(spot);
  }

  /** @param {Spot | null} spot */
  async #choose(spot, reveal = true) {
    state.set({ event: spot && [spot.start, spot.row, spot.length] });
    const key = state.get("event");
    if (spot && reveal) this.#reveal(spot);
    this.#launch = null;
    this.refresh();
    const detail = spot && (await this.#source.detail(spot));
    if (state.get("event") !== key) return;
    this.#launch = detail?.launch ?? null;
    fill(this.#panel, ...(spot ? details(spot, detail, (next) => this.#choose(next)) : []));
    this.refresh();
  }

  /** @param {Spot} spot */
  #reveal({ start, length, row }) {
    const [from, to] = this.#stretch();
    if (start > to || start + length < from || length < 4 * this.#nanosInAPixel())
      this.#frame(start, start + length);
    const band = layOut(this.#outline.tracks, this.#picture, this.#depths, []).find(
      (band) => band.index === row >> 8,
    );
    const top = band?.lanes.find((lane) => lane.row === row)?.top ?? band?.top ?? 0;
    const { scrollTop, clientHeight } = this.#scroller;
    if (top < scrollTop || top > scrollTop + clientHeight - AXIS_HEIGHT - LANE_HEIGHT) {
      this.#paint();
      this.#scroller.scrollTop = top - clientHeight / 2;
    }
  }

  /** The span under the pointer, or within three pixels of it. */
  #hit(/** @type {MouseEvent} */ { offsetX, offsetY }) {
    const [y, pixel] = [offsetY - AXIS_HEIGHT + this.#scroller.scrollTop, this.#nanosInAPixel()];
    const band = this.#bands.find((band) => y < band.top + band.height);
    const lane = band?.lanes.find((lane) => y >= lane.top && y < lane.top + LANE_HEIGHT);
    if (!lane || band?.track.kind === "counter" || offsetX < LABELS_WIDTH || offsetY < AXIS_HEIGHT)
      return null;
    const time = this.#stretch()[0] + (offsetX - LABELS_WIDTH) * pixel;
    const distance = (/** @type {Span} */ [start, length]) =>
      Math.max(start - time, time - start - length, 0);
    const index = spanAt(lane.spans, time);
    const [span] = lane.spans
      .slice(index, index + 2)
      .sort((one, other) => distance(one) - distance(other));
    return span && distance(span) <= 3 * pixel ? { row: lane.row, span } : null;
  }

  /** @param {MouseEvent} event */
  #hover(event) {
    const span = this.#hit(event)?.span;
    const name = span && this.#picture.names[span[2]];
    this.#tip.textContent = !span
      ? ""
      : span[3] === 1
        ? `${name} · ${format.time(span[1])}`
        : `${format.count(span[3])} events in ${format.time(span[1])}, the longest ${name}`;
    const left = Math.min(event.clientX + 12, innerWidth - this.#tip.offsetWidth - 8);
    Object.assign(this.#tip.style, { left: `${left}px`, top: `${event.clientY + 16}px` });
    this.#canvas.style.cursor = span ? "pointer" : "";
  }

  /** @param {MouseEvent} event */
  #click(event) {
    const hit = this.#hit(event);
    if (!hit) return this.#choose(null);
    const [start, length, , count] = hit.span;
    return count === 1
      ? this.#choose({ start, row: hit.row, length }, false)
      : this.#move(start - length, 3 * length);
  }

  #listenToPointer() {
    const canvas = this.#canvas;
    /** @type {{x: number, y: number, from: number, scroll: number, moved: boolean} | null} */
    let drag = null;
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      drag = {
        x: event.clientX,
        y: event.clientY,
        from: this.#stretch()[0],
        scroll: this.#scroller.scrollTop,
        moved: false,
      };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!drag) return this.#hover(event);
      const [across, down] = [drag.x - event.clientX, drag.y - event.clientY];
      drag.moved ||= Math.hypot(across, down) > 3;
      if (!drag.moved) return;
      this.#tip.textContent = "";
      this.#scroller.scrollTop = drag.scroll + down;
      this.#pan(drag.from + across * this.#nanosInAPixel() - this.#stretch()[0]);
    };
    canvas.onpointerup = (event) => {
      if (drag && !drag.moved) this.#click(event);
      drag = null;
    };
    canvas.onpointerleave = canvas.onpointercancel = () => {
      drag = null;
      this.#tip.textContent = "";
    };
    canvas.addEventListener(
      "wheel",
      (event) => {
        const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
        // The wheel alone scrolls, where there is something to scroll.
        if (!isSideways && !event.ctrlKey && !event.metaKey && this.#spacer.offsetHeight > 0)
          return;
        event.preventDefault();
        const pixels =
          (isSideways ? event.deltaX || event.deltaY : event.deltaY) * (event.deltaMode ? 32 : 1);
        if (isSideways) this.#pan(pixels * this.#nanosInAPixel());
        else
          this.#zoom(
            1.004 ** pixels,
            Math.max(0, event.offsetX - LABELS_WIDTH) / (canvas.clientWidth - LABELS_WIDTH),
          );
      },
      { passive: false },
    );
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (
      !this.element.isConnected ||
      event.target === this.#search ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey
    )
      return;
    const [from, to] = this.#stretch();
    /** @type {[string[], () => unknown][]} */
    const actions = [
      [["w", "+", "="], () => this.#zoom(1 / 1.5)],
      [["s", "-"], () => this.#zoom(1.5)],
      [["a", "arrowleft"], () => this.#pan((from - to) / 5)],
      [["d", "arrowright"], () => this.#pan((to - from) / 5)],
      [["f"], () => this.#fit()],
      [["0"], () => this.#move(0, Infinity)],
      [["n"], () => this.#findNext(event.shiftKey)],
      [["/"], () => this.#search.focus()],
      [["escape"], () => this.#choose(null)],
    ];
    const action = actions.find(([keys]) => keys.includes(event.key.toLowerCase()))?.[1];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
