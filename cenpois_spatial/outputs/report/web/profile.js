// The profile below the map: the selected area's trend, its rates by group, and its coverage by time.
{
  const [AREA_COLOR, REGION_COLOR] = ["#1f5a85", "#777777"];
  // With more runs of equal coverage, their times are counted instead of listed.
  const MAX_LISTED_RUNS = 16;
  // The class that `classify_censoring` in layers.py gives to partly censored rows.
  const PARTLY_CENSORED = 1;
  const findRateIndicator = (indicators) =>
    indicators.find(({ key }) => key === "adjusted_rate" || key === "rate");

  // Return the chart points of `area` that have a value. `isSolid` takes a time index.
  function buildPoints(indicator, area, isSolid) {
    return indicator.timeAxis
      .map(([x], timeIndex) => [
        x,
        ...ESTIMATE_COLUMNS.map((column) => getValue(indicator, area, column, timeIndex)),
        isSolid(timeIndex),
      ])
      .filter((point) => !isNaN(point[POINT_Y]));
  }

  // Chart the map's indicator if it has a regional trend, else the rate, else the risk.
  function createTrendChart(area) {
    const { mapIndicator, riskIndicator } = selection;
    const rateIndicator = findRateIndicator(selection.indicators);
    const hasRegionalTrend = isTimeVarying(mapIndicator) && mapIndicator.regionValues;
    const indicator = hasRegionalTrend ? mapIndicator : (rateIndicator ?? riskIndicator);
    if (!isTimeVarying(indicator) || countTimes(indicator) < 2) return "";
    const forecast = indicator === rateIndicator ? findIndicator("forecast") : undefined;
    const isObserved = (timeIndex) => hasValue(getCoverageIndicator(), area, timeIndex);
    function buildLine(lineArea, name, color) {
      const forecastPoints = forecast ? buildPoints(forecast, lineArea, () => false) : [];
      return { name, color, points: [...buildPoints(indicator, lineArea, isObserved), ...forecastPoints] };
    }
    const areaLine = buildLine(area, getAreaName(area), AREA_COLOR);
    if (!areaLine.points.length) return "";
    const isAllSolid = areaLine.points.every((point) => point[POINT_IS_SOLID]);
    return createChart({
      title: joinLabels([`${getAreaName(area)} over time`, selection.cause, selection.group]),
      xLabel: data.labels.time + (isAllSolid ? "" : " (dotted: predicted without data)"),
      yLabel: indicator.scale.legend,
      lines: indicator.regionValues
        ? [buildLine(REGION, data.labels.region, REGION_COLOR), areaLine]
        : [areaLine],
      xTicks: [...indicator.timeAxis, ...(forecast?.timeAxis ?? [])],
      markerX: indicator.timeAxis[selection.timeIndex][0],
    });
  }

  // Tabulate the rate of `area`, that of the region and the coverage, for each level of `stratum`.
  function createStratumTable(area, stratum) {
    const indicators = selection.causeIndicators.filter((indicator) => indicator.stratum === stratum);
    const firstRate = findRateIndicator(indicators);
    function createLevelRow(rate) {
      const coverage = indicators.find(({ key, level }) => key === "hidden" && level === rate.level);
      const rateCells = [createEstimateCell(rate, area), createEstimateCell(rate, REGION)];
      return createRow(rate.level, ...rateCells, createEstimateCell(coverage, area));
    }
    const rows = indicators.filter(({ key }) => key === firstRate.key).map(createLevelRow);
    const headings = [getAreaName(area), data.labels.region, "Counts"];
    const headerRow = createRow(stratum, ...headings.map((heading) => createElement("th", {}, heading)));
    const caption = createCaption(
      `${getAreaName(area)} by ${stratum.toLowerCase()}`,
      joinLabels([firstRate.name, selection.cause, getTimeLabel(firstRate)]),
    );
    const notes = firstRate.notes.map((note) => createNote(note));
    return createElement("figure", { className: "stratum" }, caption, createTable(rows, headerRow), ...notes);
  }

  // Return the runs of consecutive times at which `area` has the same coverage status.
  function findCoverageRuns(coverage, area) {
    const runs = [];
    for (const [timeIndex, time] of data.times.entries()) {
      const isPartial = getValue(coverage, area, "value", timeIndex) === PARTLY_CENSORED;
      const status = isPartial ? "Partly hidden" : describeCoverage(coverage, area, timeIndex);
      if (runs.at(-1)?.status !== status) runs.push({ status, times: [] });
      runs.at(-1).times.push(time);
    }
    return runs;
  }

  const formatTimeSpan = (times) => (times.length > 1 ? `${times[0]} to ${times.at(-1)}` : times[0]);

  function createCoverageTable(area) {
    const coverage = getCoverageIndicator();
    if (!isTimeVarying(coverage) || data.times.length < 2) return "";
    const runs = findCoverageRuns(coverage, area);
    const rows = listUnique(runs.map(({ status }) => status)).map((status) => {
      const spans = runs.filter((run) => run.status === status).map(({ times }) => times);
      const text =
        runs.length > MAX_LISTED_RUNS
          ? `${spans.flat().length} of ${data.times.length} times`
          : spans.map(formatTimeSpan).join(", ");
      return createRow(status, createElement("td", { className: "text" }, text));
    });
    const note =
      runs.some(({ status }) => status !== "Published") &&
      createNote(
        "Where a count was hidden, the estimate rests on its known range, the neighbours and the other times.",
      );
    const caption = createCaption(`What was published for ${getAreaName(area)}`);
    return createElement("figure", { id: "coverage-by-time" }, caption, createTable(rows), note);
  }

  function createProfile(area) {
    const strata = listUnique(selection.causeIndicators.map(({ stratum }) => stratum)).filter(Boolean);
    const stratumTables = strata.map((stratum) => createStratumTable(area, stratum));
    return [createTrendChart(area), ...stratumTables, createCoverageTable(area)];
  }

  selectionListeners.push(() =>
    getElement("profile").replaceChildren(
      ...(selection.area === NO_AREA ? [] : createProfile(selection.area)),
    ),
  );
}
