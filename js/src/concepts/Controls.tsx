// Naming, keeping, merging and dropping the chosen concept.
import { useKeyed } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import type { ConceptHost } from "./host";
import { labelOf } from "./lines";
import type { ConceptItem } from "./protocol";
import { hasPictures, Pictures } from "./Rows";

interface Props {
  host: ConceptHost;
  concept: number;
  items: Map<number, ConceptItem>;
}

export function Controls({ host, concept, items }: Props) {
  const { rows } = host.state;
  const { name, found } = rows[concept];
  const [draft, setDraft] = useKeyed(name, "");
  const [merging, setMerging] = useKeyed(name, false);
  const suggestion = found?.suggestion !== name && found?.suggestion;
  const others = [...rows.entries()].filter(([, row]) => row.found && row.name !== name);
  if (frozen(host)) return suggestion ? <p class="ics-quiet">A model suggests “{suggestion}”</p> : null;
  const rename = (to: string) => act(host, "rename", { name, to });
  const merge = (other: string) =>
    act(host, "merge", { names: [name, other], to: draft.trim() }).then((done) => done && setMerging(false));
  return (
    <form
      class="ics-controls"
      onSubmit={(event) => {
        event.preventDefault();
        if (draft.trim()) rename(draft.trim());
      }}
    >
      <input
        aria-label={`A name for ${name}`}
        placeholder="New name"
        value={draft}
        onInput={(event) => setDraft(event.currentTarget.value)}
      />
      <div class="ics-buttons">
        <button type="submit" disabled={!draft.trim()}>
          Rename
        </button>
        {found && (
          <button
            type="button"
            aria-label={`Keep ${name}`}
            aria-pressed={found.kept}
            title="It stays when you find concepts again, and widget.kept holds it for other examples."
            onClick={() => act(host, "keep", { name, kept: !found.kept })}
          >
            {found.kept ? "Kept" : "Keep"}
          </button>
        )}
        {found && others.length > 0 && (
          <button type="button" aria-expanded={merging} onClick={() => setMerging(!merging)}>
            Merge
          </button>
        )}
        <button type="button" data-once aria-label={`Drop ${name}`} onClick={() => act(host, "remove", { name })}>
          Drop
        </button>
        {suggestion && (
          <button type="button" aria-label={`Use the name ${suggestion}`} onClick={() => rename(suggestion)}>
            A model suggests “{suggestion}”
          </button>
        )}
      </div>
      {merging && (
        <div class="ics-partners">
          {others.map(([other, row]) => (
            <button
              key={row.name}
              type="button"
              data-once
              aria-label={`Merge with ${row.name}`}
              onClick={() => merge(row.name)}
            >
              {hasPictures(items) && <Pictures host={host} items={items} concept={other} />}
              <span class="ics-name">with {labelOf(row)}</span>
            </button>
          ))}
        </div>
      )}
      {found?.kept && (
        <small class="ics-quiet">
          For other examples: <code>ics.explore(model, others, widget.kept, …)</code>
        </small>
      )}
    </form>
  );
}
