// What the guest uses of WASI, for type checkers.

declare module "wasi:cli/environment@0.2.12" {
  export function getEnvironment(): [string, string][];
}

declare module "wasi:filesystem/preopens@0.2.12" {
  interface Descriptor {
    openAt(pathFlags: object, path: string, openFlags: object, flags: object): Descriptor;
    read(length: bigint, offset: bigint): [Uint8Array, boolean];
  }
  export function getDirectories(): [Descriptor, string][];
}
