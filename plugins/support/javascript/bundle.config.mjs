// What jco's bundler must know about wasmhost.

import { fileURLToPath } from "node:url";

export default {
  external: /^wasmhost:/,
  transform: {
    target: "esnext",
    inject: { console: fileURLToPath(new URL("console.js", import.meta.url)) },
  },
};
