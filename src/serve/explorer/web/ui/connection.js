// The form for the workspace and the token. The token is kept nowhere but in this page's memory.

import { element, fill, labelled, textBox } from "./dom.js";
import { explorerOf, isWorkspaceName, listWorkspaces, locate } from "./workspaces.js";

export class Connection {
  #workspaceBox = textBox({ required: true });
  #tokenBox = textBox({ type: "password", placeholder: "not stored" });
  token = "";

  /**
   * @param {() => void} onConnect
   * @param {(error: Error) => void} onMistake
   */
  constructor(onConnect, onMistake) {
    this.workspaces = listWorkspaces(locate().prefix);
    const suggestions = element("datalist", { id: "workspaces" });
    this.workspaces.then((names) => fill(suggestions, ...names.map((name) => new Option(name))));
    this.#workspaceBox.setAttribute("list", suggestions.id);
    this.form = element(
      "form",
      {},
      labelled("Workspace", this.#workspaceBox),
      labelled("Token", this.#tokenBox),
      element("button", {}, "Load"),
      suggestions,
    );
    this.form.onsubmit = (event) => {
      event.preventDefault();
      const mistake = this.#accept();
      if (mistake) onMistake(new Error(mistake));
      else onConnect();
    };
  }

  /** Drops what was typed and not loaded, so that the boxes say where requests go, and as whom. */
  reset() {
    this.#workspaceBox.value = locate().workspace;
    this.#tokenBox.value = this.token;
  }

  askForToken() {
    this.#tokenBox.select();
  }

  /** @returns {string | undefined} What is wrong with the input. */
  #accept() {
    const token = this.#tokenBox.value.trim().replace(/^Bearer\s+/i, "");
    if (/[^ -~]/.test(token)) return "The token has a character that no token has. Copy it again.";
    this.token = token;
    const wanted = this.#workspaceBox.value.trim();
    const { prefix, workspace } = locate();
    if (wanted === workspace) return;
    if (!isWorkspaceName(wanted)) {
      return `“${wanted}” cannot be a workspace. Its path is lower-case names between colons, as in root:org:team.`;
    }
    history.pushState(null, "", explorerOf(prefix, wanted));
  }
}
