// Generated from icswidget/widgets by `make bundle`: do not edit.
import type { Item, Option, Preview } from "../shared/protocol";

export interface Histogram {
  heights: number[];
  range: [number, number];
}

export interface Score {
  chance: [number, number];
  range: [number, number];
  sentence: string;
  shape?: Histogram;
  value: number;
  verdict: "lowers" | "not_encoded" | "raises" | "within_null";
  words: string;
}

export interface ConceptItem {
  coverage: string;
  index: number;
  label: number | null;
  name: string;
  predicted: number;
  preview: Preview;
  scores: Score[];
  value: number;
}

export interface LayerChoice {
  cost: string | null;
  name: string;
}

export interface Row {
  ics: Score;
  name: string;
  spread: number[];
  tcav: Score;
}

export interface ConceptState {
  accepts: "pictures" | "texts" | null;
  baseline: string;
  baselines: Option[];
  classes: string[];
  count: number;
  coverage: string;
  items: ConceptItem[];
  key: string;
  kind: "concepts";
  layer: string;
  layers: LayerChoice[];
  likely: number[];
  live: boolean;
  mapLayer: string | null;
  mistakes: string | null;
  noMap: string | null;
  notes: string[];
  orders: (string | null)[];
  quantity: string;
  rows: Row[];
  target: number;
  tcavNote: string | null;
}

export interface ConceptRequests {
  page: { args: { of: number[] }; reply: ConceptItem[] };
  order: { args: { of: number }; reply: string };
  detail: { args: { of: number }; reply: ConceptDetail };
  maps: { args: { of: number }; reply: ExampleMaps };
  grid: { args: Record<string, never>; reply: GridColumn[] };
  explain: { args: { target?: number; layer?: string; baseline?: string }; reply: null };
  layer: { args: { name: string }; reply: null };
  add: { args: { name: string; examples?: number[]; boxes?: Box[]; files?: File[]; texts?: string[] }; reply: null };
  rename: { args: { name: string; to: string }; reply: null };
  remove: { args: { name: string }; reply: null };
  examples: { args: { files?: File[]; texts?: string[] }; reply: null };
}

export interface Cosine {
  alike: boolean;
  name: string;
  value: number;
}

export interface ConceptDetail {
  cosines: Cosine[];
  encoded: Score | null;
  items: Preview[];
  least: Item[];
  most: Item[];
  negatives: Preview[];
  stability: string;
}

export interface ExampleMaps {
  shape: number[];
  values: number[][];
  words: string[] | null;
}

export interface GridCell {
  chance: [number, number];
  range: [number, number];
  sentence: string;
  shape?: Histogram;
  survives: boolean;
  value: number;
  verdict: "lowers" | "not_encoded" | "raises" | "within_null";
  words: string;
}

export interface GridColumn {
  cells: GridCell[];
  layer: string;
}

export interface Box {
  edges: number[];
  example: number;
}

export interface File {
  data: string;
  name: string;
}
