// The view's state, which is kept in the URL so that a link shows the same thing.

let state = new URLSearchParams(location.hash.slice(1));
let timer = 0;

/** @param {string} key */
export const get = (key) => state.get(key) ?? "";

/**
 * @param {string} key
 * @param {number} count
 */
export function getNumbers(key, count) {
  const numbers = get(key).split("_").map(Number);
  return numbers.length === count && numbers.every((it) => Number.isSafeInteger(it) && it >= 0)
    ? numbers
    : null;
}

function write() {
  clearTimeout(timer);
  history.replaceState(null, "", `#${state}`);
}

/** @param {Record<string, string | number[] | null>} changes */
export function set(changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (!value) state.delete(key);
    else state.set(key, Array.isArray(value) ? value.map(Math.round).join("_") : value);
  }
  // Browsers refuse a new URL for every frame of a drag.
  clearTimeout(timer);
  timer = setTimeout(write, 150);
}

/**
 * A change that the browser's Back undoes.
 * @param {Record<string, string | number[] | null>} changes
 */
export function step(changes) {
  write();
  set(changes);
  history.pushState(null, "", `#${state}`);
}

/** @param {() => void} listener */
export function onNavigation(listener) {
  addEventListener("popstate", () => {
    clearTimeout(timer);
    state = new URLSearchParams(location.hash.slice(1));
    listener();
  });
}
