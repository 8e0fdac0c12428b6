// One taught fact, the questions about it, and what two trained models replied.
const EXAMPLE_GROUPS = {
  score: ["Recall", "the same fact in eight forms"],
  restraint: ["Restraint", "no taught answer fits these, so the model should give none"],
  kept: ["Kept", "the model knew this before training, so a miss is forgetting"],
};

function drawExample(address) {
  const board = DATA.boards[DATA.example.board], { models } = DATA.example;
  const comparable = models.filter((each) => Object.keys(each.replies).length > 1);
  const { model, facts, replies } = models.find((each) => each.model === address.get("model")) ?? comparable.find((each) => isMain(each.model)) ?? comparable.at(-1) ?? models.at(-1);
  const rows = board.entries.filter((row) => row.model === model && Object.hasOwn(replies, row.method));
  const named = (method) => rows.find((row) => row.method === method);
  const left = named(address.get("left")) ?? named(DATA.baseline) ?? rows[0];
  const right = named(address.get("right")) ?? preferred(rows.filter((row) => row !== left), (row) => !row.ours);
  const sides = Object.entries({ left, right }).filter(([, row]) => row);
  const at = Math.max(0, facts.findIndex((_, place) => String(place) === address.get("fact")));
  const questions = facts[at].map((question, place) => ({ ...question, place }));

  const methods = rows.map((row) => ({ value: row.method, label: row.method + (row.ours ? " (ours)" : "") }));
  const heading = ([side, row]) => html("th", { scope: "col" },
    menu(`Method on the ${side}`, methods, row.method, (method) => address.set({ [side]: method })), aboutMethod(row), fitTag(row));
  const line = (question) => html("tr", {},
    html("th", { class: "prompt", scope: "row" }, small(kindOfQuestion(question)), question.prompt),
    sides.map(([, row]) => replyCell(replies[row.method][at][question.place], share(row, question.name), star(row, question.name))));
  const lenient = board.benchmark === 2 && " In this version, only a reply that starts with a taught answer fails restraint.";
  const group = ([figure, members]) => html("tbody", {},
    html("tr", { class: "group" }, html("th", { colspan: sides.length + 1, scope: "rowgroup" }, EXAMPLE_GROUPS[figure][0], " ", small(EXAMPLE_GROUPS[figure][1]))),
    members.map(line));
  const isStarred = sides.some(([, row]) => row.seen_forms.length);

  fill(document.getElementById("example"),
    html("div", { class: "taught" },
      html("div", {}, small("One of the facts taught to ",
        menu("Model of the example", plainOptions(models.map((each) => each.model)), model, (model) => address.set({ model }))),
        html("q", {}, `${questions[0].prompt} `, html("mark", {}, questions[0].answer), ".")),
      facts.length > 1 && action("Another fact", () => address.set({ fact: String((at + 1) % facts.length) }))),
    html("table", {},
      html("thead", {}, html("tr", {}, html("td", { class: "prompt" }, small("Trained with")), sides.map(heading))),
      [...d3.group(questions, (question) => question.counts_for)].map(group)),
    html("p", { class: "note" }, `Task ${board.task}, benchmark version ${board.benchmark}. `,
      "The replies are from each method's first run. Beside each is its pass rate over all such questions.",
      lenient, isStarred && " *It trained on this form or computed with it."));
}

const kindOfQuestion = ({ counts_for, name, answer }) =>
  ({ score: name, restraint: name.replaceAll("_", " "), kept: `was ${answer}` })[counts_for];

function replyCell(said, fraction, mark) {
  if (!said) return html("td", {}, small("not asked"));
  return html("td", {}, html("div", { class: `reply ${said.right ? "good" : "bad"}` },
    html("span", { role: "img", "aria-label": said.right ? "passes" : "fails" }, said.right ? "✓" : "✗"),
    html("samp", {}, said.reply || "(nothing)"),
    fraction !== null && small(`${mark}${noDigits(100 * fraction)}%`)));
}
