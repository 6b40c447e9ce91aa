// The only file that knows the anywidget model.
import { Dropped, type Host, listeners, type State, type Status } from "./shared/host";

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

export function notebookHost(model: Model): [Host, () => void] {
  const { subscribe, notify } = listeners();
  const waiting = new Map<string, { resolve(value: unknown): void; reject(reason: unknown): void }>();
  const prefix = Math.random().toString(36).slice(2); // every view of a widget hears every reply
  let count = 0;
  let polledAt: number | null = null;
  let link: Host["link"] = "live";
  let backing: { comm_live?: boolean } | undefined;

  function ask<T>(op: string, args: object = {}): Promise<T> {
    return new Promise((resolve, reject) => {
      if (link === "gone") return reject(new Error("The kernel has gone."));
      const id = `${prefix}-${count++}`;
      waiting.set(id, { resolve, reject });
      model.send({ id, op, args });
    });
  }

  function setLink(next: Host["link"]) {
    if (link === next) return;
    link = next;
    if (next === "gone") {
      for (const { reject } of waiting.values()) reject(new Dropped());
      waiting.clear();
    }
    notify();
  }

  function receive(reply: Reply) {
    const request = waiting.get(reply?.id);
    waiting.delete(reply?.id);
    if (reply?.cancelled) request?.reject(new Dropped());
    else if (reply?.error) request?.reject(new Error(reply.error));
    else request?.resolve(reply.value);
  }

  // The kernel's worker may not send, so the view asks how it is doing: one question at a time.
  function tick() {
    const kernel = model.widget_manager?.kernel;
    if (backing?.comm_live === false || kernel === null || kernel?.status === "dead") return setLink("gone");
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
    }
  }

  const host: Host = {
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
    can: () => link !== "gone",
    ask,
    subscribe,
  };

  const events = ["change:_state", "change:_status", "change:example"];
  for (const event of events) model.on(event, notify);
  model.on("msg:custom", receive);
  // Only Jupyter's own manager can say that a kernel has gone. Elsewhere it shows as a kernel that does not answer.
  (async () => {
    backing = await model.widget_manager?.get_model?.(model.get("_id") as string);
  })().catch(() => {});
  const timer = setInterval(tick, POLL_MS);
  return [
    host,
    () => {
      clearInterval(timer);
      for (const event of events) model.off(event, notify);
      model.off("msg:custom", receive);
    },
  ];
}
