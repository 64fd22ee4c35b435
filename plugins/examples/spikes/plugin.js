// Scores each value against a moving average and variance of those before it.

/** @typedef {{ count: number, mean: number, variance: number }} Baseline */

// The first values count alike. From this many on, older ones fade.
const MEMORY = 50;
const WARM_UP = 5;

export const spikeScore = {
  /**
   * @param {Baseline | null} before
   * @param {number} value
   * @returns {[Baseline, number | null]}
   */
  scan(before, value) {
    if (!Number.isFinite(value * value)) {
      // It would spoil the baseline for good. An error leaves that as it was.
      throw `${value} is no measurement`;
    }
    const { count, mean, variance } = before ?? { count: 0, mean: 0, variance: 0 };
    const weight = 1 / (count + 1);
    const distance = value - mean;
    const after = {
      count: Math.min(count + 1, MEMORY),
      mean: mean + weight * distance,
      variance: (1 - weight) * (variance + weight * distance ** 2),
    };
    const score = distance === 0 ? 0 : distance / Math.sqrt(variance);
    return [after, count < WARM_UP ? null : score];
  },
};
