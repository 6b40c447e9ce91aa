// One class of one model, in the concept widget.
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { ConceptApp } from "../concepts/App";
import type { ConceptHost } from "../concepts/host";
import type { ConceptState } from "../concepts/protocol";
import { useAnswer } from "../shared/hooks";
import type { AnyHost } from "../shared/host";
import { offlineHost } from "../shared/offline";
import type { PageData } from "../shared/protocol";
import { type AuditHost, className, type Place } from "./host";

/** Its questions go through the audit's host, or in an exported page, to the page that it was given. */
function Concepts({ host, place, opened }: { host: AuditHost; place: Place; opened: unknown }) {
  const [example, select] = useState(place.example ?? null);
  const stored = useMemo(() => (host.link === "offline" ? offlineHost(opened as PageData) : null), [opened]);
  const inner: AnyHost = {
    state: { ...(stored?.state ?? (opened as ConceptState)), classes: host.state.classes },
    status: host.status,
    link: host.link,
    example,
    select,
    memory: { concept: place.concept ?? null },
    remember() {},
    ask: stored?.ask ?? ((op, args) => host.ask("within", { of: place.sheet, op, args: { ...args } })),
    can: () => false,
    subscribe: host.subscribe,
  };
  return <ConceptApp host={inner as unknown as ConceptHost} />;
}

export function SheetView({ host, place, back }: { host: AuditHost; place: Place; back(): void }) {
  const { value, error } = useAnswer(host, "open", { of: place.sheet });
  const { model, target } = host.state.sheets[place.sheet];
  const button = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => button.current?.focus(), []);
  return (
    <>
      <div class="ics-bar">
        <button ref={button} type="button" onClick={back}>
          Back to the audit
        </button>
        <b class="ics-title">
          The concepts of {className(host.state, target)}
          {host.state.models.length > 1 && `, in ${host.state.models[model]}`}
        </b>
      </div>
      {value ? <Concepts host={host} place={place} opened={value} /> : <p class="ics-quiet">{error ?? "Loading…"}</p>}
    </>
  );
}
