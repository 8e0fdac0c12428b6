// What the reader's ticks say: a bar that stays in reach, and for two methods their figures side by side.
const COMPARED = {
  overall: "harmonic mean",
  recall: "right in any wording",
  score: "exact in the near forms",
  unseen_score: "exact in far wordings",
  restraint: "no stray answers",
  strict_restraint: "nor after a lead-in",
  kept: "no forgetting",
  kept_taught_kinds: "of the kinds of fact taught",
  kept_other_kinds: "of other kinds",
  loss_change: "in nats; lower is better",
};

function ticksBar(view) {
  const { picked, address } = view, isNarrowed = view.show === "ticked";
  if (!picked.length) return null;
  const section = document.getElementById(address.section);
  const narrow = () => {
    address.set({ show: isNarrowed ? null : "ticked", find: null });
    section.querySelector(".filters").scrollIntoView(); // or the shorter table would leave the reader below it
  };
  const untick = () => address.set({ tick: null, show: isNarrowed ? null : address.get("show") }, `tick ${picked[0].method}`);
  const words = picked.length === 1 ? ["Tick a second method to compare it with ", code(picked[0].method), "."]
    : picked.length === 2 ? difference(view, ...picked)
    : [someNames(picked, 3), " are ticked, and stand out in the plots. Tick just two to compare them."];
  return html("div", { class: "ticks" }, html("p", { role: "status" }, words),
    picked.length === 2 && action("Side by side", () => section.querySelector(".comparison").scrollIntoView()),
    picked.length > 1 && action(isNarrowed ? "Show all" : "Show only these", narrow, "narrow"),
    action("Untick", untick));
}

function difference(view, one, other) {
  const figure = view.board.ranked_by, pair = leadOf(view, one, other);
  if (!pair) {
    if (figure === "overall" && (one.kept === null) !== (other.kept === null)) return "Only one of these has a kept, so their overall is not the same figure.";
    if (!one.seeds.some((seed) => other.seeds.includes(seed))) return "These have no seed in common, so they cannot be paired.";
    return ["This page does not hold the test of this pair. ", code("factbench compare"), " makes it."];
  }
  return [
    isOfFewerSeeds(pair, [one, other]) && `On the ${counted(pair.seeds, "seed")} that both have, `,
    code(pair.a), ` is ${margin(pair)} above `, code(pair.b), " in ", code(figure),
    pair.seeds === 1 ? [". ", html("b", {}, "One seed cannot show"), " whether that is significant."]
      : [` (${interval(pair)}). That is `, html("b", {}, pair.significant ? "significant" : "not significant"), "."],
    pair.notes.length > 0 && " But their rate or arithmetic differs too.",
  ];
}

const isOfFewerSeeds = (pair, rows) => rows.some((row) => row.seeds.length > pair.seeds);

function sideBySide(view) {
  const { picked } = view;
  if (picked.length !== 2) return null;
  const line = ([name, hint]) => {
    const isLoss = name === "loss_change", pair = pairOf(view, ...picked, name);
    const gap = isLoss ? signed : (fraction) => signedPoints(100 * fraction);
    const better = pair?.significant && `${pair.difference > 0 !== isLoss ? "A" : "B"} is better`;
    return html("tr", {},
      html("th", { class: "name", scope: "row" }, breakable(name), small(hint)),
      picked.map((row) => html("td", {}, (isLoss ? signed : percent)(share(row, name)))),
      html("td", {}, pair ? [html(better ? "b" : "span", {}, gap(pair.difference)),
        pair.low !== null && small(`${gap(pair.low)} to ${gap(pair.high)}`), better && small(better)] : "–"));
  };
  const paired = pairOf(view, ...picked, "score");
  return html("div", { class: "comparison" },
    html("div", { class: "sides" }, picked.map((row, at) =>
      html("div", {}, html("b", {}, `${"AB"[at]}: `, code(row.method)), " ", ownership(row), aboutMethod(row), fitness(row)))),
    paired?.notes.length > 0 && html("p", {}, paired.notes.join(" ")),
    html("table", {},
      html("thead", {}, html("tr", {}, html("td"), ["A", "B", "A − B"].map((title) => html("th", { scope: "col" }, title)))),
      html("tbody", {}, Object.entries(COMPARED).filter(([name]) => anyHas(picked, name)).map(line))),
    html("p", { class: "note" }, "Differences are paired, with 95% intervals. One side is called better only where that is significant, with no correction for the number of rows.",
      paired && isOfFewerSeeds(paired, picked) && html("b", {}, ` They are of the ${counted(paired.seeds, "seed")} that both have, while A and B are each of all its own, so they need not add up.`)));
}
