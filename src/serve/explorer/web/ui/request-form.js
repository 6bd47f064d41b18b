// The boxes of the request panel for one operation, and their draft.

/** @import {Drafts} from "./drafts.js" */
/** @import {Json} from "./json.js" */
/** @import {Kind} from "./kinds.js" */
/** @import {Operation} from "./operations.js" */
/** @import {Input} from "./request.js" */

import { checkable, element, labelled, textBox } from "./dom.js";
import { identityIn } from "./manifest.js";
import { firstBody, hasBody, takesAllNamespaces, takesOnlyJson } from "./operations.js";

export class RequestForm {
  #namespace = textBox({});
  #name = textBox({});
  #query = textBox({});
  #body = element("textarea", { rows: 12, wrap: "off", spellcheck: false, autocapitalize: "off" });
  #dryRun = element("input", { type: "checkbox" });
  #example;
  #drafts;
  /** Until the body is edited it follows the name, and is no draft. */
  #isBodyEdited;

  /**
   * @param {Kind} kind
   * @param {Operation} operation
   * @param {Json} example
   * @param {Drafts} drafts
   */
  constructor(kind, operation, example, drafts) {
    this.operation = operation;
    this.#example = example;
    this.#drafts = drafts;
    const draft = drafts.read(operation.id);
    this.#namespace.value = draft.namespace ?? "default";
    this.#namespace.placeholder = takesAllNamespaces(operation) ? "all namespaces" : "";
    this.#name.value = draft.name || (operation.patch === "apply" ? example.metadata.name : "");
    this.#query.value = draft.query ?? "";
    this.#query.placeholder = hintAtQuery(operation);
    this.#dryRun.checked = draft.isDryRun ?? false;
    this.#isBodyEdited = draft.body !== undefined;
    this.#body.value = draft.body ?? this.#firstBody();
    this.#body.placeholder = operation.verb === "update" ? "Enter a name, and the stored object is put here." : "";

    const namespace = kind.isNamespaced && labelled("Namespace", this.#namespace);
    this.dryRun = operation.method !== "GET" && checkable("Dry run", this.#dryRun);
    this.element = element(
      "div",
      { className: "boxes" },
      element("div", { className: "pair" }, namespace, operation.hasName && labelled("Name", this.#name)),
      labelled("Query", this.#query),
      hasBody(operation) && labelled(takesOnlyJson(operation) ? "Body, as JSON" : "Body, as YAML or JSON", this.#body),
    );
    this.element.oninput = (event) => this.#noteEdit(event.target === this.#body);
    this.#dryRun.oninput = () => this.#noteEdit(false);
  }

  /** @returns {Input} */
  get input() {
    return {
      namespace: this.#namespace.value.trim(),
      name: this.#name.value.trim(),
      query: this.#query.value.trim(),
      body: this.#body.value,
      isDryRun: this.#dryRun.checked,
    };
  }

  get isBodyEdited() {
    return this.#isBodyEdited;
  }

  /** @param {() => void} listener */
  onRetarget(listener) {
    this.#namespace.onchange = listener;
    this.#name.onchange = listener;
  }

  /** @param {string} body To start from, in place of the draft. */
  resetBody(body = this.#firstBody()) {
    this.#body.value = body;
    this.#isBodyEdited = false;
    this.#save();
  }

  /** @param {string} name Of the object that the next operation is likely for. */
  aimAt(name) {
    this.#name.value = name;
    this.#save();
  }

  /** @param {string} version The object's new one, without which a second replace would conflict with the first. */
  setVersion(version) {
    const field = /((?:^|[\s{,])"?resourceVersion"?\s*:\s*)["']?[\w.-]+["']?/;
    this.#body.value = this.#body.value.replace(field, (_, key) => key + JSON.stringify(version));
    this.#save();
  }

  /** @param {boolean} isOfBody */
  #noteEdit(isOfBody) {
    this.#isBodyEdited ||= isOfBody;
    if (isOfBody && this.operation.patch === "apply")
      this.#name.value = identityIn(this.#body.value).name ?? this.#name.value;
    if (!this.#isBodyEdited && this.operation.verb !== "update") this.#body.value = this.#firstBody();
    this.#save();
  }

  #save() {
    this.#drafts.write(this.operation.id, { ...this.input, body: this.#isBodyEdited ? this.#body.value : undefined });
  }

  #firstBody() {
    return hasBody(this.operation) ? firstBody(this.operation, this.#example, this.#name.value.trim()) : "";
  }
}

/** @param {Operation} operation */
function hintAtQuery(operation) {
  if (hasBody(operation)) return "such as fieldValidation=Strict";
  return operation.hasName ? "" : "such as labelSelector=app=web";
}
