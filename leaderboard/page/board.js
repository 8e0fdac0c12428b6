// One of the two questions: the boards that `figure` ranks, and the controls that choose among them.
const TRACKS = {
  statements: "Methods saw a tested fact only in the task's own words.",
  open: "Methods saw more than the task's own words, such as rewordings of the tested facts.",
};
const SHOWN = {
  all: { label: "all entries", passes: () => true },
  ranked: { label: "ranked only", passes: (row) => row.rank, why: "No entry here is ranked." },
  reproduced: { label: "reproduced only", passes: (row) => row.evidence === "reproduced", why: "No entry here has been reproduced yet." },
  ticked: { label: "ticked only", passes: (row, ticks) => ticks.includes(row.method), why: "No entry here is ticked." },
};

function chosenView(boards, address) {
  const usual = usualBoard(boards);
  const experiment = boards.find((each) => each.experiment === address.get("board"))?.experiment ?? usual.experiment;
  const tracks = boards.filter((each) => each.experiment === experiment);
  const board = tracks.find((each) => each.track === address.get("track")) ?? tracks[0];
  const byModel = d3.group(board.entries, (row) => row.model);
  const model = byModel.has(address.get("model")) ? address.get("model") : usualModel(board.entries);
  const entries = byModel.get(model), picked = entries.filter((row) => address.all("tick").includes(row.method));
  const ticks = picked.map((row) => row.method);
  const show = Object.keys(SHOWN).find((name) => name === address.get("show")) ?? "all";
  const words = (address.get("find") ?? "").toLowerCase().split(/[\s,]+/).filter((word) => word);
  const isFound = (row) => !words.length || words.some((word) => row.method.toLowerCase().includes(word));
  const passes = (row) => isFound(row) && SHOWN[show].passes(row, ticks);
  const missing = Object.entries({ board: experiment, track: board.track, model }).filter(([key, value]) => (address.get(key) ?? value) !== value);
  return {
    address, board, tracks, byModel, model, entries, show, isFound, passes, picked,
    rows: entries.filter(passes),
    missing: missing.map(([key]) => `${key} “${address.get(key)}”`),
  };
}

function drawBoard(card, address) {
  const figure = card.dataset.rankedBy, boards = DATA.boards.filter((each) => each.ranked_by === figure);
  if (!boards.length) {
    const tasks = DATA.tasks[figure];
    return fill(card, html("p", { class: "empty" }, "The tasks ", listed(tasks.map(code)), ` ask this question, and these results hold no version ${DATA.latest} run of them. This makes one:`),
      command(`factbench eval --method ${DATA.baseline} --model pythia-70m --task ${tasks[0]}`));
  }
  const view = chosenView(boards, address), results = html("div");
  address.pinned = { board: view.board.experiment, track: view.board.track, model: view.model };
  const { paddingLeft, paddingRight } = getComputedStyle(card);
  const width = card.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight);
  const drawResults = (view) => fill(results,
    view.rows.length ? [rankingTable(view), sideBySide(view), legend(view), closerLook(view, width)] : [whyEmpty(view), sideBySide(view)]);
  drawResults(view);
  fill(card, choices(boards, view), setting(view),
    figure === "overall" && html("p", { class: "advice" }, advice(view)),
    html("p", { class: "leaders" }, DATA.is_partial && "This page leaves out some methods. Of those that it has: ", leaders(view)),
    filters(view, () => drawResults(chosenView(boards, address))), results, ticksBar(view));
}

function choices(boards, { address, board, tracks, byModel, model, show }) {
  const options = [...d3.group(boards, (each) => each.experiment)].map(([value, [each]]) => ({
    value,
    label: value.replace("benchmark version", "version"),
    group: `Benchmark version ${each.benchmark}${each.superseded ? " (superseded)" : ""}`,
  }));
  const models = [...byModel].map(([value, rows]) => ({ value, label: [value, " ", small(String(rows.length))] }));
  // Ticks are of one table, and would otherwise act unseen on the next.
  const move = (changes) => address.set({ ...changes, tick: null, open: null, show: show === "ticked" ? null : address.get("show") });
  const isCarried = (target) => target.entries.some((row) => row.model === model) &&
    (target.experiment === board.experiment || model !== usualModel(board.entries)); // a model that nobody chose stays behind
  const go = (target) => move({ board: target.experiment, track: target.track, model: isCarried(target) ? model : null });
  return html("div", { class: "controls" },
    field("Task and protocol", menu("Task and protocol", options, board.experiment, (name) => go(boards.find((each) => each.experiment === name)))),
    field("Model", switches("Model", models, model, (name) => name !== model && move({ model: name }))),
    tracks.length > 1 && field("Track",
      switches("Track", plainOptions(tracks.map((each) => each.track)), board.track, (track) => go(tracks.find((each) => each.track === track)))));
}

function setting({ board, missing }) {
  const term = (kind, name, meaning) => html("span", {}, `${kind} `, code(name), meaning ? [": ", explained(meaning)] : ". ");
  return [
    missing.length > 0 && html("p", { class: "warning" }, "The link names the ", listed(missing), ", which this page does not have. This is another."),
    board.superseded && html("p", { class: "warning" }, html("b", {}, "Superseded. "),
      `These are results of benchmark version ${board.benchmark}, and do not compare with those of version ${DATA.latest}.`,
      !board.fitness.length && " They measure recall alone, which a model can win by ignoring the question."),
    html("p", { class: "note setting" },
      term("Task", board.task, board.task_summary), term("Protocol", board.protocol, board.protocol_summary),
      term("Track", board.track, TRACKS[board.track]), !board.standard && `Its settings are not the published ones: ${board.experiment}.`),
  ];
}

function filters({ address, show }, drawResults) {
  const input = ({ target }) => {
    address.write({ find: target.value || null }, false); // a letter is not a step to go back to
    drawResults();
  };
  const options = Object.entries(SHOWN).map(([value, { label }]) => ({ value, label }));
  return html("div", { class: "filters" },
    html("input", {
      type: "search", "aria-label": "Find methods", placeholder: "Find: lora, shift", autocomplete: "off",
      "data-key": "find", value: address.get("find"), input,
    }),
    menu("Show", options, show, (name) => address.set({ show: name })));
}

function whyEmpty({ address, board, entries, model, show, isFound }) {
  const elsewhere = unique(board.entries.filter(isFound).map((row) => row.model));
  const why = !entries.some(isFound)
    ? [`No method on ${model} has “${address.get("find")}” in its name. `, elsewhere.length > 0 && ["There is one on ", listed(elsewhere), "."]]
    : [SHOWN[show].why.replace("here", entries.every(isFound) ? `on ${model}` : "of that name")];
  return html("div", { class: "empty" }, html("p", {}, why), action("Show all entries", () => address.set({ find: null, show: null }, "Show")));
}
