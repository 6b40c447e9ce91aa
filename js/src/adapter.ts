// The only file that knows the anywidget model.
import { type AnyHost, Dropped, listeners } from "./shared/host";
import type { State, Status } from "./shared/protocol";

export interface Model {
  get(name: string): unknown;
  set(name: string, value: unknown): void;
  save_changes(): void;
  send(message: unknown): void;
  on(event: string, callback: (message: Reply) => void): void;
  off(event: string, callback: (message: Reply) => void): void;
  widget_manager?: {
    kernel?: { status: string } | null;
    get_model?(id: string): Promise<{ comm_live?: boolean }>;
  };
}

interface Reply {
  id: string;
  value?: unknown;
  error?: string;
  cancelled?: boolean;
}

const POLL_MS = 50;
const PATIENCE_MS = 4000;
/** Checks wait this many times as long as the last one took, so that they never fill the kernel's time. */
const REST = 10;

/** `inSight` tells whether the view is on screen, or nearly. */
export function notebookHost(model: Model, inSight: () => boolean) {
  const { subscribe, notify } = listeners();
  const waiting = new Map<string, { resolve(value: unknown): void; reject(reason: unknown): void }>();
  const prefix = Math.random().toString(36).slice(2); // every view of a widget hears every reply
  let count = 0;
  let polledAt: number | null = null;
  let link: AnyHost["link"] = "live";
  const check = { wanted: true, notBefore: 0 };
  let managed: { comm_live?: boolean } | undefined;

  function ask(op: string, args: object = {}): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (link === "gone") return reject(new Error("The kernel has gone."));
      const id = `${prefix}-${count++}`;
      waiting.set(id, { resolve, reject });
      model.send({ id, op, args, key: host.state.key });
    });
  }

  function setLink(next: AnyHost["link"]) {
    if (link === next) return;
    link = next;
    if (next === "gone") {
      for (const { reject } of waiting.values()) reject(new Dropped());
      waiting.clear();
    }
    notify();
  }

  function receive(reply: Reply) {
    if (reply?.id === "check") check.wanted = true;
    const request = waiting.get(reply?.id);
    waiting.delete(reply?.id);
    if (reply?.cancelled) request?.reject(new Dropped());
    else if (reply?.error) request?.reject(new Error(reply.error));
    else request?.resolve(reply.value);
  }

  // The kernel's worker may not send, so the view asks how it is doing: one question at a time.
  function tick() {
    const kernel = model.widget_manager?.kernel;
    if (managed?.comm_live === false || kernel === null || kernel?.status === "dead") return setLink("gone");
    if (link === "gone") setLink("live");
    if (polledAt !== null) {
      if (Date.now() - polledAt > PATIENCE_MS) setLink("silent");
    } else if (waiting.size || host.status.job) {
      polledAt = Date.now();
      ask("poll")
        .then(() => setLink("live"))
        .catch(() => {})
        .finally(() => {
          polledAt = null;
        });
    } else if (check.wanted && Date.now() >= check.notBefore && host.state.live && inSight()) {
      check.wanted = false;
      ask("check").then(
        (seconds) => {
          check.notBefore = Date.now() + 1000 * REST * Number(seconds);
        },
        () => {},
      );
    }
  }

  const host: AnyHost = {
    get state() {
      return model.get("_state") as State;
    },
    get status() {
      return model.get("_status") as Status;
    },
    get example() {
      return (model.get("example") ?? null) as number | null;
    },
    get link() {
      return link;
    },
    select(example) {
      model.set("example", example);
      if (link !== "gone") model.save_changes();
    },
    get memory() {
      return (model.get("_memory") ?? {}) as Record<string, unknown>;
    },
    remember(name, value) {
      model.set("_memory", { ...host.memory, [name]: value });
      if (link !== "gone") model.save_changes();
    },
    can: () => link !== "gone",
    ask,
    subscribe,
  };

  const events = ["change:_state", "change:_status", "change:example", "change:_memory"];
  for (const event of events) model.on(event, notify);
  model.on("msg:custom", receive);
  // Only Jupyter's own manager can say that a kernel has gone. Elsewhere it shows as a kernel that does not answer.
  (async () => {
    managed = await model.widget_manager?.get_model?.(model.get("_id") as string);
  })().catch(() => {});
  const timer = setInterval(tick, POLL_MS);
  return {
    host,
    disconnect() {
      clearInterval(timer);
      for (const event of events) model.off(event, notify);
      model.off("msg:custom", receive);
    },
    /** Asks the kernel, when it is free, whether what is shown has gone out of date. */
    checkSoon() {
      check.wanted = true;
    },
  };
}
