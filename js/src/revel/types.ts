// What icswidget/widgets/revel_view.py sends.
import type { Maybe } from "../shared/format";
import type { Preview, State } from "../shared/host";

/** Each list has an entry for each of METRICS. */
export interface MethodScores {
  label: string;
  mean: Maybe[];
  low: Maybe[];
  high: Maybe[];
  chance: Maybe[];
  missing: (string | null)[];
  masks: number;
  seconds: number;
  warned: boolean;
}

export interface Drawing {
  picture?: Preview;
  fill?: Preview;
  regions?: { path: string; centre: [number, number] }[];
  words?: string[];
  /** Name, value and fill. */
  columns?: [string, string, string][];
}

export interface Prediction {
  class: number;
  p: number;
}

export type Prescription = { reason: string } | { removed: number[]; promised: Prediction; real: Prediction };

export interface Explained {
  index: number;
  name: string;
  drawing: Drawing;
  likely: Prediction[];
  /** By method and feature, from -1 to 1, for the likeliest class. */
  heat: number[][];
  prescriptions: Prescription[];
}

export interface Scene {
  methods: MethodScores[];
  advice: string;
  differences: { metric: string; method_a: string; method_b: string; difference: number; p_adjusted: number }[];
  example: Explained | null;
}

export interface Settings {
  features: string;
  evaluations: Maybe;
  methods: { label: string; on: boolean; sigma: Maybe }[];
}

export interface RevelState extends State {
  partial: boolean;
  done: number[];
  settings: Settings;
  splits: string[];
  budget: number;
  /** Finished, and in all. */
  repeats: [number, number];
  /** "all", and by example those that came with the result. */
  scenes: Record<string, Scene>;
}

export const METRICS = [
  [
    "Concordance",
    "Does the explanation give the model's own probabilities for the untouched example? SHAP does by construction.",
  ],
  ["Fidelity", "Does it still agree with the model when any one feature is removed?"],
  ["Prescriptivity", "Remove the features that it says would change the class: does the model then do as it predicts?"],
  ["Conciseness", "Is the importance gathered in a few features, and so easy to read?"],
  [
    "Robustness",
    "Run it again with other random draws: is the explanation the same? Below 0 they contradict each other.",
  ],
];
