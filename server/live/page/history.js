// The page's copy of a waterfall or of a reduction's trends, kept up from messages that hold the rows from `from` on.

const mostRows = 1024;

export class History {
  rows = 0;
  version = 0;
  frame = new Float64Array(mostRows);
  time = new Float64Array(mostRows);

  /** From a message that starts at the first row. */
  constructor(message) {
    const table = History.#tableOf(message);
    const { series, run, first, stride, by_result: byResult, counts, bins, names } = message;
    Object.assign(this, { series, run, first, stride, byResult, counts, bins, names });
    this.width = table.shape.slice(1).reduce((product, side) => product * side, 1);
    this.values = new table.values.constructor(mostRows * this.width);
    // Where a waterfall's row stands for several frames, `values` are their highest.
    this.lowest = message.arrays.has("lowest") ? new Float32Array(this.values.length) : this.values;
    this.columns = table.shape[1];
    // How many frames after its row's first each of those extremes came.
    const offsets = () => (stride > 1 ? new Uint32Array(mostRows * this.columns) : null);
    this.offsets = { highest_at: offsets(), lowest_at: offsets() };
    this.axis = [...message.arrays.values()].find((array) => array.dims.length > 0);
  }

  static #tableOf(message) {
    return message.arrays.get(message.names ? "values" : "intensity");
  }

  apply(message) {
    const table = History.#tableOf(message);
    this.values.set(table.values, message.from * this.width);
    if (this.lowest !== this.values) this.lowest.set(message.arrays.get("lowest").values, message.from * this.width);
    for (const [name, all] of Object.entries(this.offsets)) {
      all?.set(message.arrays.get(name).values, message.from * this.columns);
    }
    this.frame.set(message.arrays.get("frame").values, message.from);
    this.time.set(message.arrays.get("time").values, message.from);
    this.rows = message.from + table.shape[0];
    this.version++;
  }

  /** From the first row's start to the last one's end, with a lone frame in the middle of its row. */
  get extent() {
    return [this.first - 0.5, this.first + this.rows * this.stride - 0.5];
  }

  get label() {
    return this.counts || (this.byResult ? "sum" : "frame");
  }

  middleOf(row) {
    return this.first + (row + 0.5) * this.stride - 0.5;
  }

  frameOfHighest(row, column) {
    return this.frame[row] + (this.offsets.highest_at?.[row * this.columns + column] ?? 0);
  }

  frameOfLowest(row, column) {
    return this.frame[row] + (this.offsets.lowest_at?.[row * this.columns + column] ?? 0);
  }

  /** The first and the last frame from one position to another. The end of the last sum is not known, so infinite. */
  framesBetween(low, high) {
    const last = this.first + this.rows * this.stride - 1;
    const ends = [low, high].map((end) => Math.min(Math.max(Math.round(end), this.first), last));
    if (!this.byResult) return ends;
    const [firstRow, lastRow] = ends.map((end) => this.rowAt(end));
    return [this.frame[firstRow], lastRow + 1 < this.rows ? this.frame[lastRow + 1] - 1 : Infinity];
  }

  /** Those that a row stands for. */
  framesOf(row) {
    const start = this.first + row * this.stride;
    const [first, last] = this.framesBetween(start, start + this.stride - 1);
    return [first, Math.min(last, Number.MAX_SAFE_INTEGER)];
  }

  /** Where a frame lies along the history. */
  positionOf(frame) {
    if (!this.byResult) return frame;
    return this.middleOf(this.frame.subarray(0, this.rows).findLastIndex((first) => first <= frame));
  }

  /** −1 outside the history. */
  rowAt(position) {
    const row = Math.floor((position - this.extent[0]) / this.stride);
    return row >= 0 && row < this.rows ? row : -1;
  }
}
