// A source for tests and benchmarks. The one in each language has the same functions.

import { readFileSync } from "node:fs";

const ACCESS = /^(\S+) \S+ (\S+) \[([^\]]+)\] "(\S+) (\S+) [^"]*" (\d{3}) (\d+|-)/;
const leaked: Uint8Array[] = [];
let called = 0n;

interface Parcel {
  labelText: string;
  weight?: number;
  tags: (string | null)[];
}

interface Request {
  client: string;
  user: string | null;
  time: string;
  method: string;
  path: string;
  status: bigint;
  size: bigint;
}

export const sameFlag = (value: boolean): boolean => value;
export const sameInt = (value: bigint): bigint => value;
export const sameFloat = (value: number): number => value;
export const sameString = (value: string): string => value;
export const sameText = (value: string | null): string | null => value;
export const sameBytes = (value: Uint8Array): Uint8Array => value;
export const sameTime = (value: Date): Date => value;
export const sameMatrix = (value: bigint[][]): bigint[][] => value;
export const sameCounts = (value: Map<string, bigint>): Map<string, bigint> => value;
export const sameParcel = (value: Parcel | null): Parcel | null => value;

export function countChars(text: string): bigint {
  return BigInt([...text].length);
}

export function repeat(text: string, times: bigint): string {
  return text.repeat(Number(times));
}

export function setting(name: string): string | undefined {
  return process.env[name];
}

/** How often this instance has been asked. */
export function calls(): bigint {
  return ++called;
}

export function refuse(text: string): string {
  throw new Error(text);
}

export function parseAccessLog(line: string): Request {
  const found = ACCESS.exec(line);
  if (!found) {
    throw new Error("not a line of an access log");
  }
  const [, client, user, time, method, path, status, size] = found;
  return {
    client,
    user: user === "-" ? null : user,
    time,
    method,
    path,
    status: BigInt(status),
    size: size === "-" ? 0n : BigInt(size),
  };
}

/** Does as it is told, and then returns the order. */
export function obey(order: string): string {
  if (order.startsWith("read ")) {
    return readFileSync(order.slice(5), "utf8");
  }
  switch (order) {
    case "panic":
      throw new Error("told to");
    case "spin":
      for (;;) {}
    case "recurse":
      obey(order);
      break;
    case "hoard":
      leaked.push(new Uint8Array(1 << 30));
      break;
    case "leak":
      leaked.push(new Uint8Array(1 << 20));
      break;
    case "chatter":
      for (let line = 0; line < 1000; line++) {
        console.log("line", line);
      }
  }
  return order;
}

/** An aggregate: a group's parts in order. It refuses `bad`, but only after adding it. */
export const joined = {
  step(parts: string[] | null, part: string): string[] {
    (parts ??= []).push(part);
    if (part === "bad") {
      throw new Error("a bad part");
    }
    return parts;
  },
  merge: (earlier: string[], later: string[]): string[] => [...earlier, ...later],
  finish: (parts: string[]): string => parts.join(""),
};

/** A scan: a key's last three numbers, which are its state too. A 0 forgets the key. */
export const recent = {
  scan(last: bigint[] | null, n: bigint): [bigint[] | null, bigint[]] {
    (last ??= []).push(n);
    if (n < 0) {
      throw new Error("a negative number");
    }
    last.splice(0, last.length - 3);
    return [n ? last : null, last];
  },
};
