// What icswidget/widgets/concept_view.py sends.
import type { Maybe } from "../shared/format";
import type { Item, State } from "../shared/host";

export type Range = [number, number];

/** What is drawn on an axis. */
export interface Mark {
  value: number;
  range: Range;
  chance: Range;
  p: number;
  verdict: "raises" | "lowers" | "within_null" | "not_encoded";
  /** A histogram of the null. */
  shape?: { range: Range; heights: number[] };
}

export interface Score extends Mark {
  presence: number;
  words: string;
}

export interface Row {
  name: string;
  auc: number;
  ics: Score;
  tcav: Score;
  spread: number[];
}

export interface Change {
  start: number;
  end: number;
  size: number;
  explained: Maybe;
}

export interface ConceptItem extends Item {
  predicted: number;
  label: Maybe;
  change: Change;
  scores: Score[];
}

export interface Settings {
  target: number;
  layer: string;
  baseline: string;
}

export interface ConceptState extends State<ConceptItem>, Settings {
  quantity: "probability" | "output";
  likely: number[];
  rows: Row[];
  change: Change;
  tcavNote: string | null;
  /** By probability, by how unusual, then by each concept. Null ones are fetched. */
  orders: (string | null)[];
  mistakes: string | null;
  /** `cost` is the time that a layer not yet computed would take. */
  layers: { name: string; cost: string | null }[];
  baselines: string[];
  mapLayer: string | null;
  accepts: "picture" | "text" | "table" | "tensor" | null;
}

export interface Maps {
  words: string[] | null;
  shape: number[];
  /** For each concept, from -1 to 1. */
  values: number[][];
}

export interface Detail {
  items: Item["preview"][];
  negatives: Item["preview"][];
  auc: Mark;
  stability: Maybe;
  most: Item[];
  least: Item[];
  cosines: { name: string; value: number; alike: boolean }[];
}

export type Grid = { layer: string; cells: (Score & { survives: boolean })[] }[];

export interface Box {
  example: number;
  /** Left, top, right and bottom, from 0 to 1. */
  edges: number[];
}
