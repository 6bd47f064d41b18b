import { button } from "./dom.js";

/**
 * Browsers give no clipboard to a page over plain HTTP. The text is then left selected.
 * @param {HTMLElement} source
 * @returns {Promise<string>} What happened, to tell the user.
 */
export async function copy(source) {
  try {
    await navigator.clipboard.writeText(source.textContent ?? "");
    return "Copied";
  } catch {
    getSelection()?.selectAllChildren(source);
    return "Selected";
  }
}

/** @param {HTMLElement} source */
export function copyButton(source) {
  const copier = button("Copy", showOutcome, "small");
  copier.ariaLive = "polite";
  async function showOutcome() {
    copier.textContent = await copy(source);
    setTimeout(() => copier.replaceChildren("Copy"), 2000);
  }
  return copier;
}
