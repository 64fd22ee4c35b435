// Each exported function with JSDoc types is a SQL function.
//
// - To reject a record, throw an `Error`.
// - Settings are in `process.env`.
// - To write to the log, call `console.log`.

/**
 * @param {string} text
 * @returns {string}
 */
export function myFunction(text) {
  return text.replace(/[0-9]/g, "#");
}
