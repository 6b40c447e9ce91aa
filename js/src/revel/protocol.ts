// Generated from icswidget/widgets by `make bundle`: do not edit.
import type { Item, Option, Shown } from "../shared/protocol";

export interface MethodChoice {
  label: string;
  on: boolean;
  sigma: number | null;
}

export interface Settings {
  evaluations: number | null;
  features: string;
  methods: MethodChoice[];
}

export interface Earlier {
  label: string;
  name: string;
  settings: Settings | null;
}

export interface MetricInfo {
  hasNull: boolean;
  help: string;
  label: string;
}

export interface Region {
  centre: [number, number];
  path: string;
}

export interface ShownFeatures {
  columns?: [string, string, string][];
  count: number;
  fill?: Shown;
  first: number;
  layers?: number[];
  name: string | null;
  picture?: Shown;
  regions?: Region[];
  signal?: Shown;
  windows?: number[];
  words?: string[];
}

export interface Prescribed {
  removed: number[];
  sentence: string;
}

export interface Explained {
  heat: number[][];
  index: number;
  inputs: ShownFeatures[];
  likely: number[];
  name: string;
  prediction: string;
  prescriptions: Prescribed[];
}

export interface MethodScores {
  chance: (number | null)[];
  high: (number | null)[];
  label: string;
  low: (number | null)[];
  masks: number;
  mean: (number | null)[];
  missing: (string | null)[];
  seconds: number;
  warned: boolean;
}

export interface RadarScene {
  advice: string;
  differences: string[];
  example: Explained | null;
  methods: MethodScores[];
}

export interface RevelState {
  budget: number;
  classes: string[];
  count: number;
  described: string;
  done: number[];
  earlier: Earlier[];
  finer: string | null;
  items: Item[];
  key: string;
  kind: "revel";
  live: boolean;
  metrics: MetricInfo[];
  notes: string[];
  partial: boolean;
  repeats: [number, number];
  scenes: Record<string, RadarScene>;
  settings: Settings;
  splits: Option[];
}

export interface RevelRequests {
  page: { args: { of: number[] }; reply: Item[] };
  scene: { args: { of: number }; reply: RadarScene };
  heat: { args: { of: string }; reply: number[][] };
  whatif: { args: { example: number; off: number[]; target: number }; reply: Guess[] };
  estimate: { args: { settings: Settings; example: number | null }; reply: string | null };
  run: { args: { settings: Settings | null; example: number | null }; reply: null };
  show: { args: { name: string }; reply: null };
}

export interface Guess {
  methods: number[];
  model: number;
  target: number;
}
