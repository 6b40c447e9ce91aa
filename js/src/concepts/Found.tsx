// What only discovered concepts have: their best examples, and the controls to name, keep, merge and drop them.
import type { ComponentChildren } from "preact";
import { Thumb } from "../shared/controls";
import { useAnswer, useKeyed } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import type { ConceptHost } from "./host";
import type { ConceptItem, FoundFacts } from "./protocol";
import { RegionThumb } from "./Region";

interface BestProps {
  name: string;
  concept: number;
  found: FoundFacts;
  items: Map<number, ConceptItem>;
  /** Absent while checks are filling in. */
  open?(example: number): void;
}

function Best({ name, concept, found, items, open }: BestProps) {
  return (
    <div class={`ics-best ${found.unstable ? "ics-unstable" : ""}`}>
      {found.best.map((index) => {
        const item = items.get(index);
        return (
          item && (
            <button
              key={index}
              type="button"
              aria-label={`Show ${name} in example ${item.name}`}
              title={item.name}
              aria-disabled={!open}
              onClick={() => open?.(index)}
            >
              <RegionThumb item={item} region={item.regions[concept]} columns={found.columns} />
            </button>
          )
        );
      })}
    </div>
  );
}

function EditedThumb({ host, of, open }: { host: ConceptHost; of: [number, number]; open(example: number): void }) {
  const { value } = useAnswer(host, "after", { of });
  const label = `Show an example without ${host.state.rows[of[1]].name}`;
  return value?.image || value?.trace ? (
    <button type="button" aria-label={label} onClick={() => open(of[0])}>
      <Thumb preview={value} alt="" />
    </button>
  ) : null;
}

/** The first examples as an edit leaves them, in the place of a discovered concept's best. */
function Edited({ host, concept, open }: { host: ConceptHost; concept: number; open(example: number): void }) {
  return (
    <div class="ics-best">
      {[...Array(Math.min(5, host.state.count)).keys()].map((example) => (
        <EditedThumb key={example} host={host} of={[example, concept]} open={open} />
      ))}
    </div>
  );
}

interface ControlProps {
  host: ConceptHost;
  name: string;
  found: FoundFacts;
  ticked: boolean;
  tick(): void;
}

function FoundControls({ host, name, found, ticked, tick }: ControlProps) {
  const [draft, setDraft] = useKeyed(name, "");
  const { suggestion, kept, facts } = found;
  const fixed = !!frozen(host) || host.state.partial;
  return (
    <div class="ics-bar ics-controls">
      {!IN_AUDIT && !fixed && (
        <>
          <form
            class="ics-field"
            onSubmit={(event) => {
              event.preventDefault();
              act(host, "rename", { name, to: draft.trim() });
            }}
          >
            <input
              aria-label={`A name for ${name}`}
              placeholder="Name it"
              value={draft}
              onInput={(event) => setDraft(event.currentTarget.value)}
            />
            {draft.trim() && <button type="submit">Rename</button>}
          </form>
          <button
            type="button"
            aria-label={`Keep ${name}`}
            aria-pressed={kept}
            title="It stays when you find concepts again, and widget.kept holds it for other examples."
            onClick={() => act(host, "keep", { name, kept: !kept })}
          >
            {kept ? "Kept" : "Keep"}
          </button>
          <button type="button" data-once aria-label={`Drop ${name}`} onClick={() => act(host, "remove", { name })}>
            Drop
          </button>
          <label class="ics-field">
            <input type="checkbox" aria-label={`Merge ${name}`} checked={ticked} onChange={tick} />
            <span>merge</span>
          </label>
        </>
      )}
      {suggestion && suggestion !== name && (
        <span class="ics-field ics-suggestion">
          <span>A model suggests “{suggestion}”</span>
          {!fixed && (
            <button
              type="button"
              aria-label={`Use the name ${suggestion}`}
              onClick={() => act(host, "rename", { name, to: suggestion })}
            >
              Use
            </button>
          )}
        </span>
      )}
      <span class="ics-quiet">{facts}</span>
    </div>
  );
}

interface FrameProps {
  host: ConceptHost;
  /** Absent for the axis. */
  concept?: number;
  items: Map<number, ConceptItem>;
  /** The concepts to merge. */
  ticked: string[];
  tick(name: string): void;
  choose(name: string): void;
  children: ComponentChildren;
}

/** A row, with what its concept looks like beside it and its controls below. */
export function Frame({ host, concept, items, ticked, tick, choose, children }: FrameProps) {
  if (concept === undefined) return <div class="ics-frame">{children}</div>;
  const { partial, rows } = host.state;
  const { name, found, edit } = rows[concept];
  const open = (example: number) => {
    choose(name);
    host.select(example);
  };
  return (
    <div class={`ics-frame ${found ? "ics-found" : ""}`}>
      {found && <Best name={name} concept={concept} found={found} items={items} open={partial ? undefined : open} />}
      {!found && edit && !partial && <Edited host={host} concept={concept} open={open} />}
      {children}
      {found && (
        <FoundControls host={host} name={name} found={found} ticked={ticked.includes(name)} tick={() => tick(name)} />
      )}
    </div>
  );
}

/** Finding concepts, and what applies to all of those found. */
export function FindBar({ host, ticked, merged }: { host: ConceptHost; ticked: string[]; merged(): void }) {
  const { finding, phrases, rows } = host.state;
  const [count, setCount] = useKeyed(finding?.count, `${finding?.count}`);
  if (!finding || frozen(host)) return null;
  const some = rows.some((row) => row.found);
  const busy = !!host.status.job;
  return (
    <div class="ics-bar ics-find">
      <form
        class="ics-field"
        onSubmit={(event) => {
          event.preventDefault();
          act(host, "find", { count: Number(count) }).then((done) => done && merged());
        }}
      >
        <span>Concepts to find</span>
        <input
          type="number"
          aria-label="Concepts to find"
          required
          min={2}
          max={finding.most}
          value={count}
          onInput={(event) => setCount(event.currentTarget.value)}
        />
        <button type="submit" disabled={busy}>
          {some ? "Find again" : "Find"}
        </button>
        {some && <small class="ics-quiet">replaces those not kept</small>}
      </form>
      {ticked.length > 0 && (
        <button
          type="button"
          class="ics-primary"
          disabled={ticked.length < 2}
          onClick={() => act(host, "merge", { names: ticked }).then((done) => done && merged())}
        >
          {ticked.length < 2 ? "Tick another to merge" : `Merge these ${ticked.length}`}
        </button>
      )}
      {finding.paste && (
        <button
          type="button"
          disabled={busy}
          title="Is a concept enough to turn an example of another class into this one?"
          onClick={() => act(host, "paste", {})}
        >
          Paste onto other classes
        </button>
      )}
      {finding.names && phrases && (
        <span class="ics-field">
          <button type="button" disabled={busy || !!phrases.missing} onClick={() => act(host, "suggest", {})}>
            Suggest names
          </button>
          <small class="ics-quiet">{phrases.missing ? "needs icswidget[phrases]" : `fetches ${phrases.encoder}`}</small>
        </span>
      )}
      {rows.some((row) => row.found?.kept) && (
        <small class="ics-quiet">
          For other examples: <code>ics.explore(model, others, widget.kept, …)</code>
        </small>
      )}
    </div>
  );
}
