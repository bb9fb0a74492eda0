// Draws a scene on the two canvases. A scene that was fetched for another view is stretched to this one.

import { element } from "./dom.js";
import { AXIS_HEIGHT, HEAT_LEVELS, STRIP_HEIGHT } from "./scene.js";
import { printable } from "./text.js";
import { ticks } from "./time.js";

const THINNEST = 2; // pixels, for anything of any length
const MOST_GHOSTS = 6;
const SERIES = 8;
const WITNESS_EDGE = 7; // pixels from the side, for a node whose time is out of sight

/** A canvas cannot read light-dark(), so an element resolves each colour. */
export function readTheme() {
  const probe = document.body.appendChild(element("span"));
  const resolve = (name) => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const theme = Object.fromEntries(["card", "raised", "line", "grid", "text", "muted", "match", "missing", "above", "below"].map((name) => [name, resolve(name)]));
  theme.series = Array.from({ length: SERIES }, (_, at) => resolve(`series-${at}`));
  theme.font = `11px ${getComputedStyle(probe).getPropertyValue("--mono")}`;
  probe.remove();
  return theme;
}

class Painter {
  constructor(canvas, scene, view, theme) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: theme.font, textBaseline: "middle", lineJoin: "round" });
    Object.assign(this, { pen, scene, view, theme, width, height, ticks: ticks(view.start, view.end, width) });
    this.pixelsPerNs = width / Number(view.end - view.start);
    this.origin = Number(scene.start - view.start) * this.pixelsPerNs;
    this.bucketWidth = Number(scene.step) * this.pixelsPerNs;
  }

  x(time) {
    return Number(time - this.view.start) * this.pixelsPerNs;
  }

  /** Kept near the canvas, which draws nothing that reaches very far past it. */
  near(x) {
    return Math.min(Math.max(x, -20), this.width + 20);
  }

  bucketX(bucket) {
    return this.near(this.origin + bucket * this.bucketWidth);
  }

  box(colour, alpha, left, top, right, height) {
    if (right <= 0 || left >= this.width) return;
    this.pen.fillStyle = colour;
    this.pen.globalAlpha = alpha;
    this.pen.fillRect(this.near(left), top, this.near(right) - this.near(left), height);
    this.pen.globalAlpha = 1;
  }

  /** Fill the pixels that episodes touch. `alphaOf` is given the share of a pixel's time that they cover. */
  episodes(top, height, thinnest, alphaOf) {
    const shares = new Float32Array(this.width).fill(-1);
    this.scene.matches?.at.forEach((bucket, at) => {
      const [from, to] = [this.bucketX(bucket), this.bucketX(bucket + 1)];
      if (to < 0 || from > this.width) return;
      const left = Math.min(Math.max(Math.floor(Math.min(from, (from + to - thinnest + 1) / 2)), 0), this.width - thinnest);
      const right = Math.min(Math.max(Math.round(to), left + thinnest), this.width);
      for (let x = left; x < right; x++) shares[x] = Math.max(shares[x], this.scene.matches.share[at]);
    });
    for (let [left, x] = [0, 1]; x <= this.width; x++) {
      if (shares[x] === shares[left]) continue;
      if (shares[left] >= 0) this.box(this.theme.match, alphaOf(shares[left]), left, top, x, height);
      left = x;
    }
  }

  hatch(gap, top, height) {
    const { pen, theme } = this;
    const left = this.near(this.x(gap.start));
    const right = Math.max(this.near(this.x(gap.end + 1n)), left + THINNEST);
    const colour = gap.is_pending ? theme.muted : theme.missing;
    this.box(theme.card, 0.55, left, top, right, height);
    this.box(colour, right - left < 6 ? 0.9 : 0.1, left, top, right, height);
    pen.save();
    pen.beginPath();
    pen.rect(left, top, right - left, height);
    pen.clip();
    pen.beginPath();
    for (let x = Math.floor((left + top) / 8) * 8 - top; x < right + height; x += 8) {
      pen.moveTo(x, top);
      pen.lineTo(x - height, top + height);
    }
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1.2, globalAlpha: 0.6 }).stroke();
    pen.restore();
  }

  /** Grey out what has not been fetched, so that it is not taken for a time with no match. */
  veil(top) {
    this.box(this.theme.muted, 0.18, -Infinity, top, Math.min(this.x(this.scene.start), this.width), this.height);
    this.box(this.theme.muted, 0.18, Math.max(this.x(this.scene.end), 0), top, Infinity, this.height);
  }

  get lastX() {
    return this.near(this.x(this.scene.end));
  }

  /** Trace a step line that visits the extremes of every bucket, so that no spike is lost. */
  steps({ top, height, scale }, data, colour, alpha, isFilled) {
    const y = (value) => top + height - 5 - scale.share(value) * (height - 10);
    // Boxes, because a path of thousands of pieces is slow to draw without a graphics card.
    const half = isFilled ? 0.75 : 0.5;
    // Side by side at full strength, the extremes would be a solid block.
    const extremesAlpha = data.at.length > this.width / 2 ? alpha * 0.35 : alpha;
    let [value, since] = [data.before, this.bucketX(0)];
    const hold = (until) => {
      if (value === null) return;
      if (isFilled) this.box(colour, 0.08, Math.round(since), y(value), Math.round(until), top + height - y(value));
      this.box(colour, alpha, Math.floor(since), y(value) - half, Math.ceil(until), 2 * half);
    };
    data.at.forEach((bucket, at) => {
      const x = this.bucketX(bucket);
      hold(x);
      if (data.low[at] !== null) {
        const heights = [data.low[at], data.high[at], value ?? data.low[at]].map(y);
        const [highest, lowest] = [Math.min(...heights), Math.max(...heights)];
        if (lowest > highest || value === null) this.box(colour, extremesAlpha, x - half, highest - half, x + half, lowest - highest + 2 * half);
      }
      [value, since] = [data.last[at], x];
    });
    hold(Math.max(this.lastX, since + THINNEST));
    if (isFilled && data.at.length < this.width / 25) {
      data.at.forEach((bucket, at) => data.last[at] !== null && this.dot(this.bucketX(bucket), y(data.last[at]), colour));
    }
  }

  dot(x, y, colour) {
    this.pen.beginPath();
    this.pen.arc(x, y, 2.4, 0, 2 * Math.PI);
    Object.assign(this.pen, { fillStyle: colour }).fill();
  }

  numbers(track, colour) {
    // The other nodes, faintly, so that a straggler stands out.
    const others = track.lanes.length <= MOST_GHOSTS ? track.lanes.filter((data) => data !== track.data) : [];
    for (const data of others) this.steps(track, data, this.theme.muted, 0.3, false);
    this.steps(track, track.data, colour, 1, true);
  }

  labels({ top, height, data, labels }, colourOf) {
    const { pen } = this;
    let [code, since] = [data.before, this.bucketX(0)];
    const hold = (until) => {
      const label = labels[code] ?? null;
      if (label === null) return;
      this.box(colourOf(label), 0.24, since, top + 4, until, height - 8);
      this.box(colourOf(label), 1, since, top + 4, since + THINNEST, height - 8);
      const [left, text] = [Math.max(since, 0) + 7, printable(label)];
      const fitting = Math.floor((Math.min(until, this.width) - left - 3) / pen.measureText("m").width);
      pen.fillStyle = this.theme.text;
      if (fitting >= Math.min(text.length, 3)) pen.fillText(fitting >= text.length ? text : `${text.slice(0, fitting - 1)}…`, left, top + height / 2 + 0.5);
    };
    const blips = [];
    data.at.forEach((bucket, at) => {
      const passing = [data.low[at], data.high[at]].find((each) => each !== data.last[at] && each !== code);
      if (passing !== undefined) blips.push([this.bucketX(bucket), labels[passing]]);
      if (data.last[at] === code) return;
      hold(this.bucketX(bucket));
      [code, since] = [data.last[at], this.bucketX(bucket)];
    });
    hold(Math.max(this.lastX, since + THINNEST));
    for (const [x, label] of blips) this.box(label === null ? this.theme.muted : colourOf(label), 1, x, top + 2, x + THINNEST, height - 4);
  }

  writes({ top, height, data }, colour) {
    for (const bucket of data.at) this.box(colour, 0.7, this.bucketX(bucket), top + 8, this.bucketX(bucket) + 1.5, height - 16);
  }

  /** Weaker levels are drawn first, since a row is at least THINNEST high and may then cover its neighbour. */
  heatMap({ top, height, rows }) {
    const runs = rows.flatMap(({ levels }, row) => {
      const starts = [...levels.keys()].filter((at) => levels[at] !== levels[at - 1]);
      return starts.map((from, at) => ({ row, from, to: starts[at + 1] ?? levels.length, level: levels[from] })).filter(({ level }) => level);
    });
    const rowHeight = (height - THINNEST) / rows.length;
    for (const { row, from, to, level } of runs.sort((a, b) => Math.abs(a.level) - Math.abs(b.level))) {
      const strength = Math.abs(level) / HEAT_LEVELS;
      const [left, tall] = [Math.round(this.bucketX(from)), Math.max(Math.round(rowHeight), THINNEST) + Math.round(3 * strength ** 2)];
      const right = Math.max(Math.round(this.bucketX(to)), left + THINNEST);
      this.box(this.theme[level < 0 ? "below" : "above"], strength ** 1.2, left, Math.min(Math.round(top + row * rowHeight), top + height - tall), right, tall);
    }
  }

  arrows() {
    const { pen, scene } = this;
    const middles = new Map(scene.lanes.map((lane) => [lane.node, lane.top + lane.height / 2]));
    const alpha = scene.messages.length > 60 ? 0.3 : 0.7;
    Object.assign(pen, { strokeStyle: this.theme.text, fillStyle: this.theme.text, lineWidth: 1, globalAlpha: alpha });
    for (const message of scene.messages) {
      const [x0, y0, x1, y1] = [this.x(message.sent), middles.get(message.from), this.x(message.received), middles.get(message.to)];
      const angle = Math.atan2(y1 - y0, x1 - x0);
      pen.beginPath();
      pen.arc(x0, y0, 1.5, 0, 2 * Math.PI);
      pen.moveTo(x0, y0);
      pen.lineTo(x1, y1);
      pen.stroke();
      pen.beginPath();
      pen.moveTo(x1, y1);
      for (const turn of [-0.38, 0.38]) pen.lineTo(x1 - 8 * Math.cos(angle + turn), y1 - 8 * Math.sin(angle + turn));
      pen.fill();
    }
    pen.globalAlpha = 1;
  }

  /** A line that crosses each lane at that node's time. It is dashed where it stands for no time. */
  witness({ cut, times, causes }) {
    const { pen, theme, view } = this;
    const lanes = this.scene.lanes.filter(({ node }) => times.has(node));
    if (cut < view.start || lanes.every(({ node }) => times.get(node) > view.end)) return;
    const crossings = lanes.map(({ node, top, height }) => {
      const time = times.get(node);
      const isEarlier = time < view.start;
      const [x, inset] = [isEarlier ? WITNESS_EDGE : this.near(this.x(time)), Math.min(height / 5, 10)];
      return { node, isEarlier, x, top: top + inset, middle: top + height / 2, bottom: top + height - inset };
    });
    const stroke = (x0, y0, x1, y1, lineWidth, isDashed) => {
      pen.beginPath();
      pen.moveTo(x0, y0);
      pen.lineTo(x1, y1);
      pen.setLineDash(isDashed ? [2, 4] : []);
      Object.assign(pen, { strokeStyle: theme.match, lineWidth, lineCap: "round" }).stroke();
    };
    crossings.forEach(({ x, top, bottom, isEarlier }, at) => {
      const above = crossings[at - 1];
      if (above) stroke(above.x, above.bottom, x, top, 1.25, lanes[at].top > lanes[at - 1].top + lanes[at - 1].height + 1);
      stroke(x, top, x, bottom, isEarlier ? 1.25 : 2.5, isEarlier);
    });
    pen.setLineDash([]);
    for (const { node, isEarlier, x, middle } of crossings) {
      const isCause = causes.has(node);
      pen.beginPath();
      if (isEarlier) for (const [dx, dy] of [[-6, 0], [0, -5], [0, 5]]) pen.lineTo(x + dx, middle + dy);
      else pen.arc(x, middle, isCause ? 4.5 : 3, 0, 2 * Math.PI);
      pen.closePath();
      Object.assign(pen, { fillStyle: isCause ? theme.match : theme.card, lineWidth: 1.5 }).fill();
      pen.stroke();
    }
  }
}

