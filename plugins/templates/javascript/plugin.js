// The functions that plugin.wit declares.
//
// - To reject a record, `throw "reason"`.
// - To read a setting, call `get("name")`, after `import { get } from "wasmhost:plugin/config@0.1.0"`.
// - To write to the log, call `console.log`.

export const functions = {
  /**
   * @param {string} text
   * @returns {string}
   */
  myFunction(text) {
    return text.replace(/[0-9]/g, "#");
  },
};
