// Generated from icswidget/widgets by `make bundle`: do not edit.
import type { Preview } from "../shared/protocol";

export interface Region {
  input: string;
  inside: string;
  shape: number[];
}

export interface Specimen {
  preview: Preview;
  region: Region | null;
  words: string[] | null;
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

export interface Described {
  items: Specimen[];
  marked: string[];
  meaning: string;
  name: string;
  negatives: Preview[];
  score: Score;
}

export interface QuizQuestion {
  key: string;
  preview: Preview;
  regions: (Region | null)[];
  scores: Score[];
  words: string[] | null;
}

export interface Worked {
  prediction: string;
  preview: Preview;
  regions: (Region | null)[];
  scores: Score[];
  words: string[] | null;
}

export interface QuizState {
  about: string[];
  classes: string[];
  columns: string[];
  concepts: Described[];
  condition: "global" | "local" | "none";
  count: number;
  guide: string[];
  key: string;
  kind: "quiz";
  lead: string[];
  live: boolean;
  notes: string[];
  questions: QuizQuestion[];
  score: string;
  target: string;
  worked: Worked[];
}

export interface Case {
  preview: Preview;
  regions: (Region | null)[];
  scores: Score[];
  words: string[] | null;
}

export interface Answers {
  model: (boolean | null)[];
  own: (boolean | null)[];
  participant: string;
}
