// Generated from icswidget/widgets by `make bundle`: do not edit.
import type { ClassMaps, Explained, Item, MethodAdvice, Option } from "../shared/protocol";

export interface MethodChoice {
  label: string;
  on: boolean;
  sigma: number | null;
}

export interface Settings {
  evaluations: number | number | null;
  features: string;
  methods: MethodChoice[];
}

export interface Earlier {
  label: string;
  name: string;
  settings: Settings | null;
}

export interface SweepPoint {
  evaluations: number;
  high: (number | null)[];
  label: string;
  low: (number | null)[];
  name: string;
  robustness: (number | null)[];
  seconds: number[];
}

export interface Sweep {
  advice: string;
  byBudget: boolean;
  points: SweepPoint[];
  settings: Option[];
  shown: string;
}

export interface RevelState {
  advice: MethodAdvice;
  budget: number;
  classes: string[];
  count: number;
  described: string;
  done: number[];
  earlier: Earlier[];
  explained: Explained | null;
  finer: string | null;
  howToRead: [string, string][];
  items: Item[];
  key: string;
  kind: "revel";
  likely: number[];
  live: boolean;
  notes: string[];
  partial: boolean;
  planned: number;
  remarks: string[];
  repeats: [number, number];
  settings: Settings;
  splits: Option[];
  sweep: Sweep | null;
}

export interface RevelRequests {
  page: { args: { of: number[] }; reply: Item[] };
  scene: { args: { of: number }; reply: Explained };
  heat: { args: { of: string }; reply: ClassMaps };
  overall: { args: { of: number | null }; reply: Overview };
  whatif: { args: { example: number; off: number[]; target: number }; reply: Guess[] };
  estimate: { args: { settings: Settings; example: number | null }; reply: string | null };
  run: { args: { settings: Settings | null; example: number | null }; reply: null };
  show: { args: { name: string }; reply: null };
}

export interface PlaceMap {
  means: number[][];
  name: string | null;
  names: string[];
  shape: number[];
  sizes: number[][];
}

export interface FeatureRow {
  dots: ([number, number, number, number | null, string])[];
  ends: [string, string] | null;
  mean: number | null;
  name: string;
  size: number;
}

export interface Overview {
  agreement: string[];
  captions: string[];
  places: PlaceMap[];
  rows: FeatureRow[][];
}

export interface Guess {
  before: number[];
  fitted: number | null;
  methods: number[];
  model: number;
  target: number;
}
