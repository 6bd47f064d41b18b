// Sends one request at a time. Its answer has an element of its own, which leaves the page with the request.

/** @import {Json} from "./json.js" */
/** @import {Kind} from "./kinds.js" */
/** @import {Operation} from "./operations.js" */
/** @import {Request} from "./request.js" */
/** @import {Server} from "./server.js" */

import { Answer } from "./answer.js";
import { copy } from "./clipboard.js";
import { asCurl, asKubectl } from "./commands.js";
import { confirmDeletion } from "./confirm.js";
import { button, codeBlock, element, failureNotice, faint, fill, labelled, notice, row } from "./dom.js";
import { Drafts } from "./drafts.js";
import { withoutManagedFields } from "./object-view.js";
import { deletes, hasBody, operationsOf } from "./operations.js";
import { amendPlace } from "./place.js";
import { requestLine, targetOf, withBody } from "./request.js";
import { RequestForm } from "./request-form.js";
import { toYaml } from "./yaml.js";

export class RequestPanel {
  #server;
  #kind;
  #example;
  #drafts;
  #operations;
  #form;
  /** @type {AbortController | undefined} */
  #pending;
  #unansweredWrite = "";
  #loadingStored = new AbortController();
  /** @type {unknown} It says why a replace has no body. */
  #loadFailure;
  #menu = element("select", {});
  #boxes = element("div", {});
  #command = element("div", {});
  #outcome = element("div", { className: "outcome" });
  #sender = button("Send", () => this.#send(), "primary");
  #stopper = button("Stop", () => this.#pending?.abort());

