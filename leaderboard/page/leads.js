// Who leads a board, in words. The tests of significance are those behind its ranks.

// `one` less `other` in a figure.
function pairOf({ board, model }, one, other, figure) {
  const names = [one.method, other.method];
  const pair = board.pairs[model]?.find(({ a, b }) => names.includes(a) && names.includes(b));
  if (!pair?.figures[figure]) return null;
  const [difference, low, high, significant] = pair.figures[figure];
  const found = { a: one.method, b: other.method, seeds: pair.seeds, notes: pair.notes, difference, low, high, significant };
  return pair.a === one.method ? found : { ...found, difference: -difference, low: high && -high, high: low && -low };
}

// The higher less the lower, in the figure that ranks the board.
function leadOf(view, one, other) {
  const pair = pairOf(view, one, other, view.board.ranked_by);
  return pair?.difference < 0 ? pairOf(view, other, one, view.board.ranked_by) : pair;
}

const margin = (pair) => `${percent(pair.difference)} points`;
const interval = (pair) => `95% interval ${percent(pair.low)} to ${percent(pair.high)}`;

function someNames(rows, most = 4) {
  const names = rows.slice(0, most).map((row) => code(row.method));
  return listed(rows.length > most ? [...names, counted(rows.length - most, "other")] : names);
}

function leaders(view) {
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
    figure === "score" && ["It ", fitnessClause(first)],
    first.flags.includes("lead-ins") && [html("b", {}, "It gives answers away after a lead-in:"),
      ` counting those, its restraint falls from ${percent(first.restraint)} to ${percent(first.figures.strict_restraint)}. `],
    higher.length > 0 && [someNames(higher), higher.length > 1 ? " are higher, but unranked." : " is higher, but unranked."],
  ];
}

function lead(view, first, [second, ...others]) {
  const pair = leadOf(view, first, second);
  if (!pair) return null;
  const close = others.filter((row) => leadOf(view, first, row)?.significant === false);
  return [
    `Its lead of ${margin(pair)} over `, code(second.method), " is ",
    html("b", {}, pair.significant ? "significant" : "not significant"), ` (${interval(pair)}). `,
    close.length > 0 && [pair.significant ? "Its lead over " : "Nor is its lead over ", someNames(close), pair.significant ? " is not. " : ". "],
  ];
}
