export const functions = {
  /**
   * @param {string} text
   * @returns {bigint}
   */
  cents(text) {
    const [, units, cents] = /^(\d+)[.](\d\d)$/.exec(text) ?? [];
    if (!units) {
      throw `'${text}' is not a price`;
    }
    return BigInt(units + cents);
  },
};
