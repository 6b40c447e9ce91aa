// What the views need from their surroundings: a notebook's kernel, or an exported page.
import type { SharedRequests, State, Status } from "./protocol";

/** By the name of each request, its arguments and its reply. */
export type Requests<R> = { [Op in keyof R]: { args: object; reply: unknown } };

export interface Host<S extends State = State, R extends Requests<R> = SharedRequests> {
  readonly state: S;
  readonly status: Status;
  readonly example: number | null;
  readonly link: "live" | "silent" | "gone" | "offline";
  select(example: number | null): void;
  /** What was chosen in the view. A notebook's kernel keeps it, so that it outlasts a reload. */
  readonly memory: Record<string, unknown>;
  remember(name: string, value: unknown): void;
  ask<Op extends keyof R & string>(op: Op, args: R[Op]["args"]): Promise<R[Op]["reply"]>;
  /** Whether `ask` could answer. */
  can<Op extends keyof R & string>(op: Op, args: R[Op]["args"]): boolean;
  subscribe(listener: () => void): () => void;
}

/** A host whose widget is not known yet. Its state's `kind` tells which it is. */
export type AnyHost = Host<State, Record<string, { args: object; reply: unknown }>>;

/** A request that was cancelled or replaced: nothing to report. */
export class Dropped extends Error {}

/** Why nothing new can be computed, if that is so. */
export function frozen(host: Pick<Host, "link" | "state">): string | null {
  if (host.link === "offline") return "Needs a running kernel: this page holds only what was computed before export.";
  if (host.link === "gone") return "Needs a running kernel: run the cell again.";
  if ("partial" in host.state && host.state.partial && !host.state.live) return "Wait for the cell to finish.";
  return host.state.live ? null : "Needs the model, and this widget was given a result alone.";
}

const latest = new WeakMap<object, { request: string; done: Promise<boolean> }>();

/**
 * Start a job. Its progress and errors arrive as status; the promise says whether it finished.
 * The same request again, while that is still running, is a key that was pressed twice and starts nothing.
 */
export function act<R extends Requests<R>, Op extends keyof R & string>(
  host: Host<State, R>,
  op: Op,
  args: R[Op]["args"],
): Promise<boolean> {
  const request = JSON.stringify([op, args]);
  const running = latest.get(host);
  if (running?.request === request) return running.done;
  const done: Promise<boolean> = host
    .ask(op, args)
    .then(
      () => true,
      () => false,
    )
    .finally(() => latest.get(host)?.done === done && latest.delete(host));
  latest.set(host, { request, done });
  return done;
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
