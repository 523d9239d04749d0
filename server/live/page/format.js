// Numbers as people read them.

const superscripts = "⁰¹²³⁴⁵⁶⁷⁸⁹";

export function powerOfTen(exponent) {
  return `10${String(exponent).replace("-", "⁻").replace(/\d/g, (digit) => superscripts[digit])}`;
}

export function trueMinus(text) {
  return text.replace("-", "−");
}

/** Whole numbers, in groups of three. */
export function count(value) {
  return trueMinus(String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, "\u202f"));
}

export function significant(value, digits = 5) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size >= 1e9 || size < 1e-4) {
    const [mantissa, exponent] = value.toExponential(digits - 1).split("e");
    return `${trueMinus(mantissa)}×${powerOfTen(Number(exponent))}`;
  }
  return size >= 10 ** (digits - 1) ? count(value) : trueMinus(value.toPrecision(digits));
}

export function withUnit(value, symbol, digits = 5) {
  const text = significant(value, digits);
  if (!symbol || !Number.isFinite(value)) return text;
  return symbol === "°" ? `${text}°` : `${text} ${symbol}`;
}

export function frequency(hertz) {
  return hertz >= 999.5 ? withUnit(hertz / 1000, "kHz", 3) : withUnit(hertz, "Hz", 3);
}
