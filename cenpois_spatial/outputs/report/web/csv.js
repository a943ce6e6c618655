// Export of the table of areas as CSV.
// Quote `text`, with an apostrophe before it if a spreadsheet would evaluate it as a formula.
const quoteCsvText = (text) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;

// Return a map from each column's name to the function that formats its cell for an area.
function buildCsvColumns() {
  const columns = new Map();
  const labelColumns = [
    [data.idColumn, data.ids],
    ["name", data.names],
    ["state", data.states],
  ];
  for (const [name, texts] of labelColumns)
    if (texts && !columns.has(name)) columns.set(name, (area) => quoteCsvText(texts[area]));
  const constantColumns = {
    cause: selection.cause,
    group: selection.group,
    [data.labels.time.toLowerCase()]: getTimeLabel(selection.riskIndicator),
  };
  for (const [name, text] of Object.entries(constantColumns))
    if (text) columns.set(name, () => quoteCsvText(text));
  for (const indicator of selection.indicators.filter(({ format }) => format !== "coverage")) {
    const periodSuffix = hasOtherPeriod(indicator) ? `_${getTimeLabel(indicator).replaceAll(" ", "_")}` : "";
    const decimals = indicator.format === "probability" ? 2 : indicator.decimals;
    for (const column of ESTIMATE_COLUMNS.filter((name) => indicator.areaValues[name])) {
      const name = indicator.key + periodSuffix + (column === "value" ? "" : `_${column}`);
      columns.set(name, (area) => getValue(indicator, area, column).toFixed(decimals).replace("NaN", ""));
    }
  }
  columns.set("counts", (area) => quoteCsvText(describeCoverage(getCoverageIndicator(), area)));
  return columns;
}

// Download every indicator of the selected cause, group and time, for `areas`.
function downloadCsv(areas) {
  const columns = buildCsvColumns();
  const formatters = [...columns.values()];
  const header = [...columns.keys()].map(quoteCsvText);
  const rows = areas.map((area) => formatters.map((formatCell) => formatCell(area)));
  // The byte order mark makes Excel read the file as UTF-8.
  const blob = new Blob(["\ufeff", [header, ...rows].join("\r\n"), "\r\n"], { type: "text/csv" });
  downloadBlob(blob, [describeSelection(selection.riskIndicator)], "csv");
}
