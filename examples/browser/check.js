// Serves the page, lets it train in a headless Chromium, and draws each digit with a mouse and with a
// finger. Run `npm install && npm test` in this folder; an argument names a folder for screenshots.
// CHROMIUM is the browser's path, if it is not `chromium` on PATH.

import assert from 'node:assert/strict';
import { execSync, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { chromium } from 'playwright-core';

/** Points on an ellipse, between two angles in degrees that turn clockwise from the right. */
function arc(x, y, across, down, from, to) {
  return Array.from({ length: 17 }, (_, n) => {
    const angle = ((from + ((to - from) * n) / 16) * Math.PI) / 180;
    return [x + across * Math.cos(angle), y + down * Math.sin(angle)];
  });
}

/** The strokes of each digit, in a square of 100. */
const DIGITS = [
  [arc(50, 50, 28, 45, -90, -450)],
  [[[52, 5], [49, 95]]],
  [[...arc(50, 28, 26, 23, -170, 30), [22, 95], [82, 95]]],
  [[...arc(47, 27, 26, 22, -150, 90), ...arc(47, 72, 30, 23, -90, 150)]],
  [[[42, 5], [18, 62], [85, 62]], [[66, 25], [64, 95]]],
  [[[78, 5], [32, 5], ...arc(48, 68, 30, 27, -130, 145)]],
  [[[66, 5], [42, 22], [28, 48], ...arc(51, 72, 26, 23, 180, -170)]],
  [[[20, 6], [80, 6], [42, 95]]],
  [arc(50, 26, 22, 21, 90, 450), arc(50, 71, 27, 24, -90, 270)],
  [[...arc(50, 28, 25, 23, 0, -360), [72, 70], [62, 95]]],
];

async function mouse(page) {
  return {
    down: (x, y) => page.mouse.move(x, y).then(() => page.mouse.down()),
    move: (x, y) => page.mouse.move(x, y),
    up: () => page.mouse.up(),
  };
}

async function finger(page) {
  const session = await page.context().newCDPSession(page);
  const touch = (type, ...touchPoints) => session.send('Input.dispatchTouchEvent', { type, touchPoints });
  return {
    down: (x, y) => touch('touchStart', { x, y }),
    move: (x, y) => touch('touchMove', { x, y }),
    up: () => touch('touchEnd'),
  };
}

/** The digits are drawn at `size` times the pad's, in its top left corner. */
const VISITORS = [
  { name: 'desktop', hand: mouse, size: 1, viewport: { width: 1100, height: 780 } },
  { name: 'phone', hand: finger, size: 0.5, viewport: { width: 390, height: 800 }, hasTouch: true, colorScheme: 'dark' },
];

async function visit(browser, address, { name, hand, size, ...device }) {
  const page = await browser.newPage(device);
  await page.goto(address);
  await page.locator('#status', { hasText: /Trained|Failed/ }).waitFor({ timeout: 300_000 });
  const accuracy = await page.textContent('#accuracy');
  assert.equal(await page.textContent('#error'), '');
  assert.ok(parseFloat(accuracy) > 90, `the test accuracy is ${accuracy}`);

  const pen = await hand(page);
  let read = '';
  for (const strokes of DIGITS) {
    await page.click('#clear');
    assert.equal(await page.textContent('#guess'), '?');
    await page.locator('#pad').scrollIntoViewIfNeeded();
    const pad = await page.locator('#pad').boundingBox();
    const place = ([x, y]) => [pad.x + (pad.width * size * (x + 10)) / 120, pad.y + (pad.height * size * (y + 10)) / 120];
    for (const [first, ...rest] of strokes) {
      await pen.down(...place(first));
      for (const point of rest) await pen.move(...place(point));
      await pen.up();
    }
    read += await page.textContent('#guess');
  }
  if (process.argv[2]) await page.screenshot({ path: `${process.argv[2]}/${name}.png`, fullPage: true });
  console.log(`${name}: test accuracy ${accuracy}, read ${read}`);
  assert.equal(read, '0123456789');
  await page.close();
}

const server = spawn('cargo', ['run', '-p', 'browser', '0'], { stdio: ['ignore', 'pipe', 'inherit'] });
let browser;
try {
  const { value: line } = await createInterface(server.stdout)[Symbol.asyncIterator]().next();
  assert.ok(line, 'the server did not start');
  const executablePath = process.env.CHROMIUM ?? execSync('command -v chromium').toString().trim();
  browser = await chromium.launch({ executablePath });
  for (const visitor of VISITORS) await visit(browser, line.replace('open ', ''), visitor);
} finally {
  server.kill();
  await browser?.close();
}
