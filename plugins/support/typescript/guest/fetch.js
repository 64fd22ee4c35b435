// `fetch` without promises, since the engine cannot wait for one within a call.

import { send } from "wasmhost:plugin/http@0.1.0";

/** @import { Response as Reply } from "wasmhost:plugin/http@0.1.0" */

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {Record<string, string> | Iterable<[string, string]>} [headers]
 * @property {string | Uint8Array | URLSearchParams} [body]
 * @property {"follow" | "manual"} [redirect]
 */

class Response {
  #body;

  /** @param {Reply} reply */
  constructor({ status, url, headers, body }) {
    this.status = status;
    this.ok = status >= 200 && status < 300;
    this.url = url;
    this.headers = {
      /** @param {string} name */
      get(name) {
        const found = headers.filter(([known]) => known === name.toLowerCase());
        return found.length ? found.map(([, value]) => value).join(", ") : null;
      },
    };
    this.#body = body;
  }

  bytes() {
    return this.#body;
  }

  text() {
    return new TextDecoder().decode(this.#body);
  }

  json() {
    return JSON.parse(this.text());
  }
}

/** @param {Options["body"]} body */
function bytesOf(body) {
  if (body === undefined || body === null) {
    return new Uint8Array();
  } else if (body instanceof Uint8Array) {
    return body;
  } else if (typeof body === "string" || body instanceof URLSearchParams) {
    return new TextEncoder().encode(`${body}`);
  }
  throw new TypeError("a body must be a string, a Uint8Array or URLSearchParams");
}

/**
 * @param {string | URL} url
 * @param {Options} options
 */
export function fetchSync(url, { method = "GET", headers = {}, body, redirect } = {}) {
  const pairs = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  // The bindings trap on a value of another type.
  const text = (/** @type {unknown} */ value) => `${value}`.toWellFormed();
  const request = {
    method: text(method).toUpperCase(),
    url: text(url),
    headers: pairs.map(
      ([name, value]) => /** @type {[string, string]} */ ([text(name), text(value)]),
    ),
    body: bytesOf(body),
    manualRedirects: redirect === "manual",
  };
  try {
    return new Response(send(request));
  } catch (error) {
    throw new TypeError(/** @type {{ payload: string }} */ (error).payload, { cause: error });
  }
}
