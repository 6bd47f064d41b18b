// The page for what could not be shown.

import { element, failureNotice } from "./dom.js";
import { isSite, Refusal } from "./server.js";
import { locate } from "./workspaces.js";

/**
 * @param {unknown} error
 * @param {boolean} hasToken
 */
export function failurePage(error, hasToken) {
  const status = error instanceof Refusal && !isSite ? error.status : 0;
  const [heading, advice] = explain(status, hasToken);
  const isFirstVisit = status === 401 && !hasToken;
  return element(
    "article",
    { className: "narrow" },
    element("h1", { tabIndex: -1 }, heading),
    advice && element("p", {}, advice),
    !isFirstVisit && failureNotice(error),
  );
}

/**
 * @param {number} status
 * @param {boolean} hasToken
 */
function explain(status, hasToken) {
  const { workspace } = locate();
  if (status === 401 && hasToken) return ["The token was not accepted", "It is wrong, or it has expired."];
  if (status === 401) return ["A token is needed", `Enter a token above to open ${workspace}.`];
  if (status === 403) return [`No access to ${workspace}`, "It does not exist, or it is closed to you."];
  return ["That could not be opened"];
}
