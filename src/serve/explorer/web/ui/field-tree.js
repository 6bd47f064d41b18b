// The fields, made only as far as they are opened. The URL follows the last one opened.

/** @import {Field} from "./fields.js" */
/** @import {Kind} from "./kinds.js" */

import { disclosure, element, notice } from "./dom.js";
import { fieldDetails, headline } from "./field-view.js";
import { amendPlace, remember } from "./place.js";

/**
 * @param {Kind} kind
 * @param {Field} root
 * @param {string} path Of the field to go to, if any.
 * @param {Set<string>} open The paths of the open fields, which this keeps up to date.
 */
export function fieldTree(kind, root, path, open) {
  const wanted = root.nearest(path);
  for (const field of wanted.lineage) open.add(field.path);
  remember({ open: [...open] });
  /** @type {HTMLElement | undefined} */
  let target;

  /**
   * @param {Field} field
   * @returns {HTMLElement}
   */
  function branch(field) {
    const content = () => [fieldDetails(kind, field), ...field.children.map(branch)];
    const details = disclosure(headline(field, field.name), content, open.has(field.path));
    details.className = "field";
    details.ontoggle = () => noteToggle(field, details.open);
    if (field === wanted) target = /** @type {HTMLElement} */ (details.firstElementChild);
    return details;
  }

  /**
   * @param {Field} field
   * @param {boolean} isOpen
   */
  function noteToggle(field, isOpen) {
    // A field that is made open gets the event too.
    if (isOpen === open.has(field.path)) return;
    if (isOpen) open.add(field.path);
    else open.delete(field.path);
    remember({ open: [...open] });
    amendPlace({ field: isOpen ? field.path : field.parent?.path });
  }

  const missing = wanted.path !== path && notice("bad", `${kind.name} has no field ${path} in ${kind.version}.`);
  const tree = element("div", { id: "fields" }, missing, ...root.children.map(branch));
  return { tree, target: missing ? undefined : target };
}
