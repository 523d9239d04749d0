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
    const { series, run, first, stride, by_result: byResult, names } = message;
    Object.assign(this, { series, run, first, stride, byResult, names });
    this.width = table.shape.slice(1).reduce((product, side) => product * side, 1);
    this.values = new table.values.constructor(mostRows * this.width);
    // Where a waterfall's row stands for several frames, `values` are their highest.
    this.lowest = message.arrays.has("lowest") ? new Float32Array(this.values.length) : this.values;
    this.axis = [...message.arrays.values()].find((array) => array.dims.length > 0);
  }

  static #tableOf(message) {
    return message.arrays.get(message.names ? "values" : "intensity");
  }

  apply(message) {
    const table = History.#tableOf(message);
    this.values.set(table.values, message.from * this.width);
    if (this.lowest !== this.values) this.lowest.set(message.arrays.get("lowest").values, message.from * this.width);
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
    return this.byResult ? "sum" : "frame";
  }

  middleOf(row) {
    return this.first + (row + 0.5) * this.stride - 0.5;
  }

  /** −1 outside the history. */
  rowAt(position) {
    const row = Math.floor((position - this.extent[0]) / this.stride);
    return row >= 0 && row < this.rows ? row : -1;
  }
}
