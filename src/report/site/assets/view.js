
// Works out the grid's view: which cells it shows, and which axes are its rows and columns.
// The view lives in the URL alone, as `rows`, `columns`, `verdict`, `search` and `only.KEY`.
// grid_data.rs describes the data. Here an "axis" is anything that the grid can filter on.

const data = JSON.parse(byId("data").textContent);
const symbols = new Map(data.verdicts);
const cells = data.cells.map(([anchor, verdict, footnote, caveats], index) => {
  return { index, anchor, verdict, footnote, caveats };
});
const anchors = new Set(cells.map((cell) => cell.anchor));

const axisOf = (key) => data.axes.find((axis) => axis.key === key);
const valueIndex = (axis, cell) => axis.valueIndexes[cell.index];
const valueOf = (axis, cell) => axis.values[valueIndex(axis, cell)];
const labelOf = (axis, cell) => say(axis.labels[valueIndex(axis, cell)]);

// Platforms never share a table, and a cause is an outcome, so neither can be a row or a column.
const platformAxis = axisOf("run-on");
const pivotAxes = data.axes.filter((axis) => axis !== platformAxis && axis.key !== "failure-cause");
// The keys that say what is installed. Each of them that varies is a row or a column by default.
const stackKeys = ["framework", ...data.libraries];

// A larger table is hard to read, so further axes are folded unless the user asks for them.
const MAX_COLUMNS = innerWidth < 600 ? 1 : 10;
const MAX_ROWS = 60;

// Returns a text that is the same for two cells if they agree on all these axes.
function groupKey(cell, axes) {
  let key = "";
  for (const axis of axes) key += valueIndex(axis, cell) + " ";
  return key;
}

// Returns the groups of cells that agree on all these axes.
function groupBy(members, axes) {
  const groups = new Map();
  for (const cell of members) {
    const key = groupKey(cell, axes);
    const group = groups.get(key);
    if (group) group.push(cell);
    else groups.set(key, [cell]);
  }
  return [...groups.values()];
}

function sortedGroups(members, axes) {
  return groupBy(members, axes).sort(([a], [b]) => {
    const differences = axes.map((axis) => valueIndex(axis, a) - valueIndex(axis, b));
    return differences.find((difference) => difference !== 0) ?? 0;
  });
}

function varies(axis, members) {
  return members.some((cell) => valueIndex(axis, cell) !== valueIndex(axis, members[0]));
}

// Returns the cells whose verdict or some value contains the word, in either language.
function cellsWithWord(members, word) {
  const hasWord = (...texts) => texts.some((text) => text.toLowerCase().includes(word));
  const hitsByAxis = data.axes.map((axis) => {
    return axis.values.map((value, index) => hasWord(value, axis.labels[index], say(value)));
  });
  return members.filter((cell) => {
    if (hasWord(cell.verdict, say(cell.verdict))) return true;
    return data.axes.some((axis, index) => hitsByAxis[index][valueIndex(axis, cell)]);
  });
}

// Returns the cells that pass the query's filters.
function chosenCells(query) {
  let chosen = cells;
  for (const axis of data.axes) {
    const wanted = new Set(query.getAll(`only.${axis.key}`));
    if (wanted.size) chosen = chosen.filter((cell) => wanted.has(valueOf(axis, cell)));
  }

  const verdicts = query.getAll("verdict");
  if (verdicts.length) chosen = chosen.filter((cell) => verdicts.includes(cell.verdict));

  const search = query.get("search") ?? "";
  for (const word of search.toLowerCase().split(/\s+/).filter(Boolean)) {
    chosen = cellsWithWord(chosen, word);
  }
  return chosen;
}

// Chooses columns among the `free` axes: cuDNN and the driver, either alone, or another axis or
// var. The first choice wins that is narrow enough and leaves the table at least a third full.
function defaultColumns(chosen, free) {
  const freeAxes = (...keys) => free.filter((axis) => keys.includes(axis.key));
  // A key with a hyphen is a fact of the result. The first axis is kept for the rows.
  const others = free.filter((axis) => !axis.key.includes("-")).slice(1);
  const preferred = data.preferredColumns;
  const choices = [freeAxes(...preferred), ...preferred.map((key) => freeAxes(key))];
  choices.push(...others.map((axis) => [axis]));

  for (const columns of choices) {
    const rows = freeAxes(...stackKeys, "driver").filter((axis) => !columns.includes(axis));
    const width = groupBy(chosen, columns).length;
    const height = groupBy(chosen, rows).length;
    const filled = groupBy(chosen, [...rows, ...columns]).length;
    if (width <= MAX_COLUMNS && filled > height && 3 * filled >= width * height) return columns;
  }
  return [];
}

// Chooses each of the `free` axes that tells cells apart, as long as the table stays short.
function defaultRows(chosen, free, columns) {
  const countSquares = (rows) => groupBy(chosen, [platformAxis, ...columns, ...rows]).length;
  const rows = [];
  for (const axis of free) {
    if (rows.length && groupBy(chosen, [...rows, axis]).length > MAX_ROWS) continue;
    if (stackKeys.includes(axis.key) || countSquares([...rows, axis]) > countSquares(rows)) {
      rows.push(axis);
    }
  }
  return rows;
}

// Returns the axes that the query names for "rows" or "columns", or null if it leaves them open.
function requestedAxes(query, side) {
  if (!query.has(side)) return null;
  const keys = [...new Set(query.get(side).split(","))];
  return keys.map(axisOf).filter((axis) => pivotAxes.includes(axis));
}

function currentView() {
  const query = new URLSearchParams(location.search);
  const chosen = chosenCells(query);
  const varying = pivotAxes.filter((axis) => varies(axis, chosen));
  const without = (axes, taken) => axes.filter((axis) => !taken.includes(axis));

  const requestedRows = requestedAxes(query, "rows");
  const columns =
    requestedAxes(query, "columns") ?? defaultColumns(chosen, without(varying, requestedRows ?? []));
  const rows = requestedRows
    ? without(requestedRows, columns)
    : defaultRows(chosen, without(varying, columns), columns);
  return { query, chosen, rows, columns };
}
