// How a method is known on sight: by its colour, its shape and its dash.

import type { MethodScores } from "../shared/protocol";
import type { Point } from "./geometry";

const SHAPES = [
  "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  "M-3.6-3.6h7.2v7.2h-7.2z",
  "M0-5l5 5l-5 5l-5-5z",
  "M0-5l5 8.5h-10z",
  "M0 5l5-8.5h-10z",
  "M-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
];
const DASHES = ["none", "7 3", "2 2", "9 3 2 3", "4 4", "12 3"];
export const colour = (index: number) => `var(--method-${index % SHAPES.length})`;
export const dash = (index: number) => DASHES[index % DASHES.length];

export interface Labelled {
  index: number;
  method: MethodScores;
}

export function onShow(methods: MethodScores[], hidden: string[]): Labelled[] {
  return methods.map((method, index) => ({ index, method })).filter(({ method }) => !hidden.includes(method.label));
}

export function Marker({ index, at = [0, 0] }: { index: number; at?: Point }) {
  return <path d={SHAPES[index % SHAPES.length]} transform={`translate(${at})`} style={{ fill: colour(index) }} />;
}

/** Unless it is `brief`, it says so if this is the method to believe. */
export function MethodName({ index, method: { label, standing }, brief }: Labelled & { brief?: boolean }) {
  return (
    <span class="ics-method" title={label} style={{ "--method": colour(index) }}>
      <svg width={12} height={12} viewBox="-6 -6 12 12" aria-hidden="true">
        <Marker index={index} />
      </svg>
      <span class="ics-name">{label}</span>
      {!brief && standing === "preferred" && <small>✓ preferred</small>}
    </span>
  );
}