export function paintRuler(canvas, scene, view, theme) {
  const painter = new Painter(canvas, scene, view, theme);
  for (const { time, label } of painter.ticks) {
    const x = Math.round(painter.x(time));
    painter.box(theme.line, 1, x, 6, x + 1, painter.height);
    if (x < 0 || x + 6 + painter.pen.measureText(label).width > painter.width) continue;
    Object.assign(painter.pen, { fillStyle: theme.muted }).fillText(label, x + 6, AXIS_HEIGHT / 2);
  }
  if (scene.matches) {
    painter.box(theme.raised, 1, 0, AXIS_HEIGHT, painter.width, STRIP_HEIGHT);
    for (const gap of scene.gaps) painter.hatch(gap, AXIS_HEIGHT, STRIP_HEIGHT);
    // Pale where episodes fill little of the time, yet a lone one must catch the eye.
    const isCrowded = scene.matches.count > painter.width / 6;
    painter.episodes(AXIS_HEIGHT + 4, STRIP_HEIGHT - 8, isCrowded ? THINNEST : 4, (share) => (isCrowded ? 0.4 + 0.6 * share : 1));
  }
  painter.veil(AXIS_HEIGHT);
}

/** `colourOf` gives each label a number that it keeps from view to view. `witness` may be null. */
export function paintLanes(canvas, scene, view, theme, witness, colourOf) {
  const painter = new Painter(canvas, scene, view, theme);
  for (const { time } of painter.ticks) {
    const x = Math.round(painter.x(time));
    painter.box(theme.grid, 1, x, 0, x + 1, painter.height);
  }
  const isCrowded = scene.matches?.count > painter.width / 6;
  painter.episodes(0, painter.height, isCrowded ? THINNEST : 4, (share) => (isCrowded ? 0.03 + 0.08 * share : 0.26 - 0.17 * share));
  for (const lane of scene.lanes) {
    painter.box(theme.line, 1, 0, lane.top + lane.height, painter.width, 1);
    for (const track of lane.tracks) {
      const colour = theme.series[track.colour] ?? theme.text;
      if (track.kind === "labels") painter.labels(track, (label) => theme.series[colourOf(track.name, label) % SERIES]);
      else painter[track.kind](track, colour);
    }
    // The values stand after the last sign of life, but faintly.
    painter.box(theme.card, 0.5, painter.x(scene.knownUntil) + 2 * THINNEST, lane.top, Infinity, lane.height);
    // A number made from all the nodes is in doubt wherever any of them is.
    const gaps = scene.gaps.filter(({ node }) => node === null || lane.node === null || node === lane.node);
    for (const gap of gaps) painter.hatch(gap, lane.top, lane.height);
  }
  if (scene.messages) painter.arrows();
  painter.veil(0);
  if (witness) painter.witness(witness);
}
