// Where the page's data comes from.

/**
 * @param {string} route
 * @param {object} [question]
 */
async function ask(route, question = {}) {
  const query = new URLSearchParams(Object.entries(question));
  const response = await fetch(`/${location.pathname.split("/")[1]}/${route}?${query}`).catch(
    () => {
      throw new Error("The server does not answer. Run `acceltrace view` again.");
    },
  );
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @type {Source} */
const server = {
  resolution: 0,
  outline: () => ask("outline"),
  part: (name) => ask(name),
  picture: (view) => ask("picture", view),
  find: (search) => ask("find", search),
  detail: (spot) => ask("detail", spot),
};

/**
 * @param {Picture} picture
 * @param {Search} search
 */
function findIn({ names, lanes }, { text, backward, ...cursor }) {
  const matches = names.map(
    (name) => name !== "" && name.toLowerCase().includes(text.toLowerCase()),
  );
  /** @type {(start: number, row: number, other: {start: number, row: number}) => boolean} */
  const isBefore = (start, row, other) =>
    start < other.start || (start === other.start && row < other.row);
  /** @type {Spot | null} */
  let best = null;
  for (const [row, spans] of lanes) {
    for (const [start, length, name] of spans) {
      if (!matches[name] || isBefore(start, row, cursor) !== backward) continue;
      if (!best || isBefore(start, row, best) !== backward) best = { start, row, length };
    }
  }
  return best;
}

/** @returns {Source} */
export function openSource() {
  /** @type {Embedded | null} */
  const data = JSON.parse(document.getElementById("data")?.textContent ?? "null");
  if (!data) return server;
  return {
    resolution: data.resolution,
    outline: async () => data.outline,
    part: async (name) => data.parts[name],
    picture: async () => data.picture,
    find: async (search) => findIn(data.picture, search),
    detail: async ({ start, row, length }) => {
      const found = data.details[`${start},${row},${length}`];
      return found
        ? { sections: found[0].map((index) => data.sections[index]), launch: found[1] }
        : null;
    },
  };
}
