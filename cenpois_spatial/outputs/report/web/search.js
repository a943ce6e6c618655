// Search for areas by name, state or id. Names are normalised as in geography/name_keys.py.
const searchAreas = (() => {
  const abbreviations = new Map(Object.entries(data.abbreviations));
  const postalCodes = new Map(Object.entries(data.postalCodes));
  const countyAffix = new RegExp(`(?<=. )(${data.countySuffixes.join("|")})( |$)|^(county|parish) of `, "g");
  let searchIndex;

  // Return the lower-case words of `text`, without accents, apostrophes or variant abbreviations.
  function tokenizeText(text) {
    const normalized = (text ?? "")
      .normalize("NFKD")
      .replace(/[\p{M}'’`]/gu, "")
      .toLowerCase();
    return (normalized.match(/[\p{L}\p{N}]+|&/gu) ?? []).map((token) => abbreviations.get(token) ?? token);
  }

  const stripCountyAffix = (tokens) => tokens.join(" ").replace(countyAffix, "").split(" ").filter(Boolean);

  function buildIndexEntry(area) {
    const [nameTokens, stateTokens, idTokens] = [data.names, data.states, data.ids].map((texts) =>
      tokenizeText(texts?.[area]),
    );
    const postalCode = tokenizeText(postalCodes.get((data.states ?? data.names)?.[area])).join("");
    const nameKey = stripCountyAffix(nameTokens).join("");
    const idKey = idTokens.join("");
    const stateKeys = [stateTokens.join(""), postalCode];
    // "Baltimore city" also matches without "city".
    const nameKeys = [nameKey, nameKey.replace(/(?<=.)city$/, "")].flatMap((key) =>
      ["", ...stateKeys].map((suffix) => key + suffix),
    );
    return {
      keys: [...nameKeys, idKey, idKey.replace(/^0+/, "")],
      stateKeys,
      postalCode,
      tokens: [...nameTokens, nameKey, ...stateTokens, ...idTokens],
    };
  }

  const filterAreas = (predicate) => allAreas.filter((area) => predicate(searchIndex[area]));
  const matchKey = (query) => filterAreas(({ keys }) => keys.includes(query.join("")));
  const matchState = (query) => filterAreas(({ stateKeys }) => stateKeys.includes(query.join("")));
  const matchPrefixes = (query) =>
    filterAreas(({ postalCode, tokens }) =>
      query.every((prefix) => prefix === postalCode || tokens.some((token) => token.startsWith(prefix))),
    );

  // Yield the matches for each interpretation of the tokens `query`, from the strictest.
  function* generateMatches(query) {
    const [leadingTokens, lastToken] = [query.slice(0, -1), query.at(-1)];
    yield listUnique([...matchKey(query), ...matchState(query)]);
    // A final "Co" may be Colorado.
    yield matchKey([...stripCountyAffix(leadingTokens), lastToken]);
    yield matchKey(stripCountyAffix(query));
    yield matchPrefixes(stripCountyAffix(query));
    // The last token may be an incomplete "county".
    if (leadingTokens.length && data.countySuffixes.some((suffix) => suffix.startsWith(lastToken)))
      yield matchPrefixes(leadingTokens);
  }

  return (text) => {
    const query = tokenizeText(text);
    if (!query.length) return allAreas;
    searchIndex ??= allAreas.map(buildIndexEntry);
    for (const matches of generateMatches(query)) if (matches.length) return matches;
    return [];
  };
})();

const NO_MATCH_MESSAGE = `No ${data.labels.area} matches`;
