// What the views need from their surroundings: a notebook's kernel, or an exported page.

export interface Preview {
  image?: string;
  width?: number;
  height?: number;
  text?: string;
  row?: [string, string][];
}

export interface Item {
  index: number;
  name: string;
  preview: Preview;
}

export interface State<I extends Item = Item> {
  kind: "concepts" | "revel";
  /** Changes with each result. */
  key: string;
  /** Whether there is a model to compute with. */
  live: boolean;
  count: number;
  classes: string[];
  notes: string[];
  items: I[];
}

export interface Status {
  job: { label: string; fraction: number | null; left: string | null } | null;
  error: string | null;
  notices: string[];
}

export interface Host {
  readonly state: State;
  readonly status: Status;
  readonly example: number | null;
  readonly link: "live" | "silent" | "gone" | "offline";
  select(example: number | null): void;
  ask<T>(op: string, args?: object): Promise<T>;
  /** Whether `ask` could answer. */
  can(op: string, args?: object): boolean;
  subscribe(listener: () => void): () => void;
}

/** A request that was cancelled or replaced: nothing to report. */
export class Dropped extends Error {}

/** Why nothing new can be computed, if that is so. */
export function frozen(host: Host): string | null {
  if (host.link === "offline") return "Needs a running kernel: this page holds only what was computed before export.";
  if (host.link === "gone") return "Needs a running kernel: run the cell again.";
  return host.state.live ? null : "Needs the model: this is a saved result.";
}

/** Start a job. Its progress and errors arrive as status; the promise says whether it finished. */
export function act(host: Host, op: string, args: object = {}): Promise<boolean> {
  return host.ask(op, args).then(
    () => true,
    () => false,
  );
}

export function listeners() {
  const all = new Set<() => void>();
  return {
    subscribe(listener: () => void) {
      all.add(listener);
      return () => void all.delete(listener);
    },
    notify() {
      for (const listener of all) listener();
    },
  };
}
