import { type Host, type Item, listeners, type Preview, type State } from "./host";

export interface Snapshot {
  example: number | null;
  /** The first is the one that was on show. */
  states: State[];
  /** By "state key/op/of". */
  answers: Record<string, unknown>;
  previews: Preview[];
}

/** Answers from what the kernel had computed when the page was written. */
export function offlineHost(snapshot: Snapshot): Host {
  const { subscribe, notify } = listeners();
  let state = snapshot.states[0];
  let example = snapshot.example;

  const stored = (op: string, of: unknown) => snapshot.answers[`${state.key}/${op}/${of ?? ""}`];
  const matching = (settings: object) =>
    snapshot.states.find((other) =>
      Object.entries(settings).every(([key, value]) => Reflect.get(other, key) === value),
    );

  function answer(op: string, args: { of?: unknown }): unknown {
    if (op === "explain") return matching(args);
    if (op !== "page") return stored(op, args.of);
    return (args.of as number[]).flatMap((index) => {
      const item = stored(op, index) as Item | undefined;
      return item ? [{ ...item, preview: item.preview ?? snapshot.previews[index] }] : [];
    });
  }

  return {
    get state() {
      return state;
    },
    get example() {
      return example;
    },
    status: { job: null, error: null, notices: [] },
    link: "offline",
    select(index) {
      example = index;
      notify();
    },
    can: (op, args = {}) => answer(op, args) !== undefined,
    async ask<T>(op: string, args: object = {}) {
      const found = answer(op, args);
      if (found === undefined) throw new Error("This was not computed before export, and needs a running kernel.");
      if (op === "explain") {
        state = found as State;
        notify();
      }
      return found as T;
    },
    subscribe,
  };
}
