// Keeps the page in step with its URL: loads the workspace's kinds, and shows the place that the fragment names.

/** @import {Kind} from "./kinds.js" */
/** @import {Memory, Place} from "./place.js" */

import { Connection } from "./connection.js";
import { button, element, fill, part } from "./dom.js";
import { keepDraftsOnlyOf } from "./drafts.js";
import { failurePage } from "./failure.js";
import { KindList } from "./kind-list.js";
import { KindPage } from "./kind-page.js";
import { keyOf, versionsOf } from "./kinds.js";
import { missingKindPage, overview } from "./overview.js";
import { keepInView, keepRememberingScroll, readPlace, recall, remember } from "./place.js";
import { isSite, Refusal, Server } from "./server.js";
import { locate, workspaceLinks } from "./workspaces.js";

/** @typedef {{server: Server, kinds: Kind[]}} Workspace */

const siteTitle = document.title;
const main = part("main");
const kindList = new KindList(part("nav"));
const connection = isSite ? undefined : new Connection(reconnect, refuseInput);
let navigation = new AbortController();
/** @type {Workspace | undefined} */
let workspace;
/** @type {KindPage | undefined} */
let kindPage;

export function start() {
  if (connection) part("header").append(connection.form);
  for (const region of [main, part("nav")]) {
    region.addEventListener("focusin", () => workspace && connection?.reset());
  }
  document.body.prepend(button("Skip to the content", () => part("h1").focus(), "skip"));
  keepRememberingScroll();
  addEventListener("popstate", () => navigate(true));
  navigate(false);
}

function reconnect() {
  // The reader may have scrolled to the form, or be on the page which asked for the token.
  remember({ scroll: undefined });
  dropWorkspace();
  navigate(true);
}

/** @param {Error} mistake */
function refuseInput(mistake) {
  navigation.abort();
  dropWorkspace();
  showFailure(mistake);
}

/** @param {boolean} movesFocus */
async function navigate(movesFocus) {
  navigation.abort();
  navigation = new AbortController();
  const { signal } = navigation;
  const memory = recall();
  connection?.reset();
  try {
    if (workspace?.server.page !== location.pathname) workspace = await loadWorkspace(signal);
    const target = await showPlace(workspace, readPlace(), memory, signal);
    arrive(target, memory, movesFocus);
  } catch (error) {
    if (!signal.aborted) showFailure(error);
  }
}

/** @param {AbortSignal} signal */
async function loadWorkspace(signal) {
  dropWorkspace();
  showWaiting();
  const server = new Server(connection?.token ?? "");
  const { kinds } = await server.getJson("ui/kinds.json", signal);
  if (connection) keepDraftsOnlyOf(connection.token);
  kindList.offer(kinds);
  return { server, kinds };
}

function dropWorkspace() {
  workspace = undefined;
  kindList.offer([]);
}

/**
 * @param {Workspace} workspace
 * @param {Place} place
 * @param {Memory} memory
 * @param {AbortSignal} signal
 * @returns {Promise<HTMLElement | undefined>} The part of the page that the place is, unless it is all of it.
 */
async function showPlace({ server, kinds }, place, memory, signal) {
  const title = isSite ? siteTitle : locate().workspace;
  const kind = kinds.find((candidate) => keyOf(candidate) === place.kind);
  document.title = kind ? `${kind.name} · ${title}` : title;
  kindList.choose(kind);
  if (!kind) {
    show(place.kind ? missingKindPage(place.kind, kinds) : overview(title, server, kinds, otherWorkspaces()));
    return;
  }
  if (kindPage?.kind !== kind) {
    showWaiting();
    const loaded = await KindPage.load(server, kind, versionsOf(kinds, kind), signal);
    show(loaded.element);
    kindPage = loaded;
  }
  return kindPage.show(place, memory, signal);
}

/**
 * @param {HTMLElement | undefined} target
 * @param {Memory} memory
 * @param {boolean} movesFocus
 */
function arrive(target, memory, movesFocus) {
  if (movesFocus || target) (target ?? part("h1")).focus({ preventScroll: true });
  // At another width, the same position shows something else.
  if (target && (memory.scroll === undefined || memory.width !== innerWidth)) target.scrollIntoView();
  else scrollTo(0, memory.scroll ?? 0);
  keepInView(target);
}

/** @param {unknown} error */
function showFailure(error) {
  const status = error instanceof Refusal ? error.status : 0;
  if (status === 401 || status === 403) dropWorkspace();
  document.title = siteTitle;
  const page = failurePage(error, Boolean(connection?.token));
  page.append(otherWorkspaces());
  show(page);
  if (status === 401) connection?.askForToken();
}

function showWaiting() {
  show(element("p", { className: "waiting", role: "status" }, "Loading…"));
}

/** @param {HTMLElement} content */
function show(content) {
  kindPage?.close();
  kindPage = undefined;
  fill(main, content);
}

function otherWorkspaces() {
  const holder = element("div", {});
  connection?.workspaces.then((names) => fill(holder, workspaceLinks(locate().prefix, names)));
  return holder;
}
