// The table of areas. It is paginated on screen, so that large maps stay fast, and complete in print.
{
  const PAGE_SIZE = 15;
  // With more columns, each interval goes below its estimate.
  const MAX_INLINE_INTERVAL_COLUMNS = 8;
  const [table, searchInput] = ["areas", "search"].map(getElement);
  const collator = new Intl.Collator("en", { numeric: true });
  // A column is either one of these, which have `texts`, or an indicator.
  const textColumns = [
    { key: "name", name: "Name", texts: data.names },
    { key: "state", name: "State", texts: hasSeveralStates && data.states },
    { key: "id", name: data.idColumn.replace(/^(state_)?fips$/, "FIPS"), texts: data.ids },
  ].filter(({ texts }) => texts);
  let columns, sortColumn, isDescending, matchingAreas, pageIndex;

  function createHeaderCell(column) {
    const [currentOrder, oppositeOrder] = isDescending
      ? ["descending", "ascending"]
      : ["ascending", "descending"];
    const isSorted = column === sortColumn;
    const button = createButton({ title: column.description ?? "" }, column.name, () =>
      updateParameters({ sort: column.key, order: isSorted ? oppositeOrder : "", page: "" }),
    );
    const className = column.texts ? `text ${column.key}` : "";
    return createElement("th", { ariaSort: isSorted ? currentOrder : "none", className }, button);
  }

  function createCell(column, area) {
    if (!column.texts) return createEstimateCell(column, area);
    return createElement("td", { className: `text ${column.key}` }, column.texts[area]);
  }

  function createAreaRow(area) {
    const cells = columns.slice(1).map((column) => createCell(column, area));
    const row = createRow(createAreaButton(area, getAreaName(area)), ...cells);
    row.className = area === selection.area ? "selected" : "";
    return row;
  }

  // Replace the header and the rows, keeping the keyboard focus at the same position.
  function renderRows(areas) {
    const focusIndex = [...table.querySelectorAll("button")].indexOf(document.activeElement);
    table.tHead.rows[0].replaceChildren(...columns.map(createHeaderCell));
    table.tBodies[0].replaceChildren(...areas.map(createAreaRow));
    table.querySelectorAll("button")[focusIndex]?.focus({ preventScroll: true });
  }
  const renderPage = () =>
    renderRows(matchingAreas.slice(pageIndex * PAGE_SIZE, (pageIndex + 1) * PAGE_SIZE));

  // Derive the columns, the order of the rows and the page from the URL parameters.
  function resolveTableState() {
    columns = [...textColumns, ...selection.indicators.filter(isListed)];
    sortColumn = columns.find(({ key }) => key === parameters.sort) ?? selection.mapIndicator;
    const { texts, format } = sortColumn;
    isDescending = parameters.order ? parameters.order === "descending" : !texts && format !== "rank";
    const compareTexts = (a, b) => (isDescending ? -1 : 1) * collator.compare(texts[a], texts[b]);
    const matches = searchAreas(parameters.search);
    matchingAreas = texts ? [...matches].sort(compareTexts) : sortAreas(sortColumn, isDescending, matches);
    const lastPageIndex = Math.max(0, Math.ceil(matchingAreas.length / PAGE_SIZE) - 1);
    pageIndex = clampValue((parseInt(parameters.page) || 1) - 1, 0, lastPageIndex);
  }

  function renderToolbar() {
    if (searchInput.value !== parameters.search) searchInput.value = parameters.search;
    const rowCount = matchingAreas.length;
    const [firstRow, lastRow] = [pageIndex * PAGE_SIZE + 1, Math.min(rowCount, (pageIndex + 1) * PAGE_SIZE)];
    getElement("row-range").textContent = rowCount
      ? `${formatNumber(firstRow)}–${formatNumber(lastRow)} of ${formatNumber(rowCount)}`
      : NO_MATCH_MESSAGE;
    getElement("previous").disabled = pageIndex === 0;
    getElement("next").disabled = lastRow === rowCount;
  }

  function renderTable() {
    let areaCount = `${formatNumber(allAreas.length)} ${data.labels.areas}`;
    if (parameters.search.trim())
      areaCount = `${formatNumber(matchingAreas.length)} of ${areaCount}, for “${parameters.search}”`;
    const periodNotes = columns
      .filter((column) => !column.texts && hasOtherPeriod(column) && getTimeLabel(column))
      .map((column) => `${column.name}: ${getTimeLabel(column)}`);
    const titleParts = [describeSelection(selection.riskIndicator), areaCount, ...periodNotes];
    getElement("table-title").textContent = joinLabels(titleParts, " · ");
    table.classList.toggle("stacked", columns.length > MAX_INLINE_INTERVAL_COLUMNS);
    renderPage();
  }

  function renderGlossary() {
    const entries = selection.indicators.flatMap(({ name, description }) => [
      createElement("dt", {}, name),
      createElement("dd", {}, description),
    ]);
    getElement("glossary").replaceChildren(...entries);
  }

  const selectPage = (index) => updateParameters({ page: String(index + 1) });

  selectionListeners.push(resolveTableState, renderTable, renderToolbar, renderGlossary);
  searchInput.addEventListener("input", () => updateParameters({ search: searchInput.value, page: "" }));
  getElement("previous").addEventListener("click", () => selectPage(pageIndex - 1));
  getElement("next").addEventListener("click", () => selectPage(pageIndex + 1));
  getElement("save-table").addEventListener("click", () => downloadCsv(matchingAreas));
  addEventListener("beforeprint", () => {
    renderRows(matchingAreas);
    // Chromium omits buttons from the header that it repeats on each page.
    for (const button of table.tHead.querySelectorAll("button"))
      button.replaceWith(createElement("span", {}, button.textContent));
    // The printed table may span many pages, so it goes last.
    document.querySelector("main").append(getElement("listing"));
  });
  addEventListener("afterprint", () => {
    renderPage();
    getElement("glossary-section").before(getElement("listing"));
  });
}
