// A board's outcome in words. The tests of significance are those behind its ranks.
function pairOf({ board, model }, one, other) {
  const names = [one.method, other.method];
  const pair = board.pairs[model]?.find(({ a, b }) => names.includes(a) && names.includes(b));
  if (!pair) return null;
  const { a, b, difference, low, high } = pair;
  return difference >= 0 ? pair : { ...pair, a: b, b: a, difference: -difference, low: -high, high: -low };
}

const margin = (pair) => `${percent(pair.difference)} points`;
const interval = (pair) => `95% interval ${percent(pair.low)} to ${percent(pair.high)}`;

function someNames(rows, most = 4) {
  const names = rows.slice(0, most).map((row) => code(row.method));
  return listed(rows.length > most ? [...names, counted(rows.length - most, "other")] : names);
}

function verdict(view) {
  const { board, model, entries } = view, figure = board.ranked_by, seeds = board.ranked_seeds;
  const [first, ...rest] = entries.filter((row) => row.rank);
  if (!seeds.length) return ["Runs of the ", code(board.protocol), " protocol only prove that the code runs. They are never ranked."];
  if (!first) {
    return [html("b", {}, `Nothing is ranked on ${model} yet,`), " so the order below is weak evidence. ",
      `A rank needs seeds ${seeds[0]} to ${seeds.at(-1)}, and the tags say what each entry lacks.`];
  }
  const higher = entries.filter((row) => !row.rank && !row.reference && row[figure] > first[figure]);
  return [
    code(first.method), first.ours && ` (ours, ${tuning(first)})`,
    rest.length ? [` leads the ranked entries on ${model}, with `, code(figure), ` ${percent(first[figure])}. `] : ` is the only ranked entry on ${model}. `,
    rest.length > 0 && lead(view, first, rest),
    first.flags.includes("lead-ins") && [html("b", {}, "But it gives answers away after a lead-in:"),
      ` counting those, its restraint falls from ${percent(first.restraint)} to ${percent(first.figures.strict_restraint)}. `],
    higher.length > 0 && [someNames(higher), higher.length > 1 ? " are higher, but unranked." : " is higher, but unranked."],
  ];
}

function lead(view, first, [second, ...others]) {
  const pair = pairOf(view, first, second);
  if (!pair) return null;
  const close = others.filter((row) => pairOf(view, first, row)?.significant === false);
  return [
    `Its lead of ${margin(pair)} over `, code(second.method), " is ",
    html("b", {}, pair.significant ? "significant" : "not significant"), ` (${interval(pair)}). `,
    close.length > 0 && [pair.significant ? "Its lead over " : "Nor is its lead over ", someNames(close), pair.significant ? " is not. " : ". "],
  ];
}

// What the reader's ticks say.
function comparison(view) {
  const { board, picked, address } = view;
  if (!picked.length) return null;
  const narrow = () => address.set({ show: view.show === "ticked" ? null : "ticked" });
  const words = picked.length === 1 ? ["Tick a second method to compare it with ", code(picked[0].method), "."]
    : picked.length === 2 ? difference(view, ...picked)
    : `${picked.length} methods are ticked, and stand out in the plots. Tick just two to test their difference in ${board.ranked_by}.`;
  return html("div", { class: "comparison", role: "status" }, html("p", {}, words),
    picked.length > 1 && action(view.show === "ticked" ? "Show all" : "Show only these", narrow),
    action("Untick", () => address.set({ tick: null, show: view.show === "ticked" ? null : address.get("show") })));
}

function difference(view, one, other) {
  const pair = pairOf(view, one, other), figure = view.board.ranked_by;
  if (!pair) {
    if (figure === "overall" && (one.kept === null) !== (other.kept === null)) return "Only one of these has a kept, so their overall is not the same figure.";
    if (!one.seeds.some((seed) => other.seeds.includes(seed))) return "These have no seed in common, so they cannot be paired.";
    return ["This page does not hold the test of this pair. ", code("factbench compare"), " makes it."];
  }
  const isPart = [one, other].some((row) => row.seeds.length > pair.seeds);
  return [
    isPart && `On the ${counted(pair.seeds, "seed")} that both have, `,
    code(pair.a), ` is ${margin(pair)} above `, code(pair.b), " in ", code(figure),
    pair.seeds === 1 ? [". ", html("b", {}, "One seed cannot show"), " whether that is significant."]
      : [` (${interval(pair)}). That is `, html("b", {}, pair.significant ? "significant" : "not significant"), "."],
  ];
}
