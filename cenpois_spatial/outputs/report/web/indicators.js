// Lookup, sorting and formatting of the indicators' values.
// The area index that stands for the whole region.
const REGION = -1;
const ESTIMATE_COLUMNS = ["value", "lower", "upper"];

const isTimeVarying = (indicator) => Boolean(indicator.timeAxis) && !indicator.fixedPeriod;
const countTimes = (indicator) => indicator.timeAxis?.length ?? 1;
const getTimeIndex = (indicator) =>
  isTimeVarying(indicator) ? selection.timeIndex : countTimes(indicator) - 1;
const getTimeLabel = (indicator) =>
  isTimeVarying(indicator) ? data.times[selection.timeIndex] : indicator.fixedPeriod;
const hasOtherPeriod = (indicator) => getTimeLabel(indicator) !== getTimeLabel(selection.riskIndicator);
const isListed = (indicator) => indicator.isAlwaysListed || indicator === selection.mapIndicator;
const describeSelection = (indicator) =>
  joinLabels([selection.cause, selection.group, getTimeLabel(indicator)]);
const getCoverageIndicator = () => findIndicator("hidden");

// Return one value of `indicator`, or NaN if it has none.
function getValue(indicator, area, column = "value", timeIndex = getTimeIndex(indicator)) {
  const encoded = (area === REGION ? indicator.regionValues : indicator.areaValues)?.[column];
  if (!encoded) return NaN;
  return (
    decodeDeltas(encoded)[Math.max(area, 0) * countTimes(indicator) + timeIndex] / 10 ** indicator.decimals
  );
}

const hasValue = (indicator, area, timeIndex) => !isNaN(getValue(indicator, area, "value", timeIndex));

// Return a key whose order is that of the unrounded values of `indicator`.
function computeExactSortKey(indicator, area) {
  const tieBreak = indicator.tieBreaks?.[area * countTimes(indicator) + getTimeIndex(indicator)];
  return Math.round(getValue(indicator, area) * 10 ** indicator.decimals) * allAreas.length + tieBreak;
}

// Return `areas` sorted by their unrounded values, with missing values last.
function sortAreas(indicator, isDescending, areas = allAreas) {
  const values = allAreas.map((area) => getValue(indicator, area));
  // An indicator without tie-breaks uses the order of the risk, which is the reverse of that of ranks.
  const tieBreaker = indicator.tieBreaks ? indicator : selection.riskIndicator;
  const keySign = tieBreaker !== indicator && indicator.format === "rank" ? -1 : 1;
  const keys = allAreas.map((area) => keySign * computeExactSortKey(tieBreaker, area));
  const sign = isDescending ? -1 : 1;
  return [...areas].sort(
    (a, b) =>
      isNaN(values[a]) - isNaN(values[b]) || sign * (values[a] - values[b] || keys[a] - keys[b]) || a - b,
  );
}

// Describe the censoring in `area`, so that a number of rows cannot be read as a number of cases.
function describeCoverage(indicator, area, timeIndex) {
  const [exactCount, censoredCount, unexposedCount] = ["n_exact", "n_hidden", "n_unexposed"].map((column) =>
    getValue(indicator, area, column, timeIndex),
  );
  const rowCount = exactCount + censoredCount;
  if (!rowCount) return unexposedCount ? "Count, but no population" : "No data";
  if (!censoredCount) return "Published";
  if (!exactCount) return "Hidden";
  return `${formatNumber(censoredCount)} of ${formatNumber(rowCount)} counts hidden`;
}

function formatProbability(probability) {
  const percent = Math.round(100 * probability);
  if (percent >= 100) return "> 99%";
  return percent === 0 ? "< 1%" : `${percent}%`;
}

// Return the text of an estimate and that of its interval, which may be empty.
function formatEstimate(indicator, area) {
  if (indicator.format === "coverage") return [describeCoverage(indicator, area), ""];
  const [value, lower, upper] = ESTIMATE_COLUMNS.map((column) => getValue(indicator, area, column));
  if (isNaN(value)) return ["–", ""];
  if (indicator.format === "probability") return [formatProbability(value), ""];
  const formatValue = (number) => formatNumber(number, indicator.decimals);
  const separator = lower < 0 ? " to " : "–";
  return [formatValue(value), isNaN(lower) ? "" : `(${formatValue(lower)}${separator}${formatValue(upper)})`];
}

function createEstimateCell(indicator, area) {
  const [estimate, interval] = formatEstimate(indicator, area);
  const cell = createElement("td", { className: indicator.format }, estimate);
  if (interval) cell.append(" ", createElement("span", { className: "interval" }, interval));
  return cell;
}
