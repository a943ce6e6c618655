// The page's data, and utilities for all scripts. Text is inserted only as text nodes, never as HTML.
const getElement = (id) => document.getElementById(id);

function parsePageData() {
  const binary = atob(getElement("data").textContent);
  const bytes = new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}
const data = await parsePageData();

// Return a new element, skipping falsy `children`.
function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function createButton(properties, text, listener) {
  const button = createElement("button", properties, text);
  button.addEventListener("click", listener);
  return button;
}

const createRow = (heading, ...cells) => createElement("tr", {}, createElement("th", {}, heading), ...cells);
const createNote = (text, tag = "p") => createElement(tag, { className: "note" }, text);
const createStrong = (text) => createElement("strong", {}, text);
const createCaption = (title, subtitle) =>
  createElement("figcaption", {}, title && createStrong(title), subtitle);

function createTable(rows, headerRow) {
  const header = headerRow && createElement("thead", {}, headerRow);
  return createElement("table", {}, header, createElement("tbody", {}, ...rows));
}

// Return the integers that `_encode_deltas` in page_data.py encoded, and cache them.
function decodeDeltas(encoded) {
  if (!encoded.values) {
    let sum = 0;
    encoded.values = encoded.deltas.map((delta) => (sum += delta));
    for (const index of encoded.nanIndices) encoded.values[index] = NaN;
  }
  return encoded.values;
}

const numberFormats = [];
function formatNumber(value, decimals = 0) {
  numberFormats[decimals] ??= new Intl.NumberFormat("en-US", {
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
  });
  return numberFormats[decimals].format(value).replace("-", "−");
}

const joinLabels = (labels, separator = ", ") => labels.filter(Boolean).join(separator);
const listUnique = (values) => [...new Set(values)];
const clampValue = (value, low, high) => Math.min(high, Math.max(low, value));

const MAX_FILE_STEM_LENGTH = 120;

// Download `blob` as a file named after the page's title and `labels`.
function downloadBlob(blob, labels, extension) {
  const stem = joinLabels([document.title, ...labels])
    .replace(/[^\p{L}\p{N}]+/gu, "-")
    .slice(0, MAX_FILE_STEM_LENGTH);
  createElement("a", { href: URL.createObjectURL(blob), download: `${stem}.${extension}` }).click();
}
