// The menus, the time slider and the area finder.
{
  const MAX_SUGGESTIONS = 40;
  // A menu's id is the name of its URL parameter.
  const [indicatorMenu, causeMenu, groupMenu] = ["show", "cause", "group"].map(getElement);
  const [timeSlider, finderInput, suggestionList] = ["time", "finder-input", "suggestions"].map(getElement);

  // Set the [value, text] `options` of `menu` if they changed, and hide a menu with only one.
  function renderMenu(menu, options, selectedValue) {
    const cacheKey = JSON.stringify(options);
    if (menu.dataset.cacheKey !== cacheKey)
      menu.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
    menu.dataset.cacheKey = cacheKey;
    menu.value = selectedValue;
    menu.parentNode.hidden = options.length < 2;
  }

  function renderMenus() {
    const indicatorOptions = selection.indicators.map(({ key, name }) => [key, name]);
    const causeOptions = causes.map((cause) => [cause, cause]);
    const groups = listUnique(selection.causeIndicators.map(formatGroup));
    const groupOptions = groups.map((group) => [group, group || "Everyone"]);
    renderMenu(indicatorMenu, indicatorOptions, selection.mapIndicator.key);
    renderMenu(causeMenu, causeOptions, selection.cause);
    renderMenu(groupMenu, groupOptions, selection.group);
  }

  function renderNotes() {
    const notes = listUnique(selection.indicators.filter(isListed).flatMap(({ notes }) => notes));
    Object.assign(getElement("indicator-notes"), { hidden: !notes.length, textContent: notes.join(" ") });
  }

  function renderTimeSlider() {
    timeSlider.parentNode.hidden = data.times.length < 2;
    timeSlider.value = selection.timeIndex;
    timeSlider.disabled = !selection.indicators.some(isTimeVarying);
    const label = timeSlider.disabled ? selection.mapIndicator.fixedPeriod : data.times[selection.timeIndex];
    timeSlider.ariaValueText = timeSlider.nextElementSibling.value = label ?? "";
  }

  // Return the name of `area`, with its id if another match has that name, as a county and a city may.
  function formatSuggestion(area, matches) {
    const name = formatFullName(area);
    const isAmbiguous = matches.some((other) => other !== area && formatFullName(other) === name);
    return isAmbiguous ? `${name} (${data.ids[area]})` : name;
  }

  function renderSuggestions() {
    suggestionList.hidden = !finderInput.value.trim();
    if (suggestionList.hidden) return;
    const matches = searchAreas(finderInput.value);
    const omittedCount = matches.length - MAX_SUGGESTIONS;
    const omissionNote = omittedCount > 0 ? `and ${formatNumber(omittedCount)} more` : "";
    suggestionList.replaceChildren(
      ...matches
        .slice(0, MAX_SUGGESTIONS)
        .map((area) => createAreaButton(area, formatSuggestion(area, matches))),
      createNote(matches.length ? omissionNote : NO_MATCH_MESSAGE, "div"),
    );
  }

  selectionListeners.push(renderMenus, renderNotes, renderTimeSlider);
  for (const menu of [indicatorMenu, causeMenu, groupMenu])
    menu.addEventListener("change", () => updateParameters({ [menu.id]: menu.value }));
  timeSlider.addEventListener("input", () => updateParameters({ time: data.times[timeSlider.value] }));
  finderInput.addEventListener("input", renderSuggestions);
  finderInput.addEventListener("keydown", ({ key }) => {
    if (key === "Enter" && !suggestionList.hidden) suggestionList.querySelector("button")?.click();
  });
  document.addEventListener("reveal", () => {
    finderInput.value = "";
    renderSuggestions();
  });
}
