// The plan on the canvas. A place is metres to the right and up, and a point is CSS pixels.
const INK = "#1e2026", BLUE = "#286edc";
const RING_COLORS = { confirmed: "#16803c", corrected: "#7c3aed" };
const STYLES = new Map(data.styles.map(([name, radius, rgb]) => [name, { radius, color: `rgb(${rgb})` }]));
const OTHER_STYLE = { radius: 5, color: "#696e78" };
const MAX_LABELS = 250, MAX_SYMBOLS = 3000, MIN_SCALE = 1e-4, MAX_SCALE = 200;

const dot = (one, other) => one.reduce((sum, own, axis) => sum + own * other[axis], 0);
const placeOf = position => [dot(data.axes[0], position), dot(data.axes[1], position)];
const styleOf = name => STYLES.get(name) ?? OTHER_STYLE;

// Returns a position in the map's frame, moved by so many metres to the right and up on the plan.
function shifted(position, right, up) {
  const moved = position.map((own, axis) => own + right * data.axes[0][axis] + up * data.axes[1][axis]);
  return moved.map(metres => Number(metres.toFixed(3)));
}

function drawSymbol(pen, x, y, { radius, color }, verdict, change) {
  const stroke = (style, width, trace) => {
    pen.beginPath();
    trace();
    pen.strokeStyle = style;
    pen.lineWidth = width;
    pen.stroke();
  };
  const circle = size => () => pen.arc(x, y, size, 0, 2 * Math.PI);
  const reach = radius + 3;
  pen.globalAlpha = verdict === "rejected" || change === "gone" ? 0.35 : 1;
  stroke(INK, 1.5, circle(radius));
  pen.fillStyle = color;
  pen.fill();
  pen.globalAlpha = 1;
  if (RING_COLORS[verdict]) stroke(RING_COLORS[verdict], 2.5, circle(reach));
  if (verdict === "rejected") {
    stroke("#c62828", 2, () => {
      for (const slope of [1, -1]) {
        pen.moveTo(x - reach, y - slope * reach);
        pen.lineTo(x + reach, y + slope * reach);
      }
    });
  } else if (change === "new" || change === "gone") {
    pen.setLineDash(change === "gone" ? [3, 2] : []);
    const half = reach + 2;
    stroke(change === "new" ? "#0891b2" : "#c2410c", 2, () => pen.rect(x - half, y - half, 2 * half, 2 * half));
    pen.setLineDash([]);
  }
}

