// An example with a found concept's region outlined.
import { inputsOf } from "../shared/format";
import type { Region, Shown } from "../shared/protocol";
import { imageOf, sliceOf } from "../shared/Slices";
import { Lines } from "../shared/Trace";
import type { ConceptItem } from "./protocol";

const AROUND = 16; // words of a text that are shown on a tile
const MARGIN = 1.25; // how much wider than its region a close view is
const CLOSEST = 0.45; // of the picture's side

interface Plane {
  width: number;
  height: number;
  /** 0 or 1 for each cell, line by line. */
  cells: string;
}

function planeOf({ shape, inside }: Region, shown: Shown, slice: number | null): Plane {
  const [height, width] = shape.slice(-2);
  const depth = shown.slices && (shown.slices.at[sliceOf(shown, slice)] + 0.5) / shown.slices.count;
  const start = Math.floor((depth ?? 0) * shape[0]) * height * width;
  return { width, height, cells: inside.slice(start, start + height * width) };
}

/** The region's edges, and the cells outside it, as paths. */
function paths({ width, height, cells }: Plane): [edges: string, outside: string] {
  const has = (x: number, y: number) => x >= 0 && x < width && cells[y * width + x] === "1";
  let edges = "";
  let outside = "";
  for (let y = 0; y <= height; y++) {
    for (let x = 0; x <= width; x++) {
      if (has(x, y) !== has(x, y - 1)) edges += `M${x} ${y}h1`;
      if (has(x, y) !== has(x - 1, y)) edges += `M${x} ${y}v1`;
      if (!has(x, y) && x < width && y < height) outside += `M${x} ${y}h1v1h-1z`;
    }
  }
  return [edges, outside];
}

/** A bright line on a dark one shows on any picture. A light shade tells the outside from the inside. */
function Drawing({ plane, size }: { plane: Plane; size: [number, number] }) {
  const [edges, outside] = paths(plane);
  return (
    <g
      class="ics-outline"
      data-cells={plane.cells}
      transform={`scale(${size[0] / plane.width} ${size[1] / plane.height})`}
    >
      <path class="ics-outside" d={outside} />
      <path class="ics-halo" d={edges} />
      <path class="ics-edge" d={edges} />
    </g>
  );
}

export function Outline({ region, shown, slice }: { region: Region; shown: Shown; slice: number | null }) {
  return (
    <svg viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden="true">
      <Drawing plane={planeOf(region, shown, slice)} size={[1, 1]} />
    </svg>
  );
}

/** A square of the picture that holds the region, as a view box. */
function around({ width, height, cells }: Plane, size: [number, number], close: boolean): string {
  const places = [...cells].flatMap((cell, i) => (cell === "1" ? [i] : []));
  const spans = [places.map((i) => i % width), places.map((i) => Math.floor(i / width))].map((at, axis) => {
    const cell = size[axis] / [width, height][axis];
    return at.length
      ? [at.reduce((a, b) => Math.min(a, b)) * cell, (at.reduce((a, b) => Math.max(a, b)) + 1) * cell]
      : [0, size[axis]];
  });
  const whole = Math.min(...size);
  const needed = MARGIN * Math.max(...spans.map(([from, to]) => to - from));
  const side = close ? Math.min(whole, Math.max(CLOSEST * whole, needed)) : whole;
  const corner = spans.map(([from, to], axis) => Math.min(size[axis] - side, Math.max(0, (from + to - side) / 2)));
  return [...corner, side, side].join(" ");
}

export function Stretches({ region: { inside } }: { region: Region }) {
  const width = 100 / inside.length;
  return (
    <g class="ics-band-up" fill-opacity={0.3}>
      {[...inside].map((cell, i) => cell === "1" && <rect key={i} x={i * width} width={width} height="100" />)}
    </g>
  );
}

export function Marked({ words, inside }: { words: string[]; inside: string }) {
  return (
    <>
      {words.map((word, i) => (
        <span key={i}>{inside[i] === "1" ? <mark>{word}</mark> : word} </span>
      ))}
    </>
  );
}

interface ThumbProps {
  item: Pick<ConceptItem, "name" | "preview" | "words">;
  region: Region | null;
  columns: string[];
  /** Shows only the part of a picture that the region is in. */
  close?: boolean;
}

export function RegionThumb({ item, region, columns, close = false }: ThumbProps) {
  const inputs = inputsOf(item.preview);
  const shown = inputs.find(({ name }) => name === region?.input) ?? inputs[0];
  if (!region) return null;
  if (item.words) {
    const from = Math.max(0, Math.min(region.inside.indexOf("1") - 3, item.words.length - AROUND));
    return (
      <span class="ics-snippet">
        {from > 0 && "… "}
        <Marked words={item.words.slice(from, from + AROUND)} inside={region.inside.slice(from)} />
        {from + AROUND < item.words.length && "…"}
      </span>
    );
  }
  if (columns.length) {
    const cells = inputs.flatMap(({ row }) => row ?? []).filter(([column]) => columns.includes(column));
    return <span class="ics-snippet">{[`row ${item.name}`, ...cells.map((cell) => cell.join(" = "))].join(", ")}</span>;
  }
  if (shown.trace) {
    return (
      <svg class="ics-thumb" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
        <Lines trace={{ ...shown.trace, lines: shown.trace.lines.slice(0, 3) }} />
        <Stretches region={region} />
      </svg>
    );
  }
  if (!shown.image) return <span class="ics-thumb ics-words">{shown.text}</span>;
  const plane = planeOf(region, shown, null);
  const size: [number, number] = [shown.width ?? 1, shown.height ?? 1];
  return (
    <svg class="ics-thumb ics-outlined" viewBox={around(plane, size, close)} aria-hidden="true">
      <image href={imageOf(shown, null)} width={size[0]} height={size[1]} preserveAspectRatio="none" />
      <Drawing plane={plane} size={size} />
    </svg>
  );
}
