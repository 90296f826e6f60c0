// The loss curve, on a logarithmic axis.

const TICKS = [3, 1, 0.3, 0.1, 0.03, 0.01];
const MARGIN = { left: 38, right: 18, top: 10, bottom: 24 };
/** The bold line is the mean of this many steps. */
const SMOOTHING = 25;

/** Draws the `losses` so far, of a run of `steps` steps. */
export function drawChart(canvas, losses, steps) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext('2d');
  pen.scale(devicePixelRatio, devicePixelRatio);
  const colour = (name) => getComputedStyle(canvas).getPropertyValue(name);

  const [high, low] = [TICKS[0], TICKS.at(-1)];
  const x = (step) => MARGIN.left + ((width - MARGIN.left - MARGIN.right) * step) / steps;
  const y = (loss) => {
    const share = Math.log(high / Math.min(Math.max(loss, low), high)) / Math.log(high / low);
    return MARGIN.top + (height - MARGIN.top - MARGIN.bottom) * share;
  };
  const line = (points, name, thickness) => {
    pen.strokeStyle = colour(name);
    pen.lineWidth = thickness;
    pen.lineJoin = 'round';
    pen.beginPath();
    points.forEach(([step, loss]) => pen.lineTo(x(step), y(loss)));
    pen.stroke();
  };

  pen.font = '12px system-ui, sans-serif';
  pen.fillStyle = colour('--muted');
  pen.textAlign = 'right';
  for (const tick of TICKS) {
    line([[0, tick], [steps, tick]], '--line', 1);
    pen.fillText(tick, MARGIN.left - 8, y(tick) + 4);
  }
  pen.textAlign = 'center';
  for (let n = 0; n <= 5; n++) pen.fillText((steps * n) / 5, x((steps * n) / 5), height - 4);

  const recentMean = (_, step) => {
    const recent = losses.slice(Math.max(step + 1 - SMOOTHING, 0), step + 1);
    return [step, recent.reduce((sum, loss) => sum + loss) / recent.length];
  };
  line([...losses.entries()], '--faint', 1);
  line(losses.map(recentMean), '--accent', 2.5);
}
