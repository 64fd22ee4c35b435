/** Something that the author must mend or install. */
export class Problem extends Error {
  /**
   * @param {string} message
   * @param {string} [help]
   */
  constructor(message, help) {
    super(message);
    this.help = help;
  }
}
