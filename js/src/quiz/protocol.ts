// Generated from icswidget/widgets by `make bundle`: do not edit.
import type { Preview, Region, Score } from "../shared/protocol";

export interface Specimen {
  preview: Preview;
  region: Region | null;
  words: string[] | null;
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
