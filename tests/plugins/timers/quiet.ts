interface Seen {
  last: bigint;
  warned: boolean;
}

export const quiet = {
  scan(_: Seen | null, second: bigint): [Seen | null, bigint | null] {
    return [{ last: second, warned: false }, null];
  },
  timer: ({ last, warned }: Seen) => new Date((Number(last) + (warned ? 6 : 3)) * 1000),
  onTimer({ last, warned }: Seen): [Seen | null, bigint] {
    return warned ? [null, -last] : [{ last, warned: true }, last];
  },
  migrate: (last: bigint): Seen => ({ last, warned: false }),
};
