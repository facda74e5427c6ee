// Places a forest in a box, top down.
//
// Every leaf gets a column of its own while there is room. When there is not, a parent's leaves
// are stacked along shared stems, like a file tree, and then the marks shrink.

/** @import { Branch, Shape } from "./tree-shape.js" */

/**
 * @typedef {object} Place
 * @property {number} x
 * @property {number} y
 * @property {number} radius
 * @property {number} stem How far to the left of the mark its edge comes down.
 * @property {number} drop How far above the mark its edge has become vertical.
 * @property {"below" | "beside" | "none"} label
 * @property {number} room How wide its label may be.
 */

/** @typedef {{column: number, row: number, radius: number, labelled: boolean, stacks: boolean}} Scale */

/** @type {Scale[]} */
const SCALES = [
  { column: 96, row: 0, radius: 11, labelled: true, stacks: false },
  { column: 120, row: 24, radius: 7, labelled: true, stacks: true },
  { column: 44, row: 0, radius: 11, labelled: true, stacks: false },
  { column: 68, row: 24, radius: 7, labelled: true, stacks: true },
  { column: 26, row: 17, radius: 5.5, labelled: false, stacks: true },
  { column: 17, row: 12, radius: 4, labelled: false, stacks: true },
];
const MARGIN = 26;
const LEAST_LEVEL = 42;
const MOST_LEVEL = 180;
const MOST_ROWS = 16;
const MOST_COLUMN = 170;
const ROOT_LABEL = 90;
const PUBLISHER_COLUMN = 64;

/**
 * The result is larger than the box only when the smallest marks do not fit in it.
 * @param {Shape} shape
 * @param {number} width
 * @param {number} height
 */
export function layOut(shape, width, height) {
  const top = MARGIN + (shape.publishers.length > 0 ? 66 : 8);
  const fit = chooseFit(shape.tops, width - 2 * MARGIN, height - top - MARGIN - 20);
  const { scale, rows, columns, level } = fit;
  const fullWidth = Math.max(width, columns * scale.column + 2 * MARGIN);
  const column = Math.min((fullWidth - 2 * MARGIN) / Math.max(columns, 1), MOST_COLUMN);

  /** @type {Map<string, Place>} */
  const places = new Map();
  let left = (fullWidth - columns * column) / 2;
  const nextColumn = () => {
    left += column;
    return left - column / 2;
  };

  /**
   * @param {Branch[]} stack
   * @param {number} y
   */
  const placeStack = (stack, y) => {
    const stem = stack.length > 1 ? scale.radius + 4 : 0;
    const x = nextColumn() + (scale.labelled ? 22 - column / 2 : stem / 2);
    stack.forEach(({ key }, row) => {
      const below = row * scale.row;
      const label = scale.labelled ? "beside" : "none";
      places.set(key, { x, y: y + below, radius: scale.radius, stem, drop: below + stem, label, room: column - 32 });
    });
    return x - stem;
  };

  /**
   * @param {Branch} branch
   * @param {number} y
   * @returns {number}
   */
  const placeBranch = (branch, y) => {
    const xs = slotsOf(branch, rows).map((slot) =>
      Array.isArray(slot) ? placeStack(slot, y + level) : placeBranch(slot, y + level),
    );
    const x = xs.length === 0 ? nextColumn() : (xs[0] + xs[xs.length - 1]) / 2;
    const radius = branch.parent ? scale.radius : Math.max(scale.radius + 2, 9);
    const roomBeside = xs.length > 0 && (branch.role === "root" || xs.length * column >= 2 * radius + 48);
    const label = roomBeside ? "beside" : scale.labelled ? "below" : "none";
    const room = roomBeside
      ? Math.max(xs.length * column - 2 * radius - 20, branch.parent ? 0 : ROOT_LABEL)
      : column - 6;
    places.set(branch.key, { x, y, radius, stem: 0, drop: 0, label, room: Math.min(room, MOST_COLUMN) });
    return x;
  };
  for (const branch of shape.tops) placeBranch(branch, top);

  const roots = shape.roots.flatMap(({ key }) => places.get(key)?.x ?? []);
  const centre = roots.length > 0 ? (roots[0] + roots[roots.length - 1]) / 2 : fullWidth / 2;
  const publishers = placePublishers(shape.publishers, centre, fullWidth);
  const bottom = Math.max(0, ...[...places.values()].map((place) => place.y));
  return { places, publishers, width: fullWidth, height: Math.max(height, bottom + MARGIN) };
}

