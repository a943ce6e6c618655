// The reader's selection. It is stored in the URL fragment, so links, reloads and Back restore it.
const URL_PARAMETERS = ["show", "cause", "group", "time", "area", "search", "sort", "order", "page"];
// An area is identified by its index in `data.ids`.
const allAreas = [...data.ids.keys()];
const NO_AREA = -1;
// The URL parameters, as strings.
const parameters = {};
// The parameters resolved against the data, with defaults for absent or invalid ones.
const selection = {};
const selectionListeners = [];

const formatGroup = ({ stratum, level }) => stratum && `${stratum}: ${level}`;
const causes = listUnique(data.indicators.map(({ cause }) => cause)).filter(Boolean);
const findIndicator = (key) => selection.indicators.find((indicator) => indicator.key === key);

// Update `selection` from `parameters`, and notify the listeners.
function resolveSelection() {
  selection.cause = causes.includes(parameters.cause) ? parameters.cause : (causes[0] ?? "");
  selection.causeIndicators = data.indicators.filter(({ cause }) => !cause || cause === selection.cause);
  selection.group = selection.causeIndicators.map(formatGroup).includes(parameters.group)
    ? parameters.group
    : "";
  selection.indicators = selection.causeIndicators.filter(
    (indicator) => formatGroup(indicator) === selection.group,
  );
  // The first indicator of a group is its relative risk.
  selection.riskIndicator = selection.indicators[0];
  selection.mapIndicator = findIndicator(parameters.show) ?? selection.riskIndicator;
  const time = data.times.includes(parameters.time) ? parameters.time : data.latestTime;
  selection.timeIndex = Math.max(0, data.times.indexOf(time));
  selection.area = data.ids.indexOf(parameters.area);
  for (const listener of selectionListeners) listener();
}

function updateParameters(changes) {
  Object.assign(parameters, changes);
  const fragment = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  try {
    history.replaceState(null, "", `#${fragment}`);
  } catch {
    // A notebook's sandboxed iframe has no URL to replace.
  }
  resolveSelection();
}

function loadParametersFromUrl() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  for (const name of URL_PARAMETERS) parameters[name] = fragment.get(name) ?? "";
  resolveSelection();
  if (selection.area !== NO_AREA) revealArea(selection.area);
}
addEventListener("hashchange", loadParametersFromUrl);

// Anchor links only scroll, because navigating would overwrite the parameters.
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    getElement(link.hash.slice(1)).scrollIntoView();
  });
}

const selectArea = (area) => updateParameters({ area: data.ids[area] ?? "" });

// Select `area`, and scroll and zoom to it.
function revealArea(area) {
  selectArea(area);
  document.dispatchEvent(new Event("reveal"));
  getElement("where")?.scrollIntoView();
}

const hasSeveralStates = new Set(data.states).size > 1;
const getAreaName = (area) => data.names?.[area] || data.ids[area];
const formatFullName = (area) => joinLabels([getAreaName(area), hasSeveralStates && data.states[area]]);
const createAreaButton = (area, text = formatFullName(area)) =>
  createButton({ className: "link" }, text, () => revealArea(area));
