// Each exported function is a SQL function.
//
// - To reject a record, throw an `Error`.
// - Settings are in `process.env`.
// - To write to the log, call `console.log`.

export function myFunction(text: string): string {
  return text.replace(/[0-9]/g, "#");
}
