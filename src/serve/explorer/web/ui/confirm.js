// Asks before a deletion, and shows what it would hit.

/** @import {Json} from "./json.js" */
/** @import {Target} from "./request.js" */
/** @import {Server} from "./server.js" */

import { button, codeBlock, counted, element, fill, labelled, notice, row, textBox } from "./dom.js";
import { requestLine } from "./request.js";

const MOST_NAMED = 20;

/**
 * @param {Server} server
 * @param {Target} target
 * @param {AbortSignal} signal
 * @returns {Promise<boolean>}
 */
export function confirmDeletion(server, target, signal) {
  const { kind, operation, namespace, name, query } = target;
  const where = namespace && ` in the namespace ${namespace}`;
  const question = operation.hasName
    ? `Delete the ${kind.name} ${name}${where}?`
    : `Delete all ${kind.plural}${where}?`;
  const dialog = element("dialog", { ariaLabel: question });
  const agree = button(operation.hasName ? "Delete" : "Delete all", () => dialog.close("agreed"), "danger");
  const cancel = button("Cancel", () => dialog.close());
  cancel.autofocus = true;
  fill(
    dialog,
    element("h2", {}, question),
    codeBlock(requestLine(target)),
    query.get("dryRun") === "All" && notice("", "This is a dry run."),
    !operation.hasName && victims(server, target, signal),
    !operation.hasName && unlocker(kind.plural, agree),
    row(cancel, agree),
  );
  document.body.append(dialog);
  dialog.showModal();
  signal.addEventListener("abort", () => dialog.close());
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "agreed");
    };
  });
}

/**
 * @param {string} word
 * @param {HTMLButtonElement} locked
 */
function unlocker(word, locked) {
  const box = textBox({});
  locked.disabled = true;
  box.oninput = () => {
    locked.disabled = box.value.trim() !== word;
  };
  return labelled(`Type “${word}” to go on`, box);
}

/**
 * Asks the server, as it ignores a misspelt selector.
 * @param {Server} server
 * @param {Target} target
 * @param {AbortSignal} signal
 */
function victims(server, { resource, query }, signal) {
  const holder = element("div", { role: "status" }, notice("", "Finding out what this would delete…"));
  const selectors = Array.from(query).filter(([name]) => name === "labelSelector" || name === "fieldSelector");
  const listing = new URLSearchParams([...selectors, ["limit", String(MOST_NAMED)]]);
  server
    .getJson(`${resource}?${listing}`, signal)
    .then((list) => fill(holder, notice("warning", describe(list))))
    .catch((error) => fill(holder, notice("warning", `What this would delete is not known: ${error.message}`)));
  return holder;
}

/** @param {Json} list */
function describe({ items, metadata }) {
  const names = items.map((/** @type {Json} */ item) => item.metadata.name).join(", ");
  if (!metadata.continue)
    return items.length > 0 ? `It matches ${counted(items.length, "object")}: ${names}` : "It matches nothing now.";
  const count = metadata.remainingItemCount ? items.length + metadata.remainingItemCount : `more than ${items.length}`;
  return `It matches ${count} objects: ${names}, …`;
}
