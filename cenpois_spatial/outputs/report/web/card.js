// The card beside the map: the selected area's estimates, or else the highest and lowest areas.
{
  const MAX_EXTREME_AREAS = 5;

  // Word an exceedance probability, with the class boundaries of the map's probability scale.
  function describeExceedance(probability) {
    if (0.2 <= probability && probability < 0.8) return "not clearly higher or lower than";
    const adverb = 0.05 <= probability && probability < 0.95 ? "probably" : "very probably";
    return `${adverb} ${probability < 0.5 ? "lower" : "higher"} than`;
  }

  function createRiskSummary(area) {
    const exceedance = selection.indicators.find(({ format }) => format === "probability");
    if (!hasValue(exceedance, area)) return "";
    const comparison = createStrong(describeExceedance(getValue(exceedance, area)));
    return createElement(
      "p",
      { id: "risk-summary" },
      "The risk was ",
      comparison,
      ` ${exceedance.baseline}.`,
    );
  }

  // Return the row of `area`, and that of the region if `indicator` has one.
  function createIndicatorRows(indicator, area) {
    const periodNote = hasOtherPeriod(indicator) && createNote(getTimeLabel(indicator), "div");
    const areaRow = createElement(
      "tr",
      { className: indicator === selection.mapIndicator ? "selected" : "" },
      createElement("th", { title: indicator.description }, indicator.name, periodNote),
      createEstimateCell(indicator, area),
    );
    if (!indicator.regionValues) return [areaRow];
    const regionRow = createRow(data.labels.region, createEstimateCell(indicator, REGION));
    regionRow.className = "region";
    return [areaRow, regionRow];
  }

  function createAreaDetails(area) {
    const rows = selection.indicators
      .filter((indicator) => indicator.key !== "uncertainty" || indicator === selection.mapIndicator)
      .flatMap((indicator) => createIndicatorRows(indicator, area));
    return [
      createButton({ id: "deselect", ariaLabel: "Close" }, "×", () => selectArea(NO_AREA)),
      createElement("h3", {}, formatFullName(area)),
      createNote(describeSelection(selection.riskIndicator)),
      createRiskSummary(area),
      createTable(rows),
    ];
  }

  function createExtremeLists() {
    const indicator = selection.mapIndicator;
    const areas = sortAreas(indicator, indicator.format !== "rank").filter((area) =>
      hasValue(indicator, area),
    );
    const listLength = Math.min(MAX_EXTREME_AREAS, Math.floor(areas.length / 2));
    const article = data.labels.area === "area" ? "an" : "a";
    const hint = createNote(`Find or choose ${article} ${data.labels.area} to see all its figures.`);
    if (indicator.format === "coverage" || !listLength) return [hint];
    const createList = (heading, listedAreas) => [
      createElement("h4", {}, heading),
      createTable(
        listedAreas.map((area) => createRow(createAreaButton(area), createEstimateCell(indicator, area))),
      ),
    ];
    return [
      hint,
      ...createList("Highest", areas.slice(0, listLength)),
      ...createList("Lowest", areas.slice(-listLength).reverse()),
    ];
  }

  function renderCard() {
    const card = getElement("card");
    const hasSelection = selection.area !== NO_AREA;
    card.classList.toggle("has-selection", hasSelection);
    card.replaceChildren(...(hasSelection ? createAreaDetails(selection.area) : createExtremeLists()));
  }
  selectionListeners.push(renderCard);
}
