// Where the page opens, if its address does not say. Each `preferred` goes by its first test, then by the next.
const preferred = (options, ...tests) => d3.sort(options, ...tests.map((test) => (each) => -test(each)))[0];
const isMain = (model) => model.split(" #")[0] === DATA.main_model;
const methodsOf = (rows) => rows.filter((row) => !row.reference);
const rankedOf = (rows) => rows.filter((row) => row.rank);
const mainModelOf = (rows) => methodsOf(rows).find((row) => isMain(row.model))?.model;

// A board lists its models by size, so the last that can show forgetting is the largest.
function usualModel(entries) {
  const byModel = [...d3.group(entries, (row) => row.model).values()];
  const hasKept = (rows) => anyHas(methodsOf(rows), "kept"), hasRank = (rows) => rows.some((row) => row.rank);
  return preferred(byModel,
    (rows) => hasKept(rows) && hasRank(rows), (rows) => Boolean(mainModelOf(rows)), hasKept, hasRank,
    (rows) => hasKept(rows) && byModel.indexOf(rows), (rows) => rankedOf(rows).length, (rows) => rows.length)[0].model;
}

function usualBoard(boards) {
  const rows = (board) => methodsOf(board.entries);
  return preferred(boards,
    (board) => !board.superseded, (board) => rows(board).some((row) => row.rank), (board) => board.ranked_seeds.length > 0,
    (board) => Boolean(mainModelOf(board.entries)), (board) => anyHas(rows(board), "kept"),
    (board) => board.track === "statements", (board) => board.benchmark,
    (board) => rankedOf(board.entries).length, (board) => board.entries.length);
}
