// The engine has no locales and no time zones, and would ignore any that it is asked for.

const TYPED_ARRAY = Object.getPrototypeOf(Uint8Array);

/**
 * @param {Function} type
 * @param {string} name
 * @param {number} before How many parameters come before the locale and the options.
 */
function guard(type, name, before = 0) {
  const original = type.prototype[name];
  /**
   * @this {unknown}
   * @param {unknown[]} values
   */
  function value(...values) {
    if (values[before] !== undefined || values[before + 1] !== undefined) {
      throw new RangeError(
        `${name} takes no locale, time zone or options here, since there is no Intl`,
      );
    }
    return original.apply(this, values);
  }
  Object.defineProperty(type.prototype, name, { value, writable: true, configurable: true });
}

for (const type of [Array, BigInt, Date, Number, TYPED_ARRAY]) {
  guard(type, "toLocaleString");
}
guard(Date, "toLocaleDateString");
guard(Date, "toLocaleTimeString");
guard(String, "toLocaleLowerCase");
guard(String, "toLocaleUpperCase");
guard(String, "localeCompare", 1);
