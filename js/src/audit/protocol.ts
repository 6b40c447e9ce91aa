// Generated from icswidget/widgets by `make bundle`: do not edit.
import type { Preview, Reasons, Region, Score } from "../shared/protocol";

export interface AccuracyBar {
  accuracy: number;
  detail: string;
  given: number | null;
  label: string;
}

export interface Picture {
  after: Preview | null;
  index: number;
  name: string;
  preview: Preview;
  region: Region | null;
  words: string[] | null;
}

export interface Sample {
  description: string | null;
  picture: Picture;
}

export interface TextTable {
  caption: string;
  concepts: (Sample | null)[];
  head: string[];
  rows: string[][];
}

export interface CheckLine {
  pictures: [string, Preview][];
  sentences: string[];
  state: "clear" | "flagged" | "found" | "not tested" | "partly tested" | "unsure";
  title: string;
}

export interface Confusion {
  caption: string;
  columns: number[];
  counts: number[][];
  largest: [number, number] | null;
  rows: number[];
  totals: number[];
}

export interface NextSteps {
  lines: string;
  remedy: string;
}

export interface Answered {
  answer: string;
  pieces: [string, boolean][] | null;
  preview: Preview;
  wrong: boolean;
}

export interface SwappedExample {
  after: Answered;
  before: Answered;
  index: number;
  name: string;
  sheet: number | null;
}

export interface FindingCard {
  columns: string[];
  concept: string;
  more: string;
  nextSteps: NextSteps | null;
  pictures: Picture[];
  sentence: string;
  sheet: number;
  shortcut: boolean;
  size: string;
  swapped: SwappedExample[];
  title: string;
}

export interface OverviewCell {
  absent: number | null;
  concept: string;
  effect: number | null;
  label: string | null;
  picture: Picture | null;
  shortcut: boolean;
  state: "clear" | "glance" | "lacking" | "missing" | "rough" | "unclear" | "wide";
}

export interface Sheet {
  accuracy: number;
  cells: (OverviewCell | null)[];
  examples: number;
  found: OverviewCell[];
  model: number;
  target: number;
}

export interface Verdict {
  headline: string;
  level: "doubtful" | "flagged" | "unflagged";
  reason: string;
}

export interface AuditState {
  accuracies: AccuracyBar[];
  alerts: string[];
  byGroup: TextTable[];
  changes: TextTable[];
  checklist: CheckLine[];
  classWords: string[];
  classes: string[];
  columns: string[];
  complete: boolean;
  confusions: Confusion[];
  count: number;
  findingCount: number;
  findings: FindingCard[];
  gaps: string[];
  groups: TextTable;
  headlines: string[];
  howToRead: [string, string][];
  key: string;
  kind: "audit";
  live: boolean;
  method: string;
  mistakesOnAPage: number;
  models: string[];
  notTested: string[];
  notes: string[];
  partial: boolean;
  provenance: string;
  sheets: Sheet[];
  shortList: number;
  title: string;
  verdicts: Verdict[];
}

export interface AuditRequests {
  open: { args: { of: number }; reply: unknown };
  within: { args: { of: number; op: string; args: Record<string, unknown> }; reply: unknown };
  mistake: { args: { of: [number, number, number, number] }; reply: MistakeDetail };
  local: { args: { of: [number, number] }; reply: Score[] };
  why: { args: { of: [number, number]; first?: boolean }; reply: Reasons };
}

export interface MistakeDetail {
  columns: string[];
  concepts: (Sample | null)[];
  count: number;
  pictures: Picture[];
  sentences: string[];
  sheet: number | null;
  title: string;
}
