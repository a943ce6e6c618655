// Rendering of the map and its legend: on screen, for print and as a PNG file.
const mapCanvas = getElement("map");
const [mapWidth, mapHeight] = data.map.size;
// `x` and `y` are the centre of the view, in map coordinates.
const view = { zoom: 1, x: mapWidth / 2, y: mapHeight / 2, hoveredArea: NO_AREA };
const FONT_FAMILY = "system-ui, sans-serif";
// In CSS pixels.
const [COLORBAR_WIDTH, COLORBAR_HEIGHT, EXPORT_WIDTH, MAX_EXPORT_HEIGHT, PRINT_WIDTH] = [
  400, 34, 900, 800, 700,
];
const [EXPORT_PIXEL_RATIO, MAX_PRINT_PIXEL_RATIO] = [2.5, 3];

// Return a function that reads the next `ringCount` rings as one shape, with its bounds and centre.
function createShapeReader(encodedVertices, ringLengths) {
  // All x coordinates precede all y coordinates.
  const coordinates = decodeDeltas(encodedVertices);
  const vertexCount = coordinates.length / 2;
  let [ringIndex, vertexIndex] = [0, 0];
  return (ringCount) => {
    const path = new Path2D();
    let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
    for (const ringLength of ringLengths.slice(ringIndex, ringIndex + ringCount)) {
      for (let i = 0; i < ringLength; i++, vertexIndex++) {
        const x = coordinates[vertexIndex];
        const y = coordinates[vertexCount + vertexIndex];
        if (i) path.lineTo(x, y);
        else path.moveTo(x, y);
        [left, right, top, bottom] = [
          Math.min(left, x),
          Math.max(right, x),
          Math.min(top, y),
          Math.max(bottom, y),
        ];
      }
    }
    ringIndex += ringCount;
    return { path, left, top, right, bottom, x: (left + right) / 2, y: (top + bottom) / 2 };
  };
}
const shapes = data.map.ringCounts.map(createShapeReader(data.map.vertices, data.map.ringLengths));
const borderPath = createShapeReader(data.map.borderVertices, data.map.borderLengths)(Infinity).path;

// Return the transform from map coordinates to the CSS pixels of a `width` by `height` viewport.
function computeViewTransform(width = mapCanvas.clientWidth, height = mapCanvas.clientHeight) {
  const scale = view.zoom * Math.min(width / mapWidth, height / mapHeight);
  return new DOMMatrix()
    .translate(width / 2, height / 2)
    .scale(scale)
    .translate(-view.x, -view.y);
}

// Resize and clear `canvas`, and return its 2D context in CSS pixels.
function createContext(width, height, pixelRatio, canvas = createElement("canvas")) {
  const context = Object.assign(canvas, {
    width: width * pixelRatio,
    height: height * pixelRatio,
  }).getContext("2d");
  context.scale(pixelRatio, pixelRatio);
  return Object.assign(context, { lineJoin: "round", textAlign: "center", textBaseline: "top" });
}

const applyTransform = (context, transform) =>
  context.setTransform(context.getTransform().multiply(transform));
const strokePath = (context, path, strokeStyle, lineWidth) =>
  Object.assign(context, { strokeStyle, lineWidth }).stroke(path);

// Return the position of `value` on a colour scale, from 0 to 1.
function normalizeValue({ low, high, isLog }, value) {
  const transformValue = isLog ? Math.log : Number;
  const origin = transformValue(low);
  return (transformValue(clampValue(value, low, high)) - origin) / (transformValue(high) - origin);
}

const getColors = (scale) => (scale.colors ??= scale.palette.match(/.{6}/g).map((hex) => `#${hex}`));

function getAreaColor(area) {
  const { scale } = selection.mapIndicator;
  const colors = getColors(scale);
  // The epsilon keeps a value on a class boundary in the upper class despite rounding error.
  const index = Math.floor(
    normalizeValue(scale, getValue(selection.mapIndicator, area)) * colors.length + 1e-9,
  );
  return colors[Math.min(index, colors.length - 1)] ?? scale.missingColor;
}

// Return the areas that have no count in the period that the map shows.
function findAreasWithoutData() {
  const coverage = getCoverageIndicator();
  const timeIndices = isTimeVarying(selection.mapIndicator)
    ? [getTimeIndex(coverage)]
    : [...Array(countTimes(coverage)).keys()];
  return allAreas.filter((area) => !timeIndices.some((timeIndex) => hasValue(coverage, area, timeIndex)));
}

