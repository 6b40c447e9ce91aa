// Generated from icswidget/widgets by `make bundle`: do not edit.

export interface State {
  classes: string[];
  count: number;
  key: string;
  live: boolean;
  notes: string[];
}

export interface Progress {
  fraction: number | null;
  label: string;
  left: string | null;
  waiting: number;
}

export interface Status {
  error: string | null;
  job: Progress | null;
  notices: string[];
  outdated: string | null;
}

export interface Slices {
  at: number[];
  count: number;
  images: string[];
  unit: "frame" | "slice";
}

export interface SignalTrace {
  channels: number;
  image?: string;
  length: number;
  lines: number[][];
}

export interface Shown {
  height?: number;
  image?: string;
  name?: string;
  row?: [string, string][];
  slices?: Slices;
  text?: string;
  trace?: SignalTrace;
  width?: number;
}

export interface Preview {
  height?: number;
  image?: string;
  name?: string;
  others?: Shown[];
  row?: [string, string][];
  slices?: Slices;
  text?: string;
  trace?: SignalTrace;
  width?: number;
}

export interface PageData {
  answers: Record<string, unknown>;
  example: number | null;
  memory?: Record<string, unknown>;
  outdated: string | null;
  previews: Preview[];
  states: unknown[];
}

export interface Item {
  index: number;
  name: string;
  preview: Preview;
}

export interface Option {
  label: string;
  value: string;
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
  standing: "loses" | "preferred" | "tied" | null;
  warned: boolean;
}

export interface MetricInfo {
  hasNull: boolean;
  help: string;
  label: string;
}

export interface MethodAdvice {
  differences: string[];
  inBrief: string;
  methods: MethodScores[];
  metrics: MetricInfo[];
  reasons: string;
  verdict: string;
}

export interface FeatureOutline {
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
  regions?: FeatureOutline[];
  signal?: Shown;
  windows?: number[];
  words?: string[];
}

export interface MapAgreement {
  methods: [string, string];
  opposed: number[];
  similarity: number | null;
}

export interface ClassMaps {
  agreement: string;
  contradiction: string;
  heat: number[][];
  importance: number[][];
  lowering: number[];
  pairs: MapAgreement[];
  raising: number[];
  scale: number;
  sentence: string;
  sides: [string, string];
}

export interface Prescribed {
  removed: number[];
  sentence: string;
}

export interface Explained {
  advice: MethodAdvice;
  atFill: number[];
  index: number;
  inputs: ShownFeatures[];
  likely: number[];
  maps: ClassMaps;
  name: string;
  names: string[];
  prediction: string;
  prescriptions: Prescribed[];
  remedy: Prescribed;
}

export interface Trait {
  concept: number | null;
  flagged: boolean;
  title: string;
  words: string;
}

export interface Reasons {
  explained: Explained;
  noTraits: string;
  traits: Trait[];
}

export interface Histogram {
  heights: number[];
  range: [number, number];
}

export interface Score {
  chance: [number, number] | null;
  control?: number | null;
  range: [number, number] | null;
  rough?: boolean;
  sentence: string;
  shape?: Histogram;
  value: number | null;
  verdict: "lowers" | "not_encoded" | "not_tested" | "raises" | "within_null";
  words: string;
}

export interface Region {
  input: string;
  inside: string;
  shape: number[];
}

export interface SharedRequests {
  poll: { args: Record<string, never>; reply: null };
  cancel: { args: Record<string, never>; reply: null };
  dismiss: { args: Record<string, never>; reply: null };
  check: { args: Record<string, never>; reply: number };
  refresh: { args: Record<string, never>; reply: null };
  html: { args: Record<string, never>; reply: string };
  csv: { args: Record<string, never>; reply: string };
}
