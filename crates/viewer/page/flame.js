// Device time by range or by stack, with the outermost at the top.

import { button, card, element, fill, note, percent } from "page/dom.js";
import * as format from "page/format.js";
import { hue } from "page/paint.js";
import * as state from "page/state.js";

const ROW_HEIGHT = 21;

/**
 * @param {{by: string, title: string, root: Flame}[]} flames
 * @param {import("page/table.js").Follow} follow
 */
export function flameGraph(flames, follow) {
  const whole = element("div");

  function draw() {
    const { by, title, root } = flames.find((flame) => flame.by === state.get("by")) ?? flames[0];
    const graph = element("div", "flame");
    let deepest = 0;

    /** @type {(node: Flame, path: number[], left: number, width: number) => void} */
    const addBox = (node, path, left, width) => {
      const box = button(node.name, () => {
        if (node.is_operation) return follow({ stretch: null, name: node.name });
        state.step({ focus: path.join("_") });
        draw();
      });
      box.title = `${node.name}\n${format.time(node.ns)}, ${format.share(node.share)} of device time, ${format.count(node.count)} operations`;
      box.className = node.is_operation ? "operation" : "";
      if (width < 0.02) box.textContent = "";
      else box.append(element("small", "", format.time(node.ns)));
      Object.assign(box.style, {
        left: percent(left),
        width: percent(width),
        top: `${path.length * ROW_HEIGHT}px`,
      });
      box.style.setProperty("--hue", `${hue(node.name)}`);
      graph.append(box);
      deepest = Math.max(deepest, path.length);
    };
    /** @type {(node: Flame, path: number[], left: number, width: number) => void} */
    const addTree = (node, path, left, width) => {
      addBox(node, path, left, width);
      node.children.forEach((child, index) => {
        const part = (width * child.ns) / Math.max(1, node.ns);
        if (part > 0.001) addTree(child, [...path, index], left, part);
        left += part;
      });
    };

    let node = root;
    /** @type {number[]} */
    const path = [];
    for (const index of state.get("focus").split("_").filter(Boolean).map(Number)) {
      if (!node.children[index]) break;
      addBox(node, [...path], 0, 1);
      node = node.children[index];
      path.push(index);
    }
    addTree(node, path, 0, 1);
    graph.style.height = `${(deepest + 1) * ROW_HEIGHT}px`;

    const choices = flames.map((flame) =>
      Object.assign(
        button(`By ${flame.by}`, () => {
          state.step({ by: flame.by, focus: null });
          draw();
        }),
        { ariaPressed: `${flame.by === by}` },
      ),
    );
    const hint = note("Click a caller to widen it, and a kernel to find it on the timeline.");
    fill(
      whole,
      card(
        title,
        ...(root.ns
          ? [element("div", "tools", ...choices, hint), graph]
          : [note("No timed work ran on a device.")]),
      ),
    );
  }

  draw();
  return whole;
}
