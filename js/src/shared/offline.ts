import { type AnyHost, listeners } from "./host";
import type { Item, PageData, State } from "./protocol";

/** Answers from what the kernel had computed when the page was written. */
export function offlineHost(page: PageData): AnyHost {
  const { subscribe, notify } = listeners();
  const states = page.states as State[];
  let state = states[0];
  let example = page.example;
  let memory = page.memory ?? {};

  const under = ({ key }: State, op: string, of: unknown) => page.answers[`${key}/${op}/${of ?? ""}`];
  // Edited examples, and a sweep's numbers, are the same for all of a page's results, so only the first holds them.
  const stored = (op: string, of: unknown) =>
    under(op === "after" || (op === "csv" && Reflect.get(state, "sweep")) ? states[0] : state, op, of);
  function matching(change: object) {
    const wanted = { ...state, ...change };
    const same = (other: State, key: string) => Reflect.get(other, key) === Reflect.get(wanted, key);
    return states.find((other) => ["target", "layer", "baseline"].every((key) => same(other, key)));
  }

  function answer(op: string, args: { of?: unknown; name?: string }): unknown {
    if (op === "show") return states.find((other) => Reflect.get(other, "sweep")?.shown === args.name);
    if (op === "explain") return matching(args);
    if (op !== "page") return stored(op, args.of);
    return (args.of as number[]).flatMap((index) => {
      const item = stored(op, index) as Item | undefined;
      return item ? [{ ...item, preview: item.preview ?? page.previews[index] }] : [];
    });
  }

  return {
    get state() {
      return state;
    },
    get example() {
      return example;
    },
    status: { job: null, error: null, notices: [], outdated: page.outdated },
    link: "offline",
    select(index) {
      example = index;
      notify();
    },
    get memory() {
      return memory;
    },
    remember(name, value) {
      memory = { ...memory, [name]: value };
      notify();
    },
    can: (op, args) => answer(op, args) !== undefined,
    async ask(op, args) {
      const found = answer(op, args);
      if (found === undefined) throw new Error("This was not computed before export, and needs a running kernel.");
      if (op === "explain" || op === "show") {
        state = found as State;
        notify();
      }
      return found;
    },
    subscribe,
  };
}
