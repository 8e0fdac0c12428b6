// The table of a board's entries on one model.
const HINTS = { score: "near forms", recall: "any wording", restraint: "no stray answers", kept: "no forgetting", overall: "harmonic mean" };

function rankingTable(view) {
  const { board, entries, rows, address, picked } = view, opened = address.all("open");
  const plain = (title, hint, kind, rising, value, text) =>
    ({ title, hint, kind, rising, value, cell: (row) => html("td", { class: kind }, text(row)) });
  const figure = (name) => {
    const isLead = name === board.ranked_by;
    const text = (row) => [html("b", {}, percent(row[name])), small(span(row, name)), isLead && bar(row, name), name === "restraint" && strictly(row)];
    return plain(name, HINTS[name], isLead ? "lead" : "figure", false, (row) => row[name], text);
  };
  const columns = [
    { ...plain("rank", "", "rank", true, (row) => row.rank, (row) => tick(view, row)), isDefault: true },
    { title: "method", kind: "name", rising: true, value: (row) => row.method, cell: (row) => nameCell(view, row, opened.includes(row.method)) },
    ...headlines(board, entries).map(figure),
    plain("unseen", "far wordings", "figure", false, (row) => row.unseen_score, (row) => percent(row.unseen_score)),
    plain("loss change", "other text", "figure", true, (row) => row.loss_change, (row) => signed(row.loss_change)),
    ...(entries.some((row) => row.rate_factors.length) ? [plain("rate", "factor", "minor", true, (row) => row.rate_factors[0] ?? null, rateFactors)] : []),
    plain("tokens", "cost", "minor", true, (row) => row.tokens, (row) => compact(row.tokens)),
    plain("trials", "tuning", "minor", true, (row) => row.trials, (row) => String(row.trials ?? "?")),
  ];
  const marks = (row) => `${row.rank ? "" : "unranked"} ${picked.includes(row) ? "ticked" : ""}`;
  const after = (row) => [
    html("tr", { class: `about ${marks(row)}` }, html("td"), html("td", { colspan: columns.length - 1 }, fitness(row), aboutMethod(row))),
    opened.includes(row.method) && html("tr", { class: "details" }, html("td", { colspan: columns.length }, details(board, row))),
  ];
  return sortedTable(address, "sort", "ranking", columns, rows, { marks, after });
}

// Version 2's verdict goes by this figure, and would seem to contradict the restraint beside it.
const strictly = ({ figures }) => "strict_restraint" in figures && small(`strict ${percent(figures.strict_restraint)}`);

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
    ownership(row), !sharedEvidence(entries) && tag(row.evidence), row.flags.map((flag) => tag(flag)));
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
    ["settings", row.settings.length ? row.settings.map(settingLine) : "none"],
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

function legend({ board, entries, rows }) {
  const isShared = sharedEvidence(entries);
  const flags = unique(rows.flatMap((row) => [...(isShared ? [] : [row.evidence]), ...row.flags]));
  return html("ul", { class: "legend" },
    html("li", {}, "Percent, with 95% intervals. Open a method for its command, tick two to compare them, or choose a heading to sort. ",
      html("a", { href: "#terms" }, "All terms")),
    anyHas(entries, "kept") && html("li", {}, "A verdict counts forgetting in each half of kept, since a high kept can hide the loss of one half. “More figures” has both."),
    board.benchmark === 2 && html("li", {}, "In version 2, restraint passes a taught answer after a lead-in such as “the city of”, so it can be too high. ",
      "The strict figure does not, and the verdict goes by it. A row without one was not checked for that."),
    isShared && html("li", {}, tag(entries[0].evidence), `Every entry here: ${EVIDENCE[entries[0].evidence]}.`),
    flags.map((flag) => html("li", {}, tag(flag), explained(`${EVIDENCE[flag] ?? board.legend[flag]}.`))),
    board.notes.map((note) => html("li", {}, explained(note))));
}
