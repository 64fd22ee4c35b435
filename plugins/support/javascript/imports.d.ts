// What a plugin can import from the host, for editors and type checkers.

declare module "wasmhost:plugin/config@0.1.0" {
  export function get(name: string): string | null;
}

declare module "wasmhost:plugin/files@0.1.0" {
  export function read(path: string): Uint8Array;
  export function readText(path: string): string;
}

declare module "wasmhost:plugin/log@0.1.0" {
  export function write(message: string): void;
}

declare module "wasi:random/random@0.2.0" {
  export function getRandomU64(): bigint;
}
