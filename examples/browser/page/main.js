// Trains the network between the frames of the page, and shows what it makes of the drawing.

import { drawChart } from './chart.js';
import { Pad } from './pad.js';
import { toPixels } from './pixels.js';
import { styles } from './styles.js';

const STEPS = 1500;
const STEPS_PER_TEST = 100;
/** The milliseconds of each frame that go to training. */
const BUDGET = 20;

const element = (id) => document.getElementById(id);
const percent = (share, digits) => `${(100 * share).toFixed(digits)}%`;

/** Shows the first failure. A panic's message comes before the trap that follows it. */
function fail(message) {
  element('error').textContent ||= message;
  element('status').textContent = 'Failed';
}
addEventListener('error', (event) => fail(event.message));

const page = {
  show_panic(start, len) {
    fail(new TextDecoder().decode(new Uint8Array(network.memory.buffer, start >>> 0, len)));
  },
};
const { instance } = await WebAssembly.instantiateStreaming(fetch('browser.wasm'), { page });
const network = instance.exports;

/** A view is good only until the next call, which may make the memory grow. */
const floats = (address, len) => new Float32Array(network.memory.buffer, address >>> 0, len);

const pad = new Pad(element('pad'), showReading);
const cells = Array.from({ length: 64 }, () => document.createElement('i'));
element('pixels').append(...cells);
const bars = Array.from({ length: 10 }, (_, digit) => {
  const bar = document.createElement('li');
  bar.textContent = digit;
  return bar;
});
element('bars').append(...bars);

let losses = [];
let frame;

function start(seed) {
  cancelAnimationFrame(frame);
  network.start(seed, STEPS);
  for (const { digit, strokes } of styles) {
    floats(network.pixels(), 64).set(toPixels(strokes));
    network.add_style(digit);
  }
  losses = [];
  element('accuracy').textContent = percent(network.accuracy(), 1);
  train();
}

function train() {
  const deadline = performance.now() + BUDGET;
  do {
    losses.push(network.step());
    if (losses.length % STEPS_PER_TEST === 0) {
      element('accuracy').textContent = percent(network.accuracy(), 1);
    }
  } while (losses.length < STEPS && performance.now() < deadline);

  const isDone = losses.length === STEPS;
  element('status').textContent = isDone ? 'Trained' : 'Training';
  element('step').textContent = losses.length;
  element('loss').textContent = losses.at(-1).toFixed(3);
  drawChart(element('chart'), losses, STEPS);
  showReading();
  if (!isDone) frame = requestAnimationFrame(train);
}

function showReading() {
  const isBlank = pad.strokes.length === 0;
  const pixels = isBlank ? new Float32Array(64) : toPixels(pad.strokes);
  floats(network.pixels(), 64).set(pixels);
  const probabilities = isBlank ? Array(10).fill(0) : [...floats(network.read(), 10)];
  const best = isBlank ? null : probabilities.indexOf(Math.max(...probabilities));

  element('hint').hidden = !isBlank;
  element('guess').textContent = best ?? '?';
  element('confidence').textContent = isBlank ? '' : `${percent(probabilities[best], 0)} sure`;
  cells.forEach((cell, n) => (cell.style.opacity = pixels[n]));
  bars.forEach((bar, digit) => {
    bar.style.setProperty('--share', probabilities[digit]);
    bar.classList.toggle('best', digit === best);
  });
}

element('clear').onclick = () => pad.clear();
element('again').onclick = () => start(Math.floor(Math.random() * 2 ** 32));
addEventListener('resize', () => drawChart(element('chart'), losses, STEPS));
start(0);