  /**
   * @param {Server} server
   * @param {Kind} kind
   * @param {Json} example
   */
  constructor(server, kind, example) {
    this.#server = server;
    this.#kind = kind;
    this.#example = example;
    this.#drafts = new Drafts(server.url, kind);
    this.#operations = operationsOf(kind);
    fill(this.#menu, ...this.#operations.map(({ id, label, method }) => new Option(`${label} (${method})`, id)));
    this.#menu.onchange = () => this.show(this.#menu.value);
    this.#form = this.#choose(this.#operations[0]);
    const copiers = row(
      faint("Copy as"),
      button("curl", () => this.#copyAs(asCurl), "small"),
      button("kubectl", () => this.#copyAs(asKubectl), "small"),
    );
    this.element = element(
      "section",
      { className: "panel" },
      element("div", { className: "row spread" }, element("h2", {}, "Try a request"), copiers),
      this.#command,
      labelled("Operation", this.#menu),
      this.#boxes,
      this.#outcome,
    );
    this.#boxes.oninput = () => fill(this.#command);
    this.#boxes.onclick = (event) => {
      if (event.target instanceof HTMLButtonElement) fill(this.#command);
    };
    this.#boxes.onkeydown = (event) => {
      if (event.key === "Enter" && !event.repeat && (event.ctrlKey || event.metaKey)) {
        // Or the key would go on to press a button of the confirmation.
        event.preventDefault();
        this.#send();
      }
    };
  }

  /** @param {string} id Of an operation. With none, the panel stays as it is. */
  show(id) {
    const operation = id ? this.#operations.find((known) => known.id === id) : this.#form.operation;
    if (!operation) return fill(this.#outcome, notice("bad", `${this.#kind.name} has no operation ${id}.`));
    if (operation !== this.#form.operation) this.#form = this.#choose(operation);
    if (id || operation !== this.#operations[0]) amendPlace({ operation: operation.id });
  }

  close() {
    this.#pending?.abort();
    this.#loadingStored.abort();
    this.#setPending(undefined);
  }

  /** @param {Operation} operation */
  #choose(operation) {
    const write = this.#unansweredWrite;
    this.close();
    fill(
      this.#outcome,
      write && notice("warning", `The answer to ${write} was not waited for. It may have been carried out.`),
    );
    fill(this.#command);
    this.#loadFailure = undefined;
    const form = new RequestForm(this.#kind, operation, this.#example, this.#drafts);
    const isReplacement = operation.verb === "update";
    const reset = isReplacement
      ? button("Load the stored object", () => this.#loadStored(form), "small")
      : hasBody(operation) && button("Reset the body", () => form.resetBody(), "small");
    const actions = row(this.#sender, faint("or Ctrl+Enter"), this.#stopper, form.dryRun);
    fill(this.#boxes, form.element, element("div", { className: "row spread" }, actions, reset));
    this.#menu.value = operation.id;
    this.#sender.className = deletes(operation) ? "danger" : "primary";
    const followName = () => isReplacement && !form.isBodyEdited && form.input.name && this.#loadStored(form);
    form.onRetarget(followName);
    followName();
    return form;
  }

  #request() {
    const { operation, input } = this.#form;
    if (this.#loadFailure && !input.body.trim()) throw this.#loadFailure;
    return withBody(targetOf(this.#server.url, this.#kind, operation, input), input.body);
  }

  async #send() {
    if (this.#pending) return;
    const pending = new AbortController();
    const form = this.#form;
    fill(this.#outcome);
    this.#setPending(pending);
    try {
      const request = this.#request();
      if (deletes(request.operation) && !(await confirmDeletion(this.#server, request, pending.signal))) return;
      if (request.operation.method !== "GET") this.#unansweredWrite = requestLine(request);
      const answer = new Answer(request);
      fill(this.#outcome, answer.element);
      this.#outcome.scrollIntoView({ block: "nearest" });
      const written = await answer.receive(this.#server, pending.signal);
      if (pending.signal.aborted) return;
      answer.element.scrollIntoView({ block: "nearest" });
      if (written?.name && request.operation.verb === "create") form.aimAt(written.name);
      if (written?.resourceVersion && request.operation.verb === "update") form.setVersion(written.resourceVersion);
    } catch (error) {
      fill(this.#outcome, failureNotice(error));
      this.#outcome.scrollIntoView({ block: "nearest" });
    } finally {
      pending.abort();
      if (this.#pending === pending) this.#setPending(undefined);
    }
  }

  /** @param {AbortController | undefined} pending */
  #setPending(pending) {
    this.#pending = pending;
    this.#unansweredWrite = "";
    // A disabled or hidden button would drop the focus.
    if (document.activeElement === this.#stopper) this.#sender.focus();
    this.#sender.ariaDisabled = String(pending !== undefined);
    this.#stopper.hidden = pending === undefined;
  }

  /** @param {RequestForm} form */
  async #loadStored(form) {
    this.#loadingStored.abort();
    this.#loadingStored = new AbortController();
    const { signal } = this.#loadingStored;
    this.#loadFailure = undefined;
    // An unedited body belongs to the object that was named before. Edits stay until there is something to replace them.
    if (!form.isBodyEdited) form.resetBody();
    const { body } = form.input;
    if (!this.#pending) fill(this.#outcome);
    try {
      const { resource } = targetOf(this.#server.url, this.#kind, form.operation, form.input);
      // A namespace's `finalize` can be written and not read.
      const isReadable = form.operation.subresource?.verbs.includes("get") ?? true;
      const stored = await this.#server.getJson(isReadable ? resource : resource.replace(/\/[^/]+$/, ""), signal);
      if (form.input.body === body) form.resetBody(toYaml(withoutManagedFields(stored)));
    } catch (error) {
      if (signal.aborted) return;
      this.#loadFailure = error;
      if (!this.#pending) fill(this.#outcome, failureNotice(error));
    }
  }

  /** @param {(server: Server, request: Request) => string} compose */
  async #copyAs(compose) {
    try {
      const text = codeBlock(compose(this.#server, this.#request()));
      const outcome = element("p", { className: "faint", role: "status" });
      fill(this.#command, text, outcome);
      fill(outcome, `${await copy(text)}.`, this.#server.hasToken && " Set TOKEN before you run it.");
    } catch (error) {
      fill(this.#command, failureNotice(error));
    }
  }
}
