// One class of one model, in the concept widget.
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { ConceptApp } from "../concepts/App";
import type { ConceptHost } from "../concepts/host";
import type { ConceptState } from "../concepts/protocol";
import { useAnswer } from "../shared/hooks";
import type { AnyHost } from "../shared/host";
import { offlineHost } from "../shared/offline";
import type { PageData } from "../shared/protocol";
import { Heading } from "./Findings";
import type { AuditHost, Place } from "./host";

/** Its questions go through the audit's host, or in an exported page, to the page that it was given. */
function Concepts({ host, place, opened }: { host: AuditHost; place: Place; opened: unknown }) {
  const [example, select] = useState(place.example ?? null);
  const stored = useMemo(() => (host.link === "offline" ? offlineHost(opened as PageData) : null), [opened]);
  function ask(op: string, args: object): Promise<unknown> {
    if (op === "local" || op === "why") return host.ask(op, { ...args, of: [place.sheet, Reflect.get(args, "of")] });
    if (op === "cancel" || op === "dismiss" || op === "refresh") return host.ask(op, {});
    return host.ask("within", { of: place.sheet, op, args: { ...args } });
  }
  const inner: AnyHost = {
    state: { ...(stored?.state ?? (opened as ConceptState)), classes: host.state.classes, live: host.state.live },
    status: host.status,
    link: host.link,
    example,
    select,
    memory: { concept: place.concept ?? null, why: place.why ? place.example : null },
    remember() {},
    ask: stored?.ask ?? ask,
    can: stored?.can ?? (() => true),
    subscribe: host.subscribe,
  };
  return <ConceptApp host={inner as unknown as ConceptHost} />;
}

export function SheetView({ host, place, back }: { host: AuditHost; place: Place; back(): void }) {
  const { value, error } = useAnswer(host, "open", { of: place.sheet });
  const { sheets, findings, models, classWords } = host.state;
  const { model, target } = sheets[place.sheet];
  const cards = findings.filter(
    (card) => card.sheet === place.sheet && (card.shortcut || card.concept === place.concept),
  );
  const button = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => button.current?.focus(), []);
  return (
    <>
      <div class="ics-bar">
        <button ref={button} type="button" onClick={back}>
          Back to the audit
        </button>
        <b class="ics-title">
          The concepts of {classWords[target]}
          {models.length > 1 && `, in ${models[model]}`}
        </b>
      </div>
      {cards.length > 0 && (
        <ol class="ics-findings">
          {cards.map((card) => (
            <li key={card.concept} class={`ics-cue ${card.shortcut ? "ics-shortcut" : ""}`}>
              <Heading card={card} />
            </li>
          ))}
        </ol>
      )}
      {value ? <Concepts host={host} place={place} opened={value} /> : <p class="ics-quiet">{error ?? "Loading…"}</p>}
    </>
  );
}