/**
 * As many as fit in one row above the root.
 * @param {string[]} ids
 * @param {number} centre
 * @param {number} width
 * @returns {Map<string, Place>}
 */
function placePublishers(ids, centre, width) {
  const room = width - 2 * MARGIN;
  const labelled = ids.length * PUBLISHER_COLUMN <= room;
  const column = labelled ? Math.min(room / ids.length, MOST_COLUMN) : 18;
  const shown = ids.slice(0, Math.max(Math.floor(room / column), 1));
  const span = (shown.length - 1) * column;
  const left = Math.max(MARGIN, Math.min(centre - span / 2, width - 2 * MARGIN - span));
  const label = labelled ? "beside" : "none";
  return new Map(
    shown.map((id, index) => [
      id,
      { x: left + index * column, y: MARGIN - 4, radius: labelled ? 8 : 5, stem: 0, drop: 0, label, room: column - 28 },
    ]),
  );
}

/**
 * The largest marks and the shortest stacks that fit.
 * @param {Branch[]} tops
 * @param {number} width
 * @param {number} height
 */
function chooseFit(tops, width, height) {
  const fits = SCALES.flatMap((scale) =>
    Array.from({ length: scale.stacks ? MOST_ROWS - 1 : 1 }, (_, index) => {
      const rows = scale.stacks ? index + 2 : 1;
      const { columns, level } = measure(tops, rows, scale.row, height);
      return { scale, rows, columns, level };
    }),
  );
  const narrow = fits.filter((fit) => fit.columns * fit.scale.column <= width);
  const best =
    narrow.find((fit) => fit.level >= LEAST_LEVEL * 1.5) ??
    narrow.sort((a, b) => b.level - a.level)[0] ??
    fits[fits.length - 1];
  return { ...best, level: Math.max(best.level, LEAST_LEVEL) };
}

/**
 * How many columns the forest takes, and the most that its levels can be apart.
 * @param {Branch[]} tops
 * @param {number} rows
 * @param {number} rowHeight
 * @param {number} height
 */
function measure(tops, rows, rowHeight, height) {
  let columns = 0;
  let level = MOST_LEVEL;
  /**
   * @param {Branch | Branch[]} slot
   * @param {number} depth
   */
  const visit = (slot, depth) => {
    const below = Array.isArray(slot) ? [] : slotsOf(slot, rows);
    for (const child of below) visit(child, depth + 1);
    if (below.length > 0) return;
    columns += 1;
    const stacked = Array.isArray(slot) ? (slot.length - 1) * rowHeight : 0;
    if (depth > 0) level = Math.min(level, (height - stacked) / depth);
  };
  for (const top of tops) visit(top, 0);
  return { columns, level };
}

/**
 * What hangs below a branch, from left to right: branches, and stacks of at most `rows` leaves.
 * @param {Branch} branch
 * @param {number} rows
 * @returns {(Branch | Branch[])[]}
 */
function slotsOf({ children }, rows) {
  if (rows === 1) return children;
  const leaves = children.filter((child) => child.children.length === 0);
  const stacks = Math.ceil(leaves.length / rows);
  const edge = (/** @type {number} */ stack) => Math.ceil((stack * leaves.length) / stacks);
  return [
    ...Array.from({ length: stacks }, (_, stack) => leaves.slice(edge(stack), edge(stack + 1))),
    ...children.filter((child) => child.children.length > 0),
  ];
}
