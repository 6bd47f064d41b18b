// Where the reader is. The URL's fragment has what a link needs, and the history entry has the rest.

/**
 * @typedef {object} Place
 * @property {string} kind As `apiVersion/Kind`. The overview has none.
 * @property {string} field
 * @property {string} find What is searched for among the fields.
 * @property {string} compare Another version of the kind.
 * @property {string} operation
 */

/** @typedef {{open?: string[], found?: number, scroll?: number, width?: number}} Memory What Back and a reload restore. */

/** @returns {Place} */
export function readPlace() {
  const [kind, ...query] = location.hash.slice(1).split("?");
  const parameters = new URLSearchParams(query.join("?"));
  const read = (/** @type {string} */ name) => parameters.get(name) ?? "";
  return {
    kind: kind.replace(/%2F/gi, "/"),
    field: read("field"),
    find: read("find"),
    compare: read("compare"),
    operation: read("operation"),
  };
}

/** @param {Partial<Place>} place */
export function linkTo({ kind = "", ...rest }) {
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value)).toString();
  return query ? `#${kind}?${query}` : `#${kind}`;
}

/**
 * Changes the URL without making a step for Back.
 * @param {Partial<Place>} changes
 */
export function amendPlace(changes) {
  history.replaceState(history.state, "", linkTo({ ...readPlace(), ...changes }));
}

/** @returns {Memory} */
export function recall() {
  return history.state ?? {};
}

/** @param {Memory} changes */
export function remember(changes) {
  history.replaceState({ ...recall(), ...changes }, "");
}

/** The browser would restore the position before the content is there. */
export function keepRememberingScroll() {
  history.scrollRestoration = "manual";
  const save = () => remember({ scroll: scrollY, width: innerWidth });
  let timer = 0;
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(save, 150);
  });
  // A click may leave the entry before the timer has run.
  addEventListener("click", save, { capture: true });
}

/** @type {IntersectionObserver | undefined} */
let visibility;

/**
 * If `target` is in view when the window's width changes, it stays in view.
 * @param {HTMLElement | undefined} target
 */
export function keepInView(target) {
  let [isInView, width] = [true, innerWidth];
  visibility?.disconnect();
  visibility = new IntersectionObserver((entries) => {
    isInView = entries.at(-1)?.isIntersecting ?? false;
  });
  if (target) visibility.observe(target);
  window.onresize = () => {
    const { top = 0, bottom = 0 } = target?.getBoundingClientRect() ?? {};
    if (isInView && width !== innerWidth && (top < 0 || bottom > innerHeight)) target?.scrollIntoView();
    width = innerWidth;
  };
}
