// Prints the seconds that the specimen takes over the lines of a file. udfs.py puts it beside this.

import { readFileSync } from "node:fs";
import { performance } from "node:perf_hooks";
import { argv, stdout } from "node:process";

import { parseAccessLog } from "./specimen.mjs";

const lines = readFileSync(argv[2], "utf8").trimEnd().split("\n");
const began = performance.now();
const total = lines.reduce((sum, line) => sum + parseAccessLog(line).size, 0n);
stdout.write(`${total ? (performance.now() - began) / 1000 : NaN}\n`);
