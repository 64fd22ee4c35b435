// Keeps the status page up to date, and says when the job has stopped answering.

const INTERVAL_MS = 2000;

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(2 * INTERVAL_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh) throw new Error("this is not the status page");
  // Text that is being selected must stay as it is.
  if (getSelection()?.type !== "Range") document.querySelector("main")?.replaceWith(fresh);
}

/** @param {boolean} answers */
function show(answers) {
  document.getElementById("gone")?.toggleAttribute("hidden", answers);
}

setInterval(() => {
  if (document.hidden) return;
  refresh().then(
    () => show(true),
    () => show(false),
  );
}, INTERVAL_MS);
