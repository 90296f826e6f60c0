// Ways to write a digit that the data set's writers seldom or never used: nearly all of their 7s have a
// bar, for one. The network trains on these too.
//
// A point is two figures, across and down, on a grid of 0 to 9. A comma lifts the pen.

const STYLES = [
  [0, '30 02 07 29 49 67 62 30'],
  [1, '00 09'],
  [1, '30 09'],
  [1, '02 20 29, 09 49'],
  [2, '01 20 40 52 44 09 69'],
  [2, '11 30 50 63 47 19 08 16 47 79'],
  [2, '00 50 08 78'],
  [2, '21 40 61 64 48 19 07 25 56 88'],
  [3, '00 50 24 55 67 49 08'],
  [4, '00 05 65, 50 59'],
  [4, '10 04 15 54, 60 49'],
  [4, '00 04 54, 50 59'],
  [4, '20 05 74, 60 49'],
  [4, '49 40 06 66'],
  [5, '60 10 04 43 66 58 39 08'],
  [5, '80 31 24 45 47 29 08'],
  [6, '40 13 06 19 49 67 55 25 07'],
  [7, '00 60 29'],
  [7, '02 00 60 53 49'],
  [8, '51 30 11 13 46 48 29 08 16 53 61'],
  [9, '51 30 10 02 14 34 51 59'],
  [9, '61 40 11 03 14 43 61 39'],
  [9, '50 20 01 03 24 53 50 49'],
];

/** Each style's digit and strokes. */
export const styles = STYLES.map(([digit, text]) => {
  const stroke = (points) => points.split(' ').map((point) => [...point].map(Number));
  return { digit, strokes: text.split(', ').map(stroke) };
});
