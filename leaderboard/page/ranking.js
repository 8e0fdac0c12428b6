// The table of a board's entries on one model.
const HINTS = { score: "near forms", recall: "any wording", restraint: "no stray answers", kept: "old knowledge", overall: "harmonic mean" };

function rankingTable(view) {
  const { board, entries, rows, address, picked } = view, opened = address.all("open");
  const plain = (title, hint, kind, rising, value, text) =>
    ({ title, hint, kind, rising, value, cell: (row) => html("td", { class: kind }, text(row)) });
  const figure = (name) => {
    const isLead = name === board.ranked_by;
    const text = (row) => [html("b", {}, percent(row[name])), small(span(row, name)), isLead && bar(row, name)];
    return plain(name, HINTS[name], isLead ? "lead" : "figure", false, (row) => row[name], text);
  };
  const columns = [
    { ...plain("rank", "", "rank", true, (row) => row.rank, (row) => tick(view, row)), isDefault: true },
    { title: "method", kind: "name", rising: true, value: (row) => row.method, cell: (row) => nameCell(view, row, opened.includes(row.method)) },
    ...headlines(board, entries).map(figure),
    plain("unseen", "far wordings", "figure", false, (row) => row.unseen_score, (row) => percent(row.unseen_score)),
    plain("loss change", "other text", "figure", true, (row) => row.loss_change, (row) => signed(row.loss_change)),
    plain("tokens", "cost", "minor", true, (row) => row.tokens, (row) => compact(row.tokens)),
    plain("trials", "tuning", "minor", true, (row) => row.trials, (row) => String(row.trials ?? "?")),
  ];
  return sortedTable(address, "sort", "ranking", columns, rows, {
    marks: (row) => `${row.rank ? "" : "unranked"} ${picked.includes(row) ? "ticked" : ""}`,
    after: (row) => opened.includes(row.method) && html("tr", { class: "details" }, html("td", { colspan: columns.length }, details(board, row))),
  });
}

function tick({ address, picked }, row) {
  const box = html("input", {
    type: "checkbox", autocomplete: "off", checked: picked.includes(row), "aria-label": `Compare ${row.method}`,
    "data-key": `tick ${row.method}`, change: () => address.toggle("tick", row.method),
  });
  return html("label", {}, box, String(row.rank ?? "–"));
}

const sharedEvidence = (entries) => unique(entries.map((row) => row.evidence)).length === 1;

function nameCell({ address, entries }, row, isOpen) {
  const click = () => address.toggle("open", row.method);
  return html("th", { class: "name", scope: "row" },
    html("button", { "aria-expanded": String(isOpen), "data-key": `open ${row.method}`, click }, code(row.method)), " ",
    ownership(row), !sharedEvidence(entries) && tag(row.evidence), row.flags.map((flag) => tag(flag)),
    row.description && small(prose(row.description)));
}

function bar(row, name) {
  const [low, high] = bounds(row, name);
  return row[name] !== null && html("div", { class: "bar", "aria-hidden": "true" },
    html("span", { style: `width: ${100 * row[name]}%` }),
    html("i", { style: `left: ${100 * low}%; width: ${100 * (high - low)}%` }));
}

function details(board, row) {
  const minutes = row.seconds < 120 ? `${noDigits(row.seconds)} s` : `${noDigits(row.seconds / 60)} min`;
  const facts = [
    ["seeds", `${row.seeds.join(", ")}, each with ${row.facts} facts`],
    ["worst form", `${row.worst_form}, ${star(row, row.worst_form)}${percent(row.forms[row.worst_form])}`],
    ["cost", `${row.tokens.toLocaleString("en")} tokens a run; tuning: ${tuning(row)}`],
    ["time", `${minutes} a run on ${row.hardware.join(", ")}. Machines of one name differ in speed and load, so times do not compare methods.`],
    ...[row.evidence, ...row.flags].map((flag) => [flag, EVIDENCE[flag] ?? board.legend[flag]]),
    ["model", row.checkpoint || `a folder, with weights ${row.weights}`],
    ["records", `${row.runs.map((id) => id.slice(0, 8)).join(", ")}; source ${row.method_source}`],
  ];
  return [small("To run it again:"), command(row.command), html("dl", {}, facts.map(([term, text]) => [html("dt", {}, term), html("dd", {}, text)]))];
}

function legend({ board, entries, rows, model }) {
  const isShared = sharedEvidence(entries);
  const flags = unique(rows.flatMap((row) => [...(isShared ? [] : [row.evidence]), ...row.flags]));
  const lacksKept = board.fitness.length > 0 && !anyHas(entries, "kept");
  return html("ul", { class: "legend" },
    html("li", {}, "Percent, with 95% intervals. Open a method for its command, tick two to compare them, or choose a heading to sort. ",
      html("a", { href: "#terms" }, "All terms")),
    lacksKept && html("li", {}, `${model} knew too little to measure what it kept, so overall is of its other two parts alone.`),
    isShared && html("li", {}, tag(entries[0].evidence), `Every entry here: ${EVIDENCE[entries[0].evidence]}.`),
    flags.map((flag) => html("li", {}, tag(flag), `${EVIDENCE[flag] ?? board.legend[flag]}.`)),
    board.notes.filter((note) => /#tag|same weights/.test(note)).map((note) => html("li", {}, note)));
}
