// What a plugin can import from the host, for editors and type checkers.

declare module "wasmhost:plugin/config@0.1.0" {
  export function get(name: string): string | null;
}

declare module "wasmhost:plugin/files@0.1.0" {
  export function read(path: string): Uint8Array;
  export function readText(path: string): string;
}

declare module "wasmhost:plugin/http@0.1.0" {
  export interface Request {
    method: string;
    url: string;
    headers: [string, string][];
    body: Uint8Array;
    manualRedirects: boolean;
  }
  export interface Response {
    status: number;
    url: string;
    headers: [string, string][];
    body: Uint8Array;
  }
  export function send(request: Request): Response;
}

declare module "wasmhost:plugin/log@0.1.0" {
  export function write(message: string): void;
}

declare module "wasi:random/random@0.2.0" {
  export function getRandomU64(): bigint;
}
