// Finds each point's label a free place, as near as it can. Observable Plot leaves that to its user. All in pixels.
const LABEL_FONT = 12;
const DISTANCES = [10, 17, 24, 38, 52, 72, 96, 124, 156, 192];
// Slanting places come first, since a level one would hide half of the point's interval.
const ANGLES = [-55, 55, -125, 125, 0, 180, -30, 30, -150, 150, -75, 75, -105, 105];
const MOST_LABELS = 40;

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const around = (x, y, reach) => ({ left: x - reach, right: x + reach, top: y - reach, bottom: y + reach });

function placeLabels(points, textOf, frame) {
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = `${LABEL_FONT}px ${getComputedStyle(document.body).fontFamily}`;
  const dots = points.map(({ x, y }) => around(x, y, 6)), boxes = [], lines = [];
  const isInside = (box) => box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom;
  const hits = (box, others) => others.some((other) => overlap(box, other));
  const isFree = ({ box }, point) =>
    isInside(box) && ![dots.filter((_, at) => points[at] !== point), boxes, lines].some((others) => hits(box, others));
  const neighbours = (point, reach) => points.filter(({ x, y }) => Math.hypot(x - point.x, y - point.y) < reach).length - 1;
  // Those with most neighbours have fewest places, so they choose first.
  return d3.sort(points.slice(0, MOST_LABELS), (point) => -neighbours(point, 30)).flatMap((point) => {
    const isClear = ({ line }) => line.length > 0 || neighbours(point, 20) === 0; // in a crowd, only a line tells whose label it is
    const free = places(point, ruler.measureText(textOf(point)).width).filter((place) => isClear(place) && isFree(place, point));
    const place = free.find(({ line }) => !line.some((step) => hits(step, boxes))) ?? free[0];
    if (!place) return [];
    boxes.push(place.box);
    lines.push(...place.line);
    return [{ ...place, point, text: textOf(point) }];
  });
}

function places(point, width) {
  return d3.cross(DISTANCES, ANGLES, (distance, angle) => {
    const [across, down] = [Math.cos, Math.sin].map((part) => part((angle * Math.PI) / 180));
    const along = (length) => [point.x + length * across, point.y + length * down];
    const [x, y] = along(distance), left = across > 0 ? x : x - width, half = LABEL_FONT * 0.6;
    return {
      x, y,
      anchor: across > 0 ? "start" : "end",
      box: { left: left - 2, right: left + width + 2, top: y - half, bottom: y + half },
      line: d3.range(10, distance - 4, 6).map((length) => around(...along(length), 1)),
    };
  });
}