function findVisibleAreas(transform, width, height) {
  const topLeft = transform.inverse().transformPoint({ x: 0, y: 0 });
  const bottomRight = transform.inverse().transformPoint({ x: width, y: height });
  return allAreas.filter((area) => {
    const { left, top, right, bottom } = shapes[area];
    return right > topLeft.x && left < bottomRight.x && bottom > topLeft.y && top < bottomRight.y;
  });
}

// Return diagonal stripes. `pixelSize` is the size of a CSS pixel in map coordinates.
function createHatchPattern(context, pixelSize) {
  const tile = createContext(16, 16, 1);
  const stripes = new Path2D("M-8 8L8 -8M0 16L16 0M8 24L24 8");
  // The light outline keeps the stripes visible on dark colours.
  strokePath(tile, stripes, "#fffa", 5.5);
  strokePath(tile, stripes, "#333", 2.2);
  const pattern = context.createPattern(tile.canvas, "repeat");
  pattern.setTransform(new DOMMatrix().scale(0.36 * pixelSize));
  return pattern;
}

function drawFills(context, transform, areas) {
  applyTransform(context, transform);
  for (const area of areas) Object.assign(context, { fillStyle: getAreaColor(area) }).fill(shapes[area].path);
  context.fillStyle = createHatchPattern(context, 1 / transform.a);
  for (const area of findAreasWithoutData()) context.fill(shapes[area].path);
}

// Draw the insets' captions, the edges of `areas` and the state borders.
function drawOutlines(context, transform, areas) {
  Object.assign(context, { font: `11px ${FONT_FAMILY}`, fillStyle: "#555" });
  for (const [text, x, y] of data.map.captions)
    context.fillText(text, x * transform.a + transform.e, y * transform.d + transform.f);
  applyTransform(context, transform);
  const pixelSize = 1 / transform.a;
  // Edges are thinner where areas are small, so that they do not cover the fills.
  const lineWidth = Math.min(0.7 * pixelSize, (0.02 * mapWidth) / Math.sqrt(allAreas.length));
  Object.assign(context, { strokeStyle: "#59595999", lineWidth });
  for (const area of areas) context.stroke(shapes[area].path);
  strokePath(context, borderPath, "#333", Math.min(1.6, 0.8 * Math.sqrt(view.zoom)) * pixelSize);
}

// Fills and outlines are cached separately: a new time invalidates only the fills, and hovering neither.
const layerCache = new Map();

// Draw the map on `canvas`, by default a new one, and return the canvas.
function drawMap(width, height, pixelRatio, canvas) {
  const transform = computeViewTransform(width, height);

  function getLayer(drawLayer, ...dependencies) {
    const cacheKey = String([width, height, pixelRatio, transform, dependencies]);
    if (layerCache.get(drawLayer)?.cacheKey !== cacheKey) {
      const layerContext = createContext(width, height, pixelRatio);
      drawLayer(layerContext, transform, findVisibleAreas(transform, width, height));
      layerCache.set(drawLayer, { cacheKey, image: layerContext.canvas });
    }
    return layerCache.get(drawLayer).image;
  }

  const { mapIndicator, cause } = selection;
  const fills = getLayer(drawFills, data.indicators.indexOf(mapIndicator), cause, getTimeIndex(mapIndicator));
  const context = createContext(width, height, pixelRatio, canvas);
  Object.assign(context, { fillStyle: "#fff" }).fillRect(0, 0, width, height);
  for (const image of [fills, getLayer(drawOutlines)]) context.drawImage(image, 0, 0, width, height);
  applyTransform(context, transform);
  const highlights = [
    [view.hoveredArea, "#000", 1.5],
    [selection.area, "#fff", 5],
    [selection.area, "#000", 2.5],
  ];
  for (const [area, color, lineWidth] of highlights)
    if (area !== NO_AREA) strokePath(context, shapes[area].path, color, lineWidth / transform.a);
  return context.canvas;
}

