// The connection to the service. It asks for one update at a time, so nothing piles up behind a slow screen.

const arrayTypes = {
  f4: Float32Array,
  f8: Float64Array,
  u1: Uint8Array,
  u2: Uint16Array,
  u4: Uint32Array,
  u8: BigUint64Array,
  i1: Int8Array,
  i2: Int16Array,
  i4: Int32Array,
  i8: BigInt64Array,
};
const retryMilliseconds = 700;
const patienceMilliseconds = 10_000;

/** The header, with `arrays` as a Map from each name to its description and `values`. */
export function decode(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const message = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  let end = 4 + length;
  const arrays = message.arrays.map((array) => {
    const size = array.shape.reduce((product, side) => product * side, 1);
    const values = new arrayTypes[array.dtype.slice(1)](buffer, Math.ceil(end / 8) * 8, size);
    end = values.byteOffset + values.byteLength;
    return [array.name, { ...array, values }];
  });
  return { ...message, arrays: new Map(arrays) };
}

/** `topics()` says what to ask for, `onUpdate` gets each update's messages, and `onLink` whether the service is there. */
export function connectFeed(handlers) {
  const address = new URL(`api/live${location.search}`, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  const socket = new WebSocket(address);
  socket.binaryType = "arraybuffer";
  let messages = [];
  let watchdog = 0;

  const giveUp = () => {
    clearTimeout(watchdog);
    Object.assign(socket, { onopen: null, onmessage: null, onclose: null });
    socket.close();
    handlers.onLink(false);
    setTimeout(() => connectFeed(handlers), retryMilliseconds);
  };
  // A pulled cable closes nothing.
  const expectAnswer = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(giveUp, patienceMilliseconds);
  };
  const ask = () => {
    if (socket.readyState !== WebSocket.OPEN) return;
    socket.send(JSON.stringify({ topics: handlers.topics() }));
    expectAnswer();
  };

  expectAnswer();
  socket.onclose = giveUp;
  socket.onopen = () => {
    handlers.onLink(true);
    ask();
  };
  socket.onmessage = ({ data }) => {
    messages.push(decode(data));
    expectAnswer();
    if (messages.at(-1).topic !== "progress") return;
    const update = messages;
    messages = [];
    // A hidden page draws no frames.
    if (document.hidden) queueMicrotask(ask);
    else requestAnimationFrame(ask);
    handlers.onUpdate(update);
  };
}
