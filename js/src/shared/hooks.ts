import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { Dropped, type Host, type Requests } from "./host";
import type { Item, State } from "./protocol";

const MOST_FETCHED = 48; // examples that the kernel sends in one reply
/** Questions that show their progress, and can be cancelled. */
const JOBS = ["grid", "why"];

export interface Answer<T> {
  value?: T;
  error?: string;
  /** Asks again after the question was cancelled. */
  retry?: () => void;
}

/** The answer to a question about the result on show. With null `args`, nothing is asked. */
export function useAnswer<R extends Requests<R>, Op extends keyof R & string>(
  host: Host<State, R>,
  op: Op,
  args: R[Op]["args"] | null,
): Answer<R[Op]["reply"]> {
  const [attempt, setAttempt] = useState(0);
  const question = args && `${host.state.key}/${op}/${JSON.stringify(args)}`;
  const [answered, setAnswered] = useState<Answer<R[Op]["reply"]> & { question: string }>();
  const idle = !host.status.job;
  const known = answered?.question === question ? answered : undefined;
  useEffect(() => {
    if (!question || !args) return;
    let wanted = true;
    const retry = () => {
      setAnswered(undefined);
      setAttempt((count) => count + 1);
    };
    host.ask(op, args).then(
      (value) => wanted && setAnswered({ question, value }),
      (error) =>
        wanted && setAnswered(error instanceof Dropped ? { question, retry } : { question, error: error.message }),
    );
    return () => {
      wanted = false;
    };
  }, [question, attempt]);
  // A light question that gave way to a job is asked again once that is over.
  useEffect(() => {
    if (idle && !JOBS.includes(op)) known?.retry?.();
  }, [idle, op, known]);
  return known ?? {};
}

/** Examples by position: those that came with the result, and others fetched as they are `wanted`. */
export function useItems<I extends Item>(
  state: State & { items: I[] },
  fetch: (of: number[]) => Promise<I[]>,
  wanted: number[],
): Map<number, I> {
  const [, redraw] = useState(0);
  const store = useMemo(
    () => ({ items: new Map(state.items.map((item) => [item.index, item])), asked: new Set<number>() }),
    [state.key],
  );
  useEffect(() => {
    const unknown = [...new Set(wanted)].filter((i) => i < state.count && !store.items.has(i) && !store.asked.has(i));
    const of = unknown.slice(0, MOST_FETCHED); // the rest are asked for when these have been drawn
    if (!of.length) return;
    for (const index of of) store.asked.add(index);
    fetch(of).then(
      (items) => {
        for (const item of items) store.items.set(item.index, item);
        redraw((count) => count + 1);
      },
      () => {},
    );
  });
  return store.items;
}

/** State that starts again whenever `key` changes. */
export function useKeyed<T>(key: unknown, initial: T): [T, (value: T) => void] {
  const [held, setHeld] = useState({ key, value: initial });
  const latest = useRef(key);
  latest.current = key;
  return [held.key === key ? held.value : initial, (value) => setHeld({ key: latest.current, value })];
}

/** State that is there again after a reload. Each view of a widget has its own, and starts from the latest. */
export function useRemembered<T>(
  host: Pick<Host, "memory" | "remember">,
  name: string,
  initial: T,
): [T, (value: T) => void] {
  const [value, setValue] = useState((host.memory[name] ?? initial) as T);
  return [
    value,
    (next) => {
      setValue(next);
      host.remember(name, next);
    },
  ];
}

/** A ref for something that is brought into sight whenever `key` changes, if the user is at work in this widget. */
export function useInSight<E extends HTMLElement>(key: unknown) {
  const element = useRef<E>(null);
  useEffect(() => {
    const isInUse = element.current?.closest(".icswidget")?.matches(":hover, :focus-within");
    if (key && isInUse) element.current?.scrollIntoView({ block: "nearest" });
  }, [key]);
  return element;
}

/** An id that no other view on the page has. */
export function useUnique(): string {
  return useMemo(() => `ics-${Math.random().toString(36).slice(2)}`, []);
}