// Draw the colour bar on `canvas`, by default a new one, and return the canvas.
function drawColorbar(pixelRatio, canvas) {
  const { scale } = selection.mapIndicator;
  const colors = getColors(scale);
  const margin = 30;
  const [length, thickness] = [COLORBAR_WIDTH - 2 * margin, 12];
  const context = createContext(COLORBAR_WIDTH, COLORBAR_HEIGHT, pixelRatio, canvas);
  for (const [index, fillStyle] of colors.entries()) {
    const offset = (length * index) / colors.length;
    Object.assign(context, { fillStyle }).fillRect(margin + offset, 1, length - offset, thickness);
  }
  Object.assign(context, { font: `13px ${FONT_FAMILY}`, strokeStyle: "#555", fillStyle: "#222" });
  context.strokeRect(margin, 1, length, thickness);
  for (const [value, label] of scale.ticks) {
    const x = margin + length * normalizeValue(scale, value);
    context.fillRect(x - 0.5, thickness + 1, 1, 4);
    context.fillText(label, x, thickness + 8);
  }
  return context.canvas;
}

function redrawMap() {
  if (mapCanvas.clientWidth)
    drawMap(mapCanvas.clientWidth, mapCanvas.clientHeight, devicePixelRatio, mapCanvas);
}

let isRedrawPending = false;
function scheduleRedraw() {
  if (isRedrawPending) return;
  isRedrawPending = true;
  requestAnimationFrame(() => {
    isRedrawPending = false;
    redrawMap();
  });
}

const computeMapHeight = (width) => Math.round((width * mapHeight) / mapWidth);

// Download the map, with its titles above and its legend and source below.
function downloadPng() {
  const [width, headerHeight, footerHeight] = [EXPORT_WIDTH, 70, 120];
  const height = Math.min(MAX_EXPORT_HEIGHT, computeMapHeight(width));
  const footerTop = headerHeight + height;
  const context = createContext(width, footerTop + footerHeight, EXPORT_PIXEL_RATIO);
  Object.assign(context, { fillStyle: "#fff" }).fillRect(0, 0, width, footerTop + footerHeight);
  function drawText(text, y, font) {
    Object.assign(context, { font: `${font} ${FONT_FAMILY}`, fillStyle: "#222" });
    context.fillText(text, width / 2, y, width - 20);
  }
  const { mapIndicator } = selection;
  const noDataLegend = getElement("no-data");
  drawText(document.title, 14, "bold 19px");
  drawText(getElement("map-title").textContent, 42, "16px");
  context.drawImage(drawMap(width, height, EXPORT_PIXEL_RATIO), 0, headerHeight, width, height);
  const colorbar = drawColorbar(EXPORT_PIXEL_RATIO);
  context.drawImage(colorbar, (width - COLORBAR_WIDTH) / 2, footerTop + 10, COLORBAR_WIDTH, COLORBAR_HEIGHT);
  drawText(mapIndicator.scale.legend, footerTop + 50, "14px");
  if (!noDataLegend.hidden) drawText(`Hatched: ${noDataLegend.textContent}`, footerTop + 72, "12px");
  drawText(["Modelled estimates.", getElement("source")?.textContent].join(" "), footerTop + 94, "12px");
  context.canvas.toBlob((blob) =>
    downloadBlob(blob, [mapIndicator.name, describeSelection(mapIndicator)], "png"),
  );
}

function renderMapLabels() {
  const { mapIndicator, area } = selection;
  const hatchedCount = findAreasWithoutData().length;
  getElement("map-title").textContent = joinLabels(
    [mapIndicator.name, describeSelection(mapIndicator)],
    " · ",
  );
  getElement("readout").textContent =
    area === NO_AREA
      ? "Tap the map for figures"
      : `${formatFullName(area)}: ${formatEstimate(mapIndicator, area).join(" ")}`;
  getElement("legend-label").textContent = mapIndicator.scale.legend;
  getElement("no-data").hidden = !hatchedCount;
  getElement("no-data").lastChild.textContent =
    `${mapIndicator.scale.noDataLabel} (${formatNumber(hatchedCount)})`;
  drawColorbar(2 * Math.ceil(devicePixelRatio), getElement("colorbar"));
}

selectionListeners.push(renderMapLabels, redrawMap);
getElement("save-map").addEventListener("click", downloadPng);
getElement("viewport").style.aspectRatio = mapWidth / mapHeight;
new ResizeObserver(scheduleRedraw).observe(mapCanvas);
// The printed bitmap has the map's aspect ratio, whatever that of the screen.
addEventListener("beforeprint", () => {
  const pixelRatio = MAX_PRINT_PIXEL_RATIO * Math.min(1, mapWidth / mapHeight);
  drawMap(PRINT_WIDTH, computeMapHeight(PRINT_WIDTH), pixelRatio, mapCanvas);
});
addEventListener("afterprint", scheduleRedraw);
