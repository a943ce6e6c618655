// Line charts with interval bands, in SVG. A point is an array with these indices.
const [POINT_X, POINT_Y, POINT_LOWER, POINT_UPPER, POINT_IS_SOLID] = [0, 1, 2, 3, 4];
// A logarithmic axis has linear ticks up to the first ratio of its ends, and one per decade above the second.
const [MAX_LINEAR_TICKS_RATIO, MAX_DENSE_TICKS_RATIO] = [6, 300];
const MAX_TICK_INTERVALS = 6;
const MAX_TICK_LABEL_LENGTH = 16;
// In SVG units: the mean width of a letter and of a digit, and the minimum gap between labels.
const [LETTER_WIDTH, DIGIT_WIDTH, LABEL_GAP] = [7.2, 7.5, 16];

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const createSvgLine = (x1, y1, x2, y2, className) =>
  createSvgElement("line", { x1, y1, x2, y2, class: className });

// Return [value, label] for about five round numbers from `low` to `high`.
function computeTicks(low, high, isLog) {
  const ticks = [];
  if (isLog && high / low > MAX_LINEAR_TICKS_RATIO) {
    const multiples = high / low > MAX_DENSE_TICKS_RATIO ? [1] : [1, 2, 5];
    for (let exponent = Math.floor(Math.log10(low)); 10 ** exponent <= high; exponent++)
      ticks.push(...multiples.map((multiple) => multiple * 10 ** exponent));
  } else {
    const minStep = (high - low) / MAX_TICK_INTERVALS;
    const magnitude = 10 ** Math.floor(Math.log10(minStep));
    const step = magnitude * [1, 2, 5, 10].find((multiple) => multiple * magnitude >= minStep);
    for (let i = 0; i <= MAX_TICK_INTERVALS; i++) ticks.push((Math.ceil(low / step) + i) * step);
  }
  return ticks
    .filter((tick) => low <= tick && tick <= high)
    .map((tick) => [tick, tick.toLocaleString("en-US", { maximumSignificantDigits: 6 }).replace("-", "−")]);
}

const computeRange = (values) =>
  values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

// Return the marks and labels of the x `ticks` at the height `y`, skipping any that would overlap.
function createXTicks(ticks, scaleX, y) {
  const elements = [];
  let minLabelLeft = -Infinity;
  for (const [value, text] of ticks) {
    const label = text.length > MAX_TICK_LABEL_LENGTH ? `${text.slice(0, MAX_TICK_LABEL_LENGTH - 1)}…` : text;
    const [x, halfWidth] = [scaleX(value), (LETTER_WIDTH * label.length) / 2];
    if (x - halfWidth < minLabelLeft) continue;
    minLabelLeft = x + halfWidth + LABEL_GAP;
    elements.push(createSvgLine(x, y, x, y + 4, "axis"), createSvgElement("text", { x, y: y + 18 }, label));
  }
  return elements;
}

// Return the band of one line, its dotted curve and the solid segments over it.
function createCurve({ color, points }, scaleX, scaleY) {
  const formatPoints = (yIndex) =>
    points.map((point) => `${scaleX(point[POINT_X]).toFixed(1)},${scaleY(point[yIndex]).toFixed(1)}`);
  const [curve, lower, upper] = [POINT_Y, POINT_LOWER, POINT_UPPER].map(formatPoints);
  const isSolid = (index) => points[index]?.[POINT_IS_SOLID];
  const solidCommands = curve.map((position, i) =>
    isSolid(i) ? `${isSolid(i - 1) ? "L" : "M"}${position}` : "",
  );
  return createSvgElement(
    "g",
    { color },
    createSvgElement("polygon", { points: [...upper, ...lower.reverse()].join(" ") }),
    createSvgElement("polyline", { points: curve.join(" ") }),
    createSvgElement("path", { d: solidCommands.join("") }),
  );
}

function createChartLegend(lines) {
  const createEntry = ({ name, color }) =>
    createElement("span", {}, createElement("i", { style: `background:${color}` }), name);
  return createElement(
    "div",
    { className: "chart-legend" },
    ...lines.filter(({ name }) => name).map(createEntry),
  );
}

// Return a chart's figure, which is small without a `yLabel`. `xTicks` lists [x, label] unless x is a number.
function createChart({ title, xLabel, yLabel, lines, xTicks, isRatio, isLog, markerX }) {
  const [width, height] = yLabel ? [460, 250] : [300, 130];
  const points = lines.flatMap((line) => line.points);
  const [xMin, xMax] = computeRange(points.map((point) => point[POINT_X]));
  const yValues = points.flatMap((point) => point.slice(POINT_Y, POINT_UPPER + 1));
  let [yMin, yMax] = computeRange(isRatio ? [...yValues, 1] : yValues);
  if (!isLog && yMin > 0 && yMin < yMax / 2) yMin = 0;
  const yTicks = yLabel ? computeTicks(yMin, yMax, isLog) : [];
  const left = LABEL_GAP + DIGIT_WIDTH * Math.max(0, ...yTicks.map(([, label]) => label.length));
  const [top, right, bottom] = [8, width - 28, height - (xLabel ? 42 : 22)];
  const transformY = isLog ? Math.log : Number;
  const scaleX = (x) => left + ((right - left) * (x - xMin)) / (xMax - xMin || 1);
  const scaleY = (y) =>
    bottom -
    ((bottom - top) * (transformY(y) - transformY(yMin))) / (transformY(yMax) - transformY(yMin) || 1);

  const svg = createSvgElement("svg", {
    viewBox: `0 0 ${width} ${height}`,
    role: "img",
    "aria-label": joinLabels([title, yLabel, xLabel]),
  });
  for (const [y, label] of yTicks) {
    svg.append(
      createSvgLine(left, scaleY(y), right, scaleY(y), "grid"),
      createSvgElement("text", { x: left - 6, y: scaleY(y) + 4, class: "y-tick" }, label),
    );
  }
  svg.append(
    ...createXTicks(xTicks ?? computeTicks(xMin, xMax), scaleX, bottom),
    createSvgLine(left, bottom, right, bottom, "axis"),
    createSvgElement("text", { x: (left + right) / 2, y: height - 4 }, xLabel),
  );
  if (isRatio) svg.append(createSvgLine(left, scaleY(1), right, scaleY(1), "axis"));
  if (markerX !== undefined)
    svg.append(createSvgLine(scaleX(markerX), top, scaleX(markerX), bottom, "marker"));
  svg.append(...lines.map((line) => createCurve(line, scaleX, scaleY)));
  const caption = createCaption(title, joinLabels([yLabel, isLog && !isRatio && "on a log scale"]));
  const className = yLabel ? "chart" : "chart small";
  return createElement("figure", { className }, caption, svg, createChartLegend(lines));
}

for (const placeholder of document.querySelectorAll("[data-chart]"))
  placeholder.replaceWith(createChart(data.charts[placeholder.dataset.chart]));
