// Turns pen strokes into an image like those of the data set. Each of those was a 32×32 bitmap whose
// ink was then counted in blocks of 4×4. Its digit fills the height, is centred, and has about the
// same width and amount of ink as any other, so a 1 has a much thicker line than an 8.

const SIDE = 32;
const WIDTH = 24;
const INK = 310;
/** A narrow digit is widened by at most this factor. */
const STRETCH = 1.5;
/** The share of a digit's slant that is taken out. */
const UPRIGHT = 0.7;
/** The radii of the pens that are tried, thinnest first. */
const PENS = Array.from({ length: 16 }, (_, n) => 1.6 + 0.2 * n);

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** 64 pixels from 0 to 1. A stroke is a list of `[x, y]`, of any size and in any place. */
export function toPixels(strokes) {
  const points = straighten(resample(strokes));
  let pixels;
  for (const pen of PENS) {
    pixels = draw(fit(points, pen), pen);
    if (16 * sum(pixels) >= INK) break;
  }
  return pixels;
}

/** The middle and the size of the points' box, across and down. */
function extents(points) {
  return [0, 1].map((axis) => {
    const low = points.reduce((low, point) => Math.min(low, point[axis]), Infinity);
    const high = points.reduce((high, point) => Math.max(high, point[axis]), -Infinity);
    return { middle: (low + high) / 2, size: Math.max(high - low, 1e-6) };
  });
}

/** Evenly spaced points along the strokes, so that the speed of the hand does not matter. */
function resample(strokes) {
  const spacing = Math.max(...extents(strokes.flat()).map(({ size }) => size)) / 60;
  const points = [];
  for (const stroke of strokes) {
    let [x, y] = stroke[0];
    points.push([x, y]);
    for (const [toX, toY] of stroke) {
      for (let left = Math.hypot(toX - x, toY - y); left >= spacing; left -= spacing) {
        x += ((toX - x) * spacing) / left;
        y += ((toY - y) * spacing) / left;
        points.push([x, y]);
      }
    }
  }
  return points;
}

/** Shears the points against their slant, which is the slope of `x` over `y` by least squares. */
function straighten(points) {
  const middle = sum(points.map(([, y]) => y)) / points.length;
  const spread = sum(points.map(([, y]) => (y - middle) ** 2));
  const slant = spread < 1e-9 ? 0 : sum(points.map(([x, y]) => x * (y - middle))) / spread;
  return points.map(([x, y]) => [x - UPRIGHT * slant * y, y]);
}

/** Moves and scales the points to where `pen` would draw them in the bitmap. */
function fit(points, pen) {
  const [across, down] = extents(points);
  const scaleY = (SIDE - 2 * pen) / down.size;
  const scaleX = Math.min(STRETCH * scaleY, (WIDTH - 2 * pen) / across.size);
  return points.map(([x, y]) => [
    SIDE / 2 + (x - across.middle) * scaleX,
    SIDE / 2 + (y - down.middle) * scaleY,
  ]);
}

/** The share of each block that is within `pen` of some point. */
function draw(points, pen) {
  const pixels = new Float32Array(64);
  for (let row = 0; row < SIDE; row++) {
    const near = points.filter(([, y]) => Math.abs(row + 0.5 - y) <= pen);
    for (let column = 0; column < SIDE; column++) {
      const covers = ([x, y]) => (column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2 <= pen ** 2;
      if (near.some(covers)) pixels[8 * (row >> 2) + (column >> 2)] += 1 / 16;
    }
  }
  return pixels;
}
