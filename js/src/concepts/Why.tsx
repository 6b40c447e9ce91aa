// Why the model answers as it does for one example: LIME and SHAP, and the concepts and cues that it has.
import { Explained } from "../revel/Explained";
import { cut } from "../shared/format";
import { useAnswer, useInSight } from "../shared/hooks";
import { frozen } from "../shared/host";
import type { Reasons } from "../shared/protocol";
import { Activity } from "../shared/Shell";
import type { ConceptHost } from "./host";
import type { ConceptItem } from "./protocol";
import { RegionThumb } from "./Region";

function question({ state }: ConceptHost, { label, predicted }: ConceptItem): string {
  if (label !== null) return label === predicted ? "Why this answer?" : "Why this mistake?";
  return predicted === state.target ? "Why this answer?" : `Why not ${cut(state.subject, 16)}?`;
}

export function WhyButton({ host, item, open }: { host: ConceptHost; item: ConceptItem; open(): void }) {
  if (!host.state.classifies) return null;
  const why = host.link === "offline" && host.can("why", { of: item.index }) ? null : frozen(host);
  return (
    <button type="button" disabled={!!why} title={why ?? "Runs LIME and SHAP on this example."} onClick={open}>
      {question(host, item)}
    </button>
  );
}

function Traits({ reasons: { traits, noTraits }, item }: { reasons: Reasons; item: ConceptItem }) {
  if (!traits.length) return <p class="ics-quiet">{noTraits}</p>;
  return (
    <ul class="ics-traits" aria-label="What this example has">
      {traits.map(({ title, words, flagged, concept }) => {
        const region = concept !== null && (item.preview.image || item.preview.trace) && item.regions[concept];
        return (
          <li key={title} class={flagged ? "ics-flagged" : ""}>
            {region && <RegionThumb item={item} region={region} columns={[]} />}
            <span>
              <b>{flagged ? `⚑ ${title}` : title}</b>
              <small>{flagged ? `a possible shortcut; ${words}` : words}</small>
            </span>
          </li>
        );
      })}
    </ul>
  );
}

/** The maps of one repeat come first, and the scores when all the repeats are done. */
export function Why({ host, item, close }: { host: ConceptHost; item: ConceptItem; close(): void }) {
  const first = useAnswer(host, "why", { of: item.index, first: true });
  const whole = useAnswer(host, "why", first.value ? { of: item.index } : null);
  const reasons = whole.value ?? first.value;
  const retry = first.retry ?? whole.retry;
  const section = useInSight<HTMLElement>(reasons ? "answered" : "asked");
  return (
    <section ref={section} class="ics-why" aria-label={question(host, item)}>
      <div class="ics-bar">
        <b class="ics-title">{question(host, item)}</b>
        {retry && (
          <button type="button" onClick={retry}>
            It was stopped: go on
          </button>
        )}
        <button type="button" class="ics-last" onClick={close}>
          Close
        </button>
      </div>
      {host.link !== "offline" && <Activity host={host} />}
      {reasons && (
        <>
          <Traits reasons={reasons} item={item} />
          <Explained value={reasons.explained} progress={whole.value ? undefined : "The methods are not scored yet."} />
        </>
      )}
    </section>
  );
}
