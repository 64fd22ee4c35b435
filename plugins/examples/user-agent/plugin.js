// Sorts visitors by their User-Agent header. Browsers name those that they descend from too, so the
// order of these lists matters.

/** @type {[string, RegExp][]} */
const BROWSERS = [
  ["Edge", /\bEdg(?:e|A|iOS)?\/(\d{1,5})/],
  ["Opera", /\bOPR\/(\d{1,5})/],
  ["Samsung Internet", /\bSamsungBrowser\/(\d{1,5})/],
  ["Firefox", /\b(?:Firefox|FxiOS)\/(\d{1,5})/],
  ["Chrome", /\b(?:Chrome|CriOS)\/(\d{1,5})/],
  ["Safari", /\bVersion\/(\d{1,5})[\d.]* (?:Mobile\/\w+ )?Safari\//],
];

/** @type {[string, RegExp][]} */
const SYSTEMS = [
  ["iOS", /iPhone|iPad/],
  ["Android", /Android/],
  ["ChromeOS", /CrOS/],
  ["Windows", /Windows/],
  ["macOS", /Macintosh/],
  ["Linux", /Linux/],
];

/** @type {[string, RegExp][]} */
const DEVICES = [
  ["bot", /bot[/;)-]|crawler|spider|headless|^(?:curl|wget|python-|go-http)/i],
  ["tablet", /iPad|Tablet/],
  ["phone", /Mobile/],
  ["tablet", /Android/],
  ["desktop", /Windows|Macintosh|X11/],
];

/**
 * The name of the first pattern that matches, and the number that it captures.
 *
 * @param {[string, RegExp][]} patterns
 * @param {string} header
 * @returns {[string | null, number | null]}
 */
function first(patterns, header) {
  for (const [name, pattern] of patterns) {
    const match = pattern.exec(header);
    if (match) {
      return [name, match[1] ? Number(match[1]) : null];
    }
  }
  return [null, null];
}

export const functions = {
  /** @param {string} header */
  parseUserAgent(header) {
    const [browser, version] = first(BROWSERS, header);
    const [system] = first(SYSTEMS, header);
    const [device] = first(DEVICES, header);
    return { browser, version, system, device: device ?? "unknown" };
  },
};
