// A mask that is being drawn, as changes to the one in force. A set of pixels is a Uint32Array with a bit for each, in
// the frame's order, so that a stroke on the largest detector takes milliseconds and 2 MB at most.

export function addPixels(set, first, end) {
  for (let pixel = first; pixel < end;) {
    const whole = pixel % 32 === 0 && end - pixel >= 32;
    set[pixel >>> 5] |= whole ? -1 : 1 << (pixel & 31);
    pixel += whole ? 32 : 1;
  }
}

/** Visits those from about `first` up to `end`. */
export function forEachPixel(set, visit, first = 0, end = 32 * set.length) {
  for (let index = first >>> 5; index < Math.ceil(end / 32); index++) {
    for (let rest = set[index] | 0; rest !== 0; rest &= rest - 1) visit(32 * index + 31 - Math.clz32(rest & -rest));
  }
}

export function countPixels(set) {
  let count = 0;
  forEachPixel(set, () => count++);
  return count;
}

export class MaskDraft {
  /** The pixels that it masks and unmasks. None is in both. */
  added;
  removed;
  #strokes = [];
  #undone = [];

  constructor({ rows, columns }) {
    Object.assign(this, { rows, columns });
    this.clear();
  }

  noPixels() {
    return new Uint32Array(Math.ceil((this.rows * this.columns) / 32));
  }

  get canUndo() {
    return this.#strokes.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  draw(pixels, masks) {
    const first = pixels.findIndex(Boolean);
    this.#undone = [];
    this.#add({ first, words: pixels.slice(first, pixels.findLastIndex(Boolean) + 1), masks });
  }

  undo() {
    if (!this.canUndo) return;
    const [strokes, undone] = [this.#strokes, [...this.#undone, this.#strokes.pop()]];
    this.clear();
    for (const stroke of strokes) this.#add(stroke);
    this.#undone = undone;
  }

  redo() {
    if (this.canRedo) this.#add(this.#undone.pop());
  }

  clear() {
    [this.added, this.removed, this.#strokes, this.#undone] = [this.noPixels(), this.noPixels(), [], []];
  }

  /** `inForce` has the pixels of the `user`'s masks, and the `fixed` ones: the gaps and the detector's own mask. */
  over({ user, fixed }) {
    return {
      all: user.map((word, index) => fixed[index] | this.added[index] | (word & ~this.removed[index])),
      gained: user.map((word, index) => this.added[index] & ~word & ~fixed[index]),
      freed: user.map((word, index) => this.removed[index] & word & ~fixed[index]),
    };
  }

  #add(stroke) {
    const { first, words, masks } = stroke;
    const [into, outOf] = masks ? [this.added, this.removed] : [this.removed, this.added];
    for (let index = 0; index < words.length; index++) {
      into[first + index] |= words[index];
      outOf[first + index] &= ~words[index];
    }
    this.#strokes.push(stroke);
  }
}
