// Turns pen strokes into an image like those of the data set. Each of those was a 32×32 bitmap whose
// ink was then counted in blocks of 4×4. Its digit fills the height, is centred, and has about the
// same amount of ink as any other, so a 1 has a much thicker line than an 8.

const SIDE = 32;
const WIDEST = 22;
const INK = 310;
/** The radii of the pens that are tried, thinnest first. */
const PENS = Array.from({ length: 16 }, (_, n) => 1.6 + 0.2 * n);

/** 64 pixels from 0 to 1. A stroke is a list of `[x, y]`, of any size and in any place. */
export function toPixels(strokes) {
  let pixels;
  for (const pen of PENS) {
    pixels = count(fit(strokes, pen), pen);
    if (16 * pixels.reduce((sum, ink) => sum + ink) >= INK) break;
  }
  return pixels;
}

/** The strokes, moved and scaled to where `pen` would draw them in the bitmap. */
function fit(strokes, pen) {
  const points = strokes.flat();
  const [across, down] = [0, 1].map((axis) => {
    const low = points.reduce((low, point) => Math.min(low, point[axis]), Infinity);
    const high = points.reduce((high, point) => Math.max(high, point[axis]), -Infinity);
    return { middle: (low + high) / 2, size: Math.max(high - low, 1e-6) };
  });
  const scaleY = (SIDE - 2 * pen) / down.size;
  const scaleX = Math.min(scaleY, (WIDEST - 2 * pen) / across.size);
  const place = ([x, y]) => [
    SIDE / 2 + (x - across.middle) * scaleX,
    SIDE / 2 + (y - down.middle) * scaleY,
  ];
  return strokes.map((stroke) => stroke.map(place));
}

/** Draws the strokes, and gives the share of each block that has ink. */
function count(strokes, pen) {
  const bitmap = new Uint8Array(SIDE * SIDE);
  for (const stroke of strokes) {
    stroke.forEach(([x, y], n) => {
      const [fromX, fromY] = stroke[Math.max(n - 1, 0)];
      const dabs = Math.ceil(2 * Math.hypot(x - fromX, y - fromY)) || 1;
      for (let k = 1; k <= dabs; k++) {
        dab(bitmap, fromX + ((x - fromX) * k) / dabs, fromY + ((y - fromY) * k) / dabs, pen);
      }
    });
  }
  const pixels = new Float32Array(64);
  bitmap.forEach((ink, n) => {
    const [row, column] = [Math.floor(n / SIDE), n % SIDE];
    pixels[8 * (row >> 2) + (column >> 2)] += ink / 16;
  });
  return pixels;
}

function dab(bitmap, x, y, pen) {
  for (let row = Math.max(Math.floor(y - pen), 0); row < Math.min(y + pen, SIDE); row++) {
    for (let column = Math.max(Math.floor(x - pen), 0); column < Math.min(x + pen, SIDE); column++) {
      if ((column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2 <= pen ** 2) bitmap[row * SIDE + column] = 1;
    }
  }
}
