import { fill, part } from "./dom.js";
import { listWorkspaces, locate, workspaceLinks } from "./workspaces.js";

const explorer = /** @type {HTMLAnchorElement} */ (part("#explorer"));
const { prefix } = locate(explorer.pathname);
const workspaces = await listWorkspaces(prefix);
fill(part("#workspaces"), workspaceLinks(prefix, workspaces));
// It leads to `root`, which is seldom the one that is wanted.
if (workspaces.length > 1) explorer.remove();
