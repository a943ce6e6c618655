// Hovering, selection, panning and zooming on the map, by mouse, touch and keyboard.
{
  const [MAX_ZOOM, ZOOM_STEP] = [40, 2];
  // A pointer that moves fewer pixels while it is down is a click.
  const DRAG_THRESHOLD = 6;
  // The limit of one wheel event's delta, and the delta that zooms by a factor of e.
  const [MAX_WHEEL_DELTA, WHEEL_DELTA_SCALE] = [40, 100];
  // A revealed area below the first fraction of the map's size is zoomed to the second fraction of the view.
  const [SMALL_AREA_FRACTION, REVEALED_AREA_FRACTION, MAX_REVEAL_ZOOM] = [1 / 35, 1 / 16, 8];
  const tooltip = getElement("tooltip");
  const hitTestContext = createElement("canvas").getContext("2d");
  // The canvas position of each pointer that is down, by its id.
  const activePointers = new Map();
  let dragDistance = 0;

  function getCanvasPoint({ clientX, clientY }) {
    const { left, top } = mapCanvas.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  }
  const convertToMapPoint = (canvasPoint) => computeViewTransform().inverse().transformPoint(canvasPoint);

  function findAreaAt(canvasPoint) {
    const { x, y } = convertToMapPoint(canvasPoint);
    return shapes.findLastIndex(
      ({ path, left, top, right, bottom }) =>
        left <= x && x <= right && top <= y && y <= bottom && hitTestContext.isPointInPath(path, x, y),
    );
  }

  // Highlight the area at `canvasPoint` and show its tooltip. Null clears both.
  function updateHover(canvasPoint) {
    const area = canvasPoint ? findAreaAt(canvasPoint) : NO_AREA;
    if (area !== view.hoveredArea) scheduleRedraw();
    view.hoveredArea = area;
    tooltip.hidden = area === NO_AREA;
    if (tooltip.hidden) return;
    const estimate = formatEstimate(selection.mapIndicator, area).join(" ");
    tooltip.replaceChildren(createStrong(formatFullName(area)), estimate);
    const maxLeft = mapCanvas.clientWidth - tooltip.offsetWidth;
    tooltip.style.left = `${clampValue(canvasPoint.x + 14, 0, maxLeft)}px`;
    tooltip.style.top = `${canvasPoint.y + 18}px`;
  }

  // Centre the view on the map point (x, y), as far as it stays within the map.
  function setView(x, y, zoom = view.zoom) {
    view.zoom = clampValue(zoom, 1, MAX_ZOOM);
    const clampCenter = (center, size) =>
      clampValue(center, size / view.zoom / 2, size - size / view.zoom / 2);
    Object.assign(view, { x: clampCenter(x, mapWidth), y: clampCenter(y, mapHeight) });
    mapCanvas.classList.toggle("zoomed", view.zoom > 1);
    scheduleRedraw();
  }

  // Zoom by `factor`, keeping the map point (x, y) at its position on screen.
  function zoomAtPoint({ x, y }, factor) {
    factor = clampValue(view.zoom * factor, 1, MAX_ZOOM) / view.zoom;
    setView(x + (view.x - x) / factor, y + (view.y - y) / factor, view.zoom * factor);
  }

  // Return the selected area's shape, or null if there is no selection or it has no geometry.
  const getSelectedShape = () => (isNaN(shapes[selection.area]?.x) ? null : shapes[selection.area]);

  // Zoom by `factor`, and centre the view on any selected area.
  function zoomToSelection(factor) {
    const { x, y } = getSelectedShape() ?? view;
    setView(x, y, view.zoom * factor);
  }

  // Select the nearest area in the direction (dx, dy), or with no selection the one nearest the centre.
  function moveSelection(dx, dy) {
    const origin = getSelectedShape() ?? view;
    let [nearestArea, minCost] = [selection.area, Infinity];
    for (const [area, { x, y }] of shapes.entries()) {
      const parallelOffset = (x - origin.x) * dx + (y - origin.y) * dy;
      const perpendicularOffset = (x - origin.x) * dy - (y - origin.y) * dx;
      const cost = Math.abs(parallelOffset) + 2 * Math.abs(perpendicularOffset);
      if ((parallelOffset > 0 || origin === view) && cost < minCost) [nearestArea, minCost] = [area, cost];
    }
    selectArea(nearestArea);
    zoomToSelection(1);
  }

  // Return the midpoint of the first two active pointers, and the distance between them.
  function measurePointers() {
    const [a, b = a] = activePointers.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, distance: Math.hypot(a.x - b.x, a.y - b.y) };
  }

  // Pan and pinch-zoom, so that the map point under the pointers follows them.
  function handleDrag(event) {
    const previous = measurePointers();
    activePointers.set(event.pointerId, getCanvasPoint(event));
    const current = measurePointers();
    const anchor = convertToMapPoint(previous);
    dragDistance += Math.hypot(current.x - previous.x, current.y - previous.y);
    updateHover(null);
    if (previous.distance && current.distance) zoomAtPoint(anchor, current.distance / previous.distance);
    const { x, y } = convertToMapPoint(current);
    setView(view.x + anchor.x - x, view.y + anchor.y - y);
  }

  function handleWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const delta = clampValue(event.deltaY, -MAX_WHEEL_DELTA, MAX_WHEEL_DELTA);
    zoomAtPoint(convertToMapPoint(getCanvasPoint(event)), Math.exp(-delta / WHEEL_DELTA_SCALE));
  }

  const zoomIn = () => zoomToSelection(ZOOM_STEP);
  const zoomOut = () => zoomToSelection(1 / ZOOM_STEP);
  const keyBindings = {
    ArrowLeft: () => moveSelection(-1, 0),
    ArrowRight: () => moveSelection(1, 0),
    ArrowUp: () => moveSelection(0, -1),
    ArrowDown: () => moveSelection(0, 1),
    "+": zoomIn,
    "=": zoomIn,
    "-": zoomOut,
    Escape: () => selectArea(NO_AREA),
  };

  mapCanvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    // A gesture with a second pointer is never a click.
    dragDistance = activePointers.size ? Infinity : 0;
    activePointers.set(event.pointerId, getCanvasPoint(event));
    mapCanvas.setPointerCapture(event.pointerId);
  });
  mapCanvas.addEventListener("pointermove", (event) => {
    if (activePointers.has(event.pointerId)) handleDrag(event);
    else updateHover(event.pointerType === "mouse" ? getCanvasPoint(event) : null);
  });
  mapCanvas.addEventListener("pointerup", (event) => {
    const wasActive = activePointers.delete(event.pointerId);
    if (wasActive && dragDistance < DRAG_THRESHOLD) selectArea(findAreaAt(getCanvasPoint(event)));
  });
  mapCanvas.addEventListener("pointercancel", (event) => activePointers.delete(event.pointerId));
  mapCanvas.addEventListener("pointerleave", () => updateHover(null));
  mapCanvas.addEventListener("dblclick", (event) =>
    zoomAtPoint(convertToMapPoint(getCanvasPoint(event)), event.shiftKey ? 1 / ZOOM_STEP : ZOOM_STEP),
  );
  mapCanvas.addEventListener("wheel", handleWheel, { passive: false });
  mapCanvas.addEventListener("keydown", (event) => {
    const handleKey = keyBindings[event.key];
    if (!handleKey || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    handleKey();
  });
  getElement("zoom-in").addEventListener("click", zoomIn);
  getElement("zoom-out").addEventListener("click", zoomOut);
  getElement("zoom-reset").addEventListener("click", () => setView(0, 0, 1));
  selectionListeners.push(() => updateHover(null));
  document.addEventListener("reveal", () => {
    if (!getSelectedShape()) return;
    const { x, y, left, top, right, bottom } = getSelectedShape();
    const fraction = Math.max(right - left, bottom - top) / Math.max(mapWidth, mapHeight);
    setView(
      x,
      y,
      fraction < SMALL_AREA_FRACTION ? Math.min(MAX_REVEAL_ZOOM, REVEALED_AREA_FRACTION / fraction) : 1,
    );
  });
}
