// A mask as the file that another program reads: a byte for each pixel, which is 1 where it is masked.

import { forEachPixel } from "./mask_draft.js";

function bytesOf(pixels, { rows, columns }) {
  const bytes = new Uint8Array(rows * columns);
  forEachPixel(pixels, (pixel) => (bytes[pixel] = 1));
  return bytes;
}

function edfFile(pixels, shape) {
  const fields = {
    HeaderID: "EH:000001:000000:000000",
    Image: 1,
    ByteOrder: "LowByteFirst",
    DataType: "UnsignedByte",
    Dim_1: shape.columns,
    Dim_2: shape.rows,
    Size: shape.rows * shape.columns,
  };
  const lines = Object.entries(fields).map(([key, value]) => `${key} = ${value} ;\n`);
  return new Blob([`{\n${lines.join("")}`.padEnd(510), "}\n", bytesOf(pixels, shape)]);
}

/** A compressed TIFF of one strip. Dioptas shows a frame upside down, and wants its mask so. */
async function dioptasFile(pixels, shape) {
  const { rows, columns } = shape;
  const bytes = bytesOf(pixels, shape);
  const lines = Array.from({ length: rows }, (_, row) => bytes.subarray(row * columns, (row + 1) * columns));
  const packing = new Blob(lines.reverse()).stream().pipeThrough(new CompressionStream("deflate"));
  const strip = await new Response(packing).arrayBuffer();
  const [short, long, deflate, start] = [3, 4, 8, 128];
  const tags = [
    [256, long, columns],
    [257, long, rows],
    [258, short, 8],
    [259, short, deflate],
    [262, short, 1],
    [273, long, start],
    [277, short, 1],
    [278, long, rows],
    [279, long, strip.byteLength],
  ];
  const entries = Uint32Array.from(tags.flatMap(([tag, type, value]) => [tag + (type << 16), 1, value]));
  const head = new Blob(["II*\0", Uint32Array.of(8), Uint16Array.of(tags.length), entries]);
  return new Blob([head, new Uint8Array(start - head.size), strip]);
}

export const maskFormats = [
  { label: "For pyFAI (.edf)", ending: "edf", encode: edfFile },
  { label: "For Dioptas (.mask)", ending: "mask", encode: dioptasFile },
];
