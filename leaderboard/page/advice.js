// Whether an entry is fit to use, and so which method to use. `fit` is null where the records cannot say.
const fitTag = ({ fit }) => (fit ? tag("fit to use", "good") : fit === false ? tag("not fit to use", "bad") : tag("no verdict", ""));
const reasons = (row) => (row.fit ? "as far as these questions show" : row.fit_reasons.join("; ") || "these standings hold none");
const fitness = (row) => html("div", { class: "fitness" }, fitTag(row), " ", explained(`${reasons(row)}.`));
const fitnessClause = (row) =>
  explained(row.fit ? `leaves the model fit to use, ${reasons(row)}. ` : `${row.fit === false ? "is not fit to use" : "has no verdict"}: ${reasons(row)}. `);
// Rows come in order of rank, and those without one come last.
const bestOf = (rows) => rows.find((row) => row.fit) ?? rows[0];
const bareName = (row) => row.method.split(" ")[0];

function advice({ board, model, entries }) {
  const rows = methodsOf(entries), best = bestOf(rows);
  if (!best) return html("b", {}, `No method has been run on ${model} here.`);
  if (!board.ranked_seeds.length) return html("b", {}, "These runs only prove that the code runs, so they cannot say.");
  return [
    DATA.is_partial && "This page leaves out some methods. Of those that it has: ",
    best.fit ? recommendation(board, model, rows) : noneIsFit(board, model, rows), advantage(best, rows),
    !best.fit && (fitOnAnotherBoard(board, model) || fitForOtherModels(board)),
  ];
}

function recommendation(board, model, rows) {
  const [best, ...others] = rows.filter((row) => row.fit);
  const parts = [board.fitness.includes("recall") ? "recall" : "score", "restraint", "strict_restraint", "kept"];
  const doubtful = parts.filter((name) => bounds(best, name)[0] < DATA.least_share);
  const weakest = d3.least(Object.keys(best.figures).filter((name) => name.startsWith("kept_")), (name) => share(best, name));
  const above = rows.slice(0, rows.indexOf(best)).filter((row) => row.rank);
  const flags = best.flags.filter((flag) => flag !== "local");
  return [
    best.rank ? [html("b", {}, "Use ", code(best.method), "."), ` It is the ${others.some((row) => row.rank) ? "highest" : "only"} ranked entry that leaves ${model} fit to use`]
      : [html("b", {}, "The best evidence is for ", code(best.method), "."), ` It has no rank, but on ${counted(best.seeds.length, "seed")} it leaves ${model} fit to use`],
    `, as far as the questions of ${board.task} show: `, listed(parts.filter((name) => share(best, name) !== null).map((name) => `${name} ${percent(share(best, name))}`)), ". ",
    weakest && `The weakest part of kept is ${percent(share(best, weakest))}, where ${noDigits(100 * DATA.least_share)} is needed. `,
    doubtful.length > 0 && [`That is close: ${noDigits(100 * DATA.least_share)} is needed, and the 95% interval reaches below it for `, listed(doubtful), ". "],
    otherVerdicts(board, model, best),
    flags.map((flag) => ["Its tag ", tag(flag), ` means that ${board.legend[flag]}. `]),
    best.evidence === "rerun differs" && [tag(best.evidence), `${EVIDENCE[best.evidence]}. `],
    above.length > 0 && [someNames(above), ` ${above.length > 1 ? "stand" : "stands"} higher, without being shown fit. `],
    others.length > 0 && ["Also fit: ", someNames(others), best.rank && others[0].rank === best.rank ? [". ", code(others[0].method), " shares its rank. "] : ". "],
  ];
}

// A model that cannot show forgetting gives no verdict, but it can show that the facts were not learned.
const hasFailed = (row) => row.fit === false || row.flags.includes("not learned");

// One good verdict must not pass for all that is known of a method.
function otherVerdicts(board, model, best) {
  const alike = DATA.boards.filter((each) => each.standard && each.benchmark === board.benchmark && each.protocol === board.protocol);
  const others = alike.flatMap((each) => each.entries.map((row) => ({ ...row, task: each.task }))).filter((row) =>
    row.method === best.method && (row.task !== board.task || row.model !== model));
  const place = (row) => `${row.model} on ${row.task}`;
  const passed = others.filter((row) => row.fit && row.rank), failed = others.filter(hasFailed);
  return [
    passed.length > 0 && ["With all seeds it is also fit for ", listed(passed.map(place)), ". "],
    failed.map((row) => [html("b", {}, `But it is not fit for ${place(row)}`), ` (${counted(row.seeds.length, "seed")}): `, explained(`${reasons(row)}. `)]),
  ];
}

