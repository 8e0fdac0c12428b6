// A column has a `title` and a `cell`. One with a `value` sorts, and `rising` says that less is better.
// Each table keeps its own order in the address, under `key`.
function sortedTable(address, key, kind, columns, rows, { after = () => null, marks = () => "" } = {}) {
  const [title, direction] = address.all(key);
  const chosen = columns.find((column) => column.value && column.title === title);
  const sorted = chosen ?? columns.find((column) => column.isDefault);
  const isRising = chosen ? direction === "up" : true;
  const order = (one, other) => {
    const [a, b] = [one, other].map(sorted.value);
    return (a === null) - (b === null) || ((a > b) - (a < b)) * (isRising ? 1 : -1);
  };
  const heading = (column) => {
    const rises = column === sorted ? !isRising : column.rising;
    const click = () => address.set({ [key]: [column.title, rises ? "up" : "down"] });
    const label = html("span", {}, breakable(column.title));
    return html("th", { class: column.kind ?? null, scope: "col", "aria-sort": column === sorted && (isRising ? "ascending" : "descending") },
      column.value ? html("button", { "data-key": `${key} ${column.title}`, click }, label) : label, column.hint && small(column.hint));
  };
  const line = (row) => [html("tr", { class: `entry ${marks(row)}` }, columns.map((column) => column.cell(row))), after(row)];
  return html("table", { class: `${kind} stacked` },
    html("thead", {}, html("tr", {}, columns.map(heading))),
    html("tbody", {}, (sorted ? [...rows].sort(order) : rows).map(line)));
}

function heatCell(fraction, mark, ...more) {
  if (fraction === null) return html("td", { class: "none" }, "–");
  return html("td", { class: "heat", style: `--share: ${100 * fraction}%` }, mark + percent(fraction), more);
}

const nameColumn = (remarks) => ({
  title: "method",
  kind: "name",
  rising: true,
  value: (row) => row.method,
  cell: (row) => html("th", { class: "name", scope: "row", title: row.description }, code(row.method), " ", row.ours && tag("ours", "ours"), remarks(row)),
});

function heatTable({ address, rows }, key, names) {
  const column = (name) => ({ title: name, value: (row) => share(row, name), cell: (row) => heatCell(share(row, name), star(row, name)) });
  const name = nameColumn((row) => !row.rank && tag(row.reference ? "reference" : "unranked", ""));
  return sortedTable(address, key, "grid", [name, ...names.map(column)], rows);
}
