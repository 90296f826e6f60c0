// A canvas to draw on, with a mouse, a pen or a finger.

export class Pad {
  /** Lists of `[x, y]`, in the canvas's own pixels. */
  strokes = [];
  #canvas;
  #changed;
  /** The pointer that is drawing. A second finger is ignored. */
  #pointer = null;

  constructor(canvas, changed) {
    this.#canvas = canvas;
    this.#changed = changed;
    canvas.onpointerdown = (event) => {
      if (this.#pointer !== null || event.button !== 0) return;
      this.#pointer = event.pointerId;
      canvas.setPointerCapture(event.pointerId);
      this.strokes.push([]);
      this.#extend(event);
    };
    canvas.onpointermove = (event) => {
      if (event.pointerId === this.#pointer) this.#extend(event);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      if (event.pointerId === this.#pointer) this.#pointer = null;
    };
  }

  clear() {
    this.strokes = [];
    this.#pointer = null;
    this.#canvas.getContext('2d').clearRect(0, 0, this.#canvas.width, this.#canvas.height);
    this.#changed();
  }

  #extend({ clientX, clientY }) {
    const { width, height } = this.#canvas;
    const box = this.#canvas.getBoundingClientRect();
    const within = (share) => Math.min(Math.max(share, 0), 1);
    const point = [
      width * within((clientX - box.left) / box.width),
      height * within((clientY - box.top) / box.height),
    ];
    const stroke = this.strokes.at(-1);
    const pen = this.#canvas.getContext('2d');
    pen.lineWidth = width / 18;
    pen.lineCap = 'round';
    pen.strokeStyle = getComputedStyle(this.#canvas).color;
    pen.beginPath();
    pen.moveTo(...(stroke.at(-1) ?? point));
    pen.lineTo(...point);
    pen.stroke();
    stroke.push(point);
    this.#changed();
  }
}
