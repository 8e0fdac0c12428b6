// Closer looks at a board's entries. Each has a title, a sentence on how to read it, and what it draws.
const SCORE = shareAxis("score", "score: recall in other forms (%)");
// The one that the board's table shows.
const recallAxis = ({ board }) => (board.headlines.includes("score") ? SCORE : shareAxis("recall", "recall (%)"));
const rankingAxis = ({ board }) => (board.ranked_by === "score" ? SCORE : shareAxis(board.ranked_by, `${board.ranked_by} (%)`));
const TOKENS = { name: "tokens", title: "tokens in a run", value: (row) => row.tokens, format: compact, tick: compact };
const LOSS = { name: "loss change", title: "loss change on other text (nats)", value: (row) => row.loss_change, format: signed };

const VIEWS = {
  restraint: {
    title: "Recall and restraint",
    applies: ({ entries }) => anyHas(entries, "restraint"),
    about: "Up and to the right is better. At the top left, a model gives taught answers whether or not they fit the question.",
    draw: (view, width) => scatter(view, width, shareAxis("restraint", "restraint (%)"), recallAxis(view)),
  },
  forms: {
    title: "Forms",
    about: "Percent exact in each form. A star marks a form that the method trained on or computed with.",
    draw: (view) => heatTable(view, "forms", view.board.forms),
  },
  kept: {
    title: "Forgetting",
    applies: ({ entries }) => anyHas(entries, "kept"),
    about: "Up and to the right is better. Further left, the model has forgotten more of the common knowledge that it had.",
    draw: (view, width) => scatter(view, width, shareAxis("kept", "kept (%)"), recallAxis(view)),
  },
  loss: {
    title: "Loss change",
    about: "Up and to the left is better. Further right, the model has become worse at ordinary text.",
    draw: (view, width) => scatter(view, width, LOSS, rankingAxis(view)),
  },
  cost: {
    title: "Cost",
    about: "Up and to the left is better. Methods share a budget for training, so many cost the same. Tokens count their extra " +
      "passes through the model, but not other arithmetic, such as solving for an edit.",
    draw: (view, width) => scatter(view, width, TOKENS, rankingAxis(view)),
  },
  models: {
    title: "Across models",
    applies: ({ board }) => board.entries.some((row) => row.model !== board.entries[0].model),
    about: "Models with different tokenizers may have been taught different answers, and each model's kept is of what it knew.",
    draw: modelTable,
  },
  figures: {
    title: "More figures",
    applies: ({ board, entries }) => board.figures.some((name) => anyHas(entries, name)),
    about: "Percent passed in each further set of questions. For strict_restraint a taught answer fails anywhere in the first sentence. " +
      "Restraint's halves ask about a taught subject's other relations, and about " +
      "other subjects. Kept's halves ask about the kinds of fact that tasks teach, and about other kinds. A batch's figure is its " +
      "statements after the last batch, and old_answer_gone counts replies that lack the answer which a fact replaces.",
    draw: (view) => heatTable(view, "figures", view.board.figures.filter((name) => anyHas(view.entries, name))),
  },
};

function closerLook(view, width) {
  const offered = Object.entries(VIEWS).filter(([, each]) => each.applies?.(view) ?? true);
  const [chosen, { about, draw }] = offered.find(([name]) => name === view.address.get("view")) ?? offered[0];
  const options = offered.map(([value, { title }]) => ({ value, label: title }));
  return html("div", { class: "closer" },
    switches("View", options, chosen, (name) => view.address.set({ view: name })), html("p", { class: "note" }, about), draw(view, width));
}

function modelTable({ board, address, passes }) {
  const measures = [...headlines(board, board.entries), "unseen_score", ...board.forms, ...board.figures];
  const measure = measures.find((name) => name === address.get("measure")) ?? measures[0];
  const entries = board.entries.filter(passes), models = unique(board.entries.map((row) => row.model));
  const byMethod = d3.index(entries, (row) => row.method, (row) => row.model);
  const isOfTwo = (row) => measure === "overall" && row.kept === null;
  const column = (model) => {
    const entry = ({ method }) => byMethod.get(method).get(model);
    const remarks = (row) => [span(row, measure), row.fit && "fit to use", row.fit === false && "not fit", !row.rank && "unranked", row.flags.includes("ignores the question") && "ignores the question"];
    const cell = (row) => heatCell(share(row, measure), star(row, measure), isOfTwo(row) && "†", present(remarks(row)).map((text) => small(text)));
    return { title: model, value: (line) => (entry(line) ? share(entry(line), measure) : null), cell: (line) => (entry(line) ? cell(entry(line)) : heatCell(null)) };
  };
  const lines = [...byMethod.values()].map((rows) => [...rows.values()][0]);
  return [
    field("Figure", menu("Figure", plainOptions(measures), measure, (name) => address.set({ measure: name }))),
    sortedTable(address, "models", "grid", [nameColumn(() => null), ...models.map(column)], lines),
    html("p", { class: "note" }, "A dash is a figure that was not measured.",
      entries.some(isOfTwo) && " † Of two parts alone, so it does not compare with an overall that includes kept."),
  ];
}
