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

export interface SharedRequests {
  poll: { args: Record<string, never>; reply: null };
  cancel: { args: Record<string, never>; reply: null };
  dismiss: { args: Record<string, never>; reply: null };
  check: { args: Record<string, never>; reply: number };
  refresh: { args: Record<string, never>; reply: null };
  html: { args: Record<string, never>; reply: string };
  csv: { args: Record<string, never>; reply: string };
}
