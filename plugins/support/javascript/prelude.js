// Runs before a plugin's own code.

import { getRandomU64 } from "wasi:random/random@0.2.0";

import console from "./console.js";
import "./locales.js";

Object.assign(globalThis, { console });

// The engine's generator is seeded by the build, so every instance would draw the same numbers.
Math.random = () => Number(getRandomU64() >> 11n) / 2 ** 53;