class Plan {
  // `onClick` gets the marks under the pointer, nearest first, and the place that was clicked.
  constructor(canvas, onClick) {
    Object.assign(this, { canvas, onClick, marks: [], selected: null, pen: canvas.getContext("2d") });
    if (data.ground) {
      this.ground = Object.assign(new Image(), { src: data.ground.picture, onload: () => this.redraw() });
    }
    this.listen();
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  // A mark is a landmark with its state, style and place.
  show(marks, selected) {
    // What hangs on a pole shares its place, so the smaller symbols go on top.
    if (marks !== this.given) this.marks = marks.toSorted((a, b) => b.style.radius - a.style.radius);
    Object.assign(this, { given: marks, selected });
    this.redraw();
  }

  fit() {
    const [left, bottom, right, top] = data.bounds;
    const { clientWidth, clientHeight } = this.canvas;
    this.middle = [(left + right) / 2, (bottom + top) / 2];
    const scale = 0.9 * Math.min(clientWidth / (right - left + 10), clientHeight / (top - bottom + 10));
    this.scale = Math.max(scale, MIN_SCALE);
    this.redraw();
  }

  reveal(place) {
    const [x, y] = this.pointOf(place), { clientWidth, clientHeight } = this.canvas;
    if (Math.min(x, y, clientWidth - x, clientHeight - y) < 30) this.middle = [...place];
    this.redraw();
  }

  zoom(factor, about = this.pointOf(this.selected?.place ?? this.middle)) {
    const before = this.placeAt(about);
    this.scale = Math.min(Math.max(this.scale * factor, MIN_SCALE), MAX_SCALE);
    const after = this.placeAt(about);
    this.middle = this.middle.map((own, axis) => own + before[axis] - after[axis]);
    this.redraw();
  }

  pointOf([right, up]) {
    const [x, y] = this.centre();
    return [x + (right - this.middle[0]) * this.scale, y - (up - this.middle[1]) * this.scale];
  }

  placeAt([column, row]) {
    const [x, y] = this.centre();
    return [this.middle[0] + (column - x) / this.scale, this.middle[1] - (row - y) / this.scale];
  }

  centre() {
    this.size ??= [this.canvas.clientWidth, this.canvas.clientHeight];
    return [this.size[0] / 2, this.size[1] / 2];
  }

  listen() {
    const { canvas } = this, pointAt = event => [event.offsetX, event.offsetY];
    let drag = null;
    canvas.addEventListener("wheel", event => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002)), pointAt(event));
    }, { passive: false });
    canvas.onpointerdown = event => {
      canvas.setPointerCapture(event.pointerId);
      drag = { from: pointAt(event), middle: this.middle, hasMoved: false };
    };
    canvas.onpointermove = event => {
      if (!drag) return;
      const across = event.offsetX - drag.from[0], down = event.offsetY - drag.from[1];
      drag.hasMoved ||= Math.hypot(across, down) > 4;
      if (!drag.hasMoved) return;
      this.middle = [drag.middle[0] - across / this.scale, drag.middle[1] + down / this.scale];
      this.redraw();
    };
    canvas.onpointerup = event => {
      if (drag && !drag.hasMoved) this.click(this.placeAt(pointAt(event)));
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
  }

  click(place) {
    const pixels = mark => Math.hypot(mark.place[0] - place[0], mark.place[1] - place[1]) * this.scale;
    const hit = this.marks.filter(mark => pixels(mark) < mark.style.radius + 6);
    this.onClick(hit.sort((a, b) => pixels(a) - pixels(b)), place);
  }

  redraw() {
    this.request ??= requestAnimationFrame(() => {
      this.request = null;
      this.draw();
    });
  }

  draw() {
    const { canvas, pen } = this;
    const [width, height] = (this.size = [canvas.clientWidth, canvas.clientHeight]);
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    this.drawGround();
    this.drawPath();
    const inView = [];
    for (const mark of this.marks) {
      const [x, y] = this.pointOf(mark.place);
      if (x > -15 && y > -15 && x < width + 15 && y < height + 15) inView.push([mark, x, y]);
    }
    this.drawMarks(inView);
    if (inView.length <= MAX_LABELS) this.drawLabels(inView);
    this.drawSelected();
    this.drawScale(height);
  }

  drawGround() {
    if (!this.ground?.naturalWidth) return;
    const [left, bottom, width, height] = data.ground.box, [x, y] = this.pointOf([left, bottom + height]);
    this.pen.imageSmoothingEnabled = width * this.scale < this.ground.naturalWidth;
    this.pen.drawImage(this.ground, x, y, width * this.scale, height * this.scale);
  }

  // The path holds each place once, so it has gaps where a stretch was driven again.
  drawPath() {
    const { pen } = this;
    let last = [Infinity, Infinity];
    pen.beginPath();
    for (const place of data.path) {
      const metres = Math.hypot(place[0] - last[0], place[1] - last[1]);
      if (metres * this.scale < 2) continue;
      const isGap = metres > 6 * data.pathStep + 2 / this.scale;
      pen[isGap ? "moveTo" : "lineTo"](...this.pointOf((last = place)));
    }
    Object.assign(pen, { strokeStyle: BLUE, lineWidth: 1.5 }).stroke();
  }

  drawMarks(inView) {
    const { pen } = this, shrinking = this.scale < 1 ? 0.5 : 1;
    for (const [{ landmark, state, style }, x, y] of inView) {
      const isPlain = state.verdict === "unreviewed" && landmark.change !== "new" && landmark.change !== "gone";
      if (inView.length <= MAX_SYMBOLS) {
        drawSymbol(pen, x, y, { ...style, radius: style.radius * shrinking }, state.verdict, landmark.change);
      } else if (isPlain || state.verdict === "confirmed") {
        pen.fillStyle = RING_COLORS[state.verdict] ?? style.color;
        pen.fillRect(x - 1.5, y - 1.5, 3, 3);
      } else {
        drawSymbol(pen, x, y, { ...style, radius: 1.5 }, state.verdict, landmark.change);
      }
    }
  }

  // A label is left out where it would cover a symbol or another label.
  drawLabels(inView) {
    const { pen } = this;
    const taken = inView.map(([{ style: { radius } }, x, y]) => [x - radius, y - radius, x + radius, y + radius]);
    const isFree = box => taken.every(own => box[0] > own[2] || box[2] < own[0] || box[1] > own[3] || box[3] < own[1]);
    Object.assign(pen, { fillStyle: INK, strokeStyle: "#fffc", lineWidth: 3, lineJoin: "round" });
    for (const [{ landmark, state, style }, x, y] of inView) {
      const text = `${landmark.id} ${state.kind ?? ""}`.trim().slice(0, 30);
      const width = pen.measureText(text).width, gap = landmark === this.selected?.landmark ? 21 : Math.max(style.radius, 6) + 7;
      const corners = [[x + gap, y - 6], [x - gap - width, y - 6], [x - width / 2, y - gap - 12], [x - width / 2, y + gap]];
      const box = corners.map(([left, top]) => [left, top, left + width, top + 12]).find(isFree);
      if (!box) continue;
      taken.push(box);
      pen.strokeText(text, box[0], box[3] - 2);
      pen.fillText(text, box[0], box[3] - 2);
    }
  }

  drawSelected() {
    if (!this.selected) return;
    const { pen } = this, { landmark, state, style, place } = this.selected, [x, y] = this.pointOf(place);
    pen.beginPath();
    pen.arc(x, y, 17, 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: "#286edc30", strokeStyle: BLUE, lineWidth: 2 }).fill();
    pen.moveTo(x, y);
    pen.lineTo(...this.pointOf(placeOf(Verdicts.asDetected(landmark).position)));
    pen.stroke();
    drawSymbol(pen, x, y, style, state.verdict, landmark.change);
  }

  drawScale(height) {
    const { pen } = this, longest = 140 / this.scale, power = 10 ** Math.floor(Math.log10(longest));
    const metres = [5, 2, 1].find(digit => digit * power <= longest) * power, length = metres * this.scale;
    const text = metres >= 1000 ? `${metres / 1000} km` : `${Number(metres.toPrecision(1))} m`;
    pen.fillStyle = "#fffd";
    pen.fillRect(6, height - 30, length + pen.measureText(text).width + 24, 24);
    pen.fillStyle = INK;
    pen.fillRect(14, height - 15, length, 2);
    for (const x of [14, 13 + length]) pen.fillRect(x, height - 22, 1, 9);
    pen.fillText(text, length + 22, height - 13);
  }
}