function noneIsFit(board, model, rows) {
  const [first] = rows, tried = rows.length > 1 ? `None of the ${rows.length} entries here` : "No entry here";
  if (!anyHas(rows, "kept")) {
    const able = unique(methodsOf(board.entries).filter((row) => row.kept !== null).map((row) => row.model));
    return [html("b", {}, `${model} cannot say.`), " It knew too little to show forgetting, so no method has a verdict on it. ",
      able.length > 0 && ["Look at ", listed(able), ". "]];
  }
  return [
    html("b", {}, `${tried} ${rows.every((row) => row.fit === false) ? "leaves" : "is shown to leave"} ${model} fit to use.`),
    first.rank ? " The highest ranked, " : " None has a rank. The highest, ", code(first.method), ", ", fitnessClause(first),
  ];
}

function advantage(row, rows) {
  if (!row.ours || row.kept === null) return null;
  const rivals = rows.filter((each) => !each.ours).map((each) => each.trials);
  const isComparable = rivals.length > 0 && ![row.trials, ...rivals].includes(null);
  return ["We designed ", code(bareName(row)), " ourselves", row.trials !== null && `, and tuned it in ${tuning(row)}`,
    isComparable && `; its rivals here had at most ${d3.max(rivals)}`, ". "];
}

const fitEntry = (board, model) =>
  methodsOf(board.entries).find((row) => row.fit && row.model === model && !row.flags.includes("external"));

// An older version, or the stricter track, must not hide what is known of this model on this task.
function boardWithFitEntry(board, model) {
  if (fitEntry(board, model) || !board.standard || !DATA.tasks.overall.includes(board.task)) return undefined;
  const isSameTest = (each) => each.standard && each.task === board.task && each.protocol === board.protocol;
  const others = DATA.boards.filter((each) => isSameTest(each) && each.benchmark >= board.benchmark && fitEntry(each, model));
  return preferred(others, (each) => each.benchmark, (each) => fitEntry(each, model).rank !== null);
}

function fitOnAnotherBoard(board, model) {
  const other = boardWithFitEntry(board, model);
  if (!other) return null;
  const row = fitEntry(other, model);
  return [html("b", {}, "But ", code(row.method), row.ours && " (ours)", " leaves it fit to use"),
    ` on track ${other.track} of benchmark version ${other.benchmark}`,
    row.rank ? ". " : `, with ${counted(row.seeds.length, "seed")} and no rank. `,
    html("a", { href: addressOf(other, model) }, "See that board")];
}

function addressOf(board, model) {
  return `?${new URLSearchParams({ "fitness.board": board.experiment, "fitness.track": board.track, "fitness.model": model })}#fitness`;
}

function fitForOtherModels(board) {
  const found = DATA.boards.filter((each) => each.experiment === board.experiment).flatMap((each) =>
    each.entries.filter((row) => row.fit && row.rank).map((row) =>
      [code(row.method), ` on ${row.model}`, each !== board && ` (track ${each.track})`]));
  return found.length > 0 && ["Fit elsewhere on this task: ", listed(found.slice(0, 3)), found.length > 3 && ", among others", "."];
}

// The answer at the top of the page is for the main model if it has an entry, whatever is chosen below.
function drawAnswer(node, boards) {
  const usual = usualBoard(boards), model = mainModelOf(usual.entries) ?? usualModel(usual.entries);
  const board = boardWithFitEntry(usual, model) ?? usual;
  const entries = board.entries.filter((row) => row.model === model), best = bestOf(methodsOf(entries));
  fill(node, html("h2", {}, "Which method should I use?"),
    html("p", {}, advice({ board, model, entries })),
    best && best.kept !== null && html("p", {}, aboutMethod(best, [code(bareName(best)), ": "])),
    small(`Task ${board.task}, protocol ${board.protocol}, track ${board.track}, benchmark version ${board.benchmark}. `,
      html("a", { href: addressOf(board, model) }, "See that board")));
}
