// Requests to the server that the page came from.

import { parseJson, parseJsonOrUndefined } from "./json.js";

/** A static site has the documents, and no API behind them. */
export const isSite = document.documentElement.dataset.mode === "site";

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The workspace of the page's URL, as the holder of a token. */
export class Server {
  #token;

  /** @param {string} token */
  constructor(token) {
    this.#token = token;
    this.hasToken = token !== "";
    this.page = location.pathname;
    /** Documents lie beside the page. */
    this.documents = new URL(".", location.href).href;
    this.url = new URL("..", location.href).href.replace(/\/$/, "");
  }

  /**
   * @param {string} url
   * @param {RequestInit} options
   */
  async send(url, options) {
    const headers = new Headers(options.headers);
    if (this.hasToken) headers.set("Authorization", `Bearer ${this.#token}`);
    try {
      // A followed redirect would show another request's answer.
      return await fetch(url, { cache: "no-store", redirect: "manual", ...options, headers });
    } catch (error) {
      throw options.signal?.aborted ? error : new Error("The server did not answer.");
    }
  }

  /**
   * Throws for anything but a success.
   * @param {string} url Absolute, or a document's path.
   * @param {AbortSignal} [signal]
   */
  async get(url, signal) {
    const response = await this.send(new URL(url, this.documents).href, {
      cache: "no-cache",
      redirect: "follow",
      signal,
    });
    if (response.ok) return response;
    const status = parseJsonOrUndefined(await response.text());
    throw new Refusal(response.status, String(status?.message ?? `The server answered ${response.status}.`));
  }

  /**
   * @param {string} url
   * @param {AbortSignal} signal
   */
  async getJson(url, signal) {
    const response = await this.get(url, signal);
    return parseJson(await response.text());
  }
}
