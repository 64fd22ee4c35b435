// The buffers of a call, which wit/described.wit lays out.

/** @typedef {{ data: Uint8Array[], text: string[] }} Buffers */

export class Reader {
  #buffers;
  #nextData = 0;
  #nextText = 0;

  /** @param {Buffers} buffers */
  constructor(buffers) {
    this.#buffers = buffers;
  }

  data() {
    return this.#buffers.data[this.#nextData++];
  }

  text() {
    return this.#buffers.text[this.#nextText++];
  }

  /**
   * @template T
   * @param {{ new (buffer: any, offset: number, length: number): T, BYTES_PER_ELEMENT: number }} Type
   * @returns {T}
   */
  numbers(Type) {
    const { buffer, byteOffset, length } = this.data();
    return new Type(buffer, byteOffset, length / Type.BYTES_PER_ELEMENT);
  }
}

export class Writer {
  /** @type {Uint8Array[]} */
  data = [];
  /** @type {string[]} */
  text = [];

  /**
   * @param {{ new (length: number): { set(values: any): void, buffer: ArrayBuffer } }} Type
   * @param {ArrayLike<unknown>} values
   */
  numbers(Type, values) {
    // Several times as fast as the constructor that takes the values.
    const numbers = new Type(values.length);
    numbers.set(values);
    this.data.push(new Uint8Array(numbers.buffer));
  }
}
