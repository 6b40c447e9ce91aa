// Generated from icswidget/widgets by `make bundle`: do not edit.
import type { Histogram, Item, Option, Preview, Reasons, Region, Score } from "../shared/protocol";

export interface ColumnChoice {
  name: string;
  values: string[];
}

export interface EditChoices {
  box: boolean;
  columns: ColumnChoice[];
  ready: Option[];
  stretch: boolean;
  words: boolean;
}

export interface FindChoices {
  count: number;
  most: number;
  names: boolean;
  paste: boolean;
}

export interface ConceptItem {
  coverage: string;
  effects: Score[];
  index: number;
  label: number | null;
  name: string;
  predicted: number;
  preview: Preview;
  regions: (Region | null)[];
  scores: Score[];
  value: number;
  words: string[] | null;
}

export interface LayerChoice {
  cost: string | null;
  name: string;
}

export interface PhraseChoices {
  encoder: string;
  missing: string | null;
  pools: Option[];
}

export interface Section {
  heading: string;
  minor: boolean;
  rows: number[];
}

export interface Ranking {
  answer: string;
  axis: string;
  sections: Section[];
}

export interface Rankings {
  effect: Ranking;
  ics: Ranking;
  tcav: Ranking;
}

export interface FoundFacts {
  facts: string;
  kept: boolean;
  suggestion: string | null;
  unstable: boolean;
}

export interface ConceptRow {
  best: number[];
  columns: string[];
  edit: string | null;
  effect: Score;
  effectSpread: number[];
  found: FoundFacts | null;
  ics: Score;
  mapNote: string | null;
  measurable: boolean;
  name: string;
  pictures: Preview[];
  reading: string;
  spread: number[];
  tcav: Score;
  title: string;
}

export interface ConceptState {
  accepts: "pictures" | "texts" | null;
  baseline: string;
  baselines: Option[];
  classes: string[];
  classifies: boolean;
  count: number;
  coverage: string;
  edits: EditChoices | null;
  finding: FindChoices | null;
  foundIn: string[];
  held: number[] | null;
  howToRead: [string, string][];
  items: ConceptItem[];
  key: string;
  kind: "concepts";
  layer: string;
  layers: LayerChoice[];
  leading: "effect" | "ics";
  likely: number[];
  live: boolean;
  mapLayer: string | null;
  mistakes: string | null;
  noMap: string | null;
  notes: string[];
  orders: Record<string, string | null>;
  partial: boolean;
  phrases: PhraseChoices | null;
  quantity: string;
  rankings: Rankings;
  removed: string | null;
  rows: ConceptRow[];
  subject: string;
  target: number;
  tcavNote: string | null;
}

export interface ConceptRequests {
  page: { args: { of: number[] }; reply: ConceptItem[] };
  order: { args: { of: string }; reply: string };
  detail: { args: { of: number }; reply: ConceptDetail };
  after: { args: { of: [number, number] }; reply: Changed | null };
  local: { args: { of: number }; reply: Score[] };
  why: { args: { of: number; first?: boolean }; reply: Reasons };
  maps: { args: { of: number }; reply: ExampleMaps };
  grid: { args: Record<string, never>; reply: GridColumn[] };
  search: { args: { text: string; pool: string }; reply: PhraseMatch[] };
  explain: { args: { target?: number; layer?: string; baseline?: string }; reply: null };
  layer: { args: { name: string }; reply: null };
  add: { args: { name: string; examples?: number[]; boxes?: Box[]; files?: File[]; texts?: string[] }; reply: null };
  measure: { args: { name: string; ready?: string | null; box?: number[] | null; stretch?: [number, number] | null; column?: number | null; value?: string | null; word?: string; replacement?: string }; reply: null };
  rename: { args: { name: string; to: string }; reply: null };
  remove: { args: { name: string }; reply: null };
  examples: { args: { files?: File[]; texts?: string[] }; reply: null };
  omit: { args: { example: number; of: string }; reply: null };
  undo: { args: Record<string, never>; reply: null };
  addphrase: { args: { name: string; text: string; pool: string; without?: string[] }; reply: null };
  find: { args: { count: number }; reply: null };
  merge: { args: { names: string[]; to?: string }; reply: null };
  keep: { args: { name: string; kept?: boolean }; reply: null };
  paste: { args: Record<string, never>; reply: null };
  suggest: { args: Record<string, never>; reply: null };
}

export interface Cosine {
  alike: boolean;
  name: string;
  value: number;
}

export interface Distinction {
  items: number;
  name: string;
  negatives: number;
  rule: string;
}

export interface ConceptDetail {
  cosines: Cosine[];
  distinctions: Distinction[] | null;
  effect: string[];
  encoded: Score | null;
  items: Preview[];
  least: Item[];
  most: Item[];
  negatives: Preview[];
  noIcs: string | null;
  stability: string | null;
}

export interface Changed {
  pieces: [[string, boolean][], [string, boolean][]] | null;
  preview: Preview;
}

export interface ExampleMaps {
  input: string;
  shape: number[];
  values: (number[] | null)[];
  words: string[] | null;
}

export interface GridCell {
  chance: [number, number] | null;
  control?: number | null;
  range: [number, number] | null;
  rough?: boolean;
  sentence: string;
  shape?: Histogram;
  survives: boolean;
  value: number | null;
  verdict: "lowers" | "not_encoded" | "not_tested" | "raises" | "within_null";
  words: string;
}

export interface GridColumn {
  cells: GridCell[];
  layer: string;
}

export interface PhraseMatch {
  name: string;
  preview: Preview;
}

export interface Box {
  edges: number[];
  example: number;
}

export interface File {
  data: string;
  name: string;
}
